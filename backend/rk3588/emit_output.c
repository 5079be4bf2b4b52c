/* The DPU's cube, its writer, and the streams that feed it. */
#include "backend/rk3588/emitter.h"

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
    return task->form.is_product && task->form.input_layout == NPU_LAYOUT_CUBE ? 1 : task->rows;
}

static void emit_cube(struct emitter *emitter) {
    const struct task *task = emitter->task;
    int64_t width = writer_width(task), height = task->rows / width;
    SET(DPU_WIDTH, width - 1);
    SET(DPU_HEIGHT, height - 1);
    SET(DPU_CHANNEL, task->kernels - 1);
    SET(DPU_ORIG_CHANNEL, task->kernels - 1);
    SET(DPU_WIDTH_WDMA, width - 1);
    SET(DPU_HEIGHT_WDMA, height - 1);
    SET(DPU_CHANNEL_WDMA, task->kernels - 1);
    SET(RDMA_WIDTH, width - 1);
    SET(RDMA_HEIGHT, height - 1);
    SET(RDMA_CHANNEL, task->kernels - 1);
}

/* The atoms that one kernel group's results fill. */
static int64_t group_surfaces(const struct emitter *emitter) {
    const struct form *form = &emitter->task->form;
    if (!form->is_product) return 1;
    return emitter->target->types[rk3588_type_of(form->input)].filter_group *
           rk3588_precision_bits(form->output) / (8 * NPU_ATOM_BYTES);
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
    SET(DPU_OD_BYPASS, !(task->form.input == RK3588_INT8 && rk3588_get(&emitter->regs, CORE_QD_EN)));
    emit_address(emitter, DPU_DST_BASE_ADDR, &task->output, 0);
}

static void emit_reader_precision(struct emitter *emitter) {
    SET(RDMA_IN_PRECISION, emitter->task->form.input);
    SET(RDMA_PROC_PRECISION, emitter->task->form.input);
}

static void emit_operand_stream(struct emitter *emitter) {
    const struct task *task = emitter->task;
    SET(RDMA_ERDMA_DISABLE, task->form.operation == FORM_NO_OPERAND);
    if (task->form.operation == FORM_NO_OPERAND) return;
    SET(RDMA_ERDMA_DATA_MODE, ERDMA_EACH_PIXEL);
    SET(RDMA_ERDMA_DATA_SIZE, rk3588_get(&emitter->regs, DPU_EDATA_SIZE));
    SET(RDMA_EW_SURF_STRIDE, task->rows);
    emit_address(emitter, RDMA_EW_BASE_ADDR, &task->operand,
                 task->form.is_product ? task->rows * NPU_ATOM_BYTES : 0);
}

static void emit_main_stream_alone(struct emitter *emitter) {
    const struct task *task = emitter->task;
    emit_reader_precision(emitter);
    SET(DPU_FLYING_MODE, 1);
    SET(RDMA_FLYING_MODE, 1);
    SET(RDMA_MRDMA_FP16TOFP32_EN, task->form.input == RK3588_FP16 && task->form.operation != FORM_DIVIDE);
    emit_address(emitter, RDMA_SRC_BASE_ADDR, &task->input, 0);
}

static void emit_main_stream_behind_product(struct emitter *emitter) {
    const struct task *task = emitter->task;
    if (task->form.operation != FORM_NO_OPERAND) {
        emit_reader_precision(emitter);
        SET(RDMA_COMB_USE, COMBINE_READERS);
        SET(RDMA_SURF_NOTCH_ADDR, task->rows);
        SET(RDMA_EW_SURF_NOTCH, task->rows);
        emit_address(emitter, RDMA_SRC_BASE_ADDR, &task->operand, 0);
        return;
    }
    SET(RDMA_MRDMA_DISABLE, 1);
    if (task->form.features & FORM_BIAS)
        emit_reader_precision(emitter);
    else
        SET(RDMA_MRDMA_FP16TOFP32_EN, task->form.output == RK3588_FP16);
}

static void emit_channel_stream(struct emitter *emitter) {
    const struct task *task = emitter->task;
    if (!(task->form.features & (FORM_BIAS | FORM_REQUANTISE))) return;
    SET(RDMA_BRDMA_DATA_USE, task->form.features & FORM_BIAS ? BRDMA_ADDENDS : BRDMA_ADDENDS_AND_MULTIPLIERS);
    emit_address(emitter, RDMA_BS_BASE_ADDR, &task->bias, 0);
}

static void emit_reader_shares(struct emitter *emitter) {
    SET(RDMA_BURST_LEN, FULL_BURST);
    SET(RDMA_M_WEIGHT, 1);
    SET(RDMA_B_WEIGHT, 1);
    SET(RDMA_N_WEIGHT, 1);
    SET(RDMA_E_WEIGHT, 1);
}

void emit_output_stage(struct emitter *emitter) {
    const struct form *form = &emitter->task->form;
    SET(DPU_IN_PRECISION, form->input);
    SET(DPU_PROC_PRECISION, form->input);
    SET(DPU_OUT_PRECISION, form->output);
    emit_register_groups(emitter);
    emit_cube(emitter);
    emit_stages(emitter);
    emit_writer(emitter);
    emit_reader_shares(emitter);
    emit_channel_stream(emitter);
    emit_operand_stream(emitter);
    if (form->is_product)
        emit_main_stream_behind_product(emitter);
    else
        emit_main_stream_alone(emitter);
}
