/* The timeline of each core and the host, above the working arenas' contents over the same time. */
#include "backend/inspect/describe.h"
#include "backend/inspect/report.h"
#include "ir/schedule/names.h"
#include "ir/schedule/timeline.h"

#include <inttypes.h>
#include <math.h>

enum {
    WIDTH = 1200,
    LEFT = 130,
    RIGHT = 30,
    TOP = 70,
    TRACK = 34,
    BAR = 26,
    AXIS = 50,
    ARENA = 110,
    ARENA_GAP = 22,
    LETTER = 7
};

static const char host_colour[] = "#f0b860", mac_colour[] = "#7fb2e5", memory_colour[] = "#8fd0a8",
                  overhead_colour[] = "#d9d9d9", buffer_colour[] = "#c9b6e4";

struct plot {
    FILE *stream;
    struct pool *pool;
    const struct target *target;
    const struct program *program;
    const struct plan *plan;
    struct timeline timeline;
};

static void print_escaped(const struct plot *plot, const char *text) {
    FILE *stream = plot->stream;
    for (const char *at = json_valid_text(plot->pool, text); *at; at++) {
        /* U+FFFE and U+FFFF are UTF-8, but not XML. */
        bool forbidden = strncmp(at, "\xef\xbf\xbe", 3) == 0 || strncmp(at, "\xef\xbf\xbf", 3) == 0;
        if (forbidden) at += 2;
        if (strchr("<>&\"'", *at))
            fprintf(stream, "&#%d;", *at);
        else
            fputc(forbidden || (unsigned char)*at < ' ' ? '?' : *at, stream);
    }
}

static void draw_text(const struct plot *plot, double x, double y, const char *anchor, const char *text) {
    fprintf(plot->stream, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">", x, y, anchor);
    print_escaped(plot, text);
    fputs("</text>\n", plot->stream);
}

static double x_of(const struct plot *plot, double us) {
    return LEFT + (WIDTH - LEFT - RIGHT) * us / plot->timeline.us;
}

static void draw_box(const struct plot *plot, double from_us, double to_us, double y, double height,
                     const char *colour, const char *label) {
    double x = x_of(plot, from_us), width = fmax(0.3, x_of(plot, to_us) - x);
    fprintf(plot->stream,
            "<rect x=\"%.2f\" y=\"%.2f\" width=\"%.2f\" height=\"%.2f\" fill=\"%s\" stroke=\"#555\" "
            "stroke-width=\"%s\"><title>",
            x, y, width, height, colour, width > 3 ? "0.5" : "0");
    print_escaped(plot, label);
    fprintf(plot->stream, ": %.1f us, modelled</title></rect>\n", to_us - from_us);
    if (height >= 14 && width > (double)strlen(label) * LETTER)
        draw_text(plot, x + width / 2, y + height / 2 + 4, "middle", label);
}

/* Where DRAM bounds a submit, its lanes stretch to fill it. */
static void draw_submit(const struct plot *plot, const struct timed_step *timed) {
    const struct step *step = timed->step;
    double start_us = timed->start_us + timed->overhead_us;
    double slowest_us = 0;
    draw_box(plot, timed->start_us, start_us, TOP + (TRACK - BAR) / 2.0, BAR, overhead_colour, "submit");
    for (int lane = 0; lane < step->lane_count; lane++)
        slowest_us = fmax(slowest_us, timed->costs.lanes[lane].us);
    double stretch = (timed->start_us + timed->us - start_us) / slowest_us;
    for (int lane = 0; lane < step->lane_count; lane++) {
        double at_us = start_us;
        VEC_EACH (kernel, &step->kernels) {
            const struct lane_cost *cost = &plot->timeline.kernel_costs[kernel->id].lanes[lane];
            if (!cost->tasks) continue;
            const char *colour =
                cost->mac_us > cost->memory_us && stretch < DRAM_BOUND_STRETCH ? mac_colour : memory_colour;
            draw_box(plot, at_us, at_us + cost->us * stretch, TOP + (lane + 1) * TRACK + (TRACK - BAR) / 2.0,
                     BAR, colour, describe_kernel(plot->pool, kernel));
            at_us += cost->us * stretch;
        }
    }
}

static void draw_tracks(const struct plot *plot, int cores) {
    for (int track = 0; track <= cores; track++)
        draw_text(plot, LEFT - 10, TOP + track * TRACK + TRACK / 2.0 + 4, "end",
                  track ? pool_printf(plot->pool, "core %d", track - 1) : "host");
    for (size_t i = 0; i < plot->program->steps->list.count; i++) {
        const struct timed_step *timed = &plot->timeline.steps[i];
        if (!timed->runs) continue;
        if (timed->step->queue == ON_NPU)
            draw_submit(plot, timed);
        else
            draw_box(plot, timed->start_us, timed->start_us + timed->us, TOP + (TRACK - BAR) / 2.0, BAR,
                     host_colour, describe_kernel(plot->pool, timed->step->kernels.items[0]));
    }
}

static void draw_axis(const struct plot *plot, int y, int bottom) {
    double mark_us = pow(10, floor(log10(plot->timeline.us / 4)));
    double marks = plot->timeline.us / mark_us;
    if (marks > 10) mark_us *= marks > 20 ? 5 : 2;
    for (int mark = 0; mark * mark_us <= plot->timeline.us; mark++) {
        double x = x_of(plot, mark * mark_us);
        fprintf(plot->stream, "<path d=\"M%.1f %dV%dM%.1f %dV%d\" stroke=\"#e4e4e4\"/>\n", x, TOP, y + 4, x,
                y + AXIS - 10, bottom);
        draw_text(plot, x, y + 18, "middle", pool_printf(plot->pool, "%g", mark * mark_us));
    }
    draw_text(plot, LEFT - 16, y + 18, "end", "modelled us");
}

struct period {
    double from_us, to_us;
};

/* By tick. A step's ticks share its time equally. */
static struct period *tick_periods(const struct plot *plot) {
    const struct program *program = plot->program;
    size_t step_count = program->steps->list.count;
    struct period *periods =
        POOL_ARRAY(plot->pool, struct period, program->step_ticks[step_count - 1].last + 1);
    for (size_t id = step_count; id-- > 0;) {
        const struct timed_step *timed = &plot->timeline.steps[id];
        struct live_range ticks = program->step_ticks[id];
        double each_us = timed->runs ? timed->us / (double)(ticks.last - ticks.first + 1) : 0;
        for (int64_t tick = ticks.first; tick <= ticks.last; tick++) {
            periods[tick].from_us = timed->start_us + (double)(tick - ticks.first) * each_us;
            periods[tick].to_us = fmax(periods[tick].to_us, periods[tick].from_us + each_us);
        }
    }
    return periods;
}

static void draw_arena(const struct plot *plot, enum blob_arena_kind kind, int y,
                       const struct period *periods) {
    const struct program *program = plot->program;
    double per_byte = ARENA / (double)program->arena_bytes[kind];
    draw_text(plot, LEFT - 10, y + ARENA / 2.0 - 4, "end", arena_kind_name(kind));
    draw_text(plot, LEFT - 10, y + ARENA / 2.0 + 12, "end",
              pool_printf(plot->pool, "%" PRId64 " bytes", program->arena_bytes[kind]));
    fprintf(plot->stream,
            "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"none\" stroke=\"#999\"/>\n", LEFT, y,
            WIDTH - LEFT - RIGHT, ARENA);
    VEC_EACH (buffer, &plot->plan->buffers) {
        const struct allocation *allocation = &program->allocations[buffer->id];
        if (!owns_working_bytes(program, buffer) || allocation->address.arena->kind != kind) continue;
        double from_us = periods[allocation->live.first].from_us;
        double to_us = periods[allocation->live.last].to_us;
        double height = (double)buffer_bytes(plot->plan, buffer) * per_byte;
        double top = y + ARENA - (double)allocation->address.offset * per_byte - height;
        if (to_us > from_us) draw_box(plot, from_us, to_us, top, height, buffer_colour, buffer_name(buffer));
    }
}

static void draw_heading(const struct plot *plot, const struct graph *graph) {
    static const struct {
        const char *colour, *meaning;
    } legend[] = {{host_colour, "host kernel"},
                  {overhead_colour, "submit and cache syncs"},
                  {mac_colour, "NPU, bound by MACs"},
                  {memory_colour, "NPU, bound by memory"},
                  {buffer_colour, "live buffer, by offset"}};
    const char *dims = "";
    for (int dim = 0; dim < graph->dim_count; dim++)
        dims = pool_printf(plot->pool, "%s, %s = %" PRId64, dims, graph->dims[dim].name,
                           plot->plan->kernels->limit[dim]);
    draw_text(plot, LEFT, 24, "start",
              pool_printf(plot->pool,
                          "Modelled timeline on %s%s: %.1f us, %d submits, %" PRIu64
                          " tasks. Nothing here was measured.",
                          plot->target->name, dims, plot->timeline.us, plot->timeline.submits,
                          plot->timeline.npu.tasks));
    for (size_t i = 0; i < COUNT_OF(legend); i++) {
        int x = LEFT + 200 * (int)i;
        fprintf(plot->stream, "<rect x=\"%d\" y=\"39\" width=\"14\" height=\"14\" fill=\"%s\"/>\n", x,
                legend[i].colour);
        draw_text(plot, x + 20, 51, "start", legend[i].meaning);
    }
}

void draw_plot(FILE *stream, const struct module *module, const struct compile_options *options,
               int64_t position) {
    struct pool pool = {0};
    const struct program *program = module_largest_schedule(module)->program;
    struct plot plot = {stream,
                        &pool,
                        module->target,
                        program,
                        program->steps->plan,
                        model_timeline(&pool, module, program, position)};
    int axis_y = TOP + (options->cores + 1) * TRACK;
    int y = axis_y + AXIS;
    int height = y;
    for (int kind = 0; kind < ARENA_KIND_COUNT; kind++)
        height += program->arena_bytes[kind] ? ARENA + ARENA_GAP : 0;
    fprintf(stream,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" font-family=\"sans-serif\" "
            "font-size=\"12\">\n",
            WIDTH, height);
    fputs("<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n", stream);
    draw_heading(&plot, module->graph);
    draw_axis(&plot, axis_y, height - ARENA_GAP);
    draw_tracks(&plot, options->cores);
    const struct period *periods = tick_periods(&plot);
    for (int kind = 0; kind < ARENA_KIND_COUNT; kind++) {
        if (!program->arena_bytes[kind]) continue;
        draw_arena(&plot, kind, y, periods);
        y += ARENA + ARENA_GAP;
    }
    fputs("</svg>\n", stream);
    pool_free(&pool);
}
