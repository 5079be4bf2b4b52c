/* Every compile checks its own words, so a schedule that a pass has got wrong never becomes a blob. */
#include "backend/chips.h"
#include "compiler/compile.h"
#include "frontend/lang/frontend.h"
#include "tests/unit/unit.h"

#include <sys/mman.h>

static void expect_refusal(void (*damage)(struct task *task), const char *rule) {
    static const char text[] =
        "input x : f16[64, 128]\nweight w : f16[64, 128] = random(1)\noutput y = linear(x, w)\n";
    char message[2048] = "";
    struct pool pool = {0};
    struct diag diag = {.stream = fmemopen(message, sizeof message - 1, "w")};
    struct weight_files files = {.pool = &pool};
    struct graph graph = {.pool = &pool};
    struct source source = {"one.ork", text, sizeof text - 1};
    struct compile_options options = default_compile_options();
    options.cores = 1;
    struct module module;
    assert_true(frontend_build(&source, &(struct frontend_options){0}, &files, &graph, &diag));
    assert_true(passes_run(&graph, &options, find_chip(options.target.name), &module, &diag));
    struct blob_sink sink = {.fd = memfd_create("blob", 0), .name = "blob"};
    assert_true(write_blob(&module, &sink, &diag));

    damage(&module.schedules.items[0]->program->steps->list.items[1]->lanes[0].tasks.items[0]);
    assert_false(write_blob(&module, &sink, &diag));
    fclose(diag.stream);
    close(sink.fd);
    pool_free(&pool);
    assert_non_null(strstr(message, "one.ork:3:"));
    if (!strstr(message, rule)) fail_msg("no '%s' in: %s", rule, message);
}

static void reuse_nothing(struct task *task) {
    task->reuses_weights = true;
}

static void write_past_the_buffer(struct task *task) {
    task->output.offset += NPU_ATOM_BYTES;
}

static void split_a_filter_group(struct task *task) {
    task->filters -= 8;
}

static void broken_rules_fail_the_compile(void **state) {
    (void)state;
    expect_refusal(reuse_nothing, "[reuse]");
    expect_refusal(write_past_the_buffer, "[addresses]");
    expect_refusal(split_a_filter_group, "[whole-groups]");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(broken_rules_fail_the_compile)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
