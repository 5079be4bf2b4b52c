/* Figures for a blob's predictions of tokens, beside those of the reference. */
#ifndef ORK_COMPILER_VERIFY_PREDICTIONS_H
#define ORK_COMPILER_VERIFY_PREDICTIONS_H

#include "base/json.h"

/* Sums over all the predictions, in nats. It starts zeroed. */
struct predictions {
    int64_t count;
    int64_t same_best;
    double surprise;
    double reference_surprise;
    double divergence;
};

/* Adds two rows of `count` logits, which both predict `answer`. If one of them gives no probabilities, this
 * adds nothing and returns whose it is, as "the blob's"; otherwise NULL. */
const char *predictions_add(struct predictions *sums, const float *logits, const float *reference,
                            int64_t count, int32_t answer);

/* Puts the means into a JSON object. There must be some prediction. */
void describe_predictions(const struct predictions *sums, json_t *figures);

#endif
