#include "compiler/advice.h"

#include <inttypes.h>

/* Without a causal attention, the position changes nothing. */
bool check_position(const struct graph *graph, int64_t position, struct diag *diag) {
    int64_t keys = 0;
    VEC_EACH (node, &graph->nodes) {
        if (node->op != OP_ATTENTION || !node->operands[ATTENTION_POSITION]) continue;
        struct shape rows = {1, {axis_from_end(&node->operands[ATTENTION_KEYS]->shape, -2)}};
        keys = max_i64(keys, shape_largest_count(graph, &rows));
        keys = max_i64(keys, node->operands[ATTENTION_KEYS]->ring_positions);
    }
    return !keys || position < keys ||
           DIAG_FAIL(diag, NO_SPAN, "--position is %" PRId64 ", but the last position is %" PRId64, position,
                     keys - 1);
}

/* Once, since a model gives one type to hundreds of weights. */
void warn_of_groups(const struct graph *graph, struct diag *diag) {
    VEC_EACH (node, &graph->nodes) {
        const struct node *weight = node->op == OP_LINEAR ? node->operands[PRODUCT_RIGHT] : NULL;
        if (!weight || weight->op != OP_WEIGHT || !weight->quantisation.group) continue;
        int64_t group = weight->quantisation.group;
        int64_t groups = divide_up(axis_from_end(&node->operands[PRODUCT_LEFT]->shape, -1).factor, group);
        if (groups == 1) continue;
        diag_warning(diag, weight->span,
                     "%sg%" PRId64 " is slow on this NPU: it writes %" PRId64
                     " sums for each result, one for each group, and the host scales them all",
                     type_name(weight->type), group, groups);
        diag_hint(diag, "a type with groups can be slower than f16; --report gives the modelled time");
        return;
    }
}

void note_large_model(struct pool *pool, const struct module *module, struct diag *diag) {
    /* The loader keeps the commands' words beside the NPU's copy. */
    int64_t commands = module_command_bytes(module, ALL_DOMAINS);
    int64_t all = 2 * commands;
    int64_t pinned = commands;
    VEC_EACH (arena, &module->arenas) {
        all += arena->size;
        if (arena_is_on_device(arena->kind)) pinned += arena->size;
    }
    if (module->domain_count == 1 && all <= INT64_C(1) << 32) return;
    diag_note(diag, "this model needs %s of memory on the board, of which the NPU's %s cannot be swapped out",
              bytes_text(pool, all), bytes_text(pool, pinned));
    if (module->domain_count > 1)
        diag_note(
            diag,
            "it takes %d address domains, so it needs rocket, or rknpu 0.9.6 or later with the IOMMU on",
            module->domain_count);
}
