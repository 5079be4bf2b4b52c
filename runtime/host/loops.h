/* The fused loops of ROUTINE_ROWS; rows_plan.h says which instructions each stands for. All but the softmax
 * need columns in whole lines. Each operand has a stride of its own, since it may lie in a view, and a sink
 * may be an operand's register.
 *
 * One that returns false has met a case that it leaves to the interpreter, and has changed no operand. */
#ifndef ORK_RUNTIME_HOST_LOOPS_H
#define ORK_RUNTIME_HOST_LOOPS_H

#include "runtime/host/lines.h"
#include "runtime/host/rows.h"

INLINE struct sink sink_of(struct block block, enum sink_kind kind) {
    return (struct sink){(uint8_t *)block.slots, block.stride * sizeof(slot), kind};
}

/* A sink's columns as equal strips of whole heads, each `bytes` after the last. There may be just one. */
struct sink_strips {
    size_t columns, bytes;
};

/* `factors` has one for each row. The step's result may be overwritten. */
bool host_loop_dequantise(struct sink to, const struct tile_step *sum, const float *factors);
/* A sum of i32 planes that stays an i32, into the step's result. */
bool host_loop_add_words(const struct tile_step *sum);
void host_loop_scale(struct sink to, struct block from, const float *factors);
void host_loop_combine(struct sink to, const struct tile_step *step);
/* `gate.slots` is NULL if nothing multiplies the activation. */
void host_loop_activate(struct sink to, const struct tile_step *step, struct block gate);
bool host_loop_norm(struct sink to, const struct tile_step *step);
bool host_loop_rope(struct sink to, struct sink_strips strips, const struct tile_step *step);
void host_loop_softmax(struct sink to, const struct tile_step *step);
bool host_loop_quantise(const struct tile_step *step, const struct tile_step *store);

#endif
