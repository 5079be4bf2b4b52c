#include "backend/inspect/report.h"

#include "backend/inspect/describe.h"
#include "backend/inspect/folds.h"
#include "backend/inspect/network.h"
#include "backend/inspect/summary.h"
#include "ir/schedule/host_work.h"
#include "ir/schedule/names.h"
#include "ir/schedule/timeline.h"

/* Of one schedule. */
struct reporter {
    struct pool *pool;
    const struct target *target;
    const struct program *program;
    const struct plan *plan;
    const struct label *node_labels;
    struct timeline timeline;
    size_t first_step; /* A blob numbers its steps through all schedules. */
    int64_t position;
};

static const char *const npu_bound_names[] = {[BOUND_BY_OVERHEAD] = "overhead",
                                              [BOUND_BY_DRAM] = "DRAM",
                                              [BOUND_BY_CORE_BANDWIDTH] = "core bandwidth",
                                              [BOUND_BY_MACS] = "MACs"};

static void add_npu_facts(const struct reporter *reporter, const struct kernel *kernel, json_t *layer) {
    const struct plan *plan = reporter->plan;
    const struct tiling *tiling = tiling_of(plan, kernel);
    if (kernel->kind == KERNEL_CONVOLUTION) {
        const struct weights *weights = kernel->npu.convolution.weights;
        json_put_text(layer, "type", type_name(weights->type));
        json_put_text(layer, "mode", mode_name(tiling->mode));
        json_put_text(layer, "mode_reason",
                      describe_mode_choice(reporter->pool, plan->of_kernel[kernel->id]));
        json_put_integer(layer, "slices", weights_slice_count(weights, tiling->slice));
    }
    json_put_integer(layer, "domain", kernel->domain);
    json_put_text(layer, "tile", describe_tile(reporter->pool, plan, kernel));
    json_put_text(layer, "split", split_name(tiling->cores > 1 ? tiling->split : SPLIT_NONE));
    json_put_integer(layer, "cores", tiling->cores);
    bool is_spatial = kernel->kind == KERNEL_SPATIAL;
    const struct tensor *input = is_spatial ? kernel->spatial.input.tensor : kernel->npu.input;
    const struct tensor *output = is_spatial ? kernel->spatial.output.tensor : kernel->npu.output;
    json_put_text(layer, "input_layout", layout_name(buffer_of(plan, input)->layout));
    json_put_text(layer, "output_layout", layout_name(buffer_of(plan, output)->layout));
    if (is_spatial) put_spatial_facts(reporter->pool, kernel, layer);

    const struct costs_by_lane *costs = &reporter->timeline.kernel_costs[kernel->id];
    struct lane_cost total = {0};
    for (int lane = 0; lane < NPU_MAX_CORES; lane++) cost_add_lane(&total, &costs->lanes[lane], 1);
    json_put_integer(layer, "tasks", (int64_t)total.tasks);
    json_put_integer(layer, "bytes", (int64_t)(total.bytes_read + total.bytes_written));
    json_put_integer(layer, "macs", (int64_t)total.macs);
    json_put_real(layer, "modelled_us", npu_kernel_us(reporter->target, costs));
    json_put_text(layer, "bound_by", npu_bound_names[npu_kernel_bound(reporter->target, costs)]);
}

static const char *host_bound(const struct target *target, const struct host_work *work) {
    double us = cost_host_us(target, work);
    if (us < 2 * cost_host_us(target, &(struct host_work){.pieces = 1})) return "overhead";

    struct host_work only_moves = {.pieces = work->pieces};
    memcpy(only_moves.bytes, work->bytes, sizeof work->bytes);
    return cost_host_us(target, &only_moves) > us / 2 ? "host memory" : "host arithmetic";
}

static void add_host_facts(const struct reporter *reporter, const struct kernel *kernel, json_t *layer) {
    struct host_work work = host_work_of(reporter->plan, kernel, reporter->position);
    json_put_integer(layer, "bytes", (int64_t)host_work_bytes(&work));
    json_put_integer(layer, "macs", (int64_t)work.macs);
    json_put_real(layer, "host_cycles", cost_host_cycles(reporter->target, &work));
    json_put_real(layer, "modelled_us", cost_host_us(reporter->target, &work));
    json_put_text(layer, "bound_by", host_bound(reporter->target, &work));
}

static void report_layer(const struct reporter *reporter, const struct step *step,
                         const struct kernel *kernel, struct label label, json_t *layer) {
    json_put_integer(layer, "step", (int64_t)(reporter->first_step + step->id));
    json_put_integer(layer, "line", kernel->span.line);
    json_put_text(layer, "name", kernel_name(kernel));
    json_put_text(layer, "label", label_text(reporter->pool, label));
    json_put_text(layer, "kind", work_kind_name(kind_of_kernel(kernel)));
    json_put_text(layer, "operations", kernel_text(reporter->pool, kernel));
    if (kernels_are_pipelined(reporter->plan->kernels)) json_put_integer(layer, "piece", kernel->piece);
    json_put_text(layer, "place", queue_name(step->queue));
    if (kernel_on_npu(kernel))
        add_npu_facts(reporter, kernel, layer);
    else
        add_host_facts(reporter, kernel, layer);

    if (kernel->guard) {
        json_t *positions = json_put_list(layer, "positions");
        json_push_integer(positions, max_i64(0, kernel->guard->low));
        json_push_integer(positions, kernel->guard->high);
    }
    json_put_boolean(layer, "runs", reporter->timeline.steps[step->id].runs);
}

static void report_layers(const struct reporter *reporter, json_t *schedule) {
    json_t *layers = json_put_list(schedule, "layers");
    json_t *folded = json_put_list(schedule, "folded");
    struct fold_set set = {.pool = reporter->pool};
    VEC_EACH (step, &reporter->program->steps->list) {
        VEC_EACH (kernel, &step->kernels) {
            struct label label = label_kernel(reporter->pool, reporter->node_labels, kernel);
            json_t *layer = json_push_object(layers);
            report_layer(reporter, step, kernel, label, layer);
            if (reporter->timeline.steps[step->id].runs) fold_layer(&set, kernel, label, layer, folded);
        }
    }
}

/* A list of objects, each of which counts how often its key was seen. */
struct counted_list {
    struct pool *pool;
    json_t *list;
    struct map entries;
};

static json_t *count_key(struct counted_list *counted, const char *key) {
    json_t *entry = map_get_name(&counted->entries, key);
    if (!entry) {
        entry = json_push_object(counted->list);
        map_set_name(counted->pool, &counted->entries, pool_printf(counted->pool, "%s", key), entry);
    }
    json_put_integer(entry, "count", json_integer_value(json_object_get(entry, "count")) + 1);
    return entry;
}

static void count_host_reasons(struct counted_list *counted, const struct kernel *kernel) {
    VEC_EACH (purpose, &kernel->purposes) {
        if (!purpose.reason) continue;
        uint32_t line = purpose.node->span.line;
        json_t *entry =
            count_key(counted, pool_printf(counted->pool, "%u %s %s", line, purpose.what, purpose.reason));
        json_put_integer(entry, "line", line);
        json_put_text(entry, "operation", purpose.what);
        json_put_text(entry, "reason", purpose.reason);
    }
}

static void report_host_reasons(const struct reporter *reporter, json_t *schedule) {
    struct counted_list all = {.pool = reporter->pool, .list = json_put_list(schedule, "left_on_host")};
    struct counted_list running = {.pool = reporter->pool, .list = json_put_list(schedule, "run_on_host")};
    VEC_EACH (step, &reporter->program->steps->list) {
        VEC_EACH (kernel, &step->kernels) {
            count_host_reasons(&all, kernel);
            if (reporter->timeline.steps[step->id].runs) count_host_reasons(&running, kernel);
        }
    }
}

static void report_totals(const struct timeline *timeline, json_t *totals) {
    json_put_integer(totals, "submits", timeline->submits);
    json_put_integer(totals, "tasks", (int64_t)timeline->npu.tasks);
    json_put_integer(totals, "host_steps", timeline->host_steps);
    json_put_integer(totals, "domain_switches", timeline->switches);
    json_put_integer(totals, "macs", (int64_t)timeline->npu.macs);
    json_put_integer(totals, "npu_bytes_read", (int64_t)timeline->npu.bytes_read);
    json_put_integer(totals, "npu_bytes_written", (int64_t)timeline->npu.bytes_written);
    json_put_integer(totals, "host_bytes", (int64_t)timeline->host_bytes);
    json_put_real(totals, "modelled_us", timeline->us);
    json_put_real(totals, "modelled_npu_us", timeline->npu_us);
    json_put_real(totals, "modelled_host_us", timeline->host_us);
    json_put_real(totals, "modelled_npu_busy_us", timeline->npu_busy_us);
    json_put_real(totals, "roofline_us", timeline->roofline_us);
}

static void report_working_arenas(const struct program *program, json_t *list) {
    for (int kind = 0; kind < ARENA_KIND_COUNT; kind++) {
        if (!program->arena_bytes[kind]) continue;
        json_t *entry = json_push_object(list);
        json_put_text(entry, "kind", arena_kind_name(kind));
        json_put_integer(entry, "bytes", program->arena_bytes[kind]);
        json_put_integer(entry, "peak_live_bytes", program->peak_live_bytes[kind]);
    }
}

static void report_schedule(const struct reporter *reporter, const struct graph *graph, json_t *schedule) {
    json_t *dims = json_put_object(schedule, "dims");
    for (int dim = 0; dim < graph->dim_count; dim++)
        json_put_integer(dims, graph->dims[dim].name, reporter->plan->kernels->limit[dim]);

    json_put_integer(schedule, "pieces", reporter->plan->kernels->piece_count);
    report_layers(reporter, schedule);
    report_totals(&reporter->timeline, json_put_object(schedule, "totals"));
    report_working_arenas(reporter->program, json_put_list(schedule, "arenas"));
    report_host_reasons(reporter, schedule);
}

static void report_schedules(struct pool *pool, const struct module *module, const struct label *node_labels,
                             int64_t position, json_t *list) {
    struct reporter reporter = {
        .pool = pool, .target = module->target, .node_labels = node_labels, .position = position};
    VEC_EACH (schedule, &module->schedules) {
        reporter.program = schedule->program;
        reporter.plan = schedule->plan;
        reporter.timeline = model_timeline(pool, module, schedule->program, position);
        report_schedule(&reporter, module->graph, json_push_object(list));
        reporter.first_step += schedule->program->steps->list.count;
    }
}

static void count_forms(struct counted_list *counted, const struct chip *chip, const struct lane *lane) {
    VEC_EACH (task, &lane->tasks) {
        struct form_name name = form_name(&task.form);
        const char *trace = chip->trace_of_form(&task.form);
        json_t *entry = count_key(counted, name.text);
        json_put_text(entry, "form", name.text);
        json_put_text(entry, "evidence", trace ? "recorded" : "derived");
        if (trace) json_put_text(entry, "trace", trace);
    }
}

static void report_forms(struct pool *pool, const struct module *module, json_t *list) {
    struct counted_list counted = {.pool = pool, .list = list};
    VEC_EACH (schedule, &module->schedules)
        for (const struct schedule *way = schedule; way; way = way->fallback)
            VEC_EACH (step, &way->program->steps->list)
                for (int lane = 0; lane < step->lane_count; lane++)
                    count_forms(&counted, module->chip, &step->lanes[lane]);
}

static int64_t bytes_on_side(const struct module *module, enum queue queue) {
    int64_t bytes = 0;
    VEC_EACH (arena, &module->arenas)
        if (arena_is_on_device(arena->kind) == (queue == ON_NPU)) bytes += arena->size;
    return bytes;
}

static void report_memory(const struct module *module, json_t *memory) {
    json_put_integer(memory, "npu_bytes", bytes_on_side(module, ON_NPU));
    json_put_integer(memory, "host_bytes", bytes_on_side(module, ON_HOST));
    json_put_integer(memory, "domains", module->domain_count);
    json_put_integer(memory, "command_bytes", module_command_bytes(module, ALL_DOMAINS));
    json_t *arenas = json_put_list(memory, "arenas");
    VEC_EACH (arena, &module->arenas) {
        json_t *entry = json_push_object(arenas);
        json_put_text(entry, "name", arena->name);
        json_put_integer(entry, "bytes", arena->size);
        json_put_text(entry, "place", arena_is_on_device(arena->kind) ? "npu" : "host");
        if (arena_is_on_device(arena->kind)) json_put_integer(entry, "domain", arena->domain);
    }
}

static void report_quantised_weights(const struct module *module, json_t *list) {
    VEC_EACH (node, &module->graph->nodes) {
        for (int is_kn = 0; is_kn < 2 && node_is_quantised_weight(node); is_kn++) {
            const struct weights *weights = module->numerics[node->id].packings[is_kn];
            if (!weights) continue;
            json_t *entry = json_push_object(list);
            json_put_text(entry, "name", weights->data->name);
            json_put_text(entry, "type", type_name(weights->type));
            json_put_integer(entry, "group", node->quantisation.group);
            json_put_integer(entry, "filters", weights->filters);
            json_put_integer(entry, "channels", weights->channels);
        }
    }
}

json_t *build_report(struct pool *pool, const struct inspection *inspection) {
    const struct module *module = inspection->module;
    int64_t position = inspection->position;
    json_t *report = json_new_object(pool);
    json_put_text(report, "target", module->target->name);
    json_put_integer(report, "cores", inspection->options->cores);
    json_put_text(report, "driver", npu_driver_name(module->target->driver));
    json_put_integer(report, "position", position);
    const struct label *node_labels = label_nodes(pool, module->graph);
    summarise(pool, inspection, node_labels, json_put_object(report, "summary"));
    report_schedules(pool, module, node_labels, position, json_put_list(report, "schedules"));
    report_memory(module, json_put_object(report, "memory"));
    report_quantised_weights(module, json_put_list(report, "quantised_weights"));
    report_forms(pool, module, json_put_list(report, "forms"));
    return report;
}
