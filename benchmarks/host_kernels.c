/* Times the host routines on the shapes of one layer of a 1.7-billion-parameter transformer.
 *   host_kernels [THREADS]            1 by default; 0 for one on each big core
 *   host_kernels --once STEP:ROWS...  runs each once, for host_counts.py
 * Each time is the best of many runs, so what fits in a cache is timed there. */
#include "benchmarks/host_bench.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    WIDTH = 2048,
    HIDDEN = 6144,
    HEAD = 128,
    QUERY_HEADS = 16,
    KEY_HEADS = 8,
    CONTEXT = 2048,
    VOCABULARY = 151936
};

/* Into register 0, and out as the next product's input. */
static void add_quantised_store(struct builder *b, uint32_t rows, uint32_t columns) {
    struct row_instruction *quantise = add_op(b, ROW_QUANTISE_ROW, ORK_I8, 0, columns);
    quantise->count = 127;
    quantise->view[0] = add_result(b, dense(ORK_F32, rows, 1));
    add_store(b, 0, add_result(b, cube(ORK_I8, rows, columns)));
}

static void add_dequantised(struct builder *b, uint8_t result, uint32_t rows, uint32_t columns) {
    struct row_instruction *sum = add_op(b, ROW_SUM, ORK_F32, result, columns);
    sum->count = 1;
    sum->view[0] = add_noise(b, cube(ORK_I32, rows, columns), 1e5);
    sum->view[2] = add_noise(b, dense(ORK_F32, 1, columns), 1e-4);
    add_load(b, result + 1, add_noise(b, dense(ORK_F32, rows, 1), 1))->columns = fixed(columns);
    add_op(b, ROW_MULTIPLY, ORK_F16, result, columns)->b = result + 1;
}

static struct builder *norm_and_quantise(uint32_t rows) {
    struct builder *b = builder_new_rows(rows);
    add_load(b, 0, add_noise(b, dense(ORK_F32, rows, WIDTH), 3));
    add_op(b, ROW_RMSNORM, ORK_F32, 0, WIDTH)->view[0] = add_noise(b, dense(ORK_F32, 1, WIDTH), 1);
    add_quantised_store(b, rows, WIDTH);
    return b;
}

static struct builder *gate_and_quantise(uint32_t rows) {
    struct builder *b = builder_new_rows(rows);
    add_dequantised(b, 0, rows, HIDDEN);
    add_op(b, ROW_SILU, ORK_F16, 0, HIDDEN);
    add_dequantised(b, 1, rows, HIDDEN);
    add_op(b, ROW_MULTIPLY, ORK_F16, 0, HIDDEN)->b = 1;
    add_quantised_store(b, rows, HIDDEN);
    return b;
}

static struct builder *norm_and_rope(uint32_t rows) {
    struct builder *b = builder_new_rows(rows);
    add_dequantised(b, 0, rows, WIDTH);
    struct row_instruction *norm = add_op(b, ROW_RMSNORM, ORK_F16, 0, WIDTH),
                           *rope = add_op(b, ROW_ROPE, ORK_F16, 0, WIDTH);
    norm->count = rope->count = HEAD;
    norm->view[0] = add_noise(b, dense(ORK_F32, 1, HEAD), 1);
    rope->view[0] = add_integer(b, CONTEXT / 2);
    rope->view[1] = add_noise(b, dense(ORK_F32, 1, HEAD / 2), 1);
    rope->period = fixed(rows);
    add_store(b, 0, add_result(b, dense(ORK_F16, rows, WIDTH)));
    return b;
}

static struct builder *int4_groups(uint32_t rows) {
    struct builder *b = builder_new_rows(rows);
    struct view_spec partials = cube(ORK_I16, 2 * rows, WIDTH);
    partials.planes = WIDTH / 128;
    struct row_instruction *sum = add_op(b, ROW_SUM, ORK_F32, 0, WIDTH);
    sum->count = 1;
    sum->flags = ROW_NIBBLES;
    sum->view[0] = add_noise(b, partials, 2000);
    sum->view[1] = add_noise(b, dense(ORK_I32, partials.planes, WIDTH), 2000);
    sum->view[2] = add_noise(b, dense(ORK_F32, partials.planes, WIDTH), 1e-4);
    add_store(b, 0, add_result(b, dense(ORK_F32, rows, WIDTH)));
    return b;
}

static struct builder *logits(uint32_t rows) {
    struct builder *b = builder_new_rows(rows);
    add_dequantised(b, 0, rows, VOCABULARY);
    add_store(b, 0, add_result(b, dense(ORK_F32, rows, VOCABULARY)));
    return b;
}

static struct builder *copy_to_cube(uint32_t rows) {
    struct builder *b = builder_new(ROUTINE_COPY);
    struct host_walk walk = {.stride = {fixed(1)}};
    b->copy = (struct host_copy){.rank = 1, .shape = {fixed(rows * WIDTH)}, .from = walk, .to = walk};
    add_noise(b, dense(ORK_F16, rows, WIDTH), 1);
    add_result(b, cube(ORK_F16, rows, WIDTH));
    return b;
}

static struct builder *pack_values(uint32_t keys) {
    struct builder *b = builder_new(ROUTINE_PACK);
    b->pack = (struct host_pack){.batch_rank = 1,
                                 .batch_shape = {fixed(KEY_HEADS)},
                                 .batch_stride = {fixed(HEAD)},
                                 .filters = fixed(HEAD),
                                 .filter_stride = fixed(1),
                                 .channels = fixed(keys),
                                 .channel_stride = fixed(KEY_HEADS * HEAD),
                                 .padded_batches = KEY_HEADS,
                                 .padded_filters = HEAD,
                                 .padded_channels = keys,
                                 .slice_channels = keys,
                                 .filter_group = 16};
    add_noise(b, dense(ORK_F16, keys, KEY_HEADS * HEAD), 1);
    add_result(b, dense(ORK_F16, 1, keys * KEY_HEADS * HEAD));
    return b;
}

/* The last `rows` queries of a context that has `keys`, with `group` query heads to each key head. */
static struct builder *attention(uint32_t rows, uint32_t keys, uint32_t key_heads, uint32_t group) {
    struct builder *b = builder_new(ROUTINE_ATTENTION);
    add_attention(b, rows, keys, HEAD, key_heads, group);
    return b;
}

static struct builder *first_attention(uint32_t rows) {
    return attention(rows, rows, KEY_HEADS, QUERY_HEADS / KEY_HEADS);
}

static struct builder *last_attention(uint32_t rows) {
    return attention(rows, CONTEXT, KEY_HEADS, QUERY_HEADS / KEY_HEADS);
}

/* Every key head takes the same instructions, so one is enough to count. */
static struct builder *prefill_head(uint32_t keys) {
    return attention(128, keys, 1, QUERY_HEADS / KEY_HEADS);
}

static struct builder *decode_head(uint32_t keys) {
    return attention(1, keys, 1, 4);
}

static const struct step {
    const char *key, *name;
    struct builder *(*build)(uint32_t rows);
    uint32_t timed_rows[2]; /* 0 where there is no case. */
} steps[] = {
    {"norm", "rmsnorm, quantise", norm_and_quantise, {1, 128}},
    {"gate", "dequantise two, SiLU, gate, quantise", gate_and_quantise, {1, 128}},
    {"rope", "dequantise, norm each head, RoPE", norm_and_rope, {1, 128}},
    {"int4", "sum 16 groups of int4 partials", int4_groups, {1, 128}},
    {"logits", "dequantise the logits", logits, {1}},
    {"copy", "copy f16 to a cube", copy_to_cube, {1, 128}},
    {"pack", "pack values, transposed", pack_values, {512}},
    {"first", "attention, from position 0", first_attention, {128}},
    {"last", "attention, up to position 2048", last_attention, {1, 128}},
    {"prefill", "attention, 128 rows, one key head", prefill_head, {0}},
    {"decode", "attention, 1 row, one key head", decode_head, {0}},
};

enum { STEP_COUNT = sizeof steps / sizeof *steps };

/* One thread is timed by its own CPU time, which other programs disturb less. */
static double microseconds(uint32_t threads) {
    struct timespec now;
    clock_gettime(threads == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static double best_time(struct builder *b, uint32_t threads) {
    struct ready_call ready = prepare_call(b, threads);
    double best = INFINITY, start = microseconds(threads), end = start + 2e5;
    while (start < end) {
        run_call(ready);
        double now = microseconds(threads);
        best = fmin(best, now - start);
        start = now;
    }
    release_call(ready);
    return best;
}

static void run_once(const char *request) {
    size_t length = strcspn(request, ":");
    uint32_t rows = request[length] ? (uint32_t)strtoul(request + length + 1, NULL, 10) : 0;
    for (size_t i = 0; rows && i < STEP_COUNT; i++) {
        if (strlen(steps[i].key) != length || strncmp(steps[i].key, request, length) != 0) continue;
        count_call(steps[i].build(rows));
        return;
    }
    fprintf(stderr, "host_kernels: '%s' is not STEP:ROWS\n", request);
    exit(2);
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "--once") == 0) {
        for (int i = 2; i < argc; i++) run_once(argv[i]);
        return 0;
    }
    uint32_t threads = argc > 1 ? (uint32_t)strtoul(argv[1], NULL, 10) : 1;
    printf("%-40s %5s %12s\n", "step", "rows", "microseconds");
    for (size_t i = 0; i < STEP_COUNT; i++)
        for (size_t k = 0; k < 2 && steps[i].timed_rows[k]; k++)
            printf("%-40s %5u %12.1f\n", steps[i].name, steps[i].timed_rows[k],
                   best_time(steps[i].build(steps[i].timed_rows[k]), threads));
    return 0;
}
