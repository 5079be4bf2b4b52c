/* Sessions: whatever is kept, taken back, saved or loaded, the logits are those of a fresh run. */
#include "tests/runtime/scratch_folder.h"
#include "tests/unit/session_rig.h"

#include <math.h>

enum { EDITS = 150 };

/* Each row of logits is as a new session gives for the ids up to it. */
static void check_against_fresh(const struct rig *rig, const int32_t *ids, size_t count) {
    ork_session_info info = describe(rig->session);
    assert_int_equal(info.count, count);
    assert_memory_equal(info.ids, ids, count * sizeof *ids);
    assert_true(info.logit_rows >= 1);
    for (size_t row = 0; row < info.logit_rows; row++) {
        ork_model *model;
        ork_session *fresh;
        assert_ok(ork_model_clone(rig->unused, &model));
        assert_ok(ork_session_create(model, &fresh));
        assert_ok(ork_session_run(fresh, ids, count - info.logit_rows + 1 + row));
        ork_session_info wanted = describe(fresh);
        for (size_t i = 0; i < WIDTH; i++)
            assert_true(fabsf(info.logits[row * WIDTH + i] -
                              wanted.logits[(wanted.logit_rows - 1) * WIDTH + i]) < 0.01F);
        ork_session_free(fresh);
        assert_ok(ork_model_free(model));
    }
}

static void any_edit_gives_the_logits_of_a_fresh_run(void **state) {
    const char *const sources[] = {cache, ring, running_sum};
    char path[64];
    snprintf(path, sizeof path, "%s/prefix", (const char *)*state);
    srand48(1);
    for (size_t source = 0; source < sizeof sources / sizeof *sources; source++) {
        struct rig rig = open_rig(sources[source]);
        int32_t ids[CONTEXT];
        size_t count = 0;
        for (int edit = 0; edit < EDITS; edit++) {
            size_t dropped = lrand48() % (edit % 16 ? 7 : CONTEXT);
            count -= dropped < count ? dropped : count;
            for (long added = lrand48() % 9 + !count; added > 0 && count < CONTEXT; added--)
                ids[count++] = (int32_t)(lrand48() % WIDTH);
            if (edit % 3 == 0) move_to_new_model(&rig, path);
            assert_ok(ork_session_run(rig.session, ids, count));
            check_against_fresh(&rig, ids, count);
        }
        close_rig(rig);
    }
}

static uint64_t ids_run_for(ork_session *session, const int32_t *ids, size_t count) {
    uint64_t before = describe(session).ids_run;
    assert_ok(ork_session_run(session, ids, count));
    return describe(session).ids_run - before;
}

static void only_what_is_new_is_run(void **state) {
    (void)state;
    /* After 20 ids: one more and the same again, then back by 2, and back by 10. */
    const struct {
        const char *source;
        uint64_t back_2, back_10;
    } cases[] = {{cache, 1, 1}, {ring, 1, 10}, {running_sum, 20, 10}};
    const int32_t ids[CONTEXT] = {0};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct rig rig = open_rig(cases[i].source);
        assert_int_equal(ids_run_for(rig.session, ids, 20), 20);
        assert_int_equal(ids_run_for(rig.session, ids, 22), 2);
        assert_int_equal(ids_run_for(rig.session, ids, 22), 0);
        assert_int_equal(ids_run_for(rig.session, describe(rig.session).ids, 20), cases[i].back_2);
        assert_int_equal(ids_run_for(rig.session, ids, 10), cases[i].back_10);
        close_rig(rig);
    }
}

static void truncating_keeps_the_prefix_or_nothing(void **state) {
    (void)state;
    const struct {
        const char *source;
        size_t of_18, of_10;
    } cases[] = {{cache, 18, 10}, {ring, 18, 0}, {running_sum, 0, 0}};
    const int32_t ids[CONTEXT] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3, 2, 3, 8, 4};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct rig rig = open_rig(cases[i].source);
        assert_ok(ork_session_run(rig.session, ids, 20));
        assert_ok(ork_session_truncate(rig.session, 30));
        assert_int_equal(describe(rig.session).count, 20);
        assert_ok(ork_session_truncate(rig.session, 18));
        assert_int_equal(describe(rig.session).count, cases[i].of_18);
        assert_ok(ork_session_truncate(rig.session, 10));
        assert_int_equal(describe(rig.session).count, cases[i].of_10);
        assert_int_equal(ids_run_for(rig.session, ids, 14), 14 - cases[i].of_10);
        check_against_fresh(&rig, ids, 14);
        close_rig(rig);
    }
}

static void the_last_chunk_is_full_so_that_a_draft_gets_all_its_logits(void **state) {
    (void)state;
    struct rig rig = open_rig(cache);
    const int32_t ids[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
    assert_ok(ork_session_run(rig.session, ids, 9));
    assert_int_equal(describe(rig.session).logit_rows, CHUNK);
    close_rig(rig);
}

static void a_failed_run_leaves_the_session_usable(void **state) {
    (void)state;
    struct rig rig = open_rig(running_sum);
    int32_t ids[CONTEXT + 1] = {1, 2, 3, 4, 5, WIDTH};
    assert_int_equal(ork_session_run(rig.session, ids, CONTEXT + 1), ORK_ERROR_RANGE);
    assert_int_equal(ork_session_run(rig.session, ids, 6), ORK_ERROR_RANGE);
    assert_null(describe(rig.session).logits);
    assert_ok(ork_session_run(rig.session, ids, 5));
    assert_int_equal(ork_session_load(rig.session, ORK_SOURCE_DIR "/LICENSE"), ORK_ERROR_BLOB);
    check_against_fresh(&rig, ids, 5);
    close_rig(rig);
}

static void a_text_goes_on_from_where_it_stopped(void **state) {
    (void)state;
    struct rig rig = open_rig(cache);
    struct written_text whole = {{1, 2, 3}, 3, 0};
    ork_generate_result result = go_on(&rig, &whole, (ork_generate_options){0});
    assert_true(result.stop == ORK_STOP_CONTEXT && result.new_tokens == CONTEXT - 2 && result.end == -1);
    assert_ok(ork_session_run(rig.session, NULL, 0));

    struct written_text parts = {{1, 2, 3}, 3, .stop_at = 9};
    assert_int_equal(go_on(&rig, &parts, (ork_generate_options){.max_tokens = 2}).stop, ORK_STOP_MAX_TOKENS);
    assert_int_equal(go_on(&rig, &parts, (ork_generate_options){0}).stop, ORK_STOP_CALLBACK);
    result = go_on(&rig, &parts, (ork_generate_options){.ends = &whole.ids[9], .end_count = 1});
    assert_true(result.stop == ORK_STOP_END && result.new_tokens == 0 && result.end == whole.ids[9]);
    go_on(&rig, &parts, (ork_generate_options){0});
    assert_memory_equal(parts.ids, whole.ids, sizeof whole.ids);
    assert_int_equal(describe(rig.session).ids_run, 2 * CONTEXT);
    close_rig(rig);
}

static void a_state_is_read_and_written_in_part(void **state) {
    (void)state;
    struct rig rig = open_rig(ring);
    ork_state_info info = {.size = sizeof info};
    assert_ok(ork_state_at(rig.model, 0, &info));
    assert_string_equal(info.name, "k");
    assert_string_equal(info.position_input, "pos");
    assert_true(info.type == ORK_F16 && info.positions == CONTEXT && info.rows == 9 &&
                info.row_bytes == 2 * WIDTH);
    size_t end = info.rows * info.row_bytes;
    char bytes[4];
    assert_ok(ork_write_state(rig.model, 0, end - 2, "ab", 2));
    assert_ok(ork_read_state(rig.model, 0, end - 4, bytes, 4));
    assert_memory_equal(bytes, "\0\0ab", 4);
    assert_int_equal(ork_read_state(rig.model, 0, end - 3, bytes, 4), ORK_ERROR_RANGE);
    assert_int_equal(ork_write_state(rig.model, 0, SIZE_MAX, bytes, 2), ORK_ERROR_RANGE);
    assert_int_equal(ork_read_state(rig.model, 1, 0, bytes, 1), ORK_ERROR_ARGUMENT);
    close_rig(rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(any_edit_gives_the_logits_of_a_fresh_run),
        cmocka_unit_test(only_what_is_new_is_run),
        cmocka_unit_test(truncating_keeps_the_prefix_or_nothing),
        cmocka_unit_test(the_last_chunk_is_full_so_that_a_draft_gets_all_its_logits),
        cmocka_unit_test(a_failed_run_leaves_the_session_usable),
        cmocka_unit_test(a_text_goes_on_from_where_it_stopped),
        cmocka_unit_test(a_state_is_read_and_written_in_part),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
