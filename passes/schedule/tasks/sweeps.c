#include "passes/schedule/tasks/sweeps.h"

struct tiled_kernel planned_kernel(const struct compiler *compiler, const struct plan *plan,
                                   const struct kernel *kernel) {
    const struct buffer *output = buffer_of(plan, kernel->npu.output);
    return (struct tiled_kernel){.compiler = compiler,
                                 .limit = plan->kernels->limit,
                                 .kernel = kernel,
                                 .tiling = tiling_of(plan, kernel),
                                 .input_layout = buffer_of(plan, kernel->npu.input)->layout,
                                 .output_layout = output->layout,
                                 .strip_columns = output->strip_columns};
}

static struct sweep convolution_sweep(const struct tiled_kernel *tiled) {
    const struct npu_kernel *npu = &tiled->kernel->npu;
    return (struct sweep){
        .form = {.convolves = true,
                 .features = npu->convolution.requantises ? FORM_REQUANTISE : 0,
                 .input = npu->convolution.weights->type,
                 .output = npu->output->type,
                 .input_layout = tiled->input_layout,
                 .output_layout = tiled->output_layout,
                 .mode = tiled->tiling->mode},
        .input = {SLOT_TENSOR, npu->input},
        .output = {.slot = SLOT_OUTPUT},
        .span = tiled->kernel->span,
    };
}

static struct sweep elementwise_sweep(const struct tiled_kernel *tiled, struct span span) {
    ork_type type = tiled->kernel->npu.output->type;
    return (struct sweep){.form = {.input = type,
                                   .output = type,
                                   .input_layout = NPU_LAYOUT_CUBE,
                                   .output_layout = tiled->output_layout},
                          .span = span};
}

static void add_table(struct sweep *sweep, const struct table *table) {
    sweep->table = table;
    sweep->form.features |= table->features;
}

static void add_operand(struct sweep *sweep, const struct stage *stage) {
    sweep->form.operation = stage->operation;
    sweep->operand = (struct sweep_end){SLOT_TENSOR, stage->operand};
}

static void add_fused_stages(struct sweep *sweep, const struct fused_stages *fused) {
    sweep->form.features |= fused->features;
    if (fused->table) add_table(sweep, fused->table);
    if (fused->operand_stage) add_operand(sweep, fused->operand_stage);
}

/* False if the kernel cannot be cut into that many slices. */
static bool plan_slices(struct sweeps *sweeps, int *fused_stages) {
    const struct tiled_kernel *tiled = &sweeps->tiled;
    const struct compiler *compiler = tiled->compiler;
    const struct npu_kernel *npu = &tiled->kernel->npu;
    const struct convolution *convolution = &npu->convolution;
    sweeps->slices = weights_slice_count(convolution->weights, tiled->tiling->slice);
    bool accumulates = sweeps->slices > 1 && !convolution->wide_sums;
    if (accumulates && !compiler->chip->accumulates(compiler->target, npu->output->type, tiled->tiling->rows))
        return false;
    if (convolution->joiner &&
        !compiler->chip->can_join(compiler->target, sweeps->slices, tiled->tiling->rows))
        return false;
    sweeps->scratch_count = accumulates || tiled->tiling->npu_adds_wide_sums || convolution->joiner ? 1 : 0;

    sweeps->first_slice = convolution_sweep(tiled);
    sweeps->last_slice = sweeps->first_slice;
    /* A bias goes onto one slice, but short sums need their multipliers in all. */
    if (convolution->bias && !convolution->requantises) sweeps->first_slice.form.features = FORM_BIAS;
    struct fusion fusion =
        compiler->chip->fuse(compiler->target, &npu->epilogue, tiled->tiling->rows, sweeps->slices);
    add_fused_stages(&sweeps->first_slice, &fusion.first_slice);
    add_fused_stages(&sweeps->last_slice, &fusion.last_slice);
    *fused_stages = fusion.stage_count;
    return true;
}

/* An end that takes the result of the sweep before keeps SLOT_NONE until connect_stages. `ends_gate` marks
 * each sweep that multiplies that result by the one before it. */
static void add_stage_sweeps(struct sweeps *sweeps, const struct stage *stage, bool ends_gate[]) {
    struct sweep sweep = elementwise_sweep(&sweeps->tiled, stage->span);
    if (stage->kind == STAGE_RELU) sweep.form.features = FORM_EARLY_RELU;
    if (stage->kind == STAGE_OPERAND) add_operand(&sweep, stage);
    if (stage->reversed) {
        sweep.input = sweep.operand;
        sweep.operand = (struct sweep_end){.slot = SLOT_NONE};
    }
    if (stage->table) add_table(&sweep, stage->table);
    sweeps->stages[sweeps->stage_count++] = sweep;
    if (stage->kind != STAGE_GATE) return;

    struct sweep product = elementwise_sweep(&sweeps->tiled, stage->span);
    product.form.operation = FORM_MULTIPLY;
    ends_gate[sweeps->stage_count] = true;
    sweeps->stages[sweeps->stage_count++] = product;
}

static enum slot free_slot(enum slot taken, enum slot also_taken) {
    enum slot slot = SLOT_OUTPUT;
    while (slot == taken || slot == also_taken) slot++;
    return slot;
}

/* A task must not write what it reads. The last sweep writes the output, and each earlier one avoids the
 * slots that its readers write. */
static void connect_stages(struct sweeps *sweeps, const bool ends_gate[]) {
    const struct kernel *kernel = sweeps->tiled.kernel;
    /* The slices' result or the kernel's input, then each stage sweep's, and two spare ones to look ahead to.
     */
    struct sweep_end results[1 + MAX_STAGE_SWEEPS + 2] = {0};
    for (int i = sweeps->stage_count; i >= 0; i--) {
        if (i == 0 && kernel->kind == KERNEL_ELEMENTWISE) {
            results[0] = (struct sweep_end){SLOT_TENSOR, kernel->npu.input};
            break;
        }
        results[i].slot = free_slot(results[i + 1].slot, ends_gate[i + 1] ? results[i + 2].slot : SLOT_NONE);
        sweeps->scratch_count = (int)max_i64(sweeps->scratch_count, results[i].slot - SLOT_OUTPUT);
    }

    sweeps->last_slice_slot = results[0].slot;
    for (int i = 0; i < sweeps->stage_count; i++) {
        struct sweep *sweep = &sweeps->stages[i];
        if (sweep->input.slot == SLOT_NONE)
            sweep->input = results[i];
        else
            sweep->operand = results[i];
        if (ends_gate[i]) sweep->operand = results[i - 1];
        sweep->output = results[i + 1];
    }
}

static struct sweep slice_sweep(const struct sweeps *sweeps, int64_t slice) {
    const struct tiled_kernel *tiled = &sweeps->tiled;
    struct sweep sweep;
    if (slice == 0)
        sweep = sweeps->first_slice;
    else
        sweep = slice == sweeps->slices - 1 ? sweeps->last_slice : convolution_sweep(tiled);
    sweep.slice = slice;

    if (tiled->kernel->npu.convolution.joiner) {
        sweep.form.output = tiled->compiler->chip->wide_sum_type(sweep.form.input);
        sweep.form.output_layout = NPU_LAYOUT_CUBE;
        sweep.output.slot = SLOT_SCRATCH;
    } else if (tiled->tiling->npu_adds_wide_sums) {
        sweep.output.slot = slice ? SLOT_SCRATCH : SLOT_OUTPUT;
    } else if (tiled->kernel->npu.convolution.wide_sums) {
        sweep.plane = slice;
    } else {
        /* The running sum goes back and forth between two slots. */
        enum slot slots[2] = {sweeps->last_slice_slot, free_slot(sweeps->last_slice_slot, SLOT_NONE)};
        int64_t slices_after = sweeps->slices - 1 - slice;
        sweep.output.slot = slots[slices_after % 2];
        if (slice) {
            sweep.form.operation = FORM_ADD;
            sweep.operand.slot = slots[(slices_after + 1) % 2];
        }
    }
    return sweep;
}

/* All of its tasks have the same weights, so it holds them as a batch does. */
static struct sweep join_sweep(const struct tiled_kernel *tiled) {
    struct sweep join = convolution_sweep(tiled);
    join.form.input = tiled->compiler->chip->wide_sum_type(join.form.input);
    join.form.input_layout = NPU_LAYOUT_CUBE;
    join.form.mode = NPU_MODE_BATCH;
    join.input = (struct sweep_end){.slot = SLOT_SCRATCH};
    return join;
}

struct sweep sweep_at(const struct sweeps *sweeps, int64_t index) {
    if (sweeps->tiled.kernel->npu.convolution.joiner && index == sweeps->slices)
        return join_sweep(&sweeps->tiled);
    if (!sweeps->tiled.tiling->npu_adds_wide_sums)
        return index < sweeps->slices ? slice_sweep(sweeps, index) : sweeps->stages[index - sweeps->slices];

    /* After each slice but the first comes its addition: the one task that may write what it reads. */
    if (index == 0 || index % 2) return slice_sweep(sweeps, (index + 1) / 2);
    struct sweep addition = elementwise_sweep(&sweeps->tiled, sweeps->tiled.kernel->span);
    addition.form.operation = FORM_ADD;
    addition.input.slot = SLOT_OUTPUT;
    addition.operand.slot = SLOT_SCRATCH;
    addition.output.slot = SLOT_OUTPUT;
    return addition;
}

static bool has_all_forms(const struct sweeps *sweeps) {
    /* The sweeps between the first few and the last slice only repeat their forms. */
    enum { DISTINCT_SWEEPS = 3 };
    const struct compiler *compiler = sweeps->tiled.compiler;
    int64_t last_slice = sweeps->count - sweeps->stage_count - 1;
    for (int64_t i = 0; i < sweeps->count; i++) {
        if (i == DISTINCT_SWEEPS) i = max_i64(i, last_slice);
        struct form form = sweep_at(sweeps, i).form;
        if (!compiler->chip->has_form(compiler->chip_context, &form)) return false;
    }
    return true;
}

bool plan_sweeps(struct tiled_kernel tiled, struct sweeps *sweeps) {
    sweeps->tiled = tiled;
    sweeps->slices = 0;
    sweeps->stage_count = 0;
    sweeps->scratch_count = 0;
    int fused_stages = 0;
    if (tiled.kernel->kind == KERNEL_CONVOLUTION && !plan_slices(sweeps, &fused_stages)) return false;

    const struct epilogue *epilogue = &tiled.kernel->npu.epilogue;
    bool ends_gate[MAX_STAGE_SWEEPS + 2] = {0};
    for (int i = fused_stages; i < epilogue->count; i++)
        add_stage_sweeps(sweeps, &epilogue->stages[i], ends_gate);
    connect_stages(sweeps, ends_gate);

    sweeps->count =
        tiled.tiling->npu_adds_wide_sums ? 2 * sweeps->slices - 1 : sweeps->slices + sweeps->stage_count;
    if (tiled.kernel->npu.convolution.joiner) sweeps->count++;
    return has_all_forms(sweeps);
}
