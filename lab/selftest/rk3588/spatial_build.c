#include "lab/selftest/rk3588/spatial_build.h"

#include "backend/rk3588/chip.h"
#include "backend/rk3588/spatial/sizes.h"

#include <stdlib.h>
#include <string.h>

int64_t rk3588_case_map_index(struct map_size size, ork_type type, int64_t row, int64_t column,
                              int64_t channel) {
    int64_t atom = channels_in_atom(type);
    return (channel / atom * case_map_plane(size) + row * size.width + column) * atom + channel % atom;
}

static int64_t map_bytes(struct map_size size, ork_type type, int64_t reach) {
    return case_map_plane(size) * packed_bytes(type, reach);
}

static int64_t input_bytes(const struct spatial_work *work) {
    struct map_size size = work->shape.input;
    if (!work->shape.from_image) return map_bytes(size, work->shape.type, work->input_reach);
    return packed_bytes(work->shape.type, size.height * size.width * size.channels) +
           work->image_overread_bytes;
}

/* An upsampling's form has bytes, whatever its maps have. */
static ork_type result_type(const struct spatial_work *work) {
    return work->form.convolves ? work->form.output : work->shape.type;
}

static int64_t output_bytes(const struct spatial_work *work) {
    return map_bytes(work->shape.output, result_type(work), work->output_reach);
}

static int64_t in_units(int64_t wish, int64_t unit, int64_t whole) {
    return min_i64(round_up(min_i64(wish, whole), unit), whole);
}

/* The most channels of the wish that fit, then the most columns, then the most rows. */
static struct map_size fit_tile(const struct target *target, const struct spatial_work *work,
                                struct map_size wish) {
    bool (*fits)(const struct target *, const struct spatial_work *, struct map_size) =
        rk3588_chip.spatial->tile_fits;
    struct map_size whole = work->shape.output;
    struct map_size tile = {in_units(1, work->row_unit, whole.height), min_i64(wish.width, whole.width),
                            in_units(1, work->channel_unit, whole.channels)};
    while (tile.width && !fits(target, work, tile)) tile.width--;
    if (!tile.width) tile.width = whole.width;

    tile.channels = in_units(wish.channels, work->channel_unit, whole.channels);
    while (!fits(target, work, tile))
        tile.channels = round_up(tile.channels, work->channel_unit) - work->channel_unit;
    tile.height = in_units(wish.height, work->row_unit, whole.height);
    while (!fits(target, work, tile)) tile.height = round_up(tile.height, work->row_unit) - work->row_unit;
    return tile;
}

static struct tile tile_of_map(struct map_size size, ork_type type, struct map_part part, int64_t start) {
    int64_t index =
        rk3588_case_map_index(size, type, part.rows.first, part.columns.first, part.channels.first);
    return (struct tile){.offset = start + packed_bytes(type, index), .panel_rows = case_map_plane(size)};
}

/* `starts` has the offsets of the kernel's own weights, records and output. */
static struct task make_task(const struct spatial_work *work, struct map_part part, const int64_t *starts) {
    const struct spatial_shape *shape = &work->shape;
    struct task task = {.form = work->form, .table = work->table, .spatial = spatial_tile_of(work, part)};
    struct map_part input = task.spatial.input;
    task.input = tile_of_map(shape->input, shape->type, input, 0);
    if (shape->from_image)
        task.input.offset =
            packed_bytes(shape->type, input.rows.first * shape->input.width * shape->input.channels);
    task.weights.offset = starts[WEIGHTS] + spatial_weights_offset(&task.spatial);
    task.bias.offset = starts[BIAS] + spatial_records_offset(&task.spatial);
    task.operand = tile_of_map(shape->output, shape->type, part, 0);
    task.output = tile_of_map(shape->output, result_type(work), part, starts[OUTPUT]);
    return task;
}

static struct axis_part part_of_axis(int64_t first, int64_t tile, int64_t whole) {
    return (struct axis_part){first, min_i64(tile, whole - first)};
}

static void add_tasks(const struct chip_context *context, const struct spatial_work *work,
                      struct map_size wish, const int64_t *starts, struct lane *lane) {
    struct map_size whole = work->shape.output, tile = fit_tile(context->target, work, wish);
    for (int64_t channel = 0; channel < whole.channels; channel += tile.channels) {
        for (int64_t row = 0; row < whole.height; row += tile.height) {
            for (int64_t column = 0; column < whole.width; column += tile.width) {
                struct map_part part = {part_of_axis(row, tile.height, whole.height),
                                        part_of_axis(column, tile.width, whole.width),
                                        part_of_axis(channel, tile.channels, whole.channels)};
                VEC_PUSH(context->pool, &lane->tasks, make_task(work, part, starts));
            }
        }
    }
}

static void add_addresses(const struct trace *trace, struct lane *lane) {
    for (size_t i = 0; i < lane->tasks.count; i++) {
        struct task *task = &lane->tasks.items[i];
        task->input.offset += trace->buffers[INPUT].address;
        task->weights.offset += trace->buffers[WEIGHTS].address;
        task->bias.offset += trace->buffers[BIAS].address;
        task->operand.offset += trace->buffers[OPERAND].address;
        task->output.offset += trace->buffers[OUTPUT].address;
    }
}

static void fill_data(const struct spatial_case *item, const struct trace *trace) {
    uint64_t random = 0;
    fill_case_buffer(&trace->buffers[INPUT], &random, item->works[0]->shape.type, 0, 1);
    fill_case_buffer(&trace->buffers[OPERAND], &random, item->works[0]->shape.type, 0, 1);
    uint8_t *weights = trace->buffers[WEIGHTS].bytes, *records = trace->buffers[BIAS].bytes;
    for (int i = 0; i < item->count; i++) {
        const struct spatial_work *work = item->works[i];
        if (work->weights) weights = mempcpy(weights, work->weights, work->weight_bytes);
        if (work->records) records = mempcpy(records, work->records, work->record_bytes);
    }
}

/* What a board writes to the channels that it adds is not known. */
static bool mask_padding(const struct spatial_case *item, struct trace_expectation *expectation) {
    expectation->mask = calloc(expectation->count, 1);
    if (!expectation->mask) return false;
    struct map_size size = item->works[0]->shape.output;
    for (int i = 0; i < item->count; i++) {
        uint8_t *mask = expectation->mask + i * (expectation->count / item->count);
        for (int64_t channel = 0; channel < size.channels; channel++)
            for (int64_t pixel = 0; pixel < size.height * size.width; pixel++)
                mask[rk3588_case_map_index(size, expectation->type, 0, pixel, channel)] = 1;
    }
    return true;
}

bool rk3588_build_spatial_case(struct chip_context *context, const struct spatial_case *item,
                               struct trace *trace) {
    struct case_layout layout = {
        .bytes = {[INPUT] = input_bytes(item->works[0])}, .cores = 1, .result = result_type(item->works[0])};
    layout.bytes[OPERAND] = output_bytes(item->works[0]);
    struct lane lane = {0};
    for (int i = 0; i < item->count; i++) {
        const struct spatial_work *work = item->works[i];
        add_tasks(context, work, item->tile, layout.bytes, &lane);
        layout.bytes[WEIGHTS] += work->weight_bytes;
        layout.bytes[BIAS] += work->record_bytes;
        layout.bytes[OUTPUT] += output_bytes(work);
    }
    layout.has_table = !rk3588_chip.link_tasks(context, &lane);
    layout.chain = (int)lane.tasks.count;

    bool built = rk3588_start_case_trace(layout, trace) && mask_padding(item, trace->expectations);
    if (built) {
        fill_data(item, trace);
        add_addresses(trace, &lane);
        built = rk3588_emit_case_job(context->target, lane.tasks.items, 0, trace);
    }
    if (!built) trace_free(trace);
    return built;
}
