#include "backend/blob/image.h"

#include "backend/inspect/describe.h"

#include <inttypes.h>

void append_bytes(struct pool *pool, byte_list *list, const void *bytes, size_t size) {
    VEC_RESERVE(pool, list, list->count + size);
    memcpy(list->items + list->count, bytes, size);
    list->count += size;
}

uint32_t image_string(struct image *image, const char *text) {
    if (!*text) return 0;
    uint32_t *offset = map_get_name(&image->string_offsets, text);
    if (offset) return *offset;

    offset = POOL_NEW(image->pool, uint32_t);
    *offset = (uint32_t)image->strings.count;
    append_bytes(image->pool, &image->strings, text, strlen(text) + 1);
    map_set_name(image->pool, &image->string_offsets, pool_printf(image->pool, "%s", text), offset);
    return *offset;
}

struct blob_origin image_origin(struct image *image, struct span span) {
    return (struct blob_origin){image_string(image, span_file(span)), span.line};
}

static void add_tensor(struct image *image, const struct port *port, enum blob_tensor_role role) {
    const struct node *node = port->node;
    const struct address *address = module_address(image->module, port->storage);
    struct blob_tensor tensor = {.name = image_string(image, port->name),
                                 .role = role,
                                 .type = node->type,
                                 .zero_point = (int16_t)node->quantisation.zero_point,
                                 .rank = node->shape.rank,
                                 .arena = address->arena->index,
                                 .scale = node->quantisation.scale,
                                 .offset = address->offset};
    for (int axis = 0; axis < node->shape.rank; axis++)
        tensor.shape[axis] = size_of_extent(node->shape.axes[axis]);
    VEC_PUSH(image->pool, &image->tensors, tensor);
}

void image_add_meta(struct image *image, struct meta meta) {
    /* In two statements, since the order of an initialiser's calls would be the C compiler's choice. */
    uint32_t key = image_string(image, meta.key);
    VEC_PUSH(image->pool, &image->meta, (struct blob_meta){key, image_string(image, meta.value)});
}

/* All pipelined schedules cut the same dim, and keep its rest in the first one that is free. */
static void add_rest_dim(struct image *image, const struct module *module) {
    int dim = graph_free_dim(module->graph);
    VEC_EACH (schedule, &module->schedules) {
        if (dim == NO_DIM || !schedule->graph->dims[dim].skipped) continue;
        int source = schedule->graph->dims[dim].source;
        VEC_PUSH(image->pool, &image->dims,
                 (struct blob_dim){BLOB_REST_DIM + source, (uint32_t)module->graph->dims[source].bound});
        return;
    }
}

/* The positions at which a run of one row takes another version of some attention. A run of several rows
 * takes one version for all, so an application that wants the same bits from it must not run across these. */
static void add_version_starts(struct image *image, const struct schedule *smallest) {
    VEC(int64_t) starts = {0};
    const char *list = NULL;
    VEC_EACH (node, &image->module->graph->nodes) {
        const struct placement *placement = &smallest->placements[node->id];
        for (size_t version = 1; version < placement->version_count; version++) {
            int64_t start = placement->versions[version - 1].keys;
            bool is_listed = false;
            VEC_EACH (listed, &starts) is_listed |= listed == start;
            if (is_listed) continue;
            VEC_PUSH(image->pool, &starts, start);
            list = pool_printf(image->pool, "%s%s%" PRId64, list ? list : "", list ? "," : "", start);
        }
    }
    if (list) image_add_meta(image, (struct meta){"ork.version_starts", list});
}

static void add_interface(struct image *image, const struct module *module) {
    const struct graph *graph = module->graph;
    for (int dim = 0; dim < graph->dim_count; dim++)
        VEC_PUSH(
            image->pool, &image->dims,
            (struct blob_dim){image_string(image, graph->dims[dim].name), (uint32_t)graph->dims[dim].bound});
    for (int dim = graph->dim_count; dim < MAX_DIMS && graph->dims[dim].is_capped; dim++) {
        const struct dim *capped = &graph->dims[dim];
        uint32_t kind = capped->added ? BLOB_SUM_DIM : BLOB_CAPPED_DIM;
        VEC_PUSH(image->pool, &image->dims,
                 (struct blob_dim){kind + capped->source, (uint32_t)capped->bound});
    }
    add_rest_dim(image, module);
    VEC_EACH (port, &module->inputs) add_tensor(image, &port, TENSOR_INPUT);
    VEC_EACH (port, &module->outputs) add_tensor(image, &port, TENSOR_OUTPUT);
    VEC_EACH (meta, &graph->meta) image_add_meta(image, meta);
}

static void add_arenas(struct image *image, const struct module *module) {
    image->trial_addresses = POOL_ARRAY(image->pool, uint32_t, module->arenas.count);
    int64_t taken[BLOB_MAX_DOMAINS] = {0};
    VEC_EACH (arena, &module->arenas) {
        VEC_PUSH(image->pool, &image->arenas,
                 (struct blob_arena){.name = image_string(image, arena->name),
                                     .kind = arena->kind,
                                     .section = BLOB_NONE,
                                     .domain = (uint32_t)arena->domain,
                                     .size = arena->size});
        if (!arena_is_on_device(arena->kind)) continue;
        image->trial_addresses[arena->index] = (uint32_t)(BLOB_PAGE + taken[arena->domain]);
        taken[arena->domain] += round_up(arena->size, BLOB_PAGE);
    }
}

static struct blob_guard encode_guard(const struct program *program, const struct guard *guard) {
    if (!guard) return (struct blob_guard){.arena = BLOB_NONE};
    struct address position = address_of(program, buffer_of(program->steps->plan, guard->position));
    return (struct blob_guard){
        .arena = position.arena->index, .offset = position.offset, .low = guard->low, .high = guard->high};
}

static bool add_step(struct image *image, const struct program *program, const struct step *step) {
    const struct kernel *first = step->kernels.items[0];
    struct blob_step record = {.origin = image_origin(image, first->span),
                               .guard = encode_guard(program, step_guard(step))};
    /* A blob numbers its steps through all schedules. */
    size_t first_step = image->steps.count - step->id;
    record.waits_for = step->waits_for ? (uint32_t)(first_step + step->waits_for->id) : BLOB_NONE;
    struct pool texts = {0};
    record.note = image_string(image, describe_step(&texts, program->steps->plan, step));
    pool_free(&texts);

    if (step->queue == ON_HOST) {
        record.queue = STEP_ON_HOST;
        record.host_call = image_add_host_call(image, program, &first->host);
    } else {
        record.queue = STEP_ON_NPU;
        record.domain = (uint16_t)step_domain(step);
        record.flags = step->pingpong ? STEP_PINGPONG : 0;
        record.first_task = (uint32_t)image->tasks.count;
    }
    for (int lane = 0; lane < step->lane_count; lane++) {
        record.lane_tasks[lane] = (uint32_t)step->lanes[lane].tasks.count;
        if (!image_add_lane(image, program, step, &step->lanes[lane])) return false;
    }
    VEC_PUSH(image->pool, &image->steps, record);
    return true;
}

static bool add_steps(struct image *image, const struct schedule *schedule, struct blob_schedule *record) {
    const struct steps *steps = schedule->program->steps;
    *record = (struct blob_schedule){.first_step = (uint32_t)image->steps.count,
                                     .step_count = (uint32_t)steps->list.count};
    for (int dim = 0; dim < MAX_DIMS; dim++) record->limit[dim] = (uint32_t)schedule->limit[dim];

    VEC_EACH (step, &steps->list)
        if (!add_step(image, schedule->program, step)) return false;
    return true;
}

/* A run takes the first schedule that suits it, so the record of a fallback follows its bucket's
 * own. Its steps come after those of all buckets, which so keep the numbers that the report gives them. */
static bool add_schedules(struct image *image, const struct module *module) {
    struct blob_schedule *records = POOL_ARRAY(image->pool, struct blob_schedule, module->schedules.count);
    for (size_t i = 0; i < module->schedules.count; i++)
        if (!add_steps(image, module->schedules.items[i], &records[i])) return false;

    for (size_t i = 0; i < module->schedules.count; i++) {
        VEC_PUSH(image->pool, &image->schedules, records[i]);
        const struct schedule *other = module->schedules.items[i]->fallback;
        if (!other) continue;
        struct blob_schedule record;
        if (!add_steps(image, other, &record)) return false;
        VEC_PUSH(image->pool, &image->schedules, record);
    }
    return true;
}

static size_t most_words(const struct chip *chip, const struct schedule *schedule) {
    size_t words = 0;
    VEC_EACH (step, &schedule->program->steps->list)
        for (int lane = 0; lane < step->lane_count; lane++)
            for (size_t i = 0; i < step->lanes[lane].tasks.count; i++)
                words += chip->most_words(&step->lanes[lane].tasks.items[i]);
    return words;
}

/* The words are by far the largest section, and growing them would leave copies behind. */
static void reserve_words(struct image *image) {
    size_t words = 0;
    VEC_EACH (schedule, &image->module->schedules) {
        words += most_words(image->module->chip, schedule);
        if (schedule->fallback) words += most_words(image->module->chip, schedule->fallback);
    }
    VEC_RESERVE(image->pool, &image->words, words);
}

bool image_build(struct image *image) {
    append_bytes(image->pool, &image->strings, "", 1);
    add_interface(image, image->module);
    image_add_states(image);
    add_version_starts(image, image->module->schedules.items[0]);
    add_arenas(image, image->module);
    reserve_words(image);
    return add_schedules(image, image->module);
}
