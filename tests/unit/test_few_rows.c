/* A run of up to 4 rows gives each the bits that a run of its own would. Drafts rest on that. */
#include "tests/unit/compiler_client.h"

#include <stdlib.h>

#define assert_ok(call) assert_int_equal(call, ORK_OK)
#define FAMILIES ORK_SOURCE_DIR "/tests/fixtures/models/families/"

enum { FEW_ROWS = 4, BLOCK = 256 };

/* Two models from one blob, of which the first only ever runs one row. */
struct pair {
    ork_device *device;
    ork_model *single, *several;
};

static struct pair open_pair(ork_compiler *compiler) {
    struct pair pair;
    assert_ok(ork_sim_open(&pair.device));
    pair.single = compile_and_load(compiler, pair.device);
    assert_ok(ork_model_clone(pair.single, &pair.several));
    return pair;
}

static void close_pair(struct pair pair) {
    assert_ok(ork_model_free(pair.single));
    assert_ok(ork_model_free(pair.several));
    assert_ok(ork_device_close(pair.device));
}

/* The caller frees the logits. */
static char *run_rows(ork_model *model, const int32_t *ids, int32_t rows, int32_t position, size_t *bytes) {
    ork_tensor_info info = {.size = sizeof info};
    assert_ok(ork_set_dim(model, "T", rows));
    assert_ok(ork_set_input(model, "ids", ids, rows * sizeof *ids));
    assert_ok(ork_set_input(model, "pos", &position, sizeof position));
    assert_ok(ork_run(model));
    assert_ok(ork_output_at(model, 0, &info));
    char *logits = malloc(info.bytes);
    assert_ok(ork_get_output(model, "logits", logits, info.bytes));
    *bytes = info.bytes;
    return logits;
}

/* Runs `rows` random ids together, and the first `kept` of them one by one. The others are wrong guesses. */
static void check_run(struct pair pair, int32_t position, int32_t rows, int32_t kept) {
    int32_t ids[FEW_ROWS];
    for (int row = 0; row < rows; row++) ids[row] = (int32_t)(lrand48() % 16);
    size_t bytes;
    char *together = run_rows(pair.several, ids, rows, position, &bytes);
    for (int row = 0; row < kept; row++) {
        char *alone = run_rows(pair.single, ids + row, 1, position + row, &bytes);
        if (memcmp(alone, together + row * bytes, bytes) != 0)
            fail_msg("row %d of %d at position %d differs", row, rows, position);
        free(alone);
    }
    free(together);
}

static void an_imported_model_gives_the_same_bits(void **state) {
    (void)state;
    const struct {
        const char *path, *type;
    } cases[] = {{FAMILIES "gemma2", "W=f16"},
                 {FAMILIES "gemma3", "W=i8"},
                 {FAMILIES "gpt2", "W=i4"},
                 {ORK_SOURCE_DIR "/tests/fixtures/models/qwen3", "W=i8"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const char *defines[] = {cases[i].type, "CONTEXT=40", "CHUNK=8", "LOGITS=4"};
        ork_compiler *compiler = new_compiler(&(ork_compiler_options){
            .size = sizeof(ork_compiler_options), .defines = defines, .define_count = 4});
        assert_done(compiler, ork_compiler_read_file(compiler, cases[i].path));
        struct pair pair = open_pair(compiler);
        for (int32_t position = 0, run = 0; position + FEW_ROWS <= 40; run++) {
            int32_t rows = FEW_ROWS - run % 3;
            int32_t kept = rows - run % 2;
            check_run(pair, position, rows, kept);
            position += kept;
        }
        close_pair(pair);
    }
}

/* So much attention that one query is quicker on the NPU from some position on. */
static const char wide_attention[] =
    "dim T <= 16\ninput ids : i32[T]\ninput pos : i32[1]\n"
    "weight queries : f16[16, 4096] = random(1)\nweight keys : f16[16, 1024] = random(2)\n"
    "state k : f16[2048, 1024]\nstate v : f16[2048, 1024]\nx = embed(keys, ids) * 32\n"
    "output logits = attention(cast(embed(queries, ids), f32) * 200, store(k, x, pos), store(v, x, pos),\n"
    "                          head = 128, causal = pos)\n";

static void a_few_rows_move_to_the_npu_where_one_does(void **state) {
    (void)state;
    ork_compiler *compiler = new_compiler(NULL);
    assert_done(compiler, read_source(compiler, wide_attention));
    struct pair pair = open_pair(compiler);
    const char *starts;
    assert_ok(ork_get_meta(pair.single, "ork.version_starts", &starts));
    int32_t start = (int32_t)strtol(starts, NULL, 10);
    check_run(pair, start - FEW_ROWS, FEW_ROWS, FEW_ROWS);
    check_run(pair, start, FEW_ROWS, 2);
    check_run(pair, start + 2, 3, 3);
    /* Across the end of a later block of the cache. */
    check_run(pair, (start / BLOCK + 2) * BLOCK - 2, FEW_ROWS, 3);
    close_pair(pair);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_imported_model_gives_the_same_bits),
        cmocka_unit_test(a_few_rows_move_to_the_npu_where_one_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
