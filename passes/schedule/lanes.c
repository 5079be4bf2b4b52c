#include "passes/schedule/lanes.h"

#include "ir/schedule/cbuf.h"
#include "passes/schedule/waves.h"

/* A driver may cut a lane into jobs, each of which starts with nothing in CBUF and no table. It gets the
 * chance at least this often: well inside rknpu's 4095 tasks, and rocket's 500 ms at 200 MHz. */
enum { MOST_TASKS_UNCUT = 512, MOST_MACS_UNCUT_BITS = 32 };

struct filler {
    struct compiler *compiler;
    struct operation *operation;
    struct lane *lane;
    const struct schedule *schedule;
};

static struct tile tile_of(struct buffer *buffer, const struct schedule *schedule,
                           const struct tile_visit *visit, int64_t plane, int64_t first_column) {
    int64_t bits = type_bits(buffer->type), batches = size_at(buffer->batches, schedule->limit);
    int64_t in_strip = buffer->strip_columns ? first_column % buffer->strip_columns : first_column;
    int64_t row_bytes = buffer_row_columns(buffer, first_column) * bits / 8;
    int64_t strip_offset =
        (plane * buffer->padded_columns + first_column - in_strip) * bits / 8 * batches * buffer->padded_rows;
    int64_t offset = strip_offset + (visit->batch * buffer->padded_rows + visit->first_row) * row_bytes +
                     in_strip * bits / 8 * buffer->panel_rows;
    return (struct tile){buffer, offset, buffer->panel_rows, row_bytes / NPU_ATOM_BYTES};
}

static struct buffer *buffer_at(const struct npu_operation *npu, struct place place) {
    if (place.slot == SLOT_SCRATCH || place.slot == SLOT_SECOND_SCRATCH)
        return npu->scratch[place.slot - SLOT_SCRATCH];
    return place.slot == SLOT_OUTPUT ? npu->output : place.buffer;
}

static struct tile weights_tile(const struct npu_operation *npu, const struct tile_visit *visit) {
    const struct weights *weights = npu->weights;
    int64_t part = visit->first_kernel / weights->part_kernels, part_start = part * weights->part_kernels;
    int64_t elements = visit->first_channel * weights_part_kernels(weights, part_start) +
                       (visit->first_kernel - part_start) * visit->channels;
    return (struct tile){.buffer = npu->packed.items[part],
                         .offset = visit->batch * weights_bytes(weights) +
                                   channel_bytes(weights->precision, elements)};
}

static void add_task(void *user, const struct tile_visit *visit) {
    const struct filler *filler = user;
    struct operation *operation = filler->operation;
    const struct npu_operation *npu = &operation->npu;
    const struct sweep *sweep = visit->sweep;
    struct task task = {.form = sweep->form,
                        .rows = npu->tiling.rows,
                        .channels = visit->channels,
                        .kernels = visit->kernels,
                        .batch = visit->batch,
                        .first_row = visit->first_row,
                        .first_channel = visit->first_channel,
                        .first_kernel = visit->first_kernel,
                        .table = sweep->table,
                        .requantise_shift = npu->requantise_shift,
                        .operation = operation,
                        .span = sweep->span};
    task.input = tile_of(buffer_at(npu, sweep->input), filler->schedule, visit, 0,
                         sweep->form.is_product ? visit->first_channel : visit->first_kernel);
    task.output =
        tile_of(buffer_at(npu, sweep->output), filler->schedule, visit, sweep->plane, visit->first_kernel);
    if (sweep->form.operation != FORM_NO_OPERAND)
        task.operand =
            tile_of(buffer_at(npu, sweep->operand), filler->schedule, visit, 0, visit->first_kernel);
    if (sweep->form.is_product) task.weights = weights_tile(npu, visit);
    if (sweep->form.features & (FORM_BIAS | FORM_REQUANTISE))
        task.bias = (struct tile){.buffer = npu->bias,
                                  .offset = visit->first_kernel *
                                            (npu->bias->storage->bytes / npu->weights->padded_kernels)};
    VEC_PUSH(filler->compiler->pool, &filler->lane->tasks, task);
}

static bool same_tile(const struct tile *a, const struct tile *b) {
    return a->buffer == b->buffer && a->offset == b->offset;
}

/* Equal heights and slices give equal bank splits, as both reuse bits need. */
static void reuse_cbuf(const struct compiler *compiler, const struct task *last, struct task *task) {
    if (!last->form.is_product || !task->form.is_product || last->rows != task->rows ||
        last->channels != task->channels)
        return;
    if (task->form.mode == NPU_MODE_BATCH)
        task->reuses_weights = last->operation == task->operation &&
                               same_tile(&last->weights, &task->weights) && last->kernels == task->kernels;
    else if (same_tile(&last->input, &task->input) &&
             may_reuse_data(compiler, task->form,
                            task->rows * channel_bytes(task->form.input, task->channels)))
        task->form.features |= FORM_DATA_REUSE;
}

static bool finish_lane(const struct compiler *compiler, struct lane *lane) {
    bool has_table = false, table_loaded = false;
    for (size_t i = 0; i < lane->tasks.count; i++) has_table |= lane->tasks.items[i].table != NULL;
    int64_t tasks = 0, macs = 0;
    for (size_t i = 0; i < lane->tasks.count; i++) {
        struct task *task = &lane->tasks.items[i];
        task->may_start_job = i == 0 || tasks >= MOST_TASKS_UNCUT || macs >> MOST_MACS_UNCUT_BITS;
        if (task->may_start_job) {
            tasks = macs = 0;
            table_loaded = false;
        } else {
            reuse_cbuf(compiler, task - 1, task);
        }
        task->job_has_table = has_table;
        task->loads_table = task->table && !table_loaded;
        table_loaded |= task->loads_table;
        tasks++;
        /* Moving bytes takes time too: a thin tile, or the DPU alone, counts as if it were this deep. */
        enum { LEAST_DEPTH = 128 };
        macs += max_i64(task->rows, LEAST_DEPTH) * max_i64(task->channels, LEAST_DEPTH) * task->kernels;
    }
    return has_table;
}

void fill_lanes(struct compiler *compiler, const struct schedule *schedule, struct step *step) {
    struct lane cores[NPU_MAX_CORES] = {0};
    VEC_EACH (operation, &step->operations) {
        const struct tiling *tiling = &operation->npu.tiling;
        struct sweeps sweeps;
        plan_sweeps(compiler, operation, tiling, &sweeps);
        for (int lane = 0; lane < tiling->lanes; lane++) {
            struct filler filler = {compiler, operation, &cores[core_of_lane(compiler, tiling, lane)],
                                    schedule};
            walk_lane(schedule, &sweeps, lane, add_task, &filler);
        }
    }
    step->pingpong = true;
    for (int core = 0; core < NPU_MAX_CORES; core++) {
        if (!cores[core].tasks.count) continue;
        if (finish_lane(compiler, &cores[core])) step->pingpong = false;
        step->lanes[step->lane_count++] = cores[core];
    }
}
