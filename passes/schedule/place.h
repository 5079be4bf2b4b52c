/* What the place pass shares with the lowering that carries out its choices. */
#ifndef ORK_PASSES_SCHEDULE_PLACE_H
#define ORK_PASSES_SCHEDULE_PLACE_H

#include "passes/compiler.h"

/* The stage that computes an element-wise node from its operand `main`; the caller adds any other operand's
 * buffer. False if the NPU has none that the options allow. */
bool elementwise_stage(struct compiler *compiler, const struct node *node, int main, struct stage *stage);

/* What such a stage takes in place of a second operand that is a number, or of none. */
double stage_number(const struct node *node, int main);

/* Whether a SUM or a MEAN on the NPU ends there. Otherwise the host adds its slices, which could overflow in
 * fp16. */
bool sums_in_one_slice(struct compiler *compiler, const struct node *sum);

/* Whether a MATMUL has a right side for each matrix on its left. */
bool is_batched(const struct node *matmul);

/* A causal attention's keys grow with its position, so it gets a version on the NPU for each of several key
 * counts. This is the count after `keys`; it ends at all of them. */
int64_t next_key_count(const struct node *attention, const struct schedule *schedule, int64_t keys);

void place_attention(struct compiler *compiler, const struct schedule *schedule, const struct node *node,
                     struct placement *placement);

/* A submit of `work` shared evenly by the cores, without the submit's own cost. */
double spread_work_us(const struct compiler *compiler, struct task_work work, int64_t tasks);

#endif
