#include "benchmarks/host_bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void require(ork_status status) {
    if (status == ORK_OK) return;
    fprintf(stderr, "%s\n", ork_error_message());
    exit(1);
}

void fill_with_noise(uint8_t *memory, size_t bytes, ork_type type, double range) {
    enum { PERIOD = 62 }; /* Whole bytes of any type, and no whole number of vectors. */
    struct builder *source = builder_new(ROUTINE_COPY);
    add_random(source, dense(type, 1, PERIOD), range);
    size_t done = bytes < source->arenas[0].size ? bytes : source->arenas[0].size;
    memcpy(memory, source->arenas[0].base, done);
    for (; done < bytes; done *= 2) memcpy(memory + done, memory, bytes - done < done ? bytes - done : done);
    builder_free(source);
}

uint8_t add_noise(struct builder *b, struct view_spec spec, double range) {
    uint8_t view = add_view(b, spec);
    fill_with_noise(b->arenas[view].base, b->arenas[view].size, spec.type, range);
    return view;
}

uint8_t add_result(struct builder *b, struct view_spec spec) {
    spec.written = true;
    return add_view(b, spec);
}

void add_attention(struct builder *b, uint32_t rows, uint32_t keys, uint32_t head, uint32_t key_heads,
                   uint32_t group) {
    add_noise(b, dense(ORK_F16, rows, group * key_heads * head), 1);
    add_noise(b, dense(ORK_F16, keys, key_heads * head), 1);
    add_noise(b, dense(ORK_F16, keys, key_heads * head), 1);
    add_result(b, dense(ORK_F16, rows, group * key_heads * head));
    b->attention = (struct host_attention){.batches = fixed(1),
                                           .queries = fixed(rows),
                                           .keys = fixed(keys),
                                           .head = head,
                                           .query_heads = group * key_heads,
                                           .key_heads = key_heads,
                                           .scale = 0.1f,
                                           .position_view = add_integer(b, (int32_t)(keys - rows)),
                                           .mask_view = NO_VIEW};
}

struct ready_call prepare_call(struct builder *b, uint32_t threads) {
    size_t bytes, scratch = 0;
    struct ready_call ready = {b, builder_finish(b, &bytes), NULL};
    require(host_call_check(ready.call, bytes, b->arenas, b->header.view_count, b->limit, &scratch));
    require(host_pool_create(threads, 0, scratch, &ready.pool));
    return ready;
}

void run_call(struct ready_call ready) {
    require(host_call_run(ready.pool, ready.call, ready.builder->arenas, ready.builder->dims));
}

void release_call(struct ready_call ready) {
    host_pool_destroy(ready.pool);
    free(ready.call);
    builder_free(ready.builder);
}

__attribute__((noinline)) void count_mark(void) {
    __asm__ volatile("" ::: "memory");
}

void count_call(struct builder *b) {
    struct ready_call ready = prepare_call(b, 1);
    count_mark();
    run_call(ready);
    count_mark();
    release_call(ready);
}
