/* The plot: the timeline of the host and the NPU, above the working arenas' contents over the same time. */
#include "backend/inspect/plot.h"

#include "backend/inspect/report.h"
#include "ir/schedule/names.h"

#include <inttypes.h>
#include <math.h>

enum { TOP = 88, AXIS = 50, ARENA = 110, ARENA_GAP = 22, LEGEND_STEP = 200 };

static void draw_axis(const struct plot *plot, int y, int bottom) {
    double length_us = plot->shown.to_us - plot->shown.from_us;
    double mark_us = pow(10, floor(log10(length_us / 4)));
    double marks = length_us / mark_us;
    if (marks > 10) mark_us *= marks > 20 ? 5 : 2;
    for (int64_t mark = (int64_t)ceil(plot->shown.from_us / mark_us);
         (double)mark * mark_us <= plot->shown.to_us; mark++) {
        double us = (double)mark * mark_us;
        double x = plot_x(plot, us);
        fprintf(plot->stream, "<path d=\"M%.1f %dV%dM%.1f %dV%d\" stroke=\"#e4e4e4\"/>\n", x, TOP, y + 4, x,
                y + AXIS - 10, bottom);
        draw_text(plot, x, y + 18, "middle", pool_printf(plot->pool, "%.10g", us));
    }
    draw_text(plot, PLOT_LEFT - 30, y + 18, "end", "modelled us");
}

/* By tick. A step's ticks share its time equally. */
static struct period *tick_periods(const struct plot *plot) {
    const struct program *program = plot->profile.schedule->program;
    size_t step_count = program->steps->list.count;
    struct period *periods =
        POOL_ARRAY(plot->pool, struct period, program->step_ticks[step_count - 1].last + 1);
    for (size_t id = step_count; id-- > 0;) {
        const struct timed_step *timed = &plot->profile.timeline.steps[id];
        struct live_range ticks = program->step_ticks[id];
        double each_us = timed->runs ? timed->us / (double)(ticks.last - ticks.first + 1) : 0;
        for (int64_t tick = ticks.first; tick <= ticks.last; tick++) {
            periods[tick].from_us = timed->start_us + (double)(tick - ticks.first) * each_us;
            periods[tick].to_us = fmax(periods[tick].to_us, periods[tick].from_us + each_us);
        }
    }
    return periods;
}

static bool is_written(const struct plot *plot, const struct buffer *buffer) {
    if (buffer->scratch_of) return plot->kernels[buffer->scratch_of->id].kernel;
    VEC_EACH (writer, &buffer->tensor->writers)
        if (plot->kernels[writer->id].kernel) return true;
    return false;
}

static void draw_arena(const struct plot *plot, enum blob_arena_kind kind, int y,
                       const struct period *periods) {
    const struct program *program = plot->profile.schedule->program;
    const struct plan *plan = plot->profile.schedule->plan;
    double per_byte = ARENA / (double)program->arena_bytes[kind];
    draw_text(plot, PLOT_LEFT - 10, y + ARENA / 2.0 - 4, "end", arena_kind_name(kind));
    draw_text(plot, PLOT_LEFT - 10, y + ARENA / 2.0 + 12, "end",
              pool_printf(plot->pool, "%" PRId64 " bytes", program->arena_bytes[kind]));
    fprintf(plot->stream,
            "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"none\" stroke=\"#999\"/>\n", PLOT_LEFT,
            y, PLOT_WIDTH - PLOT_LEFT - PLOT_RIGHT, ARENA);
    VEC_EACH (buffer, &plan->buffers) {
        const struct allocation *allocation = &program->allocations[buffer->id];
        if (!owns_working_bytes(program, buffer) || allocation->address.arena->kind != kind) continue;
        if (!is_written(plot, buffer)) continue;
        struct box box = {
            .period = {periods[allocation->live.first].from_us, periods[allocation->live.last].to_us},
            .height = (double)buffer_bytes(plan, buffer) * per_byte,
            .colour = BUFFER_COLOUR,
            .title = buffer_name(buffer),
            .caption = buffer_name(buffer)};
        box.y = y + ARENA - (double)allocation->address.offset * per_byte - box.height;
        draw_box(plot, &box);
    }
}

static void draw_legend(const struct plot *plot, int y) {
    static const struct {
        const char *colour, *meaning;
    } legend[] = {{HOST_COLOUR, "host kernel"},
                  {SYNC_COLOUR, "cache sync"},
                  {OVERHEAD_COLOUR, "submit"},
                  {MAC_COLOUR, "NPU, bound by MACs"},
                  {MEMORY_COLOUR, "NPU, bound otherwise"},
                  {BUFFER_COLOUR, "live buffer, by offset"}};
    for (size_t i = 0; i < COUNT_OF(legend); i++) {
        int x = PLOT_LEFT + LEGEND_STEP * (int)i;
        fprintf(plot->stream, "<rect x=\"%d\" y=\"%d\" width=\"14\" height=\"14\" fill=\"%s\"/>\n", x, y,
                legend[i].colour);
        draw_text(plot, x + 20, y + 12, "start", legend[i].meaning);
    }
}

static void draw_heading(const struct plot *plot) {
    const struct inspection *inspection = plot->inspection;
    const struct graph *graph = inspection->module->graph;
    const struct target *target = inspection->module->target;
    const struct timeline *timeline = &plot->profile.timeline;
    const char *dims = "";
    for (int dim = 0; dim < graph->dim_count; dim++)
        dims = pool_printf(plot->pool, "%s, %s = %" PRId64, dims, graph->dims[dim].name,
                           plot->profile.schedule->limit[dim]);
    draw_text(plot, PLOT_LEFT, 24, "start",
              pool_printf(plot->pool,
                          "Modelled timeline on %s with %s%s, position %" PRId64
                          ": %.1f us, %d submits, the NPU busy for %.0f%%. Nothing here was measured.",
                          target->name, npu_driver_name(target->driver), dims, inspection->position,
                          timeline->us, timeline->submits,
                          100 * share_of_run(&plot->profile, timeline->npu_busy_us)));
    if (inspection->layer)
        draw_text(plot, PLOT_LEFT, 42, "start",
                  pool_printf(plot->pool, "Layer %s spans %.1f us of that. Other layers' kernels are faint.",
                              inspection->layer, plot->shown.to_us - plot->shown.from_us));
    if (kernels_are_pipelined(plot->profile.schedule->kernels))
        draw_text(plot, PLOT_WIDTH - PLOT_RIGHT, 42, "end", "A number in brackets is a piece of the rows.");
    draw_legend(plot, 57);
}

/* It is empty if no kernel is chosen. */
static struct period chosen_period(const struct plot *plot) {
    struct period whole = {INFINITY, 0};
    VEC_EACH (kernel, &plot->profile.kernels) {
        const struct timed_kernel *timed = &plot->kernels[kernel->id];
        if (!timed->is_chosen) continue;
        whole.from_us = fmin(whole.from_us, timed->period.from_us);
        whole.to_us = fmax(whole.to_us, timed->period.to_us);
    }
    return whole;
}

static void draw_all(const struct plot *plot) {
    const struct program *program = plot->profile.schedule->program;
    int axis_y = TOP + tracks_height(plot);
    int y = axis_y + AXIS;
    int height = y;
    for (int kind = 0; kind < ARENA_KIND_COUNT; kind++)
        height += program->arena_bytes[kind] ? ARENA + ARENA_GAP : 0;
    fprintf(plot->stream,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" font-family=\"sans-serif\" "
            "font-size=\"12\">\n",
            PLOT_WIDTH, height);
    fputs("<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n", plot->stream);
    draw_heading(plot);
    draw_axis(plot, axis_y, height - ARENA_GAP);
    draw_tracks(plot, TOP);
    const struct period *periods = tick_periods(plot);
    for (int kind = 0; kind < ARENA_KIND_COUNT; kind++) {
        if (!program->arena_bytes[kind]) continue;
        draw_arena(plot, kind, y, periods);
        y += ARENA + ARENA_GAP;
    }
    fputs("</svg>\n", plot->stream);
}

bool draw_plot(FILE *stream, struct pool *pool, const struct inspection *inspection) {
    const struct module *module = inspection->module;
    const struct schedule *schedule = module->schedules.items[schedule_index_for(module, inspection->dims)];
    struct plot plot = {.stream = stream,
                        .pool = pool,
                        .inspection = inspection,
                        .profile = profile_run(pool, module, schedule, inspection->position, "run")};
    time_kernels(&plot);
    plot.shown = inspection->layer ? chosen_period(&plot) : (struct period){0, plot.profile.timeline.us};
    if (inspection->layer && plot.shown.to_us <= plot.shown.from_us) return false;
    /* A target may give every step no time. */
    if (plot.shown.to_us == 0) plot.shown.to_us = 1;
    draw_all(&plot);
    return true;
}
