/* A row program takes each row through a chain of operations on the host. runtime/host_format.h says what its
 * instructions do. */
#ifndef ORK_IR_SCHEDULE_ROW_PROGRAM_H
#define ORK_IR_SCHEDULE_ROW_PROGRAM_H

#include "ir/schedule/tensor.h"
#include "runtime/host_format.h"

enum { ROW_VIEWS = COUNT_OF(((struct row_instruction *)0)->view) };

/* An instruction whose operands are earlier instructions and tensors, rather than registers and views. */
struct row_node {
    size_t index; /* In its program. */
    struct row_instruction instruction;
    const struct row_node *a, *b;
    struct view views[ROW_VIEWS];
};

typedef VEC(struct row_node *) row_program;

struct row_registers {
    int count;
    uint8_t of_node[ROW_MAX_INSTRUCTIONS]; /* Where each node's result is; 0 for a store. */
};

/* Appends a copy of `node`. */
struct row_node *row_program_add(struct pool *pool, row_program *program, struct row_node node);
struct row_registers row_program_registers(const row_program *program);

static inline bool row_node_has_trait(const struct row_node *node, enum row_op_traits trait) {
    return row_op_infos[node->instruction.op].traits & trait;
}

static inline bool row_node_writes(const struct row_node *node, int view) {
    return view == 0 && row_node_has_trait(node, ROW_WRITES_VIEW);
}

#endif
