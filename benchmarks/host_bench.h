/* What the benchmarks of the host's routines share. */
#ifndef ORK_BENCHMARKS_HOST_BENCH_H
#define ORK_BENCHMARKS_HOST_BENCH_H

#include "tests/unit/host_builder.h"

static inline struct view_spec dense(ork_type type, uint32_t rows, uint32_t columns) {
    return (struct view_spec){type, .rows = rows, .columns = columns};
}

static inline struct view_spec cube(ork_type type, uint32_t rows, uint32_t columns) {
    return (struct view_spec){type, .rows = rows, .columns = columns, .panel_rows = rows};
}

/* Ends the program with libork's message unless the status is ORK_OK. */
void require(ork_status status);

/* Values as add_random gives, but a short run of them over and over, which is far quicker under qemu's log.
 */
void fill_with_noise(uint8_t *memory, size_t bytes, ork_type type, double range);
uint8_t add_noise(struct builder *b, struct view_spec spec, double range);
uint8_t add_result(struct builder *b, struct view_spec spec);

/* Gives `b`, of ROUTINE_ATTENTION, the last `rows` queries of a context that has `keys`. */
void add_attention(struct builder *b, uint32_t rows, uint32_t keys, uint32_t head, uint32_t key_heads,
                   uint32_t group);

/* A checked call, with its threads. */
struct ready_call {
    struct builder *builder;
    struct host_call *call;
    struct host_pool *pool;
};

struct ready_call prepare_call(struct builder *b, uint32_t threads);
void run_call(struct ready_call ready);
/* Frees the builder too. */
void release_call(struct ready_call ready);

/* What lies between two calls of this is counted; instruction_trace.py finds them by its name. */
void count_mark(void);
/* Runs the builder's call between two marks, and frees it. */
void count_call(struct builder *b);

#endif
