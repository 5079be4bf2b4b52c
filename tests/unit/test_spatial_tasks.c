/* The simulator's spatial tasks against plain loops, at shapes that no trace has; and their bounds. */
#include "npu/rk3588/isa.h"
#include "tests/unit/sim_test.h"

enum { PAD_VALUE = -3, PAD_BYTES = 0xfdfd, PAD_FP16 = 0xc200 };

static int pick(struct rig *rig, int least, int most) {
    return least + (int)(rig_random(rig) % (uint32_t)(most - least + 1));
}

static struct rig_axis random_axis(struct rig *rig, bool transposed) {
    struct rig_axis axis = {
        .input = pick(rig, 2, transposed ? 3 : 7), .size = pick(rig, 1, 4), .stride = 1, .dilation = 1};
    if (transposed) {
        axis.spread = 1 << pick(rig, 0, 3);
    } else {
        axis.stride = pick(rig, 1, 3);
        axis.dilation = pick(rig, 1, 2);
    }
    axis.padding = pick(rig, 0, axis.size - 1);
    axis.output = (axis.input * (transposed ? axis.spread : 1) + axis.stride - 1) / axis.stride;
    return axis;
}

static struct rig_convolution random_convolution(struct rig *rig, int round) {
    bool int8 = round % 2, depthwise = round / 2 % 3 == 1, transposed = round / 2 % 3 == 2;
    struct rig_convolution convolution = {.type = int8 ? RK3588_INT8 : RK3588_FP16};
    convolution.channels = (1 + round / 6) * (int8 ? 16 : 8);
    convolution.filters = depthwise ? 0 : 2 * pick(rig, 1, 20);
    convolution.y = random_axis(rig, transposed);
    convolution.x = random_axis(rig, transposed);
    return convolution;
}

/* -1 for padding, and between spread pixels. */
static int input_place(const struct rig_axis *axis, int output, int tap) {
    int spread = axis->spread ? axis->spread : 1;
    int place = output * axis->stride + tap * axis->dilation - axis->padding;
    return place >= 0 && place % spread == 0 && place / spread < axis->input ? place / spread : -1;
}

static int stored_channels(const struct rig_convolution *convolution) {
    return convolution->channels +
           (convolution->type == RK3588_FP16 && convolution->channels % 32 == 24 ? 8 : 0);
}

static int least(int a, int b) {
    return a < b ? a : b;
}

/* Last groups are not padded. */
static size_t weight_index(const struct rig_convolution *convolution, int filter, int channel, int tap) {
    int taps = convolution->y.size * convolution->x.size, stored = stored_channels(convolution);
    int size = convolution->type == RK3588_INT8 ? 1 : 2;
    int filter_group = 32 / size, channel_group = convolution->filters ? 32 : 64 / size;
    int first_channel = channel - channel % channel_group,
        channels = least(channel_group, stored - first_channel);
    if (!convolution->filters) return first_channel * taps + tap * channels + channel - first_channel;
    int first_filter = filter - filter % filter_group,
        filters = least(filter_group, convolution->filters - first_filter);
    return (first_filter * stored + filters * first_channel) * taps +
           (tap * filters + filter - first_filter) * channels + channel - first_channel;
}

static double expected_sum(const struct rig *rig, const struct rig_convolution *convolution, int pixel,
                           int filter) {
    const struct rig_axis *y = &convolution->y, *x = &convolution->x;
    enum rk3588_precision type = convolution->type;
    int first = convolution->filters ? 0 : filter,
        end = convolution->filters ? convolution->channels : filter + 1;
    double sum = 0;
    for (int tap = 0; tap < y->size * x->size; tap++) {
        int row = input_place(y, pixel / x->output, tap / x->size);
        int column = input_place(x, pixel % x->output, tap % x->size);
        for (int channel = first; channel < end; channel++) {
            double value = PAD_VALUE;
            if (row >= 0 && column >= 0)
                value = rig_get(rig, RIG_FEATURE, type,
                                rig_cube_index(type, y->input * x->input, row * x->input + column, channel));
            sum += value * rig_get(rig, RIG_WEIGHTS, type, weight_index(convolution, filter, channel, tap));
        }
    }
    return sum;
}

/* Checks the first and the last result and a sample of the others, in all the channels that the DPU writes.
 */
static void assert_convolution(struct rig *rig, const struct rig_convolution *convolution, int written) {
    enum { SAMPLES = 100 };
    enum rk3588_precision output = convolution->type == RK3588_INT8 ? RK3588_INT32 : RK3588_FP32;
    int pixels = convolution->y.output * convolution->x.output;
    int results = convolution->filters ? convolution->filters : convolution->channels;
    for (int i = 0; i < SAMPLES; i++) {
        int pixel = i < 2 ? i * (pixels - 1) : pick(rig, 0, pixels - 1);
        int filter = i < 2 ? i * (results - 1) : pick(rig, 0, written - 1);
        assert_same(rig_get(rig, RIG_OUTPUT, output, rig_cube_index(output, pixels, pixel, filter)),
                    filter < results ? expected_sum(rig, convolution, pixel, filter) : 0);
    }
}

static void every_window_matches_plain_loops_on_every_code_path(void **state) {
    enum { ROUNDS = 48, MOST_VALUES = 40 * 16 * 128 };
    struct rig *rig = *state;
    for (int parity = 0; parity < 2; parity++) {
        enum rk3588_precision type = parity ? RK3588_INT8 : RK3588_FP16;
        for (size_t i = 0; i < MOST_VALUES; i++) {
            rig_put(rig, RIG_FEATURE, type, i, pick(rig, -50, 50));
            rig_put(rig, RIG_WEIGHTS, type, i, pick(rig, -50, 50));
        }
        for (int round = parity; round < ROUNDS; round += 2) {
            struct rig_convolution convolution = random_convolution(rig, round);
            struct rig_task task = rig_convolution(&convolution);
            rig_set(&task, CNA_PAD_VALUE, parity ? PAD_BYTES : PAD_FP16);
            int written = (int)rk3588_get(&task.regs, DPU_CHANNEL) + 1;
            for (size_t path = 0; npu_sim_code_path(path); path++) {
                memset(rig->memory + RIG_OUTPUT, 0x55,
                       (size_t)convolution.y.output * convolution.x.output * written * 4);
                npu_sim_use_code_path(rig->machine, npu_sim_code_path(path));
                run_clean(rig, &task, 1);
                assert_convolution(rig, &convolution, written);
            }
        }
    }
}

static void a_spread_that_is_no_power_of_two_gives_a_plain_convolution(void **state) {
    struct rig *rig = *state;
    rig_fill(rig, RIG_FEATURE, RK3588_INT8, 25 * 16);
    rig_fill(rig, RIG_WEIGHTS, RK3588_INT8, 9 * 16 * 32);
    struct rig_convolution plain = rig_square(RK3588_INT8, 5, 3, 16, 32), transposed = plain;
    transposed.y.spread = transposed.x.spread = 3;
    struct rig_task task = rig_convolution(&transposed);
    rig_run(rig, &task, 1);
    assert_found(rig, "deconv", CNA_DECONV_X_STRIDE);
    assert_convolution(rig, &plain, 32);
}

static void truncation_comes_before_the_bias(void **state) {
    struct rig *rig = *state;
    struct rig_task task = rig_product(RK3588_INT8, RK3588_INT32, 1, 32, 32);
    rig_put(rig, RIG_FEATURE, RK3588_INT8, 0, 101);
    rig_put(rig, RIG_WEIGHTS, RK3588_INT8, 0, 1);
    rig_set(&task, CORE_CLIP_TRUNCATE, 2);
    task.regs.value[REG_DPU_BS_CFG] = 0x20050;
    rig_set(&task, DPU_BS_ALU_OPERAND, 1000);
    rig_run(rig, &task, 1);
    assert_same(rig_get(rig, RIG_OUTPUT, RK3588_INT32, 0), 1025);
}

static void upsampling_repeats_each_atom(void **state) {
    enum { WIDTH = 3, HEIGHT = 5 };
    struct rig *rig = *state;
    rig_fill(rig, RIG_FEATURE, RK3588_INT8, WIDTH * HEIGHT * 16);
    for (int factor = 2; factor <= 8; factor *= 2) {
        struct rig_task task = rig_upsampling(WIDTH, HEIGHT, factor);
        run_clean(rig, &task, 1);
        int line = factor * WIDTH;
        assert_int_equal(rig->touched[true], line * factor * HEIGHT * 16);
        for (int pixel = 0; pixel < line * factor * HEIGHT; pixel++) {
            int source = pixel / line / factor * WIDTH + pixel % line / factor;
            assert_memory_equal(rig->memory + RIG_OUTPUT + pixel * 16,
                                rig->memory + RIG_FEATURE + source * 16, 16);
        }
    }
}

static void bs_and_bn_each_read_a_dense_vector(void **state) {
    enum { CHANNELS = 24, ADDS = 0x20150, MULTIPLIES = 0x42 };
    struct rig *rig = *state;
    for (int i = 0; i < CHANNELS; i++) {
        rig_put(rig, RIG_FEATURE, RK3588_FP16, i, 3);
        rig_put(rig, RIG_BIAS, RK3588_FP32, i, i);
        rig_put(rig, RIG_OPERAND, RK3588_FP16, i, i - 10);
    }
    for (int bs_adds = 0; bs_adds < 2; bs_adds++) {
        struct rig_task task = rig_copy(RK3588_FP16, 1, CHANNELS);
        task.regs.value[bs_adds ? REG_DPU_BS_CFG : REG_DPU_BN_CFG] = ADDS;
        rig_set(&task, bs_adds ? RDMA_BRDMA_DATA_USE : RDMA_NRDMA_DATA_USE, 1);
        rig_set(&task, bs_adds ? RDMA_BS_BASE_ADDR : RDMA_BN_BASE_ADDR, RIG_BIAS);
        task.regs.value[bs_adds ? REG_DPU_BN_CFG : REG_DPU_BS_CFG] = MULTIPLIES;
        rig_set(&task, bs_adds ? DPU_BN_MUL_SRC : DPU_BS_MUL_SRC, 1);
        rig_set(&task, bs_adds ? RDMA_NRDMA_DATA_USE : RDMA_BRDMA_DATA_USE, 4);
        rig_set(&task, bs_adds ? RDMA_BN_BASE_ADDR : RDMA_BS_BASE_ADDR, RIG_OPERAND);
        run_clean(rig, &task, 1);
        assert_int_equal(rig->touched[false], CHANNELS * (2 + 4 + 2));
        for (int i = 0; i < CHANNELS; i++)
            assert_same(rig_get(rig, RIG_OUTPUT, RK3588_FP16, i),
                        bs_adds ? (3 + i) * (i - 10) : 3 * (i - 10) + i);
    }
}

static void an_int8_average_counts_its_padding(void **state) {
    struct rig *rig = *state;
    struct rig_task task = rig_pooling(2);
    const int64_t settings[][2] = {{PPU_PROC_PRECISION, RK3588_INT8},
                                   {PPU_RDMA_IN_PRECISION, 1},
                                   {PPU_POOLING_METHOD, 0},
                                   {PPU_KERNEL_WIDTH, 2},
                                   {PPU_PAD_RIGHT, 1},
                                   {PPU_PAD_VALUE_0, -20},
                                   {PPU_RECIP_KERNEL_WIDTH, 65536 / 3},
                                   {PPU_RECIP_KERNEL_HEIGHT, 65536 / 2}};
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        rig_set(&task, settings[i][0], settings[i][1]);
    memset(rig->memory + RIG_FEATURE, 100, 4 * 16);
    run_clean(rig, &task, 1);
    assert_same(rig_get(rig, RIG_OUTPUT, RK3588_INT8, 15), (4 * 100 - 2 * 20) / 6.0);
}

/* What the loader proves of a task; no streams if it refuses it. */
static struct npu_task_bounds bounds_of(const struct rig_task *task) {
    uint64_t words[RIG_MOST_WORDS];
    struct npu_words body = {words, (uint32_t)rig_words(task, words) - NPU_TRAILER_WORDS};
    struct npu_task_bounds bounds;
    char reason[NPU_REASON_BYTES];
    if (!rk3588_isa.bound_task(body, task->enable, true, &bounds, reason)) bounds.stream_count = 0;
    return bounds;
}

/* The simulator counts the bytes that it touches. These tasks are dense, so their spans must be no larger. */
static void the_loaders_bounds_are_what_a_task_touches(void **state) {
    struct rig *rig = *state;
    struct rig_convolution transposed = rig_square(RK3588_INT8, 5, 2, 48, 20);
    transposed.y.spread = transposed.x.spread = 2;
    transposed.y.output = transposed.x.output = 8;
    struct rig_convolution depthwise = rig_square(RK3588_FP16, 6, 3, 24, 0);
    const struct rig_task tasks[] = {rig_convolution(&transposed), rig_convolution(&depthwise),
                                     rig_upsampling(3, 5, 4), rig_pooling(6)};
    for (size_t i = 0; i < sizeof tasks / sizeof *tasks; i++) {
        struct npu_task_bounds bounds = bounds_of(&tasks[i]);
        int64_t spans[2] = {0, 0};
        for (int s = 0; s < bounds.stream_count; s++)
            spans[bounds.streams[s].written] += bounds.streams[s].end - bounds.streams[s].begin;
        run_clean(rig, &tasks[i], 1);
        assert_int_equal(spans[false], rig->touched[false]);
        assert_int_equal(spans[true], rig->touched[true]);
    }
}

static void the_loader_refuses_what_it_cannot_bound(void **state) {
    (void)state;
    static const struct {
        bool pools;
        enum rk3588_field field;
        int value;
    } changes[] = {{true, PPU_POINTER_PP_EN, 0},
                   {true, PPU_RDMA_POINTER_PP_CLEAR, 1},
                   {true, PPU_RDMA_CUBE_IN_HEIGHT, 9},
                   {true, PPU_INDEX_EN, 1},
                   {true, PPU_DPU_FLYIN, 1},
                   {false, DPU_WIDTH, 7},
                   {false, RDMA_WIDTH, 7},
                   {false, RDMA_KERNEL_HEIGHT, 7},
                   {false, DPU_HEIGHT_WDMA, 0},
                   {false, RDMA_NRDMA_DATA_USE, 2}};
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
        struct rig_task task = changes[i].pools ? rig_pooling(4) : rig_upsampling(3, 5, 2);
        assert_int_equal(bounds_of(&task).stream_count, 2);
        rig_set(&task, changes[i].field, changes[i].value);
        assert_int_equal(bounds_of(&task).stream_count, 0);
    }
    struct rig_task task = rig_copy(RK3588_INT8, 4, 16);
    task.regs.value[REG_DPU_S_POINTER] = 0x30;
    assert_int_equal(bounds_of(&task).stream_count, 0);
    task.regs.value[REG_RDMA_S_POINTER] = 0x30;
    assert_int_equal(bounds_of(&task).stream_count, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(every_window_matches_plain_loops_on_every_code_path),
        RIG_TEST(a_spread_that_is_no_power_of_two_gives_a_plain_convolution),
        RIG_TEST(truncation_comes_before_the_bias),
        RIG_TEST(upsampling_repeats_each_atom),
        RIG_TEST(bs_and_bn_each_read_a_dense_vector),
        RIG_TEST(an_int8_average_counts_its_padding),
        RIG_TEST(the_loaders_bounds_are_what_a_task_touches),
        cmocka_unit_test(the_loader_refuses_what_it_cannot_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
