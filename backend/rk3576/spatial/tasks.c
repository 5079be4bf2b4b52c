/* From a task on feature maps to its form. */
#include "backend/rk3576/spatial/sizes.h"
#include "backend/rk3576/spatial/stages.h"
#include "backend/rk3576/task_form.h"

static void fill_window(const struct task *task, struct rk3576_form *form) {
    const struct spatial_tile *tile = &task->spatial;
    const struct spatial_shape *shape = &tile->work->shape;
    struct map_size input = size_of_part(tile->input);
    if (shape->from_image) input.width = shape->input.width;
    *form = rk3576_form_of_sizes(shape, input, size_of_part(tile->output));
    form->input_line = shape->input.width;
    form->input_surface = task->input.panel_rows;
    form->output_surface = task->output.panel_rows;
    if (shape->operation == SPATIAL_UPSAMPLE) return;
    form->y.pad_before = tile->pad_top;
    form->y.pad_after = tile->pad_bottom;
    form->x.pad_before = tile->pad_left;
    form->x.pad_after = tile->pad_right;
}

/* Every channel of a sum has the same weights. So a task takes half of a map's surfaces for one long surface.
 * The pair is then 64 channels and the sum 32, however many they really have, and the time grows only with
 * the elements. Unit u of the channels is surface u of each half. */
static void fill_sum(const struct task *task, struct rk3576_filled *filled) {
    struct map_part part = task->spatial.output;
    int64_t surface = task->output.panel_rows;
    int64_t units = divide_up(part.channels.count, RK3576_SUM_CHANNELS);
    filled->form = units > 1 ? rk3576_form_of_sum(units, surface)
                             : rk3576_form_of_sum(part.rows.count, part.columns.count);
    filled->form.input_surface = task->spatial.work->output_reach / RK3576_SUM_CHANNELS * surface;
    filled->form.output_surface = filled->form.input_surface;

    /* The tiles' offsets count two surfaces for each unit before. */
    int64_t too_far = part.channels.first / RK3576_SUM_CHANNELS * surface * NPU_ATOM_BYTES;
    filled->places[RK3576_STREAM_INPUT].offset -= too_far;
    filled->places[RK3576_STREAM_OUTPUT].offset -= too_far;
}

void rk3576_fill_spatial(const struct task *task, struct rk3576_filled *filled) {
    const struct spatial_work *work = task->spatial.work;
    filled->places[RK3576_STREAM_INPUT] = task->input;
    filled->places[RK3576_STREAM_OUTPUT] = task->output;
    if (work->reads_pair)
        fill_sum(task, filled);
    else
        fill_window(task, &filled->form);

    const struct rk3576_arithmetic *arithmetic = work->arithmetic;
    filled->form.pad_value = arithmetic->pad_value;
    if (!work->form.convolves) return;
    filled->form.converter = arithmetic->converter;
    filled->form.lookup = rk3576_lookup_in(work->table, arithmetic->step_shift);
    filled->places[RK3576_STREAM_WEIGHTS] = task->weights;
    filled->places[RK3576_STREAM_RECORDS] = task->bias;
    filled->places[RK3576_STREAM_SHIFTS] =
        (struct tile){.buffer = task->bias.buffer, .offset = work->record_bytes - RK3576_SHIFT_BYTES};
}
