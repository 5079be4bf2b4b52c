/* Times the host routines on the shapes of one layer of a 1.7-billion-parameter transformer.
 *   host_routines [THREADS]      1 by default; 0 for one on each big core
 * Each figure is the best of many runs, so what fits in a cache is timed there. */
#include "tests/unit/host_builder.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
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

static struct view_spec dense(ork_type type, uint32_t rows, uint32_t columns) {
    return (struct view_spec){type, .rows = rows, .columns = columns};
}

static struct view_spec cube(ork_type type, uint32_t rows, uint32_t columns) {
    return (struct view_spec){type, .rows = rows, .columns = columns, .panel_rows = rows};
}

static uint8_t add_result(struct builder *b, struct view_spec spec) {
    spec.written = true;
    return add_view(b, spec);
}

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
    sum->view[0] = add_random(b, cube(ORK_I32, rows, columns), 1e5);
    sum->view[2] = add_random(b, dense(ORK_F32, 1, columns), 1e-4);
    add_load(b, result + 1, add_random(b, dense(ORK_F32, rows, 1), 1))->columns = fixed(columns);
    add_op(b, ROW_MULTIPLY, ORK_F16, result, columns)->b = result + 1;
}

static struct builder *norm_and_quantise(uint32_t rows) {
    struct builder *b = builder_new_rows(rows);
    add_load(b, 0, add_random(b, dense(ORK_F32, rows, WIDTH), 3));
    add_op(b, ROW_RMSNORM, ORK_F32, 0, WIDTH)->view[0] = add_random(b, dense(ORK_F32, 1, WIDTH), 1);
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
    norm->view[0] = add_random(b, dense(ORK_F32, 1, HEAD), 1);
    rope->view[0] = add_integer(b, CONTEXT / 2);
    rope->view[1] = add_random(b, dense(ORK_F32, 1, HEAD / 2), 1);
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
    sum->view[0] = add_random(b, partials, 2000);
    sum->view[1] = add_random(b, dense(ORK_I32, partials.planes, WIDTH), 2000);
    sum->view[2] = add_random(b, dense(ORK_F32, partials.planes, WIDTH), 1e-4);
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
    add_random(b, dense(ORK_F16, rows, WIDTH), 1);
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
    add_random(b, dense(ORK_F16, keys, KEY_HEADS * HEAD), 1);
    add_result(b, dense(ORK_F16, 1, keys * KEY_HEADS * HEAD));
    return b;
}

/* The last `rows` queries of a context that has `keys`. */
static struct builder *attention(uint32_t rows, uint32_t keys) {
    struct builder *b = builder_new(ROUTINE_ATTENTION);
    add_random(b, dense(ORK_F16, rows, WIDTH), 1);
    add_random(b, dense(ORK_F16, keys, KEY_HEADS * HEAD), 1);
    add_random(b, dense(ORK_F16, keys, KEY_HEADS * HEAD), 1);
    add_result(b, dense(ORK_F16, rows, WIDTH));
    b->attention = (struct host_attention){fixed(1),    fixed(rows), fixed(keys),   HEAD,
                                           QUERY_HEADS, KEY_HEADS,   .scale = 0.1f, .mask_view = NO_VIEW};
    b->attention.position_view = add_integer(b, (int32_t)(keys - rows));
    return b;
}

static struct builder *first_attention(uint32_t rows) {
    return attention(rows, rows);
}

static struct builder *last_attention(uint32_t rows) {
    return attention(rows, CONTEXT);
}

/* One thread is timed by its own CPU time, which other programs disturb less. */
static double microseconds(uint32_t threads) {
    struct timespec now;
    clock_gettime(threads == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static void require(ork_status status) {
    if (status == ORK_OK) return;
    fprintf(stderr, "host_routines: %s\n", ork_error_message());
    exit(1);
}

/* Frees the builder. */
static double best_time(struct builder *b, uint32_t threads) {
    size_t bytes, scratch = 0;
    struct host_call *call = builder_finish(b, &bytes);
    struct host_pool *pool;
    require(host_call_check(call, bytes, b->arenas, b->header.view_count, b->limit, &scratch));
    require(host_pool_create(threads, 0, scratch, &pool));
    double best = INFINITY, start = microseconds(threads), end = start + 2e5;
    while (start < end) {
        require(host_call_run(pool, call, b->arenas, b->dims));
        double now = microseconds(threads);
        best = fmin(best, now - start);
        start = now;
    }
    host_pool_destroy(pool);
    free(call);
    builder_free(b);
    return best;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        struct builder *(*build)(uint32_t rows);
        uint32_t rows[2]; /* 0 where there is no second case. */
    } cases[] = {
        {"rmsnorm, quantise", norm_and_quantise, {1, 128}},
        {"dequantise two, SiLU, gate, quantise", gate_and_quantise, {1, 128}},
        {"dequantise, norm each head, RoPE", norm_and_rope, {1, 128}},
        {"sum 16 groups of int4 partials", int4_groups, {1, 128}},
        {"dequantise the logits", logits, {1}},
        {"copy f16 to a cube", copy_to_cube, {1, 128}},
        {"pack values, transposed", pack_values, {512}},
        {"attention, from position 0", first_attention, {128}},
        {"attention, up to position 2048", last_attention, {1, 128}},
    };
    uint32_t threads = argc > 1 ? (uint32_t)strtoul(argv[1], NULL, 10) : 1;
    printf("%-40s %5s %12s\n", "step", "rows", "microseconds");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        for (size_t k = 0; k < 2 && cases[i].rows[k]; k++)
            printf("%-40s %5u %12.1f\n", cases[i].name, cases[i].rows[k],
                   best_time(cases[i].build(cases[i].rows[k]), threads));
    return 0;
}
