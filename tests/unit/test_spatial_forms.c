/* Ties each recorded spatial form to its trace: asked for the trace's operation, the chip plans that form,
 * and emits the trace's register values for the trace's tile. */
#include "backend/rk3588/chip.h"
#include "backend/rk3588/emit.h"
#include "backend/rk3588/forms.h"
#include "backend/rk3588/spatial/filters.h"
#include "compiler/compile.h"
#include "lab/trace/rk3588/trace.h"
#include "npu/rk3588/print.h"
#include "tests/unit/unit.h"

#include <math.h>
#include <string.h>

/* As each trace describes itself. Rows and columns of 0 are all of them. */
static const struct recipe {
    const char *trace;
    struct map_size input, output;
    int size, stride, dilation, padding;
    struct axis_part rows, columns;
} recipes[] = {
    {"rocket-conv3x3-d2p2", {9, 9, 64}, {9, 9, 32}, 3, 1, 2, .padding = 2},
    {"iree-conv3x3-f16-tiles2x3", {12, 40, 64}, {12, 40, 32}, 3, 1, 1, 1, {6, 6}, {16, 12}},
    {"iree-conv4x4-f16-c12-relu", {20, 20, 12}, {17, 17, 64}, 4, 1, 1, .padding = 0},
    {"iree-image3-f16-7x7-s2-relu", {46, 48, 3}, {20, 21, 64}, 7, 2, 1, .rows = {10, 10}},
    {"rocket-deconv3x3-s2p1-outpad1", {16, 16, 32}, {32, 32, 32}, 3, 2, 1, .padding = 1},
    {"iree-dw3x3-f16-c40-relu6-bands", {20, 20, 40}, {20, 20, 40}, 3, 1, 1, 1, .rows = {10, 10}},
    {"rocket-conv3x3-int8-int32-s2p1", {10, 12, 64}, {5, 6, 64}, 3, 2, 1, .padding = 1},
    {"vendor-conv3x3-i8-c48-n48-relu", {11, 41, 48}, {11, 41, 48}, 3, 1, 1, .padding = 1},
    {"vendor-conv-i8-silu-sigmoid", {20, 20, 64}, {20, 20, 64}, 3, 1, 1, .padding = 1},
    {"vendor-conv1x1-i8-add-bands", {56, 56, 144}, {56, 56, 24}, 1, 1, 1, .rows = {44, 12}},
    {"iree-image3-i8-7x7-s2", {46, 48, 3}, {20, 21, 64}, 7, 2, 1, .rows = {10, 10}},
    {"vendor-image3-i8-3x3-w94-relu", {24, 94, 3}, {22, 92, 64}, 3, 1, 1, .padding = 0},
    {"vendor-image3-i8-3x3-s2-relu6-bands", {224, 224, 3}, {112, 112, 32}, 3, 2, 1, 1, .rows = {0, 50}},
    {"vendor-deconv2x2-i8-s2-bands", {120, 120, 24}, {240, 240, 24}, 2, 2, 1, .rows = {186, 54}},
    {"vendor-dw7x7-i8-s7-c32", {15, 15, 24}, {3, 3, 24}, 7, 7, 1, .padding = 3},
    {"vendor-dw3x3-i8-s2-c576-relu6", {14, 14, 576}, {7, 7, 576}, 3, 2, 1, .padding = 1},
    {"rocket-maxpool-3x3-s1p1", {6, 6, 16}, {6, 6, 16}, 3, 1, 1, .padding = 1},
    {"rocket-avgpool-3x3-s1", {6, 7, 24}, {4, 5, 24}, 3, 1, 1, .padding = 0},
    {"vendor-maxpool3x3-i8-s2-columns", {44, 164, 16}, {22, 82, 16}, 3, 2, 1, .columns = {41, 41}},
    {"vendor-avgpool5x5-i8-s5", {22, 92, 64}, {4, 18, 64}, 5, 5, 1, .padding = 0},
    {"vendor-upsample8-i8", {15, 15, 16}, {120, 120, 16}, 1, 8, 1, .padding = 0},
    {"vendor-add-f16-8x64", {1, 8, 64}, {1, 8, 64}, 1, 1, 1, .padding = 0},
    {"iree-conv1x1-f16-then-add-relu", {14, 14, 64}, {14, 14, 64}, 1, 1, 1, .padding = 0},
    {"vendor-mul-f16-8x64", {1, 8, 64}, {1, 8, 64}, 1, 1, 1, .padding = 0},
    {"vendor-concat-i8-requant", {20, 20, 128}, {20, 20, 128}, 1, 1, 1, .padding = 0},
    {"vendor-add-i8-two-scales", {20, 20, 128}, {20, 20, 128}, 1, 1, 1, .padding = 0},
    {"vendor-mul-i8-8x64", {1, 8, 64}, {1, 8, 64}, 1, 1, 1, .padding = 0},
};

static const struct recipe *recipe_of(const char *trace) {
    for (size_t i = 0; i < COUNT_OF(recipes); i++)
        if (strcmp(recipes[i].trace, trace) == 0) return &recipes[i];
    fail_msg("%s has no recipe", trace);
    return recipes;
}

static struct rk3588_task recorded_task(const struct recorded_form *record) {
    char folder[512], message[TRACE_MESSAGE_SIZE];
    snprintf(folder, sizeof folder, "%s/traces-conv/%s", ORK_SHARED, record->trace);
    if (access(folder, R_OK) != 0) snprintf(folder, sizeof folder, "%s/traces/%s", ORK_SHARED, record->trace);
    struct trace trace;
    if (!trace_load(folder, &trace, message)) fail_msg("%s", message);
    size_t count = 0;
    struct rk3588_task *tasks = rk3588_trace_decode(&trace, &count);
    assert_true(tasks && (size_t)record->task < count);
    struct rk3588_task task = tasks[record->task];
    free(tasks);
    trace_free(&trace);
    return task;
}

static double silu(const void *user, double x) {
    (void)user;
    return op_evaluate(OP_SILU, x, 0);
}

static struct spatial_shape shape_of(const struct form *form, const struct recipe *recipe) {
    static const enum spatial_operation operations[] = {[FORM_DEPTHWISE] = SPATIAL_DEPTHWISE,
                                                        [FORM_MAX_POOL] = SPATIAL_MAX_POOL,
                                                        [FORM_AVG_POOL] = SPATIAL_AVG_POOL,
                                                        [FORM_UPSAMPLE] = SPATIAL_UPSAMPLE,
                                                        [FORM_MAP_PASS] = SPATIAL_ELEMENTWISE};
    struct window_axis axis = {recipe->size, recipe->stride, recipe->dilation, recipe->padding,
                               recipe->padding};
    return (struct spatial_shape){
        operations[form->spatial],   form->input,   {axis, axis},  form->spatial == FORM_TRANSPOSED,
        form->spatial == FORM_IMAGE, recipe->input, recipe->output};
}

static int input_zero_of(const struct form *form, const struct rk3588_regs *regs) {
    if (form->convolves) return (int8_t)rk3588_get(regs, CNA_PAD_VALUE);
    return form_pools(form) ? rk3588_get_signed(regs, PPU_PAD_VALUE_0)
                            : -rk3588_get_signed(regs, DPU_BS_ALU_OPERAND);
}

/* With the trace's zero points, but with scales and weights of our own. */
static struct spatial_request request_for(struct pool *pool, const struct form *form,
                                          const struct recipe *recipe, const struct rk3588_regs *regs) {
    struct spatial_request request = {
        .shape = shape_of(form, recipe),
        .input = {form->input, 0.02, input_zero_of(form, regs)},
        .operand = {form->input, 0.03, -rk3588_get_signed(regs, DPU_EW_OP_CVT_OFFSET)},
        .output = {form->output, 0.05, rk3588_get_signed(regs, DPU_OUT_CVT_OFFSET)},
        .combination = form->operation};
    if (form_pools(form) || form->spatial == FORM_UPSAMPLE) request.output = request.input;
    if (form->features & FORM_EARLY_RELU)
        request.activation =
            (struct activation){ACTIVATION_CLAMP, .high = form->features & FORM_CAP ? 6 : INFINITY};
    if (form->features & FORM_TABLE)
        request.activation = (struct activation){ACTIVATION_CURVE, .value = silu, .name = "silu"};
    if (form->features & FORM_LATE_RELU)
        request.after = (struct activation){ACTIVATION_CLAMP, .high = INFINITY};
    int64_t size[] = {recipe->output.channels, filter_elements(&request.shape)};
    if (form->convolves) request.weights = data_random_floats(pool, "w", 2, size, 1, 1e-4);
    if (form->features & FORM_BIAS) request.biases = POOL_ARRAY(pool, float, size[0]);
    return request;
}

/* Only the vendor rounds a surface up. */
static struct tile map_tile(const struct recipe *recipe, struct map_size size) {
    return (struct tile){.panel_rows =
                             round_up(size.height * size.width, strstr(recipe->trace, "vendor") ? 4 : 1)};
}

/* The task that the record names, once the chip has linked it to the tiles that the trace has before it. */
static struct task task_for(struct chip_context *context, const struct recorded_form *record,
                            const struct rk3588_regs *regs) {
    const struct recipe *recipe = recipe_of(record->trace);
    bool is_load = record->form.spatial == FORM_TABLE_LOAD;
    struct form form = record->form;
    if (is_load) form = (struct form){true, ORK_I8, ORK_I8, .features = FORM_TABLE, .spatial = FORM_DIRECT};
    struct spatial_request request = request_for(context->pool, &form, recipe, regs);
    const char *reason = NULL;
    const struct spatial_work *work = rk3588_chip.spatial->plan(context, &request, &reason);
    if (!work) {
        fail_msg("%s: %s", record->trace, reason);
        return (struct task){0};
    }

    struct map_part part = {recipe->rows, recipe->columns, {0, recipe->output.channels}};
    if (!part.rows.count) part.rows.count = recipe->output.height;
    if (!part.columns.count) part.columns.count = recipe->output.width;
    struct task task = {.form = work->form, .table = work->table, .spatial = spatial_tile_of(work, part)};
    task.input = map_tile(recipe, recipe->input);
    task.operand = task.output = map_tile(recipe, recipe->output);
    struct lane lane = {0};
    VEC_PUSH(context->pool, &lane.tasks, task);
    if (form.convolves && rk3588_get(regs, CNA_WEIGHT_REUSE)) VEC_PUSH(context->pool, &lane.tasks, task);
    rk3588_chip.link_tasks(context, &lane);
    return lane.tasks.items[is_load ? 0 : lane.tasks.count - 1];
}

static void clear(struct rk3588_regs *regs, const enum rk3588_field *fields, size_t count) {
    for (size_t i = 0; i < count; i++) rk3588_set(regs, fields[i], 0);
}

/* Scales and a table's geometry are set aside, and the choices that working programs make in several ways. */
static struct rk3588_regs comparable(const struct form *form, struct rk3588_regs regs) {
    static const enum rk3588_field choices[] = {CNA_FEATURE_GRAINS, CNA_DATA_BANK, CNA_WEIGHT_BANK};
    static const enum rk3588_field scales[] = {
        DPU_BS_MUL_OPERAND,         DPU_BN_MUL_OPERAND,   DPU_BN_MUL_SHIFT_VALUE,
        DPU_BN_MUL_SHIFT_VALUE_NEG, DPU_BN_RELUX_CMP_DAT, DPU_EW_OP_CVT_SCALE,
        DPU_EW_OP_CVT_SHIFT,        DPU_OUT_CVT_SCALE,    DPU_OUT_CVT_SHIFT};
    static const enum rk3588_field pass_scales[] = {DPU_BS_MUL_SHIFT_VALUE, DPU_BS_MUL_SHIFT_VALUE_NEG};
    clear(&regs, choices, COUNT_OF(choices));
    if (form->features & FORM_REQUANTISE) clear(&regs, scales, COUNT_OF(scales));
    if (form->spatial == FORM_MAP_PASS) clear(&regs, pass_scales, COUNT_OF(pass_scales));
    /* The newer of the vendor's compilers takes this modulo 64. */
    rk3588_set(&regs, CNA_DATAIN_CHANNEL_REAL, rk3588_get(&regs, CNA_DATAIN_CHANNEL_REAL) % 64);

    bool is_load = form->spatial == FORM_TABLE_LOAD;
    for (enum rk3588_register reg = is_load ? REG_DPU_LUT_ACCESS_DATA : REG_DPU_LUT_LE_SLOPE_SCALE;
         reg <= REG_DPU_LUT_LO_SLOPE_SHIFT; reg++)
        regs.value[reg] = 0;
    return regs;
}

static int count_differences(const struct recorded_form *record, const struct task *task,
                             const struct rk3588_task *wanted, bool print) {
    struct compile_options options = default_compile_options();
    struct rk3588_task_words emitted;
    assert_true(rk3588_emit_task(&options.target, task, &emitted, &(struct diag){.stream = stderr}));
    struct rk3588_task got;
    rk3588_decode(emitted.words, emitted.word_count, NULL, &got);

    struct rk3588_regs ours = comparable(&record->form, got.regs),
                       theirs = comparable(&record->form, wanted->regs);
    int differences = emitted.enable != wanted->enable || got.table_writes != wanted->table_writes;
    for (enum rk3588_register reg = 0; reg < RK3588_REGISTER_COUNT; reg++) {
        if (!wanted->written[reg] || npu_register_is_address(&rk3588_register_map, reg)) continue;
        if (got.written[reg] && ours.value[reg] == theirs.value[reg]) continue;
        if (print)
            print_error("%s: %s is 0x%x, but 0x%x in %s\n", form_name(&task->form).text,
                        rk3588_register_name(reg), ours.value[reg], theirs.value[reg], record->trace);
        differences++;
    }
    return differences;
}

static void every_recorded_form_gives_its_traces_registers(void **state) {
    (void)state;
    need_shared();
    struct pool pool = {0};
    struct compile_options options = default_compile_options();
    struct chip_context context = {&pool, &options.target, .optimise = true, .recorded_only = true};
    int differences = 0;
    for (size_t i = 0; i < rk3588_recorded_spatial_form_count; i++) {
        const struct recorded_form *record = &rk3588_recorded_spatial_forms[i];
        struct rk3588_task wanted = recorded_task(record);
        struct task task = task_for(&context, record, &wanted.regs);
        assert_string_equal(form_name(&task.form).text, form_name(&record->form).text);
        assert_string_equal(rk3588_chip.trace_of_form(&task.form), record->trace);
        differences += count_differences(record, &task, &wanted, true);

        /* The comparison sees another stage, or another window. */
        task.form.features ^= FORM_EARLY_RELU;
        task.spatial.pad_top++;
        assert_int_not_equal(count_differences(record, &task, &wanted, false), 0);
    }
    assert_int_equal(differences, 0);
    pool_free(&pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_recorded_form_gives_its_traces_registers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
