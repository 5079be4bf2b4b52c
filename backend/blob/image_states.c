/* The blob's records of states, from which an application and the runtime learn how each is used. */
#include "backend/blob/image.h"

#include <inttypes.h>

struct state_use {
    const struct node *position; /* That all its stores share, or the state itself if they differ. */
    struct extent run_rows;      /* Of its largest store. */
    int64_t window;              /* The widest that an attention reads it through. */
    bool is_read_elsewhere;      /* By an attention whose position is not the stores'. */
};

static void note_store(const struct graph *graph, const struct node *store, struct state_use *use) {
    const struct node *position = store->operands[STORE_POSITION];
    use->position = !use->position || use->position == position ? position : store->operands[STORE_STATE];
    struct shape rows = shape_leading(&store->operands[STORE_ROWS]->shape, 1);
    if (!use->run_rows.factor ||
        shape_largest_count(graph, &rows) > shape_largest_count(graph, &(struct shape){1, {use->run_rows}}))
        use->run_rows = rows.axes[0];
}

/* By node id. A state and its stores share one. */
static struct state_use **find_uses(struct pool *pool, const struct graph *graph) {
    struct state_use **uses = POOL_ARRAY(pool, struct state_use *, graph->nodes.count);
    VEC_EACH (node, &graph->nodes) {
        if (node->op == OP_STATE) uses[node->id] = POOL_NEW(pool, struct state_use);
        if (node->op != OP_STORE) continue;
        uses[node->id] = uses[node->operands[STORE_STATE]->id];
        note_store(graph, node, uses[node->id]);
    }
    VEC_EACH (node, &graph->nodes) {
        if (node->op != OP_ATTENTION || !node->operands[ATTENTION_KEYS]->ring_positions) continue;
        for (int i = ATTENTION_KEYS; i <= ATTENTION_VALUES; i++) {
            struct state_use *use = uses[node->operands[i]->id];
            use->window = max_i64(use->window, node->attention.window);
            use->is_read_elsewhere |= use->position != node->operands[ATTENTION_POSITION];
        }
    }
    return uses;
}

/* By arena index: where a cache's rows start among the bytes of ork_get_state. Each state has the place there
 * that it would have if all were dense, so a saved state suits a blob however its states lie. */
static const int64_t *find_saved_offsets(struct pool *pool, const struct module *module) {
    int64_t *offsets = POOL_ARRAY(pool, int64_t, module->arenas.count);
    int64_t *sizes = POOL_ARRAY(pool, int64_t, module->arenas.count);
    VEC_EACH (port, &module->states) {
        const struct address *address = module_address(module, port.storage);
        if (address && port.storage->kind == ARENA_CACHE)
            sizes[address->arena->index] =
                shape_largest_count(module->graph, &port.node->shape) * type_bytes(port.node->type);
    }
    int64_t dense_end = 0;
    int64_t cache_bytes = 0;
    VEC_EACH (placed, &module->storages) {
        enum blob_arena_kind kind = placed->storage->kind;
        if (kind == ARENA_STATE)
            dense_end = round_up(placed->address.offset + placed->storage->bytes, STORAGE_ALIGNMENT);
        if (kind != ARENA_CACHE) continue;
        offsets[placed->address.arena->index] = dense_end + cache_bytes;
        cache_bytes += sizes[placed->address.arena->index];
    }
    return offsets;
}

static void add_state(struct image *image, const struct port *port, const struct address *address,
                      const struct state_use *use, const int64_t *saved_offsets) {
    const struct node *node = port->node;
    struct blob_state state = {.name = image_string(image, port->name ? port->name : ""),
                               .type = node->type,
                               .arena = address->arena->index,
                               .positions = node->shape.rank ? (uint32_t)state_positions(node) : 1,
                               .rows = node->shape.rank ? (uint32_t)node->shape.axes[0].factor : 1,
                               .offset = address->offset,
                               .cache = port->storage->cache};
    if (port->storage->kind == ARENA_CACHE) state.offset = saved_offsets[state.arena];
    state.row_bytes =
        shape_largest_count(image->module->graph, &node->shape) / state.rows * type_bytes(node->type);
    if (use->position && use->position->op == OP_INPUT)
        state.position_input = image_string(image, use->position->name);
    if (use->window && !use->is_read_elsewhere) {
        state.run_rows = size_of_extent(use->run_rows);
        state.window = (uint32_t)use->window;
    }
    VEC_PUSH(image->pool, &image->states, state);
}

void image_add_states(struct image *image) {
    const struct module *module = image->module;
    struct state_use **uses = find_uses(image->pool, module->graph);
    const int64_t *saved_offsets = find_saved_offsets(image->pool, module);
    /* A ring forgets, so an application needs to know how far it may go back to an earlier position. */
    int64_t rewind = INT64_MAX;
    VEC_EACH (port, &module->states) {
        const struct address *address = module_address(module, port.storage);
        const struct state_use *use = uses[port.node->id];
        if (address) add_state(image, &port, address, use, saved_offsets);
        if (use->window) rewind = min_i64(rewind, port.node->shape.axes[0].factor - use->window + 1);
    }
    if (rewind != INT64_MAX)
        image_add_meta(image, (struct meta){"ork.rewind", pool_printf(image->pool, "%" PRId64, rewind)});
}
