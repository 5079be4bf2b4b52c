/* Drafts: they save runs, and change nothing else that a caller can see. */
#include "tests/runtime/scratch_folder.h"
#include "tests/unit/session_rig.h"

/* Its logits depend on the last token alone. */
#define TABLE(chunk, tokens, more)                                                           \
    "dim T <= " #chunk "\ninput ids : i32[T]\ninput pos : i32[1]\nmeta \"context\" = 40\n"   \
    "weight table : f16[" #tokens ", " #tokens "] = random(1)\nx = embed(table, ids)\n" more \
    "\noutput logits = x\n"

static ork_drafter *new_drafter(const ork_session *session, ork_session *draft, size_t tokens) {
    ork_drafter *drafter;
    ork_drafter_options options = {.size = sizeof options, .draft = draft, .tokens = tokens};
    assert_ok(ork_drafter_create(session, &options, &drafter));
    return drafter;
}

static ork_sampler *new_sampler(ork_sampler_options options) {
    ork_sampler *sampler;
    options.size = sizeof options;
    assert_ok(ork_sampler_create(&options, &sampler));
    return sampler;
}

static void check_same_session(const ork_session *plain, const ork_session *drafted) {
    ork_session_info wanted = describe(plain);
    ork_session_info found = describe(drafted);
    assert_int_equal(found.count, wanted.count);
    assert_memory_equal(found.ids, wanted.ids, wanted.count * sizeof *wanted.ids);
    assert_memory_equal(found.logits + (found.logit_rows - 1) * WIDTH,
                        wanted.logits + (wanted.logit_rows - 1) * WIDTH, WIDTH * sizeof(float));
}

/* Two sessions of one model, of which the second drafts. */
struct twins {
    struct rig rigs[2];
    ork_session *draft;
    size_t tokens;
    size_t drafted, accepted;
};

/* Both go on until a stop that is chosen at random. */
static ork_stop go_on_together(struct twins *twins, ork_sampler *samplers[2], struct written_text *text) {
    int32_t end = (int32_t)(lrand48() % WIDTH);
    ork_generate_options options = {
        .max_tokens = lrand48() % 12, .sampler = samplers[0], .ends = &end, .end_count = 1};
    text->stop_at = text->count + lrand48() % 12;
    struct written_text drafted_text = *text;
    ork_generate_result plain = go_on(&twins->rigs[0], text, options);
    options.sampler = samplers[1];
    options.drafter = new_drafter(twins->rigs[1].session, twins->draft, twins->tokens);
    ork_generate_result found = go_on(&twins->rigs[1], &drafted_text, options);
    ork_drafter_free(options.drafter);

    assert_memory_equal(drafted_text.ids, text->ids, sizeof text->ids);
    assert_true(found.stop == plain.stop && found.end == plain.end && found.new_tokens == plain.new_tokens);
    assert_true(plain.drafts == 0 && plain.drafted == 0 && plain.accepted == 0);
    assert_int_equal(found.runs + found.accepted, plain.runs);
    assert_in_range(found.drafted, found.drafts, found.drafts * twins->tokens);
    check_same_session(twins->rigs[0].session, twins->rigs[1].session);
    twins->drafted += found.drafted;
    twins->accepted += found.accepted;
    return plain.stop;
}

static void fill_context_together(struct twins *twins, ork_sampler_options sampling, const char *path) {
    ork_sampler *samplers[2] = {new_sampler(sampling), new_sampler(sampling)};
    struct written_text text = {{1, 2, 3, 1, 2, 4, 3, 1, 2}, 9, 0};
    for (int i = 0; i < 2; i++) assert_ok(ork_session_run(twins->rigs[i].session, NULL, 0));
    for (int part = 0; text.count <= CONTEXT; part++) {
        /* The next prompt goes on past an end, as a chat's does. */
        if (go_on_together(twins, samplers, &text) == ORK_STOP_END) text.ids[text.count++] = 1;
        for (int i = 0; i < 2 && part == 1; i++) move_to_new_model(&twins->rigs[i], path);
    }
    for (int i = 0; i < 2; i++) ork_sampler_free(samplers[i]);
}

static void a_draft_changes_no_text_and_no_stop(void **state) {
    const ork_sampler_options samplings[] = {{0},
                                             {.repeat_penalty = 1.5, .repeat_window = 3},
                                             {.temperature = 0.3, .seed = 1},
                                             {.temperature = 1, .top_k = 3, .repeat_penalty = 1.2}};
    const struct {
        const char *model, *draft;
        size_t tokens;
    } cases[] = {{cache, NULL, 3}, {ring, NULL, 3}, {cache, ring, 3}, {ring, cache, 3}, {ring, cache, 1}};
    char path[64];
    snprintf(path, sizeof path, "%s/prefix", (const char *)*state);
    srand48(1);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct rig draft = cases[i].draft ? open_rig(cases[i].draft) : (struct rig){0};
        struct twins twins = {.rigs = {open_rig(cases[i].model), open_rig(cases[i].model)},
                              .draft = draft.session,
                              .tokens = cases[i].tokens};
        for (size_t j = 0; j < sizeof samplings / sizeof *samplings; j++)
            fill_context_together(&twins, samplings[j], path);
        assert_in_range(twins.accepted, 1, twins.drafted - 1);
        close_rig(twins.rigs[0]);
        close_rig(twins.rigs[1]);
        close_rig(draft);
    }
}

/* From the prompt 1, 2, 3. Without a source for the draft, guesses are looked up. */
static ork_generate_result run_drafted(const char *source, const char *draft_source,
                                       ork_sampler_options sampling, size_t max_tokens) {
    struct rig rig = open_rig(source);
    struct rig draft = draft_source ? open_rig(draft_source) : (struct rig){0};
    struct written_text text = {{1, 2, 3}, 3, 0};
    ork_generate_options options = {.max_tokens = max_tokens,
                                    .sampler = new_sampler(sampling),
                                    .drafter = new_drafter(rig.session, draft.session, 0)};
    ork_generate_result result = go_on(&rig, &text, options);
    assert_int_equal(describe(rig.session).ids_run, 3 + result.runs + result.drafted);
    ork_drafter_free(options.drafter);
    ork_sampler_free(options.sampler);
    close_rig(rig);
    close_rig(draft);
    return result;
}

static void a_copy_of_the_model_is_always_right_at_any_temperature(void **state) {
    (void)state;
    const ork_sampler_options hot = {.temperature = 5, .repeat_penalty = 2, .seed = 7};
    ork_generate_result result = run_drafted(cache, cache, hot, 19);
    /* The prompt gives 1 token, four runs give 4 each, and the last is not asked for more than 2. */
    assert_true(result.runs == 5 && result.drafts == 5 && result.drafted == 13 && result.accepted == 13);
}

static void nothing_is_drafted_where_it_cannot_pay(void **state) {
    (void)state;
    /* No token comes twice, so there is nothing to look up. */
    const ork_sampler_options fresh = {.repeat_penalty = 1000};
    assert_int_equal(run_drafted(TABLE(4, 32, ""), NULL, fresh, 8).drafts, 0);
    assert_int_equal(run_drafted(cache, cache, fresh, 2).drafts, 0);
}

static void a_draft_model_that_is_always_wrong_rests_between_tries(void **state) {
    (void)state;
    /* It picks the least likely token. There are 8 drafts, 15 runs without, a draft, and 12 more without. */
    const char *wrong = TABLE(4, 32, "x = -x");
    ork_generate_result result = run_drafted(TABLE(4, 32, ""), wrong, (ork_sampler_options){0}, 37);
    assert_true(result.runs == 36 && result.drafts == 9 && result.accepted == 0);
}

static void a_draft_model_that_is_right_again_stops_resting(void **state) {
    (void)state;
    const char *mending = TABLE(4, 32,
                                "p = reshape(cast(arange(T, pos), f16), [T, 1])\n"
                                "x = x * min(max(p - 20.5, -0.5), 0.5)");
    /* It is right from position 21 on, but its next try is at 26. Then each run gives 4 tokens. */
    ork_generate_result result = run_drafted(TABLE(4, 32, ""), mending, (ork_sampler_options){0}, 36);
    assert_true(result.runs == 26 && result.drafts == 11 && result.accepted == 9);
}

static void no_run_crosses_to_another_version_of_attention(void **state) {
    (void)state;
    const char *source = TABLE(4, 32, "meta \"ork.version_starts\" = \"7,14\"");
    /* Runs of 4 at positions 3 and 7, of 1 at 11, 12 and 13, and of 4 at 14. */
    ork_generate_result result = run_drafted(source, source, (ork_sampler_options){0}, 16);
    assert_true(result.runs == 6 && result.drafts == 3 && result.accepted == 9);
}

static void a_draft_may_have_other_padding_or_a_shorter_context(void **state) {
    (void)state;
    const ork_sampler_options hot = {.temperature = 9};
    assert_true(run_drafted(TABLE(4, 32, ""), TABLE(4, 64, ""), hot, 30).drafts > 5);
    /* Soon the text has an id that the draft lacks. */
    assert_in_range(run_drafted(TABLE(4, 64, ""), TABLE(4, 32, ""), hot, 30).drafts, 0, 10);
    const char *brief = "dim T <= 4\ninput ids : i32[T]\ninput pos : i32[1]\nmeta \"context\" = 9\n"
                        "weight table : f16[32, 32] = random(1)\noutput logits = embed(table, ids)\n";
    ork_generate_result result = run_drafted(TABLE(4, 32, ""), brief, hot, 30);
    assert_true(result.new_tokens == 30 && result.accepted == 5);
}

static void check_refused(const char *source, const char *draft_source, size_t tokens, const char *text) {
    struct rig rig = open_rig(source);
    struct rig draft = draft_source ? open_rig(draft_source) : (struct rig){0};
    ork_drafter_options options = {.size = sizeof options, .draft = draft.session, .tokens = tokens};
    ork_drafter *drafter;
    assert_int_equal(ork_drafter_create(rig.session, &options, &drafter), ORK_ERROR_ARGUMENT);
    assert_null(drafter);
    if (!strstr(ork_error_message(), text)) fail_msg("wanted '%s' in: %s", text, ork_error_message());
    close_rig(rig);
    close_rig(draft);
}

static void what_cannot_draft_says_why(void **state) {
    (void)state;
    const char *summing =
        TABLE(4, 32, "state s : f16[1, 32]\nx = x + s\nstore(s, tail(x, axis = 0, count = 1), 0)");
    check_refused(TABLE(4, 32, "x = tail(x, axis = 0, count = 1)"), NULL, 0, "with -D LOGITS=4");
    check_refused(TABLE(8, 32, "x = tail(x, axis = 0, count = 4)"), NULL, 5, "with -D LOGITS=6");
    check_refused(TABLE(1, 32, ""), NULL, 0, "with -D CHUNK=4 -D LOGITS=4");
    check_refused(cache, NULL, SIZE_MAX, "cannot draft");
    check_refused(summing, NULL, 0, "the blob cannot take back");
    check_refused(cache, summing, 0, "the draft's blob cannot take back");
    check_refused(cache, TABLE(4, 128, ""), 0, "it has 128 tokens, and the blob has 32");

    struct rig rig = open_rig(cache);
    struct rig other = open_rig(cache);
    ork_drafter_options itself = {.size = sizeof itself, .draft = rig.session};
    ork_generate_options options = {.size = sizeof options};
    assert_int_equal(ork_drafter_create(rig.session, &itself, &options.drafter), ORK_ERROR_ARGUMENT);
    assert_ok(ork_drafter_create(other.session, NULL, &options.drafter));
    assert_int_equal(ork_generate(rig.session, (int32_t[]){1}, 1, &options, NULL), ORK_ERROR_ARGUMENT);
    ork_drafter_free(options.drafter);
    close_rig(rig);
    close_rig(other);
}

static void the_structs_of_an_older_header_still_serve(void **state) {
    (void)state;
    struct rig rig = open_rig(cache);
    ork_generate_options options = {
        .size = offsetof(ork_generate_options, drafter), .max_tokens = 5, .drafter = (ork_drafter *)&rig};
    ork_generate_result result = {.size = offsetof(ork_generate_result, runs), .runs = SIZE_MAX};
    assert_ok(ork_generate(rig.session, (int32_t[]){1}, 1, &options, &result));
    assert_true(result.new_tokens == 5 && result.runs == SIZE_MAX);
    close_rig(rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_draft_changes_no_text_and_no_stop),
        cmocka_unit_test(a_copy_of_the_model_is_always_right_at_any_temperature),
        cmocka_unit_test(nothing_is_drafted_where_it_cannot_pay),
        cmocka_unit_test(a_draft_model_that_is_always_wrong_rests_between_tries),
        cmocka_unit_test(a_draft_model_that_is_right_again_stops_resting),
        cmocka_unit_test(no_run_crosses_to_another_version_of_attention),
        cmocka_unit_test(a_draft_may_have_other_padding_or_a_shorter_context),
        cmocka_unit_test(what_cannot_draft_says_why),
        cmocka_unit_test(the_structs_of_an_older_header_still_serve),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
