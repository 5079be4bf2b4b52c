/* Groups a row program's instructions into passes. A pass runs as one loop, which reads and writes views
 * where they lie, and gives the same bits as its instructions would one at a time. The runtime runs these
 * passes, and the compiler prices them. */
#ifndef ORK_RUNTIME_HOST_ROWS_PLAN_H
#define ORK_RUNTIME_HOST_ROWS_PLAN_H

#include "runtime/host_format.h"

#include <stdbool.h>

/* The loops, by what their `main` instruction is. All but the first give f32 or f16, unless said. */
enum row_loop {
    LOOP_NONE,       /* Any one instruction, by the interpreter. */
    LOOP_DEQUANTISE, /* A sum. It may be multiplied by a row's factor, which is the `load`. */
    LOOP_SCALE,      /* A multiplication by a row's factor, which is the `load`. */
    LOOP_COMBINE,    /* An addition, or any other multiplication. */
    LOOP_CONVERT,    /* A cast of floats. */
    LOOP_ACTIVATE,   /* SiLU or the tanh GELU. It may be multiplied by a register, as in a gate. */
    LOOP_NORM,
    LOOP_ROPE,
    LOOP_SOFTMAX,
    LOOP_HADAMARD, /* It gives f32, and takes on no store. */
    LOOP_QUANTISE, /* Of rows to i8, with its store, plain or of nibbles. */
};

enum { NO_INSTRUCTION = -1 };

/* Indexes of instructions, in the order in which they apply. Each but the last gives its result to one of the
 * others, and to nothing else. Only `main` is always there. */
struct row_pass {
    enum row_loop loop;
    int16_t load, main, multiply, cast, store;
    bool masked; /* Only the plan's softmax uses the result, so the columns that it hides are skipped. */
};

struct row_plan {
    size_t count;
    int softmax; /* The last causal one, or NO_INSTRUCTION. */
    struct row_pass passes[ROW_MAX_INSTRUCTIONS];
};

/* `code` is a valid program, of which this reads only `op`, `type`, the registers, and whether a softmax has
 * a view. `fills[i]` says that instruction i loads a view of one column. */
void host_rows_plan(const struct row_instruction *code, const bool *fills, size_t count,
                    struct row_plan *plan);

/* Whether the program stores just what it reads. It copies bytes if, besides, its two views have its type and
 * one shape, in whole atoms, and the first has one plane. This reads a sum's views only for NO_VIEW. */
static inline bool row_program_may_copy(const struct row_instruction *code, size_t count) {
    if (count != 2 || code[1].op != ROW_STORE || code[0].type == ORK_I4)
        return false; /* A store saturates that. */
    if (code[0].op == ROW_LOAD) return !code[0].broadcast;
    return code[0].op == ROW_SUM && !code[0].flags && code[0].view[1] == NO_VIEW &&
           code[0].view[2] == NO_VIEW;
}

#endif
