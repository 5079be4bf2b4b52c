#include "passes/schedule/sweeps.h"

#include "backend/rk3588/forms.h"

const struct table *npu_table(const struct npu_operation *npu) {
    for (int i = 0; i < npu->stage_count; i++)
        if (npu->stages[i].table) return npu->stages[i].table;
    return NULL;
}

int64_t output_planes(const struct npu_operation *npu, const struct tiling *tiling) {
    return npu->keeps_partials && !tiling->dpu_adds_partials
               ? weights_slice_count(npu->weights, tiling->slice)
               : 1;
}

static bool is_allowed(const struct compiler *compiler, const struct form *form) {
    return !compiler->options->recorded_only || form_record(form);
}

bool may_reuse_data(const struct compiler *compiler, struct form form, int64_t feature_bytes) {
    if (!compiler->options->optimise || form.mode != NPU_MODE_STREAM) return false;
    form.features |= FORM_DATA_REUSE;
    /* Less than a bank saves too little to be worth a derived form. */
    return form_record(&form) || (may_derive(compiler) && feature_bytes >= compiler->target->bank_bytes);
}

static void add_table(struct sweep *sweep, const struct table *table) {
    sweep->table = table;
    sweep->form.features |= FORM_TABLE | (table->changes_sign ? FORM_SIGNED_TABLE : 0);
}

static void add_operand(struct sweep *sweep, const struct stage *stage) {
    sweep->form.operation = stage->operation;
    sweep->operand = (struct place){SLOT_BUFFER, stage->operand};
}

static const struct stage *stage_of_kind(const struct npu_operation *npu, int index, enum stage_kind kind) {
    return index < npu->stage_count && npu->stages[index].kind == kind ? &npu->stages[index] : NULL;
}

/* A lone slice can take a ReLU, then a table or a tensor. Another ReLU can follow an addition; the other EW
 * words are used only as they are known to work. Returns how many stages it took. */
static int ride_on_lone_slice(const struct npu_operation *npu, bool takes_operand, struct sweep *sweep) {
    int taken = 0;
    if (stage_of_kind(npu, taken, STAGE_RELU)) {
        sweep->form.features |= FORM_EARLY_RELU;
        taken++;
    }
    if (stage_of_kind(npu, taken, STAGE_TABLE)) {
        add_table(sweep, npu->stages[taken].table);
        return taken + 1;
    }
    const struct stage *stage = stage_of_kind(npu, taken, STAGE_OPERAND);
    if (!stage || !takes_operand ||
        (stage->operation != FORM_ADD && stage->operation != FORM_MULTIPLY && stage->operation != FORM_MAX))
        return taken;
    add_operand(sweep, stage);
    taken++;
    if (stage->operation != FORM_ADD || !stage_of_kind(npu, taken, STAGE_RELU)) return taken;
    sweep->form.features |= FORM_LATE_RELU;
    return taken + 1;
}

/* Every slice but the first adds the sum so far, so only the first can add a tensor, and the last can take a
 * ReLU. */
static int ride_on_slices(const struct npu_operation *npu, struct sweep *first, struct sweep *last) {
    int taken = 0;
    const struct stage *stage = stage_of_kind(npu, 0, STAGE_OPERAND);
    if (stage && stage->operation == FORM_ADD) add_operand(first, &npu->stages[taken++]);
    if (!stage_of_kind(npu, taken, STAGE_RELU)) return taken;
    last->form.features |= FORM_LATE_RELU;
    return taken + 1;
}

static struct sweep dpu_sweep(enum rk3588_precision precision, struct span span) {
    return (struct sweep){.form = {.input = precision,
                                   .output = precision,
                                   .input_layout = NPU_LAYOUT_CUBE,
                                   .output_layout = NPU_LAYOUT_CUBE},
                          .span = span};
}

static struct sweep product_sweep(const struct sweeps *sweeps) {
    const struct npu_operation *npu = &sweeps->operation->npu;
    return (struct sweep){
        .form = {.is_product = true,
                 .input = npu->weights->precision,
                 .output = host_type_precision(npu->output->type),
                 .input_layout = npu->input->layout,
                 .output_layout = npu->output->layout,
                 .mode = sweeps->tiling->mode},
        .input = {SLOT_BUFFER, npu->input},
        .output = {.slot = SLOT_OUTPUT},
        .span = sweeps->operation->span,
    };
}

/* Until their slots are known, tail sweeps mark with SLOT_NONE what they take from the sweep before them. */
static void add_tail(struct sweeps *sweeps, int first_stage, bool gated[]) {
    const struct npu_operation *npu = &sweeps->operation->npu;
    for (int i = first_stage; i < npu->stage_count; i++) {
        const struct stage *stage = &npu->stages[i];
        struct sweep *sweep = &sweeps->tail[sweeps->tail_count++];
        *sweep = dpu_sweep(RK3588_FP16, stage->span);
        if (stage->kind == STAGE_RELU) sweep->form.features = FORM_EARLY_RELU;
        if (stage->kind == STAGE_OPERAND) add_operand(sweep, stage);
        if (stage->reversed) {
            sweep->input = sweep->operand;
            sweep->operand = (struct place){.slot = SLOT_NONE};
        }
        if (stage->table) add_table(sweep, stage->table);
        if (stage->kind == STAGE_GATE) {
            gated[sweeps->tail_count] = true;
            sweep = &sweeps->tail[sweeps->tail_count++];
            *sweep = dpu_sweep(RK3588_FP16, stage->span);
            sweep->form.operation = FORM_MULTIPLY;
        }
    }
}

static enum slot free_slot(enum slot taken, enum slot also_taken) {
    enum slot slot = SLOT_OUTPUT;
    while (slot == taken || slot == also_taken) slot++;
    return slot;
}

/* A task must not write what it reads. The last sweep writes the output, and each earlier one avoids its
 * readers' slots. */
static void connect_tail(struct sweeps *sweeps, const bool gated[]) {
    const struct npu_operation *npu = &sweeps->operation->npu;
    struct place results[2 * MAX_STAGES + 3] = {0}; /* The product's or the input, then each tail sweep's. */
    for (int i = sweeps->tail_count; i >= 0; i--) {
        results[i].slot = free_slot(results[i + 1].slot, gated[i + 1] ? results[i + 2].slot : SLOT_NONE);
        if (i == 0 && !npu->weights) results[0] = (struct place){SLOT_BUFFER, npu->input};
        if (results[i].slot != SLOT_BUFFER)
            sweeps->scratch_count = (int)max_i64(sweeps->scratch_count, results[i].slot - SLOT_OUTPUT);
    }
    sweeps->last_slice_slot = results[0].slot;
    for (int i = 0; i < sweeps->tail_count; i++) {
        struct sweep *sweep = &sweeps->tail[i];
        *(sweep->input.slot == SLOT_NONE ? &sweep->input : &sweep->operand) = results[i];
        if (gated[i]) sweep->operand = results[i - 1];
        sweep->output = results[i + 1];
    }
}

static struct sweep slice_sweep(const struct sweeps *sweeps, int64_t slice) {
    struct sweep sweep = slice == 0                    ? sweeps->first
                         : slice == sweeps->slices - 1 ? sweeps->last
                                                       : product_sweep(sweeps);
    sweep.slice = slice;
    if (sweeps->operation->npu.keeps_partials) {
        if (sweeps->tiling->dpu_adds_partials)
            sweep.output.slot = slice ? SLOT_SCRATCH : SLOT_OUTPUT;
        else
            sweep.plane = slice;
        return sweep;
    }
    /* The running sum goes back and forth between two slots. */
    enum slot slots[2] = {sweeps->last_slice_slot, free_slot(sweeps->last_slice_slot, SLOT_NONE)};
    sweep.output.slot = slots[(sweeps->slices - 1 - slice) % 2];
    if (slice) {
        sweep.form.operation = FORM_ADD;
        sweep.operand.slot = slots[(sweeps->slices - slice) % 2];
    }
    return sweep;
}

struct sweep sweep_at(const struct sweeps *sweeps, int64_t index) {
    if (!sweeps->tiling->dpu_adds_partials)
        return index < sweeps->slices ? slice_sweep(sweeps, index) : sweeps->tail[index - sweeps->slices];
    if (index == 0 || index % 2) return slice_sweep(sweeps, (index + 1) / 2);
    /* The one task that may write what it reads. */
    struct sweep add = dpu_sweep(RK3588_INT32, sweeps->operation->span);
    add.form.operation = FORM_ADD;
    add.input.slot = add.output.slot = SLOT_OUTPUT;
    add.operand.slot = SLOT_SCRATCH;
    return add;
}

/* Returns how many stages ride on the product, or -1 if it cannot be cut into that many slices. */
static int plan_product(const struct compiler *compiler, struct sweeps *sweeps) {
    const struct npu_operation *npu = &sweeps->operation->npu;
    bool takes_operand = sweeps->tiling->rows >= compiler->target->min_operand_rows;
    sweeps->slices = weights_slice_count(npu->weights, sweeps->tiling->slice);
    sweeps->first = sweeps->last = product_sweep(sweeps);
    if (npu->bias) sweeps->first.form.features = npu->requantises ? FORM_REQUANTISE : FORM_BIAS;
    if (sweeps->slices == 1) return ride_on_lone_slice(npu, takes_operand, &sweeps->first);
    sweeps->scratch_count = !npu->keeps_partials || sweeps->tiling->dpu_adds_partials;
    if (npu->keeps_partials) return 0;
    return npu->output->type == ORK_F16 && takes_operand ? ride_on_slices(npu, &sweeps->first, &sweeps->last)
                                                         : -1;
}

/* Operands from memory are known to work only as cubes, behind a product that reads a cube. */
static bool suits_layouts(const struct npu_operation *npu, const struct form *form) {
    bool only_cubes = npu->output->layout == NPU_LAYOUT_CUBE &&
                      (npu->input->layout == NPU_LAYOUT_CUBE || !form->is_product);
    return only_cubes || (form->is_product && form->operation == FORM_NO_OPERAND);
}

bool plan_sweeps(const struct compiler *compiler, const struct operation *operation,
                 const struct tiling *tiling, struct sweeps *sweeps) {
    const struct npu_operation *npu = &operation->npu;
    sweeps->operation = operation;
    sweeps->tiling = tiling;
    sweeps->slices = sweeps->tail_count = sweeps->scratch_count = 0;
    int riding = npu->weights ? plan_product(compiler, sweeps) : 0;
    if (riding < 0) return false;
    bool gated[2 * MAX_STAGES + 2] = {0};
    add_tail(sweeps, riding, gated);
    connect_tail(sweeps, gated);
    sweeps->count = tiling->dpu_adds_partials ? 2 * sweeps->slices - 1 : sweeps->slices + sweeps->tail_count;
    /* The sweeps between the first three and the last slice repeat those. */
    for (int64_t i = 0; i < sweeps->count;
         i = i == 2 ? max_i64(3, sweeps->count - sweeps->tail_count - 1) : i + 1) {
        struct sweep sweep = sweep_at(sweeps, i);
        if (!is_allowed(compiler, &sweep.form) || !suits_layouts(npu, &sweep.form)) return false;
    }
    return true;
}
