#include "base/numbers.h"
#include "passes/schedule/arena/live_ranges.h"
#include "passes/schedule/arena/offsets.h"
#include "tests/unit/unit.h"

static void buffers_share_bytes_only_when_their_lives_do_not_meet(void **state) {
    (void)state;
    struct interval chain[] = {{0, 1, 128, 0, 0}, {1, 2, 64, 0, 1}, {2, 3, 128, 0, 2}};
    assert_int_equal(peak_live_bytes(chain, COUNT_OF(chain)), 192);
    assert_true(offsets_overlap(chain, COUNT_OF(chain)));
    assert_int_equal(assign_offsets(chain, COUNT_OF(chain)), 192);
    assert_false(offsets_overlap(chain, COUNT_OF(chain)));
}

static void the_check_sees_one_shared_byte_at_one_shared_tick(void **state) {
    (void)state;
    assert_true(
        offsets_overlap((struct interval[]){{0, 5, 64, 0, 0}, {1, 1, 8, 200, 1}, {5, 9, 64, 63, 2}}, 3));
    assert_false(
        offsets_overlap((struct interval[]){{0, 5, 64, 0, 0}, {1, 1, 8, 200, 1}, {5, 9, 64, 64, 2}}, 3));
    assert_false(
        offsets_overlap((struct interval[]){{0, 5, 64, 0, 0}, {1, 1, 8, 200, 1}, {6, 9, 64, 0, 2}}, 3));
}

static int64_t next_below(uint64_t *seed, int64_t limit) {
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (int64_t)(*seed >> 33) % limit;
}

/* Mostly short lives and a few long ones, as in a network with residuals. */
static void random_lives_come_within_a_tenth_of_the_peak(void **state) {
    (void)state;
    enum { COUNT = 120 };
    for (uint64_t round = 0, seed = 1; round < 300; round++) {
        struct interval intervals[COUNT];
        for (int i = 0; i < COUNT; i++) {
            int64_t life = 1 + next_below(&seed, next_below(&seed, 8) ? 3 : 20);
            intervals[i] = (struct interval){i, i + life, 64 * (1 + next_below(&seed, 100)), 0, i};
        }
        int64_t peak = peak_live_bytes(intervals, COUNT), size = assign_offsets(intervals, COUNT);
        assert_in_range(size, peak, peak + peak / 10);
        assert_false(offsets_overlap(intervals, COUNT));
        for (int i = 0; i < COUNT; i++) assert_in_range(intervals[i].offset + intervals[i].bytes, 1, size);
    }
}

/* Work that grew with the cube of this count would take minutes. */
static void thousands_of_long_lives_are_placed(void **state) {
    (void)state;
    enum { COUNT = 3000, LIFE = 1000 };
    static struct interval intervals[COUNT];
    for (int i = 0; i < COUNT; i++) intervals[i] = (struct interval){10L * i, 10L * (i + LIFE) - 1, 64, 0, i};
    assert_int_equal(assign_offsets(intervals, COUNT), 64 * LIFE);
    assert_false(offsets_overlap(intervals, COUNT));
}

/* Two results of 192 rows, in the rows layout, each dealt by tiles to three cores in one submit. */
static bool second_takes_place_of_first(int64_t first_height, int64_t second_height) {
    struct pool pool = {0};
    struct kernels kernels = {0};
    struct kernel kernel[2];
    struct tensor tensors[3]; /* The results, then the input. */
    struct kernel_plan planned[2];
    struct plan plan = {.kernels = &kernels, .of_kernel = (struct kernel_plan *[]){&planned[0], &planned[1]}};
    struct step step = {.queue = ON_NPU, .lane_count = 3};

    struct buffer buffers[COUNT_OF(tensors)];
    for (size_t i = 0; i < COUNT_OF(tensors); i++) {
        tensors[i] = (struct tensor){.id = i, .type = ORK_F16, .padded_channels = 32};
        buffers[i] = (struct buffer){.id = i, .tensor = &tensors[i], .panel_rows = 1, .padded_rows = 192};
        VEC_PUSH(&pool, &plan.buffers, &buffers[i]);
    }
    tensors[2].storage = &(struct storage){0};
    for (size_t i = 0; i < COUNT_OF(kernel); i++) {
        kernel[i] = (struct kernel){
            .id = i, .kind = KERNEL_ELEMENTWISE, .npu = {.input = &tensors[2], .output = &tensors[i]}};
        planned[i] = (struct kernel_plan){
            .tiling = {.rows = i ? second_height : first_height, .split = SPLIT_ROWS, .cores = 3}};
        VEC_PUSH(&pool, &tensors[i].writers, &kernel[i]);
        VEC_PUSH(&pool, &kernels.list, &kernel[i]);
        VEC_PUSH(&pool, &step.kernels, &kernel[i]);
    }

    struct steps steps = {.plan = &plan};
    VEC_PUSH(&pool, &steps.list, &step);
    struct allocation allocations[COUNT_OF(buffers)];
    find_live_ranges(&(struct program){
        .steps = &steps, .allocations = allocations, .step_ticks = &(struct live_range){0}});
    pool_free(&pool);
    return allocations[1].owner == &buffers[0];
}

/* Tiles of 32 give the cores 64 rows each, but tiles of 48 give them 48, 48 and 96. */
static void a_submit_reuses_bytes_only_if_they_stay_on_their_core(void **state) {
    (void)state;
    assert_true(second_takes_place_of_first(32, 32));
    assert_false(second_takes_place_of_first(32, 48));
}

enum { STEPS = 60 };

/* Step i writes buffer i. It reads the buffer of a step that precedes it, or else the last, which is stored.
 */
static struct {
    struct kernel kernels[STEPS];
    struct step steps[STEPS];
    struct tensor tensors[STEPS + 1];
    size_t inputs[STEPS];
} drawn;

static void draw_step(struct pool *pool, size_t id, uint64_t *seed) {
    struct step *step = &drawn.steps[id];
    enum queue queue = next_below(seed, 2) ? ON_NPU : ON_HOST;
    *step = (struct step){.id = id, .queue = queue, .lane_count = queue == ON_NPU};
    for (const struct step *earlier = drawn.steps; earlier < step; earlier++) {
        if (earlier->queue != queue && next_below(seed, 4) == 0) step->waits_for = earlier;
        if (earlier->queue == queue && earlier->waits_for && !step_precedes(earlier->waits_for, step))
            step->waits_for = earlier->waits_for;
    }
    drawn.inputs[id] = STEPS;
    for (size_t earlier = 0; earlier < id; earlier++)
        if (step_precedes(&drawn.steps[earlier], step) && next_below(seed, 3) == 0)
            drawn.inputs[id] = earlier;

    struct tensor *input = &drawn.tensors[drawn.inputs[id]];
    struct tensor *output = &drawn.tensors[id];
    struct kernel *kernel = &drawn.kernels[id];
    *kernel =
        (struct kernel){.id = id, .kind = KERNEL_ELEMENTWISE, .npu = {.input = input, .output = output}};
    struct host_kernel copy = {
        .views = {{.tensor = input}, {.tensor = output}}, .view_count = 2, .written_view = 1};
    if (queue == ON_HOST) *kernel = (struct kernel){.id = id, .kind = KERNEL_HOST, .host = copy};
    VEC_PUSH(pool, &output->writers, kernel);
    VEC_PUSH(pool, &step->kernels, kernel);
}

static bool all_uses_precede(size_t buffer, const struct step *writer) {
    for (size_t id = 0; id < STEPS; id++)
        if ((id == buffer || drawn.inputs[id] == buffer) && !step_precedes(&drawn.steps[id], writer))
            return false;
    return true;
}

static void find_random_live_ranges(uint64_t *seed, struct allocation allocations[STEPS + 1]) {
    struct pool pool = {0};
    struct kernels kernels = {0};
    struct kernel_plan *planned[STEPS];
    struct plan plan = {.kernels = &kernels, .of_kernel = planned};
    struct steps steps = {.plan = &plan};
    struct buffer buffers[STEPS + 1];
    for (size_t id = 0; id <= STEPS; id++) {
        drawn.tensors[id] = (struct tensor){.id = id};
        buffers[id] = (struct buffer){.id = id, .tensor = &drawn.tensors[id]};
        VEC_PUSH(&pool, &plan.buffers, &buffers[id]);
    }
    drawn.tensors[STEPS].storage = POOL_NEW(&pool, struct storage);
    for (size_t id = 0; id < STEPS; id++) {
        draw_step(&pool, id, seed);
        planned[id] = POOL_NEW(&pool, struct kernel_plan);
        VEC_PUSH(&pool, &kernels.list, &drawn.kernels[id]);
        VEC_PUSH(&pool, &steps.list, &drawn.steps[id]);
    }
    struct live_range ticks[STEPS];
    find_live_ranges(&(struct program){.steps = &steps, .allocations = allocations, .step_ticks = ticks});
    pool_free(&pool);
}

static void lives_are_apart_exactly_if_the_waits_order_all_uses(void **state) {
    (void)state;
    for (uint64_t round = 0, seed = 1; round < 100; round++) {
        struct allocation allocations[STEPS + 1];
        find_random_live_ranges(&seed, allocations);
        for (size_t later = 0; later < STEPS; later++)
            for (size_t earlier = 0; earlier < later; earlier++)
                if (drawn.steps[earlier].queue == drawn.steps[later].queue)
                    assert_int_equal(allocations[earlier].live.last < allocations[later].live.first,
                                     all_uses_precede(earlier, &drawn.steps[later]));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buffers_share_bytes_only_when_their_lives_do_not_meet),
        cmocka_unit_test(the_check_sees_one_shared_byte_at_one_shared_tick),
        cmocka_unit_test(random_lives_come_within_a_tenth_of_the_peak),
        cmocka_unit_test(thousands_of_long_lives_are_placed),
        cmocka_unit_test(a_submit_reuses_bytes_only_if_they_stay_on_their_core),
        cmocka_unit_test(lives_are_apart_exactly_if_the_waits_order_all_uses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
