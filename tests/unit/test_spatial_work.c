/* The chip's spatial work, from a request to the simulator's results, without the passes. */
#include "backend/rk3588/chip.h"
#include "backend/rk3588/table.h"
#include "compiler/compile.h"
#include "tests/unit/spatial_oracle.h"

enum { ANY = 1 << 20 };

static struct pool pool;
static struct target target;
static struct chip_context context;
static uint64_t seed;

static int start(void **state) {
    (void)state;
    target = default_compile_options().target;
    context = (struct chip_context){&pool, &target, .optimise = true};
    seed = 1;
    return 0;
}

static int finish(void **state) {
    (void)state;
    pool_free(&pool);
    pool = (struct pool){0};
    return 0;
}

static int between(int low, int high) {
    return low + (int)(case_random(&seed) % (uint32_t)(high - low + 1));
}

static double op_curve(const void *user, double x) {
    return op_evaluate(*(const enum op_kind *)user, x, 0);
}

static double leaky(const void *user, double x) {
    (void)user;
    return x < 0 ? x / 10 : x;
}

static double hardswish(const void *user, double x) {
    (void)user;
    return x * fmin(fmax(x / 6 + 0.5, 0), 1);
}

static double gate(const void *user, double x) {
    return activation_value(user, x) / x;
}

static const enum op_kind silu_op = OP_SILU, sigmoid_op = OP_SIGMOID, tanh_op = OP_TANH;
enum { NOTHING, RELU, CAPPED, CLAMPED, SILU, LEAKY, HARDSWISH, SIGMOID, TANH, LEAKY_GATE, ACTIVATION_COUNT };
static const struct activation activations[ACTIVATION_COUNT] = {
    [RELU] = {ACTIVATION_CLAMP, .high = INFINITY},
    [CAPPED] = {ACTIVATION_CLAMP, .high = 0.6},
    [CLAMPED] = {ACTIVATION_CLAMP, .low = -0.5, .high = 1},
    [SILU] = {ACTIVATION_CURVE, .value = op_curve, &silu_op, "silu", 8, 1},
    [LEAKY] = {ACTIVATION_CURVE, .value = leaky, NULL, "leaky", 8, 1},
    [HARDSWISH] = {ACTIVATION_CURVE, .value = hardswish, NULL, "hardswish", 8, 1},
    [SIGMOID] = {ACTIVATION_CURVE, .value = op_curve, &sigmoid_op, "sigmoid", INFINITY, 1},
    [TANH] = {ACTIVATION_CURVE, .value = op_curve, &tanh_op, "tanh", INFINITY, 1},
    [LEAKY_GATE] = {ACTIVATION_CURVE, .value = gate, &activations[LEAKY], "gate", INFINITY, 1},
};

/* Filter f has the scale largest * ratio^(f / filters). Its levels reach past int8 by up to `shifted`. */
static void add_weights(struct spatial_request *request, double largest, double ratio, int shifted) {
    int64_t count = filter_elements(&request->shape), filters = request->shape.output.channels;
    float *values = POOL_ARRAY(&pool, float, count *filters), *scales = POOL_ARRAY(&pool, float, filters);
    float *biases = POOL_ARRAY(&pool, float, filters);
    for (int64_t filter = 0; filter < filters; filter++) {
        scales[filter] =
            (float)(largest / sqrt((double)count) * pow(ratio, (double)filter / (double)filters));
        biases[filter] = (float)between(-100, 100) / 100;
        int zero = between(-shifted, shifted);
        for (int64_t i = 0; i < count; i++) {
            /* With a level of 127, the chip finds these scales by itself too. */
            float value = (float)((i ? between(-127, 127) : 127) - zero) * scales[filter];
            values[filter * count + i] =
                request->shape.type == ORK_F16 ? f16_to_float(f16_from_float(value)) : value;
        }
    }
    request->weights = data_from_floats(&pool, "w", 2, (int64_t[]){filters, count}, values);
    request->filter_scales = shifted ? scales : NULL;
    request->biases = biases;
}

static struct spatial_request request_of(struct spatial_shape shape) {
    struct spatial_request request = {.shape = shape,
                                      .input = {shape.type, 1.0 / between(100, 200), between(-128, 127)},
                                      .operand = {shape.type, 1.0 / between(20, 300), between(-128, 127)},
                                      .output = {shape.type, 1.0 / between(20, 100), between(-128, 40)}};
    if (spatial_pools(&shape) || shape.operation == SPATIAL_UPSAMPLE) request.output = request.input;
    if (spatial_has_weights(&shape)) add_weights(&request, 0.01, 0.1, between(0, 1) * 20);
    return request;
}

static struct spatial_shape square_shape(enum spatial_operation operation, ork_type type, int size,
                                         struct map_size input, int64_t filters) {
    struct window_axis axis = {size, 1, 1, size / 2, size / 2};
    return (struct spatial_shape){
        operation, type, {axis, axis}, .input = input, {input.height, input.width, filters}};
}

static const struct spatial_work *planned(const struct spatial_request *request) {
    const char *reason = NULL;
    const struct spatial_work *work = rk3588_chip.spatial->plan(&context, request, &reason);
    if (!work) fail_msg("refused: %s", reason);
    return work;
}

static void expect_right(const struct spatial_request *request, struct map_size tile) {
    const struct spatial_work *work = planned(request);
    double error = simulated_error(&context, &(struct spatial_case){&work, 1, tile}, request);
    if (!(error <= (request->output.type == ORK_F16 ? 2 : 1)))
        fail_msg("%s is off by %g, at seed %llu", form_name(&work->form).text, error,
                 (unsigned long long)seed);
}

static struct window_axis random_axis(const struct spatial_shape *shape) {
    if (shape->operation == SPATIAL_ELEMENTWISE) return window_axis_of(1, 1);
    int size = between(0, 3) ? between(1, 3) : between(4, 11);
    struct window_axis axis = {size, between(0, 1) ? 1 : between(2, 4), between(0, 5) ? 1 : 2,
                               between(0, size - 1), between(0, size - 1)};
    return axis;
}

static struct spatial_shape random_shape(void) {
    int kind = between(SPATIAL_CONVOLUTION, SPATIAL_ELEMENTWISE + 3);
    struct spatial_shape shape = {kind > SPATIAL_ELEMENTWISE ? SPATIAL_CONVOLUTION : kind,
                                  .type = between(0, 1) ? ORK_I8 : ORK_F16};
    shape.transposed = kind == SPATIAL_ELEMENTWISE + 1;
    shape.from_image = kind == SPATIAL_ELEMENTWISE + 2;
    shape.window.y = random_axis(&shape);
    shape.window.x = random_axis(&shape);
    shape.input.height = between(1, 9);
    shape.input.width = between(1, spatial_pools(&shape) ? 40 : 9);
    shape.input.channels = between(1, shape.from_image ? 4 : spatial_mixes_channels(&shape) ? 66 : 130);
    int64_t (*size_of)(struct window_axis, int64_t) =
        shape.transposed ? window_transposed_output : window_output;
    shape.output = (struct map_size){size_of(shape.window.y, shape.input.height),
                                     size_of(shape.window.x, shape.input.width),
                                     spatial_mixes_channels(&shape) ? between(1, 40) : shape.input.channels};
    if (shape.operation == SPATIAL_UPSAMPLE) {
        shape.window.y = shape.window.x = window_axis_of(1, 1 << between(1, 3));
        shape.output.height = shape.input.height * shape.window.y.stride;
        shape.output.width = shape.input.width * shape.window.y.stride;
    }
    return shape;
}

static void random_windows_are_right_in_any_tiles(void **state) {
    (void)state;
    enum { CASES = 300 };
    for (int done = 0; done < CASES;) {
        struct spatial_shape shape = random_shape();
        if (!rk3588_chip.spatial->takes_shape(&target, &shape)) continue;
        struct spatial_request request = request_of(shape);
        if (shape.type == ORK_I8 && spatial_mixes_channels(&shape) && !between(0, 3))
            request.output.type = ORK_I32;
        struct map_size tile = {.height = between(1, 12)};
        tile.width = between(0, 1) ? ANY : between(1, 20);
        tile.channels = between(1, 100);
        expect_right(&request, tile);
        done++;
    }
}

/* Returns how many sets of stages the chip took. */
static int try_every_stage(struct spatial_shape shape) {
    int taken = 0;
    for (int activation = 0; activation < ACTIVATION_COUNT; activation++) {
        for (int variant = 0; variant < 2 * (FORM_MAX + 1); variant++) {
            struct spatial_request request = request_of(shape);
            request.activation = activations[activation];
            request.combination = variant / 2;
            if (variant % 2 && request.combination) request.after = activations[RELU];
            if (variant == 1 && request.weights && shape.type == ORK_I8)
                request.rounded = (struct spatial_number){ORK_I8, 1.0 / 90, -20};
            /* Its step at 0 is too sharp for an index, which only the product with x forgives. */
            if (activation == LEAKY_GATE || rk3588_chip.spatial->refusal(&context, &request)) continue;
            expect_right(&request, (struct map_size){3, ANY, 32});
            taken++;
        }
    }
    return taken;
}

static void every_stage_that_is_taken_is_right(void **state) {
    (void)state;
    struct map_size input = {5, 5, 40};
    /* Nine activations alone, twice. Three of them can precede an addition, with or without a ReLU after it.
     */
    assert_int_equal(try_every_stage(square_shape(SPATIAL_CONVOLUTION, ORK_I8, 3, input, 36)), 18 + 6);
    assert_int_equal(try_every_stage(square_shape(SPATIAL_CONVOLUTION, ORK_F16, 1, input, 36)), 18 + 6);
    assert_int_equal(try_every_stage(square_shape(SPATIAL_CONVOLUTION, ORK_F16, 3, input, 8)), 18);
    assert_int_equal(try_every_stage(square_shape(SPATIAL_DEPTHWISE, ORK_I8, 3, input, 40)), 18);
    assert_int_equal(try_every_stage(square_shape(SPATIAL_DEPTHWISE, ORK_F16, 3, input, 40)), 18);
    assert_in_range(try_every_stage(square_shape(SPATIAL_ELEMENTWISE, ORK_I8, 1, input, 40)), 18 + 4, 18 + 6);
    assert_int_equal(try_every_stage(square_shape(SPATIAL_ELEMENTWISE, ORK_F16, 1, input, 40)), 18 + 3 * 6);
}

static void a_float_curve_must_level_off_or_be_bounded(void **state) {
    (void)state;
    struct spatial_request request =
        request_of(square_shape(SPATIAL_ELEMENTWISE, ORK_F16, 1, (struct map_size){9, 9, 8}, 8));
    request.activation = activations[LEAKY];
    request.activation.bound = INFINITY;
    assert_non_null(rk3588_chip.spatial->refusal(&context, &request));
    request.activation.bound = request.activation.typical = 1000;
    assert_non_null(rk3588_chip.spatial->refusal(&context, &request));
    request.activation = activations[LEAKY_GATE];
    expect_right(&request, (struct map_size){ANY, ANY, ANY});
    /* A table's steps are too coarse for such small inputs. */
    request.activation = activations[TANH];
    request.activation.typical = 1e-3;
    assert_non_null(rk3588_chip.spatial->refusal(&context, &request));
}

static void faint_and_dead_filters_stay_within_a_count(void **state) {
    (void)state;
    for (int variant = 0; variant < 16; variant++) {
        bool is_depthwise = variant & 1;
        struct spatial_request request =
            request_of(square_shape(is_depthwise ? SPATIAL_DEPTHWISE : SPATIAL_CONVOLUTION, ORK_I8, 3,
                                    (struct map_size){4, 4, 64}, 64));
        /* The largest filters saturate, or all of them are faint beside their biases. */
        add_weights(&request, variant & 2 ? 0.1 : 1e-9, variant & 4 ? 1e-7 : 0, variant & 8 ? 20 : 0);
        request.activation = activations[variant % 3 ? NOTHING : SILU];
        expect_right(&request, (struct map_size){ANY, ANY, ANY});
    }
}

/* With 32767 for the first filter, the second's multiplier would be 100.5. */
static void a_multiplier_that_rounds_badly_gets_another_unit(void **state) {
    (void)state;
    static const float scales[] = {1.3f, 1.3f * 100.5f / INT16_MAX};
    struct spatial_request request =
        request_of(square_shape(SPATIAL_DEPTHWISE, ORK_I8, 3, (struct map_size){9, 9, 2}, 2));
    request.input = request.output = (struct spatial_number){ORK_I8, 1, 0};
    float values[2][9];
    for (int i = 0; i < 18; i++) values[i / 9][i % 9] = 127 * scales[i / 9];
    request.weights = data_from_floats(&pool, "w", 2, (int64_t[]){2, 9}, values[0]);
    request.filter_scales = scales;
    request.biases = NULL;
    expect_right(&request, (struct map_size){ANY, ANY, ANY});
}

static void scales_that_no_multipliers_keep_are_refused(void **state) {
    (void)state;
    struct spatial_request request =
        request_of(square_shape(SPATIAL_CONVOLUTION, ORK_I8, 3, (struct map_size){4, 4, 64}, 64));
    add_weights(&request, 1000, 1e-7, 20);
    const char *reason = NULL;
    assert_null(rk3588_chip.spatial->plan(&context, &request, &reason));
    assert_non_null(strstr(reason, "within a count"));
}

static void layers_of_similar_scales_share_a_table_in_a_job_of_many(void **state) {
    (void)state;
    static const double scales[] = {0.02, 0.03, 0.05, 0.001, 0.04, 0.02};
    struct spatial_request requests[COUNT_OF(scales)];
    const struct spatial_work *works[COUNT_OF(scales)];
    for (size_t i = 0; i < COUNT_OF(scales); i++) {
        requests[i] =
            request_of(square_shape(SPATIAL_CONVOLUTION, ORK_I8, 1, (struct map_size){6, 6, 16}, 32));
        requests[i].activation = activations[i == 4 ? HARDSWISH : SILU];
        requests[i].output = (struct spatial_number){ORK_I8, scales[i], -110};
        works[i] = planned(&requests[i]);
    }
    assert_true(works[1]->table == works[0]->table && works[2]->table == works[0]->table);
    assert_true(works[3]->table != works[0]->table && works[4]->table != works[0]->table);
    assert_ptr_equal(works[5]->table, works[0]->table);
    assert_true(rk3588_chip.tables_agree(works[3]->table, works[4]->table));
    struct spatial_case item = {works, COUNT_OF(works), {2, ANY, ANY}};
    assert_true(simulated_error(&context, &item, requests) <= 1);
}

static void a_job_starts_by_loading_its_table_and_its_weights(void **state) {
    (void)state;
    enum { BANDS = 600 };
    struct spatial_request request =
        request_of(square_shape(SPATIAL_CONVOLUTION, ORK_I8, 3, (struct map_size){BANDS, 4, 16}, 32));
    request.activation = activations[SILU];
    const struct spatial_work *work = planned(&request);
    struct lane lane = {0};
    for (int row = 0; row < BANDS; row++) {
        struct spatial_tile tile = spatial_tile_of(work, (struct map_part){{row, 1}, {0, 4}, {0, 32}});
        VEC_PUSH(&pool, &lane.tasks,
                 (struct task){.form = work->form, .table = work->table, .spatial = tile});
    }
    assert_false(rk3588_chip.link_tasks(&context, &lane));
    assert_int_equal(lane.tasks.count, BANDS + 2);
    int64_t row = 0;
    for (size_t i = 0; i < lane.tasks.count; i++) {
        const struct task *task = &lane.tasks.items[i];
        bool is_load = task->form.spatial == FORM_TABLE_LOAD;
        assert_true(task->may_start_job == is_load && task->loads_table == is_load);
        assert_int_equal(task->spatial.output.rows.first, row);
        if (!is_load) assert_int_equal(task->reuses_weights, !task[-1].may_start_job);
        row += !is_load;
    }
}

static void no_int8_table_starts_below_0(void **state) {
    (void)state;
    for (int variant = 0; variant < 4 * (TANH - CLAMPED + 1); variant++) {
        struct spatial_request request =
            request_of(square_shape(SPATIAL_CONVOLUTION, ORK_I8, 1, (struct map_size){6, 6, 16}, 32));
        /* Many of these sums lie beyond the table. */
        add_weights(&request, 0.3, 0.01, 0);
        request.activation = activations[CLAMPED + variant / 4];
        request.output = (struct spatial_number){ORK_I8, variant & 1 ? 0.01 : 0.023, 10};
        if (variant & 2) {
            request = (struct spatial_request){
                square_shape(SPATIAL_ELEMENTWISE, ORK_I8, 1, (struct map_size){6, 6, 16}, 16),
                .input = {ORK_I8, 0.05, 3}, .output = request.output, .activation = request.activation};
        }
        const struct dpu_table *table = planned(&request)->table->encoding;
        assert_true(table->entries[0][0] >= 0);
        expect_right(&request, (struct map_size){ANY, ANY, ANY});
    }
}

/* Few channels, and depthwise filters, take far longer than their products suggest. */
static void a_driver_can_cut_slow_layers_into_short_jobs(void **state) {
    (void)state;
    enum { ROWS = 300, WIDTH = 300, MOST_CYCLES = 200 * 1000 * 150, MACS_IN_CYCLE = 512 };
    for (int is_depthwise = 0; is_depthwise < 2; is_depthwise++) {
        struct spatial_request request =
            request_of(square_shape(is_depthwise ? SPATIAL_DEPTHWISE : SPATIAL_CONVOLUTION, ORK_F16, 11,
                                    (struct map_size){ROWS, WIDTH, is_depthwise ? 32 : 1}, 32));
        const struct spatial_work *work = planned(&request);
        struct lane lane = {0};
        for (int i = 0; i < 512; i++) {
            struct map_part part = {{i % (ROWS / 2) * 2, 2}, {0, WIDTH}, {0, 32}};
            VEC_PUSH(&pool, &lane.tasks,
                     (struct task){.form = work->form, .spatial = spatial_tile_of(work, part)});
        }
        rk3588_chip.link_tasks(&context, &lane);
        uint64_t cycles = 0;
        for (size_t i = 0; i < lane.tasks.count; i++) {
            const struct task *task = &lane.tasks.items[i];
            if (task->may_start_job) cycles = 0;
            uint64_t macs = rk3588_work_of_task(&target, task).blocks.array_macs;
            cycles += macs / MACS_IN_CYCLE;
            assert_true(macs && cycles < MOST_CYCLES);
        }
    }
}

static void an_image_is_fetched_in_whole_lines(void **state) {
    (void)state;
    /* The windows reach 16 of the 17 columns. */
    struct window_axis axis = window_axis_of(2, 2);
    struct spatial_request request = request_of((struct spatial_shape){
        SPATIAL_CONVOLUTION, ORK_I8, {axis, axis}, .from_image = true, .input = {40, 17, 3}, {20, 8, 4}});
    expect_right(&request, (struct map_size){ANY, ANY, ANY});
}

static void the_limits_are_those_that_boards_show(void **state) {
    (void)state;
    static const int64_t deepest[][2] = {{1, 4096}, {3, 1152}, {7, 208}, {9, 128}, {11, 64}};
    const struct spatial_rules *rules = rk3588_chip.spatial;
    for (size_t i = 0; i < COUNT_OF(deepest); i++) {
        struct spatial_shape shape = square_shape(SPATIAL_CONVOLUTION, ORK_F16, (int)deepest[i][0],
                                                  (struct map_size){50, 50, deepest[i][1]}, 16);
        assert_int_equal(rules->most_channels(&target, &shape, false), deepest[i][1]);
        assert_true(rules->takes_shape(&target, &shape));
        shape.input.channels++;
        assert_false(rules->takes_shape(&target, &shape));
    }
    struct spatial_shape int8 = square_shape(SPATIAL_CONVOLUTION, ORK_I8, 3, (struct map_size){5, 5, 16}, 32);
    assert_int_equal(rules->most_channels(&target, &int8, false), 1136);
    int8.transposed = true;
    assert_false(rules->takes_window(&int8));
    /* A line of 1000 pixels can have three entries of channels before its last starts past 2047. */
    struct spatial_shape wide =
        square_shape(SPATIAL_CONVOLUTION, ORK_I8, 1, (struct map_size){2, 1000, 200}, 16);
    assert_int_equal(rules->most_channels(&target, &wide, true), 192);
    assert_true(rules->takes_shape(&target, &wide));
    wide.window.y.stride = 2;
    wide.output.height = 1;
    assert_false(rules->takes_shape(&target, &wide));
}

static void only_recorded_forms_still_leave_a_way_to_convolve(void **state) {
    (void)state;
    context.recorded_only = true;
    struct map_size input = {5, 5, 16};
    struct spatial_request request = request_of(square_shape(SPATIAL_DEPTHWISE, ORK_F16, 3, input, 16));
    assert_null(rk3588_chip.spatial->refusal(&context, &request));
    request.activation = activations[SIGMOID];
    assert_non_null(rk3588_chip.spatial->refusal(&context, &request));
    request = request_of(square_shape(SPATIAL_CONVOLUTION, ORK_I8, 3, input, 16));
    assert_null(rk3588_chip.spatial->refusal(&context, &request));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, finish)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(random_windows_are_right_in_any_tiles),
        TEST(every_stage_that_is_taken_is_right),
        TEST(a_float_curve_must_level_off_or_be_bounded),
        TEST(faint_and_dead_filters_stay_within_a_count),
        TEST(a_multiplier_that_rounds_badly_gets_another_unit),
        TEST(scales_that_no_multipliers_keep_are_refused),
        TEST(layers_of_similar_scales_share_a_table_in_a_job_of_many),
        TEST(a_job_starts_by_loading_its_table_and_its_weights),
        TEST(no_int8_table_starts_below_0),
        TEST(a_driver_can_cut_slow_layers_into_short_jobs),
        TEST(an_image_is_fetched_in_whole_lines),
        TEST(the_limits_are_those_that_boards_show),
        TEST(only_recorded_forms_still_leave_a_way_to_convolve),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
