/* The RK3576's spatial work, from a request to the simulator's results, without the passes. */
#include "backend/rk3576/spatial/rules.h"
#include "backend/rk3576/task_form.h"
#include "ir/graph/data.h"
#include "tests/unit/rk3576_test.h"

static struct pool pool;
static struct target target;
static struct chip_context context;
static const struct spatial_rules *const rules = &rk3576_spatial_rules;

static int start(void **bench) {
    char error[256];
    context = (struct chip_context){&pool, &target, .optimise = true};
    return target_load("rk3576", &target, error, sizeof error) ? bench_create(bench) : -1;
}

static int finish(void **bench) {
    pool_free(&pool);
    pool = (struct pool){0};
    return bench_destroy(bench);
}

static struct spatial_number int8(double scale, int zero) {
    return (struct spatial_number){ORK_I8, scale, zero};
}

/* With a square window, a stride of 1 and no padding. */
static struct spatial_shape shape_of(enum spatial_operation operation, struct map_size input, int side,
                                     int64_t filters) {
    return (struct spatial_shape){.operation = operation,
                                  .type = ORK_I8,
                                  .window = {window_axis_of(side, 1), window_axis_of(side, 1)},
                                  .input = input,
                                  .output = {input.height - side + 1, input.width - side + 1, filters}};
}

static const struct spatial_work *planned(const struct spatial_request *request) {
    const char *reason = NULL;
    const struct spatial_work *work = rules->plan(&context, request, &reason);
    if (!work) fail_msg("%s", reason);
    return work;
}

static int8_t *element(const struct bench *bench, uint32_t map, int64_t pixels, int64_t pixel,
                       int64_t channel) {
    return (int8_t *)bench->memory + map + (channel / 16 * round_up(pixels, 4) + pixel) * 16 + channel % 16;
}

/* All of the work in one task, which must break no rule. */
static void run(struct bench *bench, const struct spatial_work *work) {
    struct map_size input = work->shape.input, output = work->shape.output;
    struct task task = {.input.panel_rows = round_up(input.height * input.width, 4),
                        .output.panel_rows = round_up(output.height * output.width, 4),
                        .spatial = spatial_tile_of(work, whole_part(output))};
    struct rk3576_filled filled = rk3576_fill_task(&task);
    filled.form.addresses[RK3576_STREAM_INPUT] = BENCH_INPUT;
    filled.form.addresses[RK3576_STREAM_WEIGHTS] = BENCH_WEIGHTS;
    filled.form.addresses[RK3576_STREAM_RECORDS] = BENCH_RECORDS;
    filled.form.addresses[RK3576_STREAM_SHIFTS] = BENCH_RECORDS + filled.places[RK3576_STREAM_SHIFTS].offset;
    filled.form.addresses[RK3576_STREAM_OUTPUT] = BENCH_OUTPUT;
    memcpy(bench->memory + BENCH_WEIGHTS, work->weights, work->weight_bytes);
    memcpy(bench->memory + BENCH_RECORDS, work->records, work->record_bytes);
    struct bench_task encoded = bench_encode(filled.form);
    bench_run_chain(bench, &encoded, 1);
    assert_ran(bench, NULL);
}

static double counts_off(int8_t got, double value, struct spatial_number number) {
    return fabs(got - fmin(fmax(rint(value / number.scale) + number.zero_point, INT8_MIN), INT8_MAX));
}

/* Returns the worst error over every pair of values. */
static double error_of_sum(struct bench *bench, const struct spatial_request *request) {
    enum { CHANNELS = 256, PIXELS = 256 };
    for (int pixel = 0; pixel < PIXELS; pixel++) {
        for (int channel = 0; channel < CHANNELS; channel++) {
            *element(bench, BENCH_INPUT, PIXELS, pixel, channel) = (int8_t)(pixel - 128);
            *element(bench, BENCH_INPUT, PIXELS, pixel, CHANNELS + channel) = (int8_t)(channel - 128);
        }
    }
    run(bench, planned(request));
    double worst = 0, sign = request->combination == FORM_SUBTRACT ? -1 : 1;
    for (int pixel = 0; pixel < PIXELS; pixel++) {
        for (int channel = 0; channel < CHANNELS; channel++) {
            double sum = (pixel - 128 - request->input.zero_point) * request->input.scale +
                         sign * (channel - 128 - request->operand.zero_point) * request->operand.scale;
            worst = fmax(worst, counts_off(*element(bench, BENCH_OUTPUT, PIXELS, pixel, channel),
                                           activation_value(&request->after, sum), request->output));
        }
    }
    return worst;
}

static struct spatial_request sum_of(struct spatial_number a, struct spatial_number b,
                                     struct spatial_number sum) {
    return (struct spatial_request){shape_of(SPATIAL_ELEMENTWISE, (struct map_size){16, 16, 256}, 1, 256), a,
                                    b, sum, .combination = FORM_ADD};
}

static void every_sum_is_within_a_count(void **bench) {
    /* The second and the third are the ratios that levels come least near. */
    const double ratios[] = {1, 1 - 1.0 / 510, 1.0 / 510, 0.618, 1.37, 40, 1e-6};
    for (size_t i = 0; i < 4 * COUNT_OF(ratios); i++) {
        double ratio = ratios[i / 4];
        struct spatial_request request =
            sum_of(int8(1, -128), int8(ratio, 127), int8(fmax(1, ratio) * 0.6, -9));
        if (i % 2) request.combination = FORM_SUBTRACT;
        if (i / 2 % 2) request.after = (struct activation){ACTIVATION_CLAMP, .high = INFINITY};
        assert_true(error_of_sum(*bench, &request) <= 1);
    }
}

static void a_sum_of_equal_scales_is_exact(void **bench) {
    struct spatial_request request = sum_of(int8(0.1, 3), int8(0.1, -50), int8(0.1, 20));
    assert_true(error_of_sum(*bench, &request) == 0);
}

static void a_sum_too_fine_for_any_levels_is_refused(void **bench UNUSED) {
    struct spatial_request request = sum_of(int8(1, 0), int8(1 - 1.0 / 510, 0), int8(0.1, 0));
    assert_string_equal(rules->refusal(&context, &request), "its scales are too far apart");
}

/* One pixel of results. Filter f has random levels from f % 256 - 255 up to f % 256, and both of those. */
static void check_levels_with_zero_points(struct bench *bench, enum spatial_operation operation,
                                          int64_t channels) {
    enum { FILTERS = 259, SIDE = 3, TAPS = SIDE * SIDE };
    struct spatial_request request = {
        shape_of(operation, (struct map_size){SIDE, SIDE, channels}, SIDE, FILTERS), int8(0.5, 17),
        .output = int8(operation == SPATIAL_DEPTHWISE ? 0.6 : 2, -4)};
    int64_t count = filter_elements(&request.shape), depth = count / TAPS;
    float *weights = POOL_ARRAY(&pool, float, FILTERS *count), *scales = POOL_ARRAY(&pool, float, FILTERS);
    for (int64_t i = 0; i < FILTERS * count; i++) {
        int64_t below_top = i % count < 2 ? i % count * 255 : bench_random(bench) % 256;
        scales[i / count] = 0x1p-9f;
        weights[i] = (float)(i / count % 256 - below_top) * scales[i / count];
    }
    request.weights = data_from_floats(&pool, "w", 4, (int64_t[]){FILTERS, SIDE, SIDE, depth}, weights);
    request.filter_scales = scales;
    /* The channels that the chip adds are random too. */
    for (int i = 0; i < 12 * 288; i++) bench->memory[BENCH_INPUT + i] = (uint8_t)bench_random(bench);
    run(bench, planned(&request));

    for (int64_t filter = 0; filter < FILTERS; filter++) {
        double sum = 0;
        for (int64_t i = 0; i < count; i++) {
            int8_t input = *element(bench, BENCH_INPUT, TAPS, i / depth, depth > 1 ? i % depth : filter);
            sum += (input - request.input.zero_point) * request.input.scale * weights[filter * count + i];
        }
        assert_true(counts_off(*element(bench, BENCH_OUTPUT, 1, 0, filter), sum, request.output) <= 1);
    }
}

static void weights_may_have_any_zero_point(void **bench) {
    check_levels_with_zero_points(*bench, SPATIAL_CONVOLUTION, 40);
    check_levels_with_zero_points(*bench, SPATIAL_DEPTHWISE, 259);
}

static void a_relu_leaves_nothing_of_any_negative_sum(void **bench) {
    const float weight = 1;
    const int zero = -9;
    struct spatial_request request = {
        shape_of(SPATIAL_CONVOLUTION, (struct map_size){1, 1, 1}, 1, 1), int8(1, INT8_MAX),
        .weights = data_from_floats(&pool, "w", 4, (int64_t[]){1, 1, 1, 1}, &weight),
        .activation = {ACTIVATION_CLAMP, .high = INFINITY}};
    for (int bits = 0; bits <= 12; bits++) {
        request.output = int8(ldexp(1, -bits), zero);
        const struct spatial_work *work = planned(&request);
        assert_int_equal(work->form.features, FORM_REQUANTISE | FORM_EARLY_RELU);
        *element(*bench, BENCH_INPUT, 1, 0, 0) = INT8_MIN;
        run(*bench, work);
        assert_int_equal(*element(*bench, BENCH_OUTPUT, 1, 0, 0), zero);
        /* Where the recorded difference is enough, it is the one used. */
        const uint8_t *shifts = (const uint8_t *)work->records + work->record_bytes - RK3576_SHIFT_BYTES;
        if (bits < 2) assert_int_equal(shifts[1] - shifts[0], 12);
    }
}

static bool fits(struct spatial_shape shape, int64_t height, int64_t width, int64_t channels) {
    return rules->tile_fits(&target, &(struct spatial_work){.shape = shape},
                            (struct map_size){height, width, channels});
}

static void fewer_filters_fit_where_more_would_stall(void **bench UNUSED) {
    /* Groups of 144 KiB start at most 48 KiB into a bank. The third of 153 KiB starts 50 KiB in. */
    assert_true(fits(shape_of(SPATIAL_CONVOLUTION, (struct map_size){9, 9, 512}, 3, 512), 7, 7, 512));
    struct spatial_shape deeper = shape_of(SPATIAL_CONVOLUTION, (struct map_size){9, 9, 544}, 3, 512);
    assert_true(fits(deeper, 7, 7, 64));
    assert_false(fits(deeper, 7, 7, 96));
    deeper.input.channels = 704;
    assert_false(rules->takes_shape(&target, &deeper));
}

static void only_a_task_of_one_line_leaves_columns(void **bench UNUSED) {
    const struct map_size input = {20, 200, 32};
    assert_true(fits(shape_of(SPATIAL_CONVOLUTION, input, 1, 32), 1, 50, 32));
    assert_false(fits(shape_of(SPATIAL_CONVOLUTION, input, 1, 32), 2, 50, 32));
    assert_false(fits(shape_of(SPATIAL_CONVOLUTION, input, 3, 32), 1, 50, 32));
    assert_true(fits(shape_of(SPATIAL_MAX_POOL, input, 3, 32), 1, 128, 32));
    assert_false(fits(shape_of(SPATIAL_MAX_POOL, input, 3, 32), 1, 129, 32));
    assert_false(fits(shape_of(SPATIAL_MAX_POOL, input, 3, 32), 2, 16, 32));
}

#define MAP_TEST(name) cmocka_unit_test_setup_teardown(name, start, finish)

int main(void) {
    const struct CMUnitTest tests[] = {
        MAP_TEST(every_sum_is_within_a_count),
        MAP_TEST(a_sum_of_equal_scales_is_exact),
        MAP_TEST(a_sum_too_fine_for_any_levels_is_refused),
        MAP_TEST(weights_may_have_any_zero_point),
        MAP_TEST(a_relu_leaves_nothing_of_any_negative_sum),
        MAP_TEST(fewer_filters_fit_where_more_would_stall),
        MAP_TEST(only_a_task_of_one_line_leaves_columns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
