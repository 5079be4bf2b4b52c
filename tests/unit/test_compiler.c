/* The calls of <ork/compiler.h> on a source, and its answers to a caller's mistakes. */
#include "tests/unit/compiler_client.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>

static const char halving[] = "const GAIN = 0.5\n"
                              "input x : f32[2]\n"
                              "output y = x * GAIN\n";

static const char misspelt[] = "input x : f16[2]\n"
                               "output y = sliu(x)\n";

static void assert_gain(ork_compiler *compiler, float gain) {
    ork_device *device;
    assert_int_equal(ork_sim_open(&device), ORK_OK);
    ork_model *model = compile_and_load(compiler, device);
    const float x[2] = {1, -6};
    float y[2];
    assert_int_equal(ork_set_input(model, "x", x, sizeof x), ORK_OK);
    assert_int_equal(ork_run(model), ORK_OK);
    assert_int_equal(ork_get_output(model, "y", y, sizeof y), ORK_OK);
    assert_true(y[0] == x[0] * gain && y[1] == x[1] * gain);
    ork_model_free(model);
    ork_device_close(device);
}

static void a_text_needs_no_zero_byte_and_is_copied(void **state) {
    (void)state;
    char define[] = "GAIN=0.25";
    const char *defines[] = {define};
    ork_compiler_options options = {.size = sizeof options, .defines = defines, .define_count = 1};
    ork_compiler *compiler = new_compiler(&options);
    memset(define, '?', strlen(define));
    char text[2 * sizeof halving];
    snprintf(text, sizeof text, "%s and more", halving);
    assert_done(compiler, ork_compiler_read_text(compiler, "test.ork", text, strlen(halving)));
    memset(text, '?', sizeof text);
    assert_null(ork_compiler_dependency(compiler, 0));
    assert_gain(compiler, 0.25F);
}

static void a_text_includes_given_texts_and_never_a_file(void **state) {
    (void)state;
    static const char outer[] = "include \"halving\"\n";
    ork_compiler *compiler = new_compiler(NULL);
    assert_done(compiler, ork_compiler_add_include(compiler, "outer", outer, strlen(outer)));
    assert_done(compiler, ork_compiler_add_include(compiler, "halving", halving, strlen(halving)));
    assert_refused(compiler, ork_compiler_add_include(compiler, "outer", "", 0), ORK_ERROR_ARGUMENT,
                   "already");
    assert_done(compiler, read_source(compiler, "include \"outer\"\ninclude \"halving\"\n"));
    assert_gain(compiler, 0.5F);

    compiler = new_compiler(NULL);
    assert_refused(compiler, read_source(compiler, "include \"" ORK_SOURCE_DIR "/examples/ffn.ork\""),
                   ORK_ERROR_COMPILE, "a source in memory cannot include a file");
    ork_compiler_free(compiler);
}

static void a_file_gets_the_same_bytes_as_memory(void **state) {
    (void)state;
    ork_compiler *in_memory = new_compiler(NULL);
    const void *blob;
    size_t bytes;
    assert_done(in_memory, read_source(in_memory, halving));
    assert_done(in_memory, ork_compiler_compile(in_memory, &blob, &bytes));

    int fd = memfd_create("blob", 0);
    assert_int_equal(pwrite(fd, "old", 3, (off_t)bytes), 3);
    ork_compiler *to_file = new_compiler(NULL);
    assert_done(to_file, read_source(to_file, halving));
    fcntl(fd, F_SETFL, O_APPEND);
    assert_refused(to_file, ork_compiler_compile_to_file(to_file, fd, "out"), ORK_ERROR_ARGUMENT, "O_APPEND");
    fcntl(fd, F_SETFL, 0);
    assert_done(to_file, ork_compiler_compile_to_file(to_file, fd, "out"));
    void *written = test_malloc(bytes + 1);
    assert_int_equal(pread(fd, written, bytes + 1, 0), bytes);
    assert_memory_equal(written, blob, bytes);
    test_free(written);
    close(fd);
    assert_done(to_file, ork_compiler_verify(to_file, NULL));
    ork_compiler_free(to_file);
    ork_compiler_free(in_memory);
}

static void expect_misspelling(void *count, const ork_diagnostic *diagnostic) {
    if ((*(int *)count)++ > 0) {
        assert_int_equal(diagnostic->severity, ORK_SEVERITY_HINT);
        assert_non_null(strstr(diagnostic->message, "'silu'"));
        return;
    }
    assert_int_equal(diagnostic->severity, ORK_SEVERITY_ERROR);
    assert_string_equal(diagnostic->file, "test.ork");
    assert_int_equal(diagnostic->line, 2);
    assert_int_equal(diagnostic->column, 12);
    assert_non_null(strstr(diagnostic->message, "'sliu'"));
    assert_non_null(strstr(diagnostic->text, "\n  output y = sliu(x)\n             ^~~~"));
}

static void diagnostics_reach_the_callback(void **state) {
    (void)state;
    int count = 0;
    ork_compiler_options options = {.size = sizeof options, .user = &count, .diagnose = expect_misspelling};
    ork_compiler *compiler = new_compiler(&options);
    assert_refused(compiler, read_source(compiler, misspelt), ORK_ERROR_COMPILE, "test.ork:2:12: ");
    assert_int_equal(count, 2);
    ork_compiler_free(compiler);
}

struct calling_back {
    ork_compiler *compiler;
    int count;
};

static void use_compilers(void *user, const ork_diagnostic *diagnostic) {
    (void)diagnostic;
    struct calling_back *calling = user;
    calling->count++;
    assert_int_equal(ork_compiler_plan(calling->compiler), ORK_ERROR_ARGUMENT);
    assert_int_equal(ork_compiler_free(calling->compiler), ORK_ERROR_ARGUMENT);
    ork_compiler *other = new_compiler(NULL);
    assert_done(other, read_source(other, halving));
    assert_gain(other, 0.5F);
}

static void a_callback_may_use_any_compiler_but_its_own(void **state) {
    (void)state;
    struct calling_back calling = {0};
    ork_compiler_options options = {.size = sizeof options, .user = &calling, .diagnose = use_compilers};
    calling.compiler = new_compiler(&options);
    assert_refused(calling.compiler, read_source(calling.compiler, misspelt), ORK_ERROR_COMPILE, "'sliu'");
    assert_int_equal(calling.count, 2);
    assert_int_equal(ork_compiler_free(calling.compiler), ORK_OK);
}

static void count_bytes(void *total, const char *bytes, size_t count) {
    (void)bytes;
    *(size_t *)total += count;
}

static void calls_out_of_order_are_refused(void **state) {
    (void)state;
    size_t total = 0;
    ork_compiler *compiler = new_compiler(NULL);
    assert_refused(compiler, ork_compiler_plan(compiler), ORK_ERROR_ARGUMENT, "no graph");
    assert_done(compiler, read_source(compiler, halving));
    assert_refused(compiler, read_source(compiler, halving), ORK_ERROR_ARGUMENT, "has read a source");
    assert_refused(compiler, ork_compiler_add_dim(compiler, "M", 1), ORK_ERROR_ARGUMENT, "has read a source");
    assert_done(compiler, ork_compiler_plan(compiler));
    assert_refused(compiler, ork_compiler_verify(compiler, NULL), ORK_ERROR_ARGUMENT, "has no blob");
    assert_refused(compiler, ork_compiler_write_text(compiler, ORK_TEXT_VERDICT, count_bytes, &total),
                   ORK_ERROR_ARGUMENT, "no verdict");
    assert_done(compiler, ork_compiler_write_text(compiler, ORK_TEXT_SOURCE, count_bytes, &total));
    assert_int_equal(total, strlen(halving));
    ork_compiler_free(compiler);

    compiler = new_compiler(NULL);
    assert_int_equal(read_source(compiler, misspelt), ORK_ERROR_COMPILE);
    assert_refused(compiler, read_source(compiler, halving), ORK_ERROR_ARGUMENT, "can only be freed");
    ork_compiler_free(compiler);
    assert_int_equal(ork_compiler_plan(NULL), ORK_ERROR_ARGUMENT);
    assert_int_equal(ork_compiler_free(NULL), ORK_OK);
}

static void assert_options_refused(const ork_compiler_options *options, const char *text) {
    ork_compiler *compiler;
    ork_status status = ork_compiler_create(options, &compiler);
    assert_refused(compiler, status, ORK_ERROR_ARGUMENT, text);
    ork_compiler_free(compiler);
}

static void wrong_options_are_refused(void **state) {
    (void)state;
    const size_t size = sizeof(ork_compiler_options);
    const struct {
        ork_compiler_options options;
        const char *text;
    } cases[] = {
        {{.size = 0}, "sizeof(ork_compiler_options)"},
        {{.size = size, .target = "rk9999"}, "rk9999"},
        {{.size = size, .driver = "nouveau"}, "rknpu or rocket, not 'nouveau'"},
        {{.size = size, .cores = 4}, "has only 3"},
        {{.size = size, .mode = (ork_mode)3}, "mode 3"},
        {{.size = size, .flags = 0x100}, "0x100"},
        {{.size = size, .position = -1}, "position"},
        {{.size = size, .define_count = 1}, "NAME=VALUE"},
        {{.size = size, .dim_count = 1}, "dim 0 is not of the form"},
        {{.size = size, .layer = ""}, "layer is empty"},
        {{.size = size, .weights = ""}, "empty"},
        {{.size = size, .dump = count_bytes}, "both dump and dump_after"},
        {{.size = size, .dump = count_bytes, .dump_after = "lunch"}, "no pass 'lunch'"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_options_refused(&cases[i].options, cases[i].text);
}

static void a_later_struct_is_taken_unless_it_asks_for_more(void **state) {
    (void)state;
    struct {
        ork_compiler_options known;
        uint64_t added;
    } later = {.known.size = sizeof later};
    ork_compiler_free(new_compiler(&later.known));
    later.added = 1;
    assert_options_refused(&later.known, "update the library");
}

static void note_progress(void *last, double fraction) {
    assert_true(fraction >= *(double *)last);
    *(double *)last = fraction;
}

static void note_scores(void *has_scores, const char *bytes, size_t count) {
    *(bool *)has_scores |= memmem(bytes, count, "perplexity", strlen("perplexity")) != NULL;
}

static bool verifying_scores(ork_compiler *compiler, const ork_verify_options *options) {
    bool has_scores = false;
    assert_done(compiler, ork_compiler_verify(compiler, options));
    assert_done(compiler, ork_compiler_write_text(compiler, ORK_TEXT_VERDICT, note_scores, &has_scores));
    return has_scores;
}

static void a_text_is_scored_until_it_is_taken_back(void **state) {
    (void)state;
    double progress = -1;
    const char *context = "CONTEXT=64";
    ork_compiler_options options = {
        .size = sizeof options, .defines = &context, .define_count = 1, .user = &progress};
    ork_compiler *compiler = new_compiler(&options);
    assert_done(compiler,
                ork_compiler_read_file(compiler, ORK_SOURCE_DIR "/tests/fixtures/models/qwen3.gguf"));
    assert_refused(compiler, ork_compiler_set_verify_text(compiler, "missing.txt"), ORK_ERROR_VERIFY,
                   "missing.txt");
    assert_done(compiler, ork_compiler_set_verify_text(compiler, ORK_SOURCE_DIR "/LICENSE"));
    const void *blob;
    size_t bytes;
    assert_done(compiler, ork_compiler_compile(compiler, &blob, &bytes));
    assert_true(verifying_scores(
        compiler, &(ork_verify_options){.size = sizeof(ork_verify_options), .progress = note_progress}));
    assert_true(progress == 1);
    assert_done(compiler, ork_compiler_set_verify_text(compiler, NULL));
    assert_false(verifying_scores(compiler, NULL));
    ork_compiler_free(compiler);
}

struct countdown {
    ork_compiler *compiler;
    int reports_left;
};

static void cancel_at_zero(void *user, double fraction) {
    (void)fraction;
    struct countdown *countdown = user;
    assert_true(countdown->reports_left > 0);
    if (--countdown->reports_left == 0) ork_compiler_cancel(countdown->compiler);
}

static void a_progress_callback_can_cancel(void **state) {
    (void)state;
    const char *const defines[] = {"CONTEXT=8", "LAYERS=1", "W=i8"};
    ork_status status = ORK_ERROR_CANCELLED;
    int cancelled = 0;
    for (int reports = 1; status == ORK_ERROR_CANCELLED; reports *= 2) {
        struct countdown countdown = {.reports_left = reports};
        ork_compiler_options options = {.size = sizeof options,
                                        .defines = defines,
                                        .define_count = 3,
                                        .user = &countdown,
                                        .progress = cancel_at_zero};
        ork_verify_options scoring = {.size = sizeof scoring, .progress = cancel_at_zero};
        ork_compiler *compiler = countdown.compiler = new_compiler(&options);
        assert_done(compiler,
                    ork_compiler_read_file(compiler, ORK_SOURCE_DIR "/tests/fixtures/models/qwen3.gguf"));
        assert_done(compiler, ork_compiler_set_verify_text(compiler, ORK_SOURCE_DIR "/LICENSE"));
        const void *blob;
        size_t bytes;
        status = ork_compiler_compile(compiler, &blob, &bytes);
        if (status == ORK_OK) status = ork_compiler_verify(compiler, &scoring);
        assert_int_equal(status, countdown.reports_left ? ORK_OK : ORK_ERROR_CANCELLED);
        if (status == ORK_ERROR_CANCELLED) {
            cancelled++;
            assert_refused(compiler, ork_compiler_plan(compiler), ORK_ERROR_ARGUMENT, "can only be freed");
        }
        ork_compiler_free(compiler);
    }
    assert_true(cancelled > 1);
}

static void a_source_tells_its_inputs_and_outputs(void **state) {
    (void)state;
    ork_compiler *compiler = new_compiler(NULL);
    assert_null(ork_compiler_input(compiler, 0));
    assert_done(
        compiler,
        read_source(compiler, "dim M <= 8\ninput a : f16[4]\ninput b : f32[M, 4]\noutput y = a + b\n"));
    ork_value_info info = {.size = sizeof info};
    assert_done(compiler, ork_compiler_describe(compiler, ork_compiler_input(compiler, 1), &info));
    assert_string_equal(info.name, "b");
    assert_string_equal(info.shape.axes[0].dim, "M");
    assert_null(ork_compiler_input(compiler, 2));
    assert_string_equal(ork_compiler_output_name(compiler, 0), "y");
    assert_null(ork_compiler_output_name(compiler, 1));
    ork_compiler_free(compiler);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_text_needs_no_zero_byte_and_is_copied),
        cmocka_unit_test(a_text_includes_given_texts_and_never_a_file),
        cmocka_unit_test(a_file_gets_the_same_bytes_as_memory),
        cmocka_unit_test(diagnostics_reach_the_callback),
        cmocka_unit_test(a_callback_may_use_any_compiler_but_its_own),
        cmocka_unit_test(calls_out_of_order_are_refused),
        cmocka_unit_test(wrong_options_are_refused),
        cmocka_unit_test(a_later_struct_is_taken_unless_it_asks_for_more),
        cmocka_unit_test(a_text_is_scored_until_it_is_taken_back),
        cmocka_unit_test(a_progress_callback_can_cancel),
        cmocka_unit_test(a_source_tells_its_inputs_and_outputs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
