/* The loader's checks of packed caches, of their routines and of submits that grow, each by a blob that
 * breaks just that one. The blob is from this source, for a target whose host is slow:
 *
 *     dim T <= 4
 *     input q : f16[T, 128]
 *     input k : f16[T, 64]
 *     state keys : f16[520, 64]
 *     state other : f16[32]
 *     state values : f16[520, 64]
 *     k = store(keys, k, 300)
 *     store(other, reshape(slice(slice(q, 0, end = 1), 1, end = 32), [32]), 0)
 *     v = store(values, slice(q, 1, end = 64), 300)
 *     output y = attention(q, k, v, head = 32, causal = 300, softcap = 30)
 */
#include "runtime/blob.h"
#include "runtime/host_format.h"
#include "tests/runtime/sample_checks.h"

#include <stdio.h>

enum { KEYS, OTHER, VALUES };

static _Alignas(uint64_t) uint8_t bytes[1 << 16];
static size_t size;

static void read_blob(void) {
    FILE *file = fopen(ORK_SOURCE_DIR "/tests/fuzz/corpus/blob/packed-cache.bin", "rb");
    assert_non_null(file);
    size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
}

static ork_status check_repaired(void) {
    struct blob blob;
    repair_checksums(bytes, size);
    ork_status status = blob_read(&(struct blob_source){.bytes = bytes, .size = size}, &blob);
    if (status == ORK_OK) blob_free(&blob);
    return status;
}

/* `damage` is an expression that edits `bytes`. */
#define REFUSED(damage, text) (read_blob(), damage, assert_fails(check_repaired(), ORK_ERROR_BLOB, text))

static void *section(enum blob_section_kind kind) {
    const struct blob_section *entry = (const struct blob_section *)(bytes + sizeof(struct blob_header));
    while (entry->kind != kind) entry++;
    return bytes + entry->offset;
}

static struct blob_state *listed(int index) {
    return (struct blob_state *)section(SECTION_STATES) + index;
}

static struct blob_arena *arena_of(int state) {
    return (struct blob_arena *)section(SECTION_ARENAS) + listed(state)->arena;
}

static struct host_call *call_of(const struct blob_step *step) {
    return (struct host_call *)((uint8_t *)section(SECTION_HOST) + step->host_call);
}

/* These give the first of their kind. */

static struct blob_step *host_step(enum host_routine routine) {
    struct blob_step *step = section(SECTION_STEPS);
    while (step->queue != STEP_ON_HOST || call_of(step)->routine != routine) step++;
    return step;
}

static struct host_view *view(enum host_routine routine, uint32_t index) {
    return (struct host_view *)(call_of(host_step(routine)) + 1) + index;
}

static void *arguments(enum host_routine routine) {
    return view(routine, call_of(host_step(routine))->view_count);
}

static struct blob_step *submit(void) {
    struct blob_step *step = section(SECTION_STEPS);
    while (step->queue != STEP_ON_NPU) step++;
    return step;
}

static struct blob_task *task(int index) {
    return (struct blob_task *)section(SECTION_TASKS) + submit()->first_task + index;
}

static void a_cache_fills_its_arena(void **state) {
    (void)state;
    const char *outside = "lies outside the arenas for states";
    REFUSED(listed(KEYS)->cache.role = NOT_A_CACHE, outside);
    REFUSED(listed(KEYS)->cache.role = 3, outside);
    REFUSED(listed(KEYS)->cache.head = 0, outside);
    REFUSED(listed(KEYS)->cache.head = 16, outside);
    REFUSED(listed(KEYS)->cache.head = 96, outside);
    REFUSED(listed(KEYS)->cache.block_shift = 4, outside);
    REFUSED(listed(KEYS)->cache.block_shift = 9, outside);
    REFUSED(listed(KEYS)->cache.block_shift = 40, outside);
    REFUSED(listed(KEYS)->type = ORK_BF16, outside);
    REFUSED(listed(KEYS)->rows = 512, outside);
    REFUSED(listed(KEYS)->row_bytes = 0, outside);
    REFUSED(listed(KEYS)->row_bytes += UINT64_C(1) << 56, outside);
    REFUSED(listed(VALUES)->arena = listed(KEYS)->arena, outside);
    REFUSED(listed(OTHER)->cache = listed(KEYS)->cache, outside);
    REFUSED(arena_of(KEYS)->size += 64, outside);
}

static void each_cache_has_a_place_in_the_saved_state(void **state) {
    (void)state;
    REFUSED(listed(KEYS)->offset = 65, "no place among the others");
    REFUSED(listed(VALUES)->offset -= 65, "no place among the others");
    REFUSED(listed(VALUES)->offset += 1, "no place among the others");
    REFUSED(listed(VALUES)->offset = UINT64_MAX, "no place among the others");
    REFUSED(*listed(VALUES) = *listed(OTHER), "holds no state");
}

static void only_an_append_writes_a_cache(void **state) {
    (void)state;
    struct host_append *append;
    REFUSED(view(ROUTINE_COPY, 1)->arena = listed(KEYS)->arena, "may not write");
    REFUSED(view(ROUTINE_APPEND, APPEND_CACHE)->arena = view(ROUTINE_SHARES, BLOCKS_SHARES)->arena, "view 1");
    REFUSED(view(ROUTINE_APPEND, APPEND_ROWS)->type = ORK_BF16, "wrong type");
    REFUSED(view(ROUTINE_APPEND, APPEND_ROWS)->columns.factor = 32, "must be 768 x 32");
    REFUSED(view(ROUTINE_APPEND, APPEND_CACHE)->rows.power[0] = 1, "its size varies");
    REFUSED((append = arguments(ROUTINE_APPEND), append->positions = 769), "must be 1024 x 64");
    REFUSED((append = arguments(ROUTINE_APPEND), append->layout.head = 128), "cannot be a cache");
}

static void the_routines_over_blocks_are_checked(void **state) {
    (void)state;
    for (enum host_routine routine = ROUTINE_SHARES; routine <= ROUTINE_MERGE; routine++) {
        read_blob();
        struct host_blocks *blocks = arguments(routine);
        REFUSED(blocks->layout.role ^= CACHE_OF_KEYS | CACHE_OF_VALUES, "wrong role");
        REFUSED(blocks->layout.block_shift = 7, "must be 640 x 64");
        REFUSED(blocks->first_head = UINT32_MAX, "key heads from");
        REFUSED(blocks->heads = 0, "key heads from");
        REFUSED(blocks->group = 0, "key heads from");
        REFUSED(blocks->group = 1, "must be 6 x 256");
        REFUSED(blocks->keys = 769, "must be 1024 x 64");
        REFUSED(view(routine, BLOCKS_SUMS)->panel_rows = 2, "must lie in rows");
        REFUSED(view(routine, BLOCKS_SUMS)->type = ORK_BF16, "wrong type");
        REFUSED(view(routine, BLOCKS_SHARES)->strip_columns = 8, "must lie in rows");
        REFUSED(view(routine, BLOCKS_WEIGHTS)->columns.factor = 1, "must be 12 x 2");
        REFUSED(view(routine, BLOCKS_POSITION)->type = ORK_F32, "wrong type");
        REFUSED(view(routine, BLOCKS_QUERIES)->columns.factor /= 2, "but must be");
    }
    REFUSED(((struct host_blocks *)arguments(ROUTINE_SHARES))->softcap = -1, "softcap");
}

static void a_lane_grows_from_its_start(void **state) {
    (void)state;
    REFUSED(task(0)->least_position = 1, "least position that is out of order");
    REFUSED(task(1)->least_position = -1, "least position that is out of order");
    REFUSED(task(1)->flags = 0, "may not start a job");
    REFUSED(submit()->guard.arena = BLOB_NONE, "its step has no guard");
}

static void a_submit_has_a_prefix_for_each_least_position(void **state) {
    (void)state;
    struct blob blob;
    read_blob();
    assert_ok(blob_read(&(struct blob_source){.bytes = bytes, .size = size}, &blob));
    size_t step = submit() - (struct blob_step *)section(SECTION_STEPS);
    /* Two heads and three blocks, but that no lane is left empty. */
    static const int32_t tasks_at[][2] = {{INT32_MIN, 3}, {255, 3}, {256, 4}, {511, 4}};
    for (size_t i = 0; i < sizeof tasks_at / sizeof *tasks_at; i++) {
        const struct blob_prefix *prefix = blob_prefix_at(&blob, step, tasks_at[i][0]);
        assert_int_equal(prefix->lane_tasks[0] + prefix->lane_tasks[1] + prefix->lane_tasks[2],
                         tasks_at[i][1]);
        assert_int_equal(6 * prefix->macs, tasks_at[i][1] * blob.footprints[step].macs);
    }
    assert_null(blob_prefix_at(&blob, step, 512));
    blob_free(&blob);
}

static void no_store_overlaps_a_submit_that_reads_its_cache(void **state) {
    (void)state;
    read_blob();
    struct blob_step late = *host_step(ROUTINE_APPEND);
    REFUSED(submit()[1] = late, "a cache line of 'cache'");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cache_fills_its_arena),
        cmocka_unit_test(each_cache_has_a_place_in_the_saved_state),
        cmocka_unit_test(only_an_append_writes_a_cache),
        cmocka_unit_test(the_routines_over_blocks_are_checked),
        cmocka_unit_test(a_lane_grows_from_its_start),
        cmocka_unit_test(a_submit_has_a_prefix_for_each_least_position),
        cmocka_unit_test(no_store_overlaps_a_submit_that_reads_its_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
