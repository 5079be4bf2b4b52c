#include "backend/blob/image.h"

#include "backend/inspect/describe.h"
#include "backend/rk3588/emit.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

void append_bytes(struct pool *pool, byte_list *list, const void *bytes, size_t size) {
    VEC_RESERVE(pool, list, list->count + size);
    memcpy(list->items + list->count, bytes, size);
    list->count += size;
}

static uint32_t *string_slot(const struct image *image, const char *text) {
    size_t mask = image->string_slots.count - 1, index = XXH64(text, strlen(text), 0) & mask;
    uint32_t *slots = image->string_slots.items;
    while (slots[index] && strcmp((const char *)image->strings.items + slots[index], text) != 0)
        index = (index + 1) & mask;
    return &slots[index];
}

static void grow_string_slots(struct image *image) {
    enum { FIRST_SLOTS = 256 };
    const uint32_t *old = image->string_slots.items;
    size_t old_count = image->string_slots.count;
    image->string_slots.count = old_count ? 2 * old_count : FIRST_SLOTS;
    image->string_slots.items = POOL_ARRAY(image->pool, uint32_t, image->string_slots.count);
    for (size_t i = 0; i < old_count; i++)
        if (old[i]) *string_slot(image, (const char *)image->strings.items + old[i]) = old[i];
}

uint32_t image_string(struct image *image, const char *text) {
    if (!*text) return 0;
    if (2 * image->string_count >= image->string_slots.count) grow_string_slots(image);
    uint32_t *slot = string_slot(image, text);
    if (!*slot) {
        *slot = (uint32_t)image->strings.count;
        append_bytes(image->pool, &image->strings, text, strlen(text) + 1);
        image->string_count++;
    }
    return *slot;
}

struct blob_origin image_origin(struct image *image, struct span span) {
    return (struct blob_origin){image_string(image, span_file(span)), span.line};
}

static void add_tensor(struct image *image, const struct port *port, enum blob_tensor_role role) {
    const struct node *node = port->node;
    struct blob_tensor tensor = {.name = image_string(image, port->name),
                                 .role = role,
                                 .type = node->type,
                                 .rank = node->shape.rank,
                                 .arena = port->storage->arena->index,
                                 .scale = node->quantisation.scale,
                                 .offset = port->storage->offset};
    for (int axis = 0; axis < node->shape.rank; axis++)
        tensor.shape[axis] = size_of_extent(node->shape.axes[axis]);
    VEC_PUSH(image->pool, &image->tensors, tensor);
}

static void add_interface(struct image *image, const struct program *program) {
    const struct graph *graph = program->graph;
    for (int dim = 0; dim < graph->dim_count; dim++)
        VEC_PUSH(
            image->pool, &image->dims,
            (struct blob_dim){image_string(image, graph->dims[dim].name), (uint32_t)graph->dims[dim].bound});
    VEC_EACH (port, &program->inputs) add_tensor(image, &port, TENSOR_INPUT);
    VEC_EACH (port, &program->outputs) add_tensor(image, &port, TENSOR_OUTPUT);
    VEC_EACH (meta, &graph->meta) {
        /* In two statements, since the order of an initialiser's calls would be the C compiler's choice. */
        uint32_t key = image_string(image, meta.key);
        VEC_PUSH(image->pool, &image->meta, (struct blob_meta){key, image_string(image, meta.value)});
    }
}

static void add_arenas(struct image *image, const struct program *program) {
    image->trial_addresses = POOL_ARRAY(image->pool, uint32_t, program->arenas.count);
    int64_t address = BLOB_PAGE;
    VEC_EACH (arena, &program->arenas) {
        VEC_PUSH(image->pool, &image->arenas,
                 (struct blob_arena){.name = image_string(image, arena->name),
                                     .kind = arena->kind,
                                     .section = BLOB_NONE,
                                     .size = arena->size});
        if (!arena_is_on_device(arena->kind)) continue;
        image->trial_addresses[arena->index] = (uint32_t)address;
        address += round_up(arena->size, BLOB_PAGE);
    }
}

static bool add_step(struct image *image, const struct schedule *schedule, struct step *step) {
    const struct operation *first = step->operations.items[0];
    struct blob_step record = {.origin = image_origin(image, first->span), .guard.arena = BLOB_NONE};
    if (first->guard) {
        const struct buffer *position = first->guard->position;
        record.guard = (struct blob_guard){.arena = position->arena->index,
                                           .offset = position->offset,
                                           .low = first->guard->low,
                                           .high = first->guard->high};
    }
    struct pool texts = {0};
    record.note = image_string(image, describe_step(&texts, step));
    pool_free(&texts);
    if (step->lane_count) {
        record.kind = STEP_SUBMIT;
        record.flags = step->pingpong ? STEP_PINGPONG : 0;
        record.first_task = (uint32_t)image->tasks.count;
        record.overlapped = step->overlapped;
    } else {
        record.kind = STEP_HOST;
        record.host_call = image_add_host_call(image, schedule, &first->host);
    }
    for (size_t i = 0; step->lane_count && i < step->operations.count; i++) {
        struct npu_operation *npu = &step->operations.items[i]->npu;
        memset(npu->cost, 0, sizeof npu->cost);
    }
    for (int lane = 0; lane < step->lane_count; lane++) {
        record.lane_tasks[lane] = (uint32_t)step->lanes[lane].tasks.count;
        if (!image_add_lane(image, schedule, step, lane)) return false;
    }
    step->number = image->steps.count;
    VEC_PUSH(image->pool, &image->steps, record);
    return true;
}

/* The words are by far the largest table, and growing them would leave copies behind. */
static void reserve_words(struct image *image, const struct program *program) {
    size_t words = 0;
    VEC_EACH (schedule, &program->schedules)
        VEC_EACH (step, &schedule->steps)
            for (int lane = 0; lane < step->lane_count; lane++)
                for (size_t i = 0; i < step->lanes[lane].tasks.count; i++)
                    words +=
                        step->lanes[lane].tasks.items[i].loads_table ? MAX_TASK_WORDS : RK3588_REGISTER_COUNT;
    VEC_RESERVE(image->pool, &image->words, words);
}

bool image_build(struct image *image, const struct program *program) {
    append_bytes(image->pool, &image->strings, "", 1);
    add_interface(image, program);
    add_arenas(image, program);
    reserve_words(image, program);
    VEC_EACH (schedule, &program->schedules) {
        struct blob_schedule record = {.first_step = (uint32_t)image->steps.count,
                                       .step_count = (uint32_t)schedule->steps.count};
        for (int dim = 0; dim < MAX_DIMS; dim++) record.limit[dim] = (uint32_t)schedule->limit[dim];
        VEC_PUSH(image->pool, &image->schedules, record);
        VEC_EACH (step, &schedule->steps)
            if (!add_step(image, schedule, step)) return false;
    }
    return true;
}
