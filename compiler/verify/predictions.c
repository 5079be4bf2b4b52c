#include "compiler/verify/predictions.h"

#include <math.h>

/* The first, if several are equal. */
static int64_t best_token(const float *logits, int64_t count) {
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++)
        if (logits[i] > logits[best]) best = i;
    return best;
}

/* What each logit exceeds the logarithm of its probability by. NaN if a logit is NaN or plus infinity, or if
 * all are minus infinity. */
static double log_sum_exp(const float *logits, int64_t count, double largest) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += exp(logits[i] - largest);
    return largest + log(sum);
}

const char *predictions_add(struct predictions *sums, const float *logits, const float *reference,
                            int64_t count, int32_t answer) {
    int64_t best = best_token(logits, count);
    int64_t reference_best = best_token(reference, count);
    double offset = log_sum_exp(logits, count, logits[best]);
    double reference_offset = log_sum_exp(reference, count, reference[reference_best]);
    if (isnan(reference_offset)) return "the reference's";

    double divergence = 0;
    for (int64_t i = 0; i < count; i++) {
        double wanted = reference[i] - reference_offset;
        double probability = exp(wanted);
        /* A token that the reference rules out costs nothing, whatever the blob gives it. */
        if (probability > 0) divergence += probability * (wanted - (logits[i] - offset));
    }
    if (!isfinite(divergence)) return "the blob's";

    sums->count++;
    sums->same_best += best == reference_best;
    sums->surprise += offset - logits[answer];
    sums->reference_surprise += reference_offset - reference[answer];
    sums->divergence += fmax(divergence, 0); /* Only rounding can take it below. */
    return NULL;
}

void describe_predictions(const struct predictions *sums, json_t *figures) {
    double count = (double)sums->count;
    json_put_integer(figures, "tokens", sums->count);
    json_put_real(figures, "perplexity", exp(sums->surprise / count));
    json_put_real(figures, "reference_perplexity", exp(sums->reference_surprise / count));
    json_put_real(figures, "kl_divergence", sums->divergence / count);
    json_put_real(figures, "top1_agreement", (double)sums->same_best / count);
}
