/* The steps of calibration, in their order. One that gives false or NULL has said why. */
#ifndef ORK_COMPILER_CALIBRATE_STEPS_H
#define ORK_COMPILER_CALIBRATE_STEPS_H

#include "compiler/calibrate/product_weights.h"
#include "compiler/calibrate/run.h"

/* bits.c. Makes every weight whose type --bits chooses i4, or refuses if `bits` cannot be met. */
bool declare_fewest_bits(struct graph *graph, double bits, struct diag *diag);

/* statistics.c. By node id, as `struct calibration_hooks` describes it. */
const float *const *measure_channels(const struct graph *graph, const struct samples *samples,
                                     const struct run_context *context);

/* Each sets the `loss` of every chosen weight: trials.c by running the samples with that weight alone in i4,
 * and estimate.c from the weights and the graph. */
bool can_try_each_weight(const struct graph *graph, const struct product_weights *weights);
bool try_each_weight(const struct graph *graph, const struct product_weights *weights,
                     const struct samples *samples, const struct run_context *context);
void estimate_losses(const struct graph *graph, const struct product_weights *weights);

/* bits.c. Whether the average leaves room for some of the chosen weights to be i8, but not for all. */
bool bits_leave_a_choice(const struct product_weights *weights, double bits);
/* Makes those weights i8 that save the most loss for their size, as far as the average allows. */
void spend_bits(const struct product_weights *weights, double bits);

/* rounding.c. Gives each weight that takes calibration its levels and scales. */
bool round_weights(const struct graph *graph, const struct product_weights *weights,
                   const struct samples *samples, const struct run_context *context);

#endif
