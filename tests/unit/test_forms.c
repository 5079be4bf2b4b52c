/* Ties each recorded form to its trace: at the trace's shape, the emitter gives the trace's register values.
 */
#include "backend/rk3588/emit.h"
#include "backend/rk3588/forms.h"
#include "backend/rk3588/table.h"
#include "base/half.h"
#include "compiler/compile.h"
#include "lab/trace/rk3588/trace.h"
#include "npu/rk3588/print.h"
#include "tests/unit/unit.h"

/* Only compared by address. */
static struct buffer any_buffer;

static struct rk3588_task recorded_task(const struct recorded_form *record, struct dpu_table *table) {
    char folder[512], message[TRACE_MESSAGE_SIZE];
    snprintf(folder, sizeof folder, "%s/traces/%s", ORK_SHARED, record->trace);
    struct trace trace;
    if (!trace_load(folder, &trace, message)) fail_msg("%s", message);
    struct rk3588_task task = {0};
    int index = 0;
    for (size_t job = 0; job < trace.job_count; job++) {
        for (size_t i = 0; i < trace.jobs[job].task_count; i++) {
            const struct trace_task *words = &trace.jobs[job].tasks[i];
            if (index++ != record->task) continue;
            rk3588_decode(words->words, words->word_count, NULL, &task);
            for (uint32_t word = 0, entry = 0; task.table_writes && word < words->word_count; word++) {
                if (rk3588_register_at(npu_word_offset(words->words[word])) != REG_DPU_LUT_ACCESS_DATA)
                    continue;
                table->entries[entry / RK3588_TABLE_ENTRIES % 2][entry % RK3588_TABLE_ENTRIES] =
                    (int16_t)npu_word_value(words->words[word]);
                entry++;
            }
        }
    }
    trace_free(&trace);
    assert_true(task.enable);
    return task;
}

static struct task task_at_shape_of(const struct form *form, const struct rk3588_regs *regs,
                                    struct dpu_table *table) {
    struct task task = {.form = *form,
                        .rows = (rk3588_get(regs, DPU_WIDTH) + 1) * (rk3588_get(regs, DPU_HEIGHT) + 1),
                        .channels = rk3588_get(regs, CNA_DATAIN_CHANNEL),
                        .filters = rk3588_get(regs, DPU_CHANNEL) + 1,
                        .reuses_weights = form->mode == NPU_MODE_BATCH};
    task.input.buffer = task.weights.buffer = task.operand.buffer = task.output.buffer = &any_buffer;
    task.input.panel_rows = rk3588_get(regs, CNA_DATAIN_WIDTH);
    if (form->input_layout != NPU_LAYOUT_CUBE)
        task.input.row_atoms = rk3588_get(regs, CNA_LINE_STRIDE) / task.input.panel_rows;
    /* A program of one surface may leave the stride out. */
    task.output.panel_rows =
        rk3588_get(regs, DPU_DST_SURF_STRIDE) ? rk3588_get(regs, DPU_DST_SURF_STRIDE) : task.rows;
    task.output.row_atoms = rk3588_get(regs, DPU_NOTCH_ADDR_0) / task.output.panel_rows + 1;
    if (form->features & FORM_TABLE) {
        table->gain = f16_to_float(rk3588_get(regs, DPU_BN_MUL_OPERAND));
        table->addend = float_from_bits(rk3588_get(regs, DPU_BN_ALU_OPERAND));
        table->offset = rk3588_get_signed(regs, DPU_OUT_CVT_OFFSET);
        table->shift = (int)rk3588_get(regs, DPU_MINUS_EXP);
        task.loads_table = task.lane_has_table = true;
    }
    return task;
}

/* The one trace of a fused table is a 1x1 convolution over 10 x 6 pixels, where a product has 1 x 60. */
static bool arranges_pixels(enum rk3588_register reg) {
    static const enum rk3588_register registers[] = {
        REG_CNA_CONV_CON2,        REG_CNA_DATA_SIZE0,       REG_CNA_DATA_SIZE2,    REG_CNA_CBUF_CON1,
        REG_CNA_DMA_CON1,         REG_CNA_DMA_CON2,         REG_CNA_FC_DATA_SIZE0, REG_CORE_DATAOUT_SIZE_0,
        REG_DPU_DATA_CUBE_WIDTH,  REG_DPU_DATA_CUBE_HEIGHT, REG_DPU_WDMA_SIZE_1,   REG_RDMA_DATA_CUBE_WIDTH,
        REG_RDMA_DATA_CUBE_HEIGHT};
    for (size_t i = 0; i < COUNT_OF(registers); i++)
        if (registers[i] == reg) return true;
    return false;
}

static int count_differences(const struct recorded_form *record, const struct form *form, bool print) {
    struct dpu_table table = {0};
    struct rk3588_task wanted = recorded_task(record, &table), got;
    struct task task = task_at_shape_of(&record->form, &wanted.regs, &table);
    task.form = *form;
    struct table named = {.encoding = &table};
    if (task.loads_table) task.table = &named;
    struct compile_options options = default_compile_options();
    struct rk3588_task_words emitted;
    assert_true(rk3588_emit_task(&options.target, &task, &emitted, &(struct diag){.stream = stderr}));
    rk3588_decode(emitted.words, emitted.word_count, NULL, &got);

    bool is_image = form->convolves && form->input_layout == NPU_LAYOUT_CUBE &&
                    rk3588_get(&wanted.regs, CNA_DATAIN_WIDTH) > 1;
    /* Every convolution of ours also enables DPU_RDMA. */
    int differences =
        emitted.enable != (wanted.enable | NPU_ENABLE_RDMA) || got.table_hash != wanted.table_hash;
    for (enum rk3588_register reg = 0; reg < RK3588_REGISTER_COUNT; reg++) {
        if (!wanted.written[reg] || npu_register_is_address(&rk3588_register_map, reg) ||
            (is_image && arranges_pixels(reg)))
            continue;
        if (got.written[reg] && got.regs.value[reg] == wanted.regs.value[reg]) continue;
        if (print)
            print_error("%s: %s is 0x%x, but 0x%x in %s\n", form_name(form).text, rk3588_register_name(reg),
                        got.regs.value[reg], wanted.regs.value[reg], record->trace);
        differences++;
    }
    if (form->convolves && form->operation != FORM_NO_OPERAND)
        differences +=
            rk3588_get(&got.regs, RDMA_EW_BASE_ADDR) - rk3588_get(&got.regs, RDMA_SRC_BASE_ADDR) !=
            rk3588_get(&wanted.regs, RDMA_EW_BASE_ADDR) - rk3588_get(&wanted.regs, RDMA_SRC_BASE_ADDR);
    return differences;
}

static void every_recorded_form_gives_its_traces_registers(void **state) {
    (void)state;
    need_shared();
    int differences = 0;
    for (size_t i = 0; i < rk3588_recorded_form_count; i++)
        differences += count_differences(&rk3588_recorded_forms[i], &rk3588_recorded_forms[i].form, true);
    assert_int_equal(differences, 0);
}

static void the_comparison_sees_one_more_feature(void **state) {
    (void)state;
    need_shared();
    for (size_t i = 0; i < rk3588_recorded_form_count; i++) {
        struct form form = rk3588_recorded_forms[i].form;
        form.features |= FORM_EARLY_RELU;
        assert_null(rk3588_form_record(&form));
        struct dpu_table table;
        /* Some short programs never write the register that the ReLU is in. */
        bool can_show = recorded_task(&rk3588_recorded_forms[i], &table).written[REG_DPU_BS_CFG];
        assert_int_equal(count_differences(&rk3588_recorded_forms[i], &form, false), can_show);
    }
}

static struct rk3588_regs registers_of(const struct task *task) {
    struct compile_options options = default_compile_options();
    struct rk3588_task_words emitted;
    assert_true(rk3588_emit_task(&options.target, task, &emitted, &(struct diag){.stream = stderr}));
    struct rk3588_task decoded;
    rk3588_decode(emitted.words, emitted.word_count, NULL, &decoded);
    return decoded.regs;
}

static struct rk3588_regs emit_alone(struct form form, int requantise_shift) {
    struct tile tile = {.buffer = &any_buffer, .panel_rows = 16};
    struct task task = {.form = form,
                        .rows = 16,
                        .channels = 64,
                        .filters = 32,
                        .input = tile,
                        .weights = tile,
                        .bias = tile,
                        .operand = tile,
                        .output = tile,
                        .requantise_shift = requantise_shift};
    task.form.input_layout = task.form.output_layout = NPU_LAYOUT_CUBE;
    return registers_of(&task);
}

/* Boards' owners report these values, though no trace has them in these forms. */
static void derived_forms_use_the_reported_words(void **state) {
    (void)state;
    struct rk3588_regs regs = emit_alone(
        (struct form){.convolves = true, .input = ORK_F16, .output = ORK_F16, .features = FORM_BIAS}, 0);
    assert_int_equal(regs.value[REG_DPU_BS_CFG], 0x20150);
    assert_int_equal(regs.value[REG_RDMA_BRDMA_CFG], 2);
    assert_int_equal(regs.value[REG_RDMA_FEATURE_MODE_CFG], 0x17850);

    regs = emit_alone(
        (struct form){.convolves = true, .input = ORK_I8, .output = ORK_I8, .features = FORM_REQUANTISE}, 21);
    assert_int_equal(regs.value[REG_DPU_BS_CFG], 0x20140);
    assert_int_equal(regs.value[REG_RDMA_BRDMA_CFG], 0xe);
    assert_int_equal(regs.value[REG_DPU_BS_MUL_CFG], 21 << 8 | 1);
    assert_int_equal(regs.value[REG_DPU_DATA_FORMAT], 21 << 4);
    assert_int_equal(regs.value[REG_DPU_BS_OW_CFG], 0x124);

    regs = emit_alone((struct form){.input = ORK_F16, .output = ORK_F16, .operation = FORM_SUBTRACT}, 0);
    assert_int_equal(regs.value[REG_DPU_EW_CFG], 0x108402c0);
    regs = emit_alone((struct form){.input = ORK_F16, .output = ORK_F16, .operation = FORM_MIN}, 0);
    assert_int_equal(regs.value[REG_DPU_EW_CFG], 0x108102c0);
}

static struct rk3588_regs emit_join(int64_t slices, int64_t rows) {
    struct tile tile = {.buffer = &any_buffer, .panel_rows = rows};
    struct task task = {.form = {.convolves = true,
                                 .input = ORK_I16,
                                 .output = ORK_I32,
                                 .input_layout = NPU_LAYOUT_CUBE,
                                 .output_layout = NPU_LAYOUT_CUBE},
                        .rows = rows,
                        .channels = 64,
                        .filters = 64,
                        .joined_slices = slices,
                        .input = tile,
                        .weights = tile,
                        .output = tile};
    return registers_of(&task);
}

static void expect_registers_of(const char *trace, int task, const struct rk3588_regs *got,
                                const enum rk3588_register *registers, size_t count) {
    struct dpu_table table;
    struct rk3588_task wanted = recorded_task(&(struct recorded_form){.trace = trace, .task = task}, &table);
    for (size_t i = 0; i < count; i++) {
        assert_true(wanted.written[registers[i]]);
        assert_int_equal(got->value[registers[i]], wanted.regs.value[registers[i]]);
    }
}

/* One trace has the join's window over only 8 channels, and the other its 64 channels in a plain product. */
static void a_join_combines_two_traces(void **state) {
    (void)state;
    need_shared();
    static const enum rk3588_register window[] = {
        REG_CNA_CONV_CON1,       REG_CNA_CONV_CON2,       REG_CNA_CONV_CON3,        REG_CNA_DATA_SIZE0,
        REG_CNA_DATA_SIZE2,      REG_CNA_DATA_SIZE3,      REG_CNA_DMA_CON1,         REG_CNA_DMA_CON2,
        REG_CNA_FC_DATA_SIZE0,   REG_CORE_MISC_CFG,       REG_CORE_DATAOUT_SIZE_0,  REG_DPU_DATA_FORMAT,
        REG_DPU_DST_SURF_STRIDE, REG_DPU_DATA_CUBE_WIDTH, REG_DPU_DATA_CUBE_HEIGHT, REG_DPU_BS_OW_CFG,
        REG_DPU_WDMA_SIZE_1};
    static const enum rk3588_register channels[] = {REG_CNA_DATA_SIZE1,      REG_CNA_FC_DATA_SIZE1,
                                                    REG_CORE_DATAOUT_SIZE_1, REG_DPU_DATA_CUBE_CHANNEL,
                                                    REG_DPU_WDMA_SIZE_0,     REG_DPU_SURFACE_ADD};
    struct rk3588_regs regs = emit_join(5, 160);
    expect_registers_of("open-w4a8-panel8-reduce", 5, &regs, window, COUNT_OF(window));
    regs = emit_join(5, 64);
    expect_registers_of("allbilly-gemm-i16-i32-m64-k64-n64", 0, &regs, channels, COUNT_OF(channels));
}

static void a_value_too_wide_for_its_field_is_refused_by_name(void **state) {
    (void)state;
    struct tile tile = {.buffer = &any_buffer, .panel_rows = 1023};
    struct task task = {.form = rk3588_recorded_forms[0].form,
                        .rows = 1023,
                        .channels = 32,
                        .filters = 32,
                        .input = tile,
                        .weights = tile,
                        .output = tile};
    struct compile_options options = default_compile_options();
    char message[512] = "";
    struct diag diag = {.stream = fmemopen(message, sizeof message - 1, "w")};
    struct rk3588_task_words emitted;
    assert_false(rk3588_emit_task(&options.target, &task, &emitted, &diag));
    fclose(diag.stream);
    assert_non_null(strstr(message, "needs 1024 in FEATURE_GRAINS, which holds 10 bits"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_recorded_form_gives_its_traces_registers),
        cmocka_unit_test(the_comparison_sees_one_more_feature),
        cmocka_unit_test(derived_forms_use_the_reported_words),
        cmocka_unit_test(a_join_combines_two_traces),
        cmocka_unit_test(a_value_too_wide_for_its_field_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
