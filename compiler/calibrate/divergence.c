#include "compiler/calibrate/divergence.h"

#include <math.h>
#include <string.h>

/* The likeliest tokens hold nearly all of the probability. Looking only at them spares each branch the
 * largest product of the model. */
enum { LIKELY_TOKENS = 64 };

struct likely_tokens {
    int64_t count;
    int64_t ids[LIKELY_TOKENS]; /* The likeliest first. */
    double chances[LIKELY_TOKENS];
};

static struct likely_tokens find_likely_tokens(const float *logits, int64_t vocabulary) {
    struct likely_tokens likely = {0};
    for (int64_t id = 0; id < vocabulary; id++) {
        int64_t place = likely.count;
        for (; place > 0 && logits[id] > logits[likely.ids[place - 1]]; place--)
            if (place < LIKELY_TOKENS) likely.ids[place] = likely.ids[place - 1];
        if (place < LIKELY_TOKENS) likely.ids[place] = id;
        likely.count = min_i64(likely.count + 1, LIKELY_TOKENS);
    }
    double sum = 0;
    for (int64_t i = 0; i < likely.count; i++) {
        likely.chances[i] = exp((double)logits[likely.ids[i]] - logits[likely.ids[0]]);
        sum += likely.chances[i];
    }
    for (int64_t i = 0; i < likely.count; i++) likely.chances[i] /= sum;
    return likely;
}

/* Half the variance of the changes to the logits, which is the divergence if they are small. */
static double divergence_of(const struct likely_tokens *likely, const float *changes) {
    double mean = 0;
    double variance = 0;
    for (int64_t i = 0; i < likely->count; i++) mean += likely->chances[i] * changes[i];
    for (int64_t i = 0; i < likely->count; i++)
        variance += likely->chances[i] * (changes[i] - mean) * (changes[i] - mean);
    return variance / 2;
}

static void compare_logits(struct pool *pool, const struct sample_run *base,
                           struct sample_run *const *branches, size_t count, double *divergences) {
    const struct node *projection = base->walk->projection;
    const struct node *left = projection->operands[PRODUCT_LEFT];
    const struct node *output = projection;
    VEC_EACH (candidate, &base->walk->graph->outputs)
        if (strcmp(candidate.name, "logits") == 0) output = candidate.value;
    struct matrix logits = run_rows(base, output);
    struct matrix rows = run_rows(base, left);
    /* Broadcasting may have given the output another shape. */
    if (logits.rows != rows.rows || logits.columns != run_rows(base, projection).columns) return;

    int64_t channels = rows.columns;
    float *filters = POOL_ARRAY(pool, float, LIKELY_TOKENS *channels);
    float *difference = POOL_ARRAY(pool, float, channels);
    for (int64_t row = 0; row < rows.rows; row++) {
        struct likely_tokens likely = find_likely_tokens(logits.values + row * logits.stride, logits.columns);
        for (int64_t i = 0; i < likely.count; i++)
            data_read_filters(projection->operands[PRODUCT_RIGHT]->weight.data,
                              projection->product.right_is_kn, likely.ids[i], 1, filters + i * channels);
        for (size_t branch = 0; branch < count; branch++) {
            if (!branches[branch]) continue;
            const float *changed = run_rows(branches[branch], left).values + row * channels;
            for (int64_t i = 0; i < channels; i++)
                difference[i] = changed[i] - rows.values[row * channels + i];
            float changes[LIKELY_TOKENS];
            blas_multiply(base->walk->context.blas, 1, matrix_of(difference, 1, channels),
                          matrix_transposed(matrix_of(filters, likely.count, channels)), 0,
                          matrix_of(changes, 1, likely.count));
            divergences[branch] += divergence_of(&likely, changes) / (double)rows.rows;
        }
    }
}

static double relative_squared_error(struct matrix wanted, const float *got) {
    double errors = 0;
    double squares = 0;
    for (int64_t i = 0; i < wanted.rows * wanted.columns; i++) {
        double value = wanted.values[i];
        if (!isfinite(value)) continue;
        errors += (got[i] - value) * (got[i] - value);
        squares += value * value;
    }
    return squares > 0 ? errors / squares : 0;
}

const double *measure_divergences(struct pool *pool, const struct sample_run *base,
                                  struct sample_run *const *branches, size_t count) {
    double *divergences = POOL_ARRAY(pool, double, count);
    if (base->walk->projection) {
        compare_logits(pool, base, branches, count, divergences);
        return divergences;
    }
    VEC_EACH (output, &base->walk->graph->outputs) {
        if (!type_is_float(output.value->type)) continue;
        for (size_t i = 0; i < count; i++)
            if (branches[i])
                divergences[i] += relative_squared_error(run_rows(base, output.value),
                                                         run_rows(branches[i], output.value).values);
    }
    return divergences;
}
