#include "ir/schedule/row_program.h"

struct row_node *row_program_add(struct pool *pool, row_program *program, struct row_node node) {
    struct row_node *added = POOL_NEW(pool, struct row_node);
    *added = node;
    added->index = program->count;
    VEC_PUSH(pool, program, added);
    return added;
}

struct row_registers row_program_registers(const row_program *program) {
    size_t last_use[ROW_MAX_INSTRUCTIONS] = {0};
    VEC_EACH (node, program) {
        last_use[node->index] = node->index;
        if (node->a) last_use[node->a->index] = node->index;
        if (node->b) last_use[node->b->index] = node->index;
    }

    /* A result may take the register of an operand that it is the last to use. */
    struct row_registers registers = {0};
    size_t busy_until[ROW_MAX_INSTRUCTIONS];
    VEC_EACH (node, program) {
        if (row_node_has_trait(node, ROW_STORES)) continue;
        int chosen = 0;
        while (chosen < registers.count && busy_until[chosen] > node->index) chosen++;
        if (chosen == registers.count) registers.count++;
        busy_until[chosen] = last_use[node->index];
        registers.of_node[node->index] = (uint8_t)chosen;
    }
    return registers;
}
