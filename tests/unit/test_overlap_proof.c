/* The loader's proof for steps that may overlap, on schedules that are too many, or too long, to write as
 * blobs. Each step touches one range of bytes. */
#include "runtime/blob_check.h"
#include "tests/runtime/sample_checks.h"

#include <stdio.h>
#include <time.h>

enum { TO_NPU, FROM_NPU, SHARED_ARENAS };

struct touching_call {
    struct host_call call;
    struct host_view view;
};

static struct blob blob;

static void start_schedule(uint32_t step_count) {
    static char strings[] = "";
    static struct blob_arena arenas[] = {
        [TO_NPU] = {.kind = ARENA_TO_NPU}, [FROM_NPU] = {.kind = ARENA_FROM_NPU}};
    static struct blob_schedule schedule = {.limit = {1, 1, 1, 1}};
    schedule.step_count = step_count;
    blob = (struct blob){.strings = strings, .arenas = arenas, .schedules = &schedule, .schedule_count = 1};
    blob.steps = test_calloc(step_count, sizeof *blob.steps);
    blob.footprints = test_calloc(step_count, sizeof *blob.footprints);
    blob.uses = test_calloc(step_count, sizeof *blob.uses);
    blob.host = test_calloc(step_count, sizeof(struct touching_call));
}

static void end_schedule(void) {
    test_free(blob.steps);
    test_free(blob.footprints);
    test_free(blob.uses);
    test_free(blob.host);
}

/* `uses` holds the use of a host step too, where only this test reads it. */
static void add_step(uint32_t queue, uint32_t waits_for, struct blob_use use) {
    size_t index = blob.step_count++;
    blob.steps[index] = (struct blob_step){.queue = queue,
                                           .guard.arena = BLOB_NONE,
                                           .host_call = index * sizeof(struct touching_call),
                                           .waits_for = waits_for};
    blob.uses[index] = use;
    if (queue == STEP_ON_NPU) {
        blob.footprints[index] = (struct blob_footprint){.first_use = index, .use_count = 1};
        return;
    }
    struct touching_call *call = (struct touching_call *)blob.host + index;
    call->call.view_count = 1;
    call->view = (struct host_view){.arena = use.arena,
                                    .type = ORK_I8,
                                    .flags = use.written ? VIEW_WRITTEN : 0,
                                    .offset = use.begin,
                                    .batches.factor = 1,
                                    .rows.factor = 1,
                                    .columns.factor = use.end - use.begin,
                                    .planes = 1};
}

enum { RANDOM_SCHEDULES = 20000, RANDOM_STEPS = 12, RANDOM_BYTES = 16 * BLOB_CACHE_LINE };

static uint32_t random_below(uint64_t *seed, uint32_t limit) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 32) % limit;
}

static void add_random_step(uint64_t *seed) {
    uint32_t queue = random_below(seed, BLOB_QUEUE_COUNT);
    uint32_t waits_for = BLOB_NONE;
    for (uint32_t i = 0; i < blob.step_count; i++)
        if (blob.steps[i].queue != queue && random_below(seed, 3) == 0) waits_for = i;
    struct blob_use use = {.arena = random_below(seed, SHARED_ARENAS)};
    use.begin = random_below(seed, RANDOM_BYTES);
    use.end = use.begin + 1 + random_below(seed, RANDOM_BYTES / 4);
    bool may_write = (use.arena == TO_NPU) == (queue == STEP_ON_HOST);
    use.written = may_write && random_below(seed, 4) != 0;
    add_step(queue, waits_for, use);
}

static bool collide(const struct blob_use *a, const struct blob_use *b) {
    if (a->arena != b->arena || !(a->written || b->written)) return false;
    return a->begin / BLOB_CACHE_LINE <= (b->end - 1) / BLOB_CACHE_LINE &&
           b->begin / BLOB_CACHE_LINE <= (a->end - 1) / BLOB_CACHE_LINE;
}

/* By the definition: it follows every chain of queues and waits, and tries every pair of steps. */
static uint32_t first_step_in_a_hazard(void) {
    uint32_t follows[RANDOM_STEPS] = {0}; /* Bit i: step i has ended before this one starts. */
    for (uint32_t step = 0; step < RANDOM_STEPS; step++) {
        for (uint32_t i = 0; i < step; i++)
            if (blob.steps[i].queue == blob.steps[step].queue || i == blob.steps[step].waits_for)
                follows[step] |= follows[i] | 1U << i;
        for (uint32_t i = 0; i < step; i++)
            if (!(follows[step] & 1U << i) && collide(&blob.uses[i], &blob.uses[step])) return step;
    }
    return BLOB_NONE;
}

static void it_refuses_just_the_schedules_with_a_hazard(void **state) {
    (void)state;
    uint64_t seed = 1;
    int refused = 0;
    for (int i = 0; i < RANDOM_SCHEDULES; i++) {
        start_schedule(RANDOM_STEPS);
        for (int step = 0; step < RANDOM_STEPS; step++) add_random_step(&seed);
        uint32_t wanted = first_step_in_a_hazard();
        if (wanted == BLOB_NONE) {
            assert_ok(blob_check_overlaps(&blob));
        } else {
            char text[64];
            snprintf(text, sizeof text, "damaged: step %u ", wanted);
            assert_fails(blob_check_overlaps(&blob), ORK_ERROR_BLOB, text);
            refused++;
        }
        end_schedule();
    }
    assert_in_range(refused, RANDOM_SCHEDULES / 4, RANDOM_SCHEDULES * 3 / 4);
}

/* No step waits, so each may overlap half of all. The queues take every other cache line of one arena. */
static void add_interleaved_steps(uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        uint32_t queue = i % BLOB_QUEUE_COUNT;
        uint32_t begin = i * BLOB_CACHE_LINE;
        add_step(queue, BLOB_NONE,
                 (struct blob_use){TO_NPU, begin, begin + BLOB_CACHE_LINE, queue == STEP_ON_HOST});
    }
}

/* These steps make 4e10 pairs, which would take minutes. The proof takes under a second on a PC. */
enum { MANY_STEPS = 400000, MOST_SECONDS = 20 };

static void it_does_not_try_every_pair(void **state) {
    (void)state;
    start_schedule(MANY_STEPS + 1);
    add_interleaved_steps(MANY_STEPS);
    add_step(STEP_ON_NPU, BLOB_NONE, (struct blob_use){TO_NPU, 0, 1, false});
    clock_t start = clock();
    assert_fails(blob_check_overlaps(&blob), ORK_ERROR_BLOB,
                 "step 400000 reads a cache line of '' that step 0 writes");
    assert_true(clock() - start < (clock_t)MOST_SECONDS * CLOCKS_PER_SEC);
    end_schedule();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_refuses_just_the_schedules_with_a_hazard),
        cmocka_unit_test(it_does_not_try_every_pair),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
