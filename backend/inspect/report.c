#include "backend/inspect/report.h"

#include "backend/inspect/describe.h"
#include "backend/inspect/timeline.h"
#include "backend/rk3588/forms.h"

struct reporter {
    struct pool *pool;
    const struct target *target;
    const struct schedule *schedule;
    int64_t position;
};

json_t *json_text(const char *text) {
    json_t *string = json_string(text);
    if (string) return string;
    struct pool pool = {0};
    char *plain = pool_printf(&pool, "%s", text);
    for (char *at = plain; *at; at++)
        if (*at & 0x80) *at = '?';
    string = json_string(plain);
    pool_free(&pool);
    return string;
}

static void set_text(json_t *object, const char *key, const char *text) {
    json_object_set_new(object, key, json_text(text));
}

static void set_count(json_t *object, const char *key, uint64_t count) {
    json_object_set_new(object, key, json_integer((json_int_t)count));
}

static void set_real(json_t *object, const char *key, double value) {
    json_object_set_new(object, key, json_real(value));
}

static const char *npu_bound(const struct target *target, const struct lane_cost *lanes, int lane_count) {
    struct lane_cost slowest = {0};
    for (int lane = 0; lane < lane_count; lane++)
        if (lanes[lane].us > slowest.us) slowest = lanes[lane];
    double submit_us = target->costs.submit_us[NPU_DRIVER_RKNPU],
           busy_us = cost_submit_us(target, NPU_DRIVER_RKNPU, lanes, lane_count) - submit_us;
    if (busy_us < submit_us || slowest.overhead_us > slowest.us / 2) return "overhead";
    if (busy_us > slowest.us * 1.001) return "DRAM";
    return slowest.mac_us > slowest.memory_us ? "MACs" : "core bandwidth";
}

static void add_npu_facts(const struct reporter *reporter, const struct npu_operation *npu, json_t *layer) {
    struct lane_cost total = {0};
    for (int lane = 0; lane < NPU_MAX_CORES; lane++) cost_add_lane(&total, &npu->cost[lane], 1);
    if (npu->weights) {
        set_text(layer, "type", rk3588_precision_name(npu->weights->precision));
        set_text(layer, "mode", mode_name(npu->tiling.mode));
        set_text(layer, "mode_reason", describe_mode_choice(reporter->pool, npu));
        set_count(layer, "slices", weights_slice_count(npu->weights, npu->tiling.slice));
    }
    set_text(layer, "tile", describe_tile(reporter->pool, npu));
    set_text(layer, "split", split_name(npu->tiling.lanes > 1 ? npu->tiling.split : SPLIT_NONE));
    set_count(layer, "cores", npu->tiling.lanes);
    set_text(layer, "input_layout", layout_name(npu->input->layout));
    set_text(layer, "output_layout", layout_name(npu->output->layout));
    set_count(layer, "tasks", total.tasks);
    set_count(layer, "bytes", total.bytes_read + total.bytes_written);
    set_count(layer, "macs", total.macs);
    set_real(layer, "modelled_us",
             cost_submit_us(reporter->target, NPU_DRIVER_RKNPU, npu->cost, NPU_MAX_CORES) -
                 reporter->target->costs.submit_us[NPU_DRIVER_RKNPU]);
    set_text(layer, "bound_by", npu_bound(reporter->target, npu->cost, NPU_MAX_CORES));
}

static void add_host_facts(const struct reporter *reporter, const struct operation *operation,
                           json_t *layer) {
    struct host_work work = host_work_of(operation, reporter->schedule->limit, reporter->position),
                     memory = work, nothing = {.pieces = 1};
    memory.simple_ops = memory.function_ops = memory.macs = 0;
    double us = cost_host_us(reporter->target, &work);
    set_count(layer, "bytes", host_work_bytes(&work));
    set_count(layer, "macs", work.macs);
    set_real(layer, "modelled_us", us);
    bool tiny = us < 2 * cost_host_us(reporter->target, &nothing);
    set_text(layer, "bound_by",
             tiny                                               ? "overhead"
             : cost_host_us(reporter->target, &memory) > us / 2 ? "host memory"
                                                                : "host arithmetic");
}

static json_t *report_layer(const struct reporter *reporter, const struct timed_step *timed,
                            const struct operation *operation) {
    json_t *layer = json_object();
    set_count(layer, "step", timed->step->number);
    set_count(layer, "line", operation->span.line);
    set_text(layer, "name", operation_name(operation));
    set_text(layer, "operations", operation_text(reporter->pool, operation));
    set_text(layer, "place", operation->on_npu ? "npu" : "host");
    if (operation->on_npu)
        add_npu_facts(reporter, &operation->npu, layer);
    else
        add_host_facts(reporter, operation, layer);
    if (operation->guard)
        json_object_set_new(
            layer, "positions",
            json_pack("[I, i]", (json_int_t)max_i64(0, operation->guard->low), operation->guard->high));
    json_object_set_new(layer, "runs", json_boolean(timed->runs));
    return layer;
}

/* The entry of `index` under `key`, with its count raised; a new one also joins `list`. */
static json_t *count_entry(json_t *index, json_t *list, const char *key) {
    json_t *entry = json_object_get(index, key);
    if (!entry) {
        json_object_set_new_nocheck(index, key, entry = json_object());
        json_array_append(list, entry);
    }
    set_count(entry, "count", json_integer_value(json_object_get(entry, "count")) + 1);
    return entry;
}

static json_t *report_host_reasons(const struct reporter *reporter) {
    json_t *list = json_array(), *index = json_object();
    VEC_EACH (operation, &reporter->schedule->operations) {
        VEC_EACH (purpose, &operation->purposes) {
            if (!purpose.reason) continue;
            json_t *entry = count_entry(index, list,
                                        pool_printf(reporter->pool, "%u %s %s", purpose.node->span.line,
                                                    purpose.what, purpose.reason));
            set_count(entry, "line", purpose.node->span.line);
            set_text(entry, "operation", purpose.what);
            set_text(entry, "reason", purpose.reason);
        }
    }
    json_decref(index);
    return list;
}

static json_t *report_totals(const struct timeline *timeline) {
    json_t *totals = json_object();
    set_count(totals, "submits", timeline->submits);
    set_count(totals, "tasks", timeline->npu.tasks);
    set_count(totals, "host_steps", timeline->host_steps);
    set_count(totals, "macs", timeline->npu.macs);
    set_count(totals, "npu_bytes_read", timeline->npu.bytes_read);
    set_count(totals, "npu_bytes_written", timeline->npu.bytes_written);
    set_count(totals, "host_bytes", timeline->host_bytes);
    set_real(totals, "modelled_us", timeline->us);
    set_real(totals, "modelled_npu_us", timeline->npu_us);
    set_real(totals, "modelled_host_us", timeline->host_us);
    set_real(totals, "roofline_us", timeline->roofline_us);
    return totals;
}

static json_t *report_schedule(const struct reporter *reporter, const struct graph *graph) {
    const struct schedule *schedule = reporter->schedule;
    json_t *dims = json_object(), *layers = json_array(), *arenas = json_array();
    for (int dim = 0; dim < graph->dim_count; dim++)
        set_count(dims, graph->dims[dim].name, schedule->limit[dim]);
    struct timeline timeline = model_timeline(reporter->pool, reporter->target, schedule, reporter->position);
    for (size_t i = 0; i < schedule->steps.count; i++)
        VEC_EACH (operation, &schedule->steps.items[i]->operations)
            json_array_append_new(layers, report_layer(reporter, &timeline.steps[i], operation));
    for (int kind = 0; kind < ARENA_KIND_COUNT; kind++)
        if (schedule->arena_bytes[kind])
            json_array_append_new(arenas,
                                  json_pack("{s:s, s:I, s:I}", "kind", arena_kind_name(kind), "bytes",
                                            (json_int_t)schedule->arena_bytes[kind], "peak_live_bytes",
                                            (json_int_t)schedule->peak_live_bytes[kind]));
    return json_pack("{s:o, s:o, s:o, s:o, s:o}", "dims", dims, "layers", layers, "totals",
                     report_totals(&timeline), "arenas", arenas, "left_on_host",
                     report_host_reasons(reporter));
}

static json_t *report_forms(const struct program *program) {
    json_t *list = json_array(), *index = json_object();
    VEC_EACH (schedule, &program->schedules) {
        VEC_EACH (step, &schedule->steps) {
            for (int lane = 0; lane < step->lane_count; lane++) {
                VEC_EACH (task, &step->lanes[lane].tasks) {
                    struct form_name name = form_name(&task.form);
                    json_t *entry = count_entry(index, list, name.text);
                    const struct recorded_form *record = form_record(&task.form);
                    set_text(entry, "form", name.text);
                    set_text(entry, "evidence", record ? "recorded" : "derived");
                    if (record) set_text(entry, "trace", record->trace);
                }
            }
        }
    }
    json_decref(index);
    return list;
}

static json_t *report_memory(const struct program *program) {
    json_t *arenas = json_array();
    int64_t bytes[2] = {0};
    VEC_EACH (arena, &program->arenas) {
        bool on_device = arena_is_on_device(arena->kind);
        bytes[on_device] += arena->size;
        json_array_append_new(arenas,
                              json_pack("{s:s, s:I, s:s}", "name", arena->name, "bytes",
                                        (json_int_t)arena->size, "place", on_device ? "npu" : "host"));
    }
    return json_pack("{s:I, s:I, s:o}", "npu_bytes", (json_int_t)bytes[1], "host_bytes", (json_int_t)bytes[0],
                     "arenas", arenas);
}

json_t *build_report(const struct program *program, const struct compile_options *options, int64_t position) {
    struct pool pool = {0};
    json_t *schedules = json_array();
    VEC_EACH (schedule, &program->schedules) {
        struct reporter reporter = {&pool, &options->target, schedule, position};
        json_array_append_new(schedules, report_schedule(&reporter, program->graph));
    }
    pool_free(&pool);
    return json_pack("{s:o, s:i, s:s, s:I, s:o, s:o, s:o}", "target", json_text(options->target.name),
                     "cores", options->cores, "driver", "rknpu", "position", (json_int_t)position,
                     "schedules", schedules, "memory", report_memory(program), "forms",
                     report_forms(program));
}
