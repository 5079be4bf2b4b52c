/* The DPU's cube, its writer, and the streams that feed it. */
#include "backend/rk3588/emitter.h"
#include "backend/rk3588/join.h"

enum { OUTPUT_TO_MEMORY = 2 };
enum { BRDMA_ADDENDS = 1, BRDMA_ADDENDS_AND_MULTIPLIERS = 7 };
enum { ERDMA_EACH_PIXEL = 1 };
/* Behind a convolution, MRDMA brings an operand's even surfaces and ERDMA its odd ones. */
enum { COMBINE_READERS = 5 };

static void emit_register_groups(struct emitter *emitter) {
    SET(DPU_POINTER_PP_EN, 1);
    SET(DPU_EXECUTER_PP_EN, 1);
    SET(DPU_POINTER_PP_MODE, 1);
    SET(RDMA_POINTER_PP_EN, 1);
    SET(RDMA_EXECUTER_PP_EN, 1);
    SET(RDMA_POINTER_PP_MODE, 1);
}

/* Pixels keep their order whatever the writer's shape; a cube takes the shape that its form's trace has. */
static int64_t writer_width(const struct task *task) {
    if (task->form.output_layout != NPU_LAYOUT_CUBE) return task->output.panel_rows;
    if (form_joins(&task->form)) return task->rows;
    return task->form.convolves && task->form.input_layout == NPU_LAYOUT_CUBE ? 1 : task->rows;
}

static void emit_cube(struct emitter *emitter) {
    const struct task *task = emitter->task;
    int64_t width = writer_width(task), height = task->rows / width;
    SET(DPU_WIDTH, width - 1);
    SET(DPU_HEIGHT, height - 1);
    SET(DPU_CHANNEL, task->filters - 1);
    SET(DPU_ORIG_CHANNEL, task->filters - 1);
    SET(DPU_WIDTH_WDMA, width - 1);
    SET(DPU_HEIGHT_WDMA, height - 1);
    SET(DPU_CHANNEL_WDMA, task->filters - 1);
    SET(RDMA_WIDTH, width - 1);
    SET(RDMA_HEIGHT, height - 1);
    SET(RDMA_CHANNEL, task->filters - 1);
}

/* The atoms that one filter group's results fill. */
static int64_t group_surfaces(const struct emitter *emitter) {
    const struct form *form = &emitter->task->form;
    if (!form->convolves) return 1;
    int64_t filters = form_joins(form) ? JOIN_FILTER_GROUP : emitter->target->types[form->input].filter_group;
    return packed_bytes(form->output, filters) / NPU_ATOM_BYTES;
}

static void emit_writer(struct emitter *emitter) {
    const struct task *task = emitter->task;
    bool cube = task->form.output_layout == NPU_LAYOUT_CUBE;
    int64_t plane = task->output.panel_rows, surfaces = group_surfaces(emitter);
    int64_t notch = cube ? 0 : plane * (task->output.row_atoms - 1);
    SET(DPU_OUTPUT_MODE, OUTPUT_TO_MEMORY);
    SET(DPU_BURST_LEN, FULL_BURST);
    SET(DPU_DST_SURF_STRIDE, plane);
    SET(DPU_SURF_ADD, surfaces * plane);
    SET(DPU_NOTCH_ADDR_0, notch);
    SET(DPU_NOTCH_ADDR_1, notch);
    SET(DPU_SIZE_E_0, surfaces - 1);
    SET(DPU_SIZE_E_1, surfaces - 1);
    SET(DPU_SIZE_E_2, surfaces - 1);
    /* The int8 programs that set QD_EN also let the weight offset, which is 0, through. */
    SET(DPU_OD_BYPASS, !(task->form.input == ORK_I8 && rk3588_get(&emitter->regs, CORE_QD_EN)));
    SET_ADDRESS(DPU_DST_BASE_ADDR, &task->output, 0);
}

static void emit_reader_precision(struct emitter *emitter) {
    SET(RDMA_IN_PRECISION, rk3588_precision_of(emitter->task->form.input));
    SET(RDMA_PROC_PRECISION, rk3588_precision_of(emitter->task->form.input));
}

static void emit_operand_stream(struct emitter *emitter) {
    const struct task *task = emitter->task;
    SET(RDMA_ERDMA_DISABLE, task->form.operation == FORM_NO_OPERAND);
    if (task->form.operation == FORM_NO_OPERAND) return;
    SET(RDMA_ERDMA_DATA_MODE, ERDMA_EACH_PIXEL);
    SET(RDMA_ERDMA_DATA_SIZE, rk3588_get(&emitter->regs, DPU_EDATA_SIZE));
    SET(RDMA_EW_SURF_STRIDE, task->rows);
    SET_ADDRESS(RDMA_EW_BASE_ADDR, &task->operand, task->form.convolves ? task->rows * NPU_ATOM_BYTES : 0);
}

static void emit_main_stream_alone(struct emitter *emitter) {
    const struct task *task = emitter->task;
    emit_reader_precision(emitter);
    SET(DPU_FLYING_MODE, 1);
    SET(RDMA_FLYING_MODE, 1);
    SET(RDMA_MRDMA_FP16TOFP32_EN, task->form.input == ORK_F16 && task->form.operation != FORM_DIVIDE);
    SET_ADDRESS(RDMA_SRC_BASE_ADDR, &task->input, 0);
}

static void emit_main_stream_behind_convolution(struct emitter *emitter) {
    const struct task *task = emitter->task;
    if (task->form.operation != FORM_NO_OPERAND) {
        emit_reader_precision(emitter);
        SET(RDMA_COMB_USE, COMBINE_READERS);
        SET(RDMA_SURF_NOTCH_ADDR, task->rows);
        SET(RDMA_EW_SURF_NOTCH, task->rows);
        SET_ADDRESS(RDMA_SRC_BASE_ADDR, &task->operand, 0);
        return;
    }
    SET(RDMA_MRDMA_DISABLE, 1);
    if (task->form.features & FORM_BIAS)
        emit_reader_precision(emitter);
    else
        SET(RDMA_MRDMA_FP16TOFP32_EN, task->form.output == ORK_F16);
}

static void emit_filter_stream(struct emitter *emitter) {
    const struct task *task = emitter->task;
    if (!(task->form.features & (FORM_BIAS | FORM_REQUANTISE))) return;
    SET(RDMA_BRDMA_DATA_USE, task->form.features & FORM_BIAS ? BRDMA_ADDENDS : BRDMA_ADDENDS_AND_MULTIPLIERS);
    SET_ADDRESS(RDMA_BS_BASE_ADDR, &task->bias, 0);
}

static void emit_reader_shares(struct emitter *emitter) {
    SET(RDMA_BURST_LEN, FULL_BURST);
    SET(RDMA_M_WEIGHT, 1);
    SET(RDMA_B_WEIGHT, 1);
    SET(RDMA_N_WEIGHT, 1);
    SET(RDMA_E_WEIGHT, 1);
}

void rk3588_emit_output_stage(struct emitter *emitter) {
    const struct form *form = &emitter->task->form;
    SET(DPU_IN_PRECISION, rk3588_precision_of(form->input));
    SET(DPU_PROC_PRECISION, rk3588_precision_of(form->input));
    SET(DPU_OUT_PRECISION, rk3588_precision_of(form->output));
    emit_register_groups(emitter);
    emit_cube(emitter);
    rk3588_emit_stages(emitter);
    emit_writer(emitter);
    emit_reader_shares(emitter);
    emit_filter_stream(emitter);
    emit_operand_stream(emitter);
    if (form->convolves)
        emit_main_stream_behind_convolution(emitter);
    else
        emit_main_stream_alone(emitter);
}
