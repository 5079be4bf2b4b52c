#include "ir/schedule/mirrors.h"

#include <stdlib.h>

/* A tile, from its first byte in its buffer to its last. */
struct tile_span {
    size_t buffer;
    int64_t begin, end;
    int64_t bytes; /* Fewer than it spans, if other tiles lie between its rows. */
};

/* What one lane moves in one direction. */
struct lane_spans {
    VEC(struct tile_span) tiles;
    int mirrors;            /* There is one for each least position at which it moves something new. */
    int64_t least_position; /* Of the latest. */
};

struct mirror_pricer {
    struct pool pool;
    const struct program *program;
    const struct step *const *step_of;
    const struct step *submit;
    struct lane_spans fill, results;
    struct mirrored_submit price;
};

bool program_has_mirrors(const struct target *target, const struct program *program) {
    if (target->driver != NPU_DRIVER_ROCKET) return false;
    VEC_EACH (step, &program->steps->list)
        if (step->lane_count > 1) return true;
    return program->steps->plan->kernels->pipelined;
}

static struct tile_span span_of(const struct tile *tile, int64_t rows, int64_t columns) {
    int64_t row_bytes = round_up(columns * type_bits(tile->buffer->tensor->type) / 8, NPU_ATOM_BYTES);
    int64_t panels = divide_up(rows, tile->panel_rows);
    int64_t length = ((panels - 1) * tile->row_atoms * NPU_ATOM_BYTES + row_bytes) * tile->panel_rows;
    return (struct tile_span){tile->buffer->id, tile->offset, tile->offset + length, rows * row_bytes};
}

static void add_span(struct mirror_pricer *pricer, struct lane_spans *spans, const struct task *task,
                     struct tile_span span) {
    if (!spans->mirrors || spans->least_position != task->least_position) spans->mirrors++;
    spans->least_position = task->least_position;
    VEC_PUSH(&pricer->pool, &spans->tiles, span);
}

static void add_read(struct mirror_pricer *pricer, const struct task *task, const struct buffer *buffer,
                     struct tile_span span) {
    enum blob_arena_kind kind = address_of(pricer->program, buffer).arena->kind;
    if (kind == ARENA_WEIGHTS) return;
    if (arena_is_written_by_npu(kind)) {
        const struct step *writer = pricer->step_of[buffer_first_writer(buffer)->id];
        const struct step *known = pricer->price.reads_from;
        if (writer == pricer->submit) return;
        if (!known || writer->id > known->id) pricer->price.reads_from = writer;
    }
    add_span(pricer, &pricer->fill, task, span);
}

static bool leaves_submit(const struct mirror_pricer *pricer, const struct buffer *buffer) {
    if (buffer->scratch_of) return false;
    VEC_EACH (reader, &buffer->tensor->readers)
        if (pricer->step_of[reader->id] != pricer->submit) return true;
    return false;
}

static void add_task(struct mirror_pricer *pricer, const struct task *task) {
    const struct tile *input = &task->input;
    const struct tile *weights = &task->weights;
    int64_t columns = task->form.convolves ? task->channels : task->filters;
    if (input->buffer) add_read(pricer, task, input->buffer, span_of(input, task->rows, columns));
    if (task->operand.buffer)
        add_read(pricer, task, task->operand.buffer, span_of(&task->operand, task->rows, task->filters));
    if (weights->buffer) {
        int64_t bytes = task->channels * task->filters * type_bits(input->buffer->tensor->type) / 8;
        add_read(pricer, task, weights->buffer,
                 (struct tile_span){weights->buffer->id, weights->offset, weights->offset + bytes, bytes});
    }
    if (leaves_submit(pricer, task->output.buffer))
        add_span(pricer, &pricer->results, task, span_of(&task->output, task->rows, task->filters));
}

static int compare_spans(const void *left, const void *right) {
    const struct tile_span *a = left;
    const struct tile_span *b = right;
    return a->buffer != b->buffer ? compare_i64((int64_t)a->buffer, (int64_t)b->buffer)
                                  : compare_i64(a->begin, b->begin);
}

/* A sync covers all that the tiles span. So does a fill, but results are copied exactly. */
static void add_traffic(const struct target *target, struct lane_spans *spans, bool copies_exactly,
                        struct mirror_traffic *traffic) {
    if (!spans->tiles.count) return;
    qsort(spans->tiles.items, spans->tiles.count, sizeof *spans->tiles.items, compare_spans);
    int64_t spanned = 0;
    int64_t exact = 0;
    int64_t end = 0;
    for (size_t i = 0; i < spans->tiles.count; i++) {
        const struct tile_span *span = &spans->tiles.items[i];
        if (i == 0 || span->buffer != span[-1].buffer) end = 0;
        if (i == 0 || compare_spans(span - 1, span) != 0) exact += span->bytes;
        spanned += max_i64(0, span->end - max_i64(end, span->begin));
        end = max_i64(end, span->end);
    }
    traffic->copied_bytes += copies_exactly ? exact : spanned;
    traffic->sync_us += cost_sync_us(target, spanned) + (spans->mirrors - 1) * target->costs.sync_us;
}

/* Returns how many jobs the lane takes. */
static int add_lane(struct mirror_pricer *pricer, const struct lane *lane, int64_t position) {
    pricer->fill = pricer->results = (struct lane_spans){0};
    int jobs = 0;
    for (size_t i = 0; i < lane->tasks.count; i++) {
        const struct task *task = &lane->tasks.items[i];
        if (task->least_position && task->least_position > position) break;
        jobs += i == 0 || task->least_position != task[-1].least_position;
        add_task(pricer, task);
    }
    return jobs;
}

struct mirrored_submit price_mirrors(const struct target *target, const struct program *program,
                                     const struct step *const *step_of, const struct step *submit,
                                     int64_t position) {
    struct mirror_pricer pricer = {.program = program, .step_of = step_of, .submit = submit};
    int64_t jobs = 0;
    for (int lane = 0; lane < submit->lane_count; lane++) {
        jobs = max_i64(jobs, add_lane(&pricer, &submit->lanes[lane], position));
        add_traffic(target, &pricer.fill, false, &pricer.price.fill);
        add_traffic(target, &pricer.results, true, &pricer.price.results);
    }
    /* Each job ends with one more task, and each lane syncs the page of those tasks' results twice. A further
     * job costs what a submit does, which includes the start of one task. */
    const struct target_costs *costs = &target->costs;
    pricer.price.driver_us = costs->launch_us[NPU_DRIVER_ROCKET] +
                             (double)(jobs - 1) * costs->submit_us[NPU_DRIVER_ROCKET] +
                             2 * submit->lane_count * costs->sync_us;
    pool_free(&pricer.pool);
    return pricer.price;
}
