/* Each case in tests/language is a line "=== title [-D NAME=VALUE]...", a source, a line "---", and the
 * messages or the graph that the source must give. */
#include "tests/unit/built_graph.h"
#include "tests/unit/unit.h"

#include <glob.h>

static struct pool pool;

static int free_pool(void **state) {
    (void)state;
    pool_free(&pool);
    return 0;
}

/* Ends `text` at `separator` and gives what follows it, or NULL. `kept` bytes of the separator stay. */
static char *split(char *text, const char *separator, size_t kept) {
    char *found = strstr(text, separator);
    if (!found) return NULL;
    found[kept] = 0;
    return found + strlen(separator);
}

static const char *outcome(const char *bytes, size_t size, struct frontend_options options) {
    struct built_graph *built = build_bytes(bytes, size, options);
    if (built->accepted) graph_print(&built->graph, built->diag.stream, NULL, NULL);
    assert_int_equal(built->diag.errors, !built->accepted);
    const char *text = pool_printf(&pool, "%s", built_messages(built));
    built_free(built);
    return text;
}

static const char *outcome_of(const char *text) {
    return outcome(text, strlen(text), (struct frontend_options){0});
}

static const char *with_line_ends(const char *text, const char *line_end) {
    char *result = POOL_ARRAY(&pool, char, 2 * strlen(text) + 1), *end = result;
    for (; *text; text++) end = *text == '\n' ? stpcpy(end, line_end) : stpncpy(end, text, 1);
    return result;
}

/* However it is saved, a source gives the same graph, and the same lines and columns in its messages. */
static void check_case(char *title) {
    char *source = split(title, "\n", 0), *expected = split(source, "\n---\n", 1);
    VEC(const char *) defines = {0};
    for (char *define = split(title, " -D ", 0); define; define = split(define, " -D ", 0))
        VEC_PUSH(&pool, &defines, define);
    const char *forms[] = {source, with_line_ends(source, "\r\n"), with_line_ends(source, "\r"),
                           pool_printf(&pool, "\xef\xbb\xbf%s", source)};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        const char *actual =
            outcome(forms[i], strlen(forms[i]),
                    (struct frontend_options){.defines = defines.items, .define_count = defines.count});
        if (strcmp(actual, expected) != 0)
            fail_msg("'%s', form %zu, gave\n%sand not\n%s", title, i, actual, expected);
    }
}

static void every_case_gives_its_text(void **state) {
    (void)state;
    glob_t files;
    assert_int_equal(glob("*.txt", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct source file;
        assert_true(source_read(&pool, files.gl_pathv[i], &file, &(struct diag){.stream = stderr}));
        char *text = split(pool_printf(&pool, "%s", file.text), "=== ", 0);
        assert_non_null(text);
        while (text) {
            char *next = split(text, "\n=== ", 1);
            check_case(text);
            text = next;
        }
    }
    globfree(&files);
}

static void assert_says(const char *text, const char *phrase) {
    if (!strstr(text, phrase)) fail_msg("'%s' is not in\n%.2000s", phrase, text);
}

static void encodings_are_named(void **state) {
    (void)state;
    struct frontend_options none = {0};
    assert_says(outcome("\xff\xfen\0=\0", 6, none), "UTF-16");
    assert_says(outcome("n\0=\0", 4, none), "UTF-16");
    assert_says(outcome("\0n\0=", 4, none), "UTF-16");
    assert_says(outcome("n = 1\0", 6, none), "zero byte");
    assert_says(outcome_of("s = \"gr\xf6\xdf\"\n"), "not UTF-8");
    assert_says(outcome_of("gr\xf6n = 1\n"), "1:3: error: the byte 0xf6 is not UTF-8");
    assert_says(outcome_of("n = \x1b[2J\n"), "U+001B\n  n = ?[2J\n");
    assert_says(outcome_of("# gr\xf6\xdf in Latin-1\n\toutput\ty\xc2\xa0= 1 # no last newline"),
                "output \"y\"");
    assert_says(outcome_of("s = \"open"), "1:5: error: this string is not closed");
    assert_says(outcome_of(""), "no output");
}

static const char *repeated(const char *piece, size_t times) {
    char *text = POOL_ARRAY(&pool, char, strlen(piece) * times + 1), *end = text;
    for (size_t i = 0; i < times; i++) end = stpcpy(end, piece);
    return text;
}

static void limits_are_named(void **state) {
    (void)state;
    static const struct {
        const char *before, *piece;
        size_t times;
        const char *after, *phrase;
    } cases[] = {
        {"", "# 8 bytes\n", 900000, "", "limit of 8 MiB"},
        {"n = ", "(", 100000, "", "limit of 256"},
        {"", "if 1 {", 100000, "", "limit of 256"},
        {"s = ", "\"{", 100000, "", "limit of 256"},
        {"n = ", "-", 2000, "1", "limit of 1000"},
        {"n = ", "-", 100000, "1", "nested too deeply"},
        {"if 0 { }", " else if 0 { }", 1500, "", "limit of 1000"},
        {"", "n", 256, " = 1", "limit of 255"},
        {"s = \"ab\"\n", "s = \"{s}{s}\"\n", 64, "", "limit of 65536 bytes"},
        {"", "for i in 0..99999 {\n", 3, "}}}", "limit of 5000000 steps"},
        {"input x : f16[1]\nfor i in 0..30000 { x = x", " * 2", 10, " }", "limit of 500000 operations"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *middle = repeated(cases[i].piece, cases[i].times);
        const char *message =
            outcome_of(pool_printf(&pool, "%s%s%s", cases[i].before, middle, cases[i].after));
        assert_says(message, cases[i].phrase);
        assert_in_range(strlen(message), 1, 2000); /* However long the line is. */
    }
}

/* Each function calls the one before it `calls` times. */
static const char *tower_of_functions(int height, int calls) {
    const char *text = "fn f0() { return 1 }\n";
    for (int i = 1; i <= height; i++)
        text = pool_printf(&pool, "%sfn f%d() { return 0%s }\n", text, i,
                           repeated(pool_printf(&pool, " + f%d()", i - 1), calls));
    return pool_printf(&pool, "%soutput y = f%d()\n", text, height);
}

static void calls_are_limited_in_depth_and_in_number(void **state) {
    (void)state;
    assert_says(outcome_of(tower_of_functions(10, 2)), "number 1024");
    assert_says(outcome_of(tower_of_functions(60, 2)), "limit of 5000000 steps");
    assert_says(outcome_of(tower_of_functions(400, 1)), "limit of 1000");
    assert_says(outcome_of(tower_of_functions(400, 1)), "more calls and loops are not shown");
}

static void a_long_sum_is_not_deep(void **state) {
    (void)state;
    assert_says(outcome_of(pool_printf(&pool, "output y = 0%s", repeated(" + 2 * 1", 100000))),
                "number 200000 ");
}

static void a_weights_path_is_relative_to_the_source_unless_replaced(void **state) {
    (void)state;
    const char *weight = "weight w : f16[2] = \"factors\"\noutput w\n";
    const char *replaced = pool_printf(&pool, "weights \"absent.npz\"\n%s", weight);
    struct frontend_options options = {.weights_path = "weights.npz"};
    assert_says(outcome_of(replaced), "absent.npz");
    assert_says(outcome(replaced, strlen(replaced), options), "output \"w\"");
    assert_says(outcome(weight, strlen(weight), options), "output \"w\"");
    assert_says(outcome("output y = 1", 12, options), "warning: 'weights.npz' is not used");
    const char *two = pool_printf(&pool, "weights \"other.npz\"\n%s", replaced);
    assert_says(outcome(two, strlen(two), options), "--weights replaces them all");
    assert_says(outcome_of(pool_printf(&pool, "fn f() {\n  weights \"weights.npz\"\n}\nf()\n%s", weight)),
                "there is no weight file");

    const char *text = pool_printf(&pool, "weights \"../language/weights.npz\"\n%s", weight);
    struct source source = {ORK_SOURCE_DIR "/tests/unit/elsewhere.ork", text, strlen(text)};
    struct weight_files files = {.pool = &pool};
    assert_true(frontend_build(&source, &(struct frontend_options){0}, &files, &(struct graph){.pool = &pool},
                               &(struct diag){.stream = stderr}));
    assert_string_equal(files.paths.items[0], ORK_SOURCE_DIR "/tests/unit/../language/weights.npz");
    weight_files_close(&files);
}

int main(void) {
    if (chdir(ORK_SOURCE_DIR "/tests/language") != 0) return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_case_gives_its_text),
        cmocka_unit_test(encodings_are_named),
        cmocka_unit_test(limits_are_named),
        cmocka_unit_test(calls_are_limited_in_depth_and_in_number),
        cmocka_unit_test(a_long_sum_is_not_deep),
        cmocka_unit_test(a_weights_path_is_relative_to_the_source_unless_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, free_pool);
}
