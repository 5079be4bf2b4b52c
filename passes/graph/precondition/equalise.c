/* Chooses a scale for each channel of a group.
 *
 * A rotation leaves no outliers, so a row's rounding error is in proportion to the row's length. Then the
 * error of a product, from its inputs and from its weights alike, has a power in proportion to
 * sum(x / s^2) * sum(w * s^2), for the powers x and w and the scale s of each channel. That is least when
 * s^4 = x / w. */
#include "passes/graph/precondition/preconditioner.h"

#include <math.h>
#include <stdlib.h>

/* Either way from the median. It only keeps a channel with no power from an infinite scale. */
static const double most_scale = 0x1p16;
/* Of the mean part in a product: what any channel is taken to have at least. */
static const double least_part = 0.1;
static const double share_beside_probes = 1, share_beside_measurements = 0.1;

static int compare_doubles(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

/* Of the ratios that are neither 0 nor infinite; 1 if there are none. */
static double median_ratio(const double *above, const double *below, int64_t channels) {
    struct pool scratch = {0};
    double *ratios = POOL_ARRAY(&scratch, double, channels);
    size_t count = 0;
    for (int64_t k = 0; k < channels; k++)
        if (isnormal(above[k] / below[k])) ratios[count++] = above[k] / below[k];
    qsort(ratios, count, sizeof *ratios, compare_doubles);
    double median = count ? ratios[count / 2] : 1;
    pool_free(&scratch);
    return median;
}

/* Samples may leave a channel silent that is not always so. A share of the earlier guess covers that. */
static void take_samples(struct product_group *group, const double *sampled, double share) {
    share *= median_ratio(sampled, group->input_powers, group->channels);
    for (int64_t k = 0; k < group->channels; k++)
        group->input_powers[k] = sampled[k] + share * group->input_powers[k];
}

static void take_measurements(struct pool *pool, struct product_group *group,
                              const float *const *channel_rms) {
    double *measured = POOL_ARRAY(pool, double, group->channels);
    VEC_EACH (product, &group->products) {
        const float *rms = channel_rms[product->operands[PRODUCT_LEFT]->id];
        for (int64_t k = 0; rms && k < group->channels; k++) measured[k] += (double)rms[k] * rms[k];
    }
    take_samples(group, measured, share_beside_measurements);
}

/* An `embed` needs every channel of its table, even one that the products' inputs leave silent. So it counts
 * as one more product, whose input is like the table's own rows. */
static void count_embed(struct product_group *group) {
    double share = median_ratio(group->input_powers, group->weight_powers, group->channels);
    for (int64_t k = 0; k < group->channels; k++) group->input_powers[k] += share * group->weight_powers[k];
}

void settle_powers(struct preconditioner *pass, const float *const *channel_rms) {
    VEC_EACH (group, &pass->groups) {
        take_samples(group, group->probe_powers, share_beside_probes);
        if (channel_rms) take_measurements(pass->scratch, group, channel_rms);
        if (group->has_table) count_embed(group);
    }
}

/* The estimate can be far out, as when a source takes an input's mean away. A channel that is wrongly taken
 * for a quiet one would be magnified, and drown the rest. A channel's *part* in a product is sqrt(x * w).
 * With a floor under that, the error's power is at most 1 + least_part times the least if the estimate is
 * right, and 1 + 1 / least_part times that of even channels however wrong it is. */
static const double *cautious_powers(struct pool *pool, const struct product_group *group) {
    double lowest = 0;
    for (int64_t k = 0; k < group->channels; k++)
        lowest += sqrt(group->input_powers[k] * group->weight_powers[k]);
    lowest *= least_part / (double)group->channels;
    double *powers = POOL_ARRAY(pool, double, group->channels);
    for (int64_t k = 0; k < group->channels; k++)
        powers[k] = fmax(group->input_powers[k], lowest * lowest / group->weight_powers[k]);
    return powers;
}

const float *equalising_scales(const struct preconditioner *pass, const struct product_group *group) {
    /* The estimate of a norm has a floor of its own. */
    const double *input_powers =
        group->has_raw_input ? cautious_powers(pass->scratch, group) : group->input_powers;
    double median = median_ratio(input_powers, group->weight_powers, group->channels);
    float *scales = POOL_ARRAY(pass->scratch, float, group->channels);
    for (int64_t k = 0; k < group->channels; k++) {
        double scale = sqrt(sqrt(input_powers[k] / group->weight_powers[k] / median));
        scales[k] = isnan(scale) ? 1 : (float)fmin(fmax(scale, 1 / most_scale), most_scale);
    }
    return scales;
}

double excess_error(const struct product_group *group, const float *scales) {
    double inputs = 0, weights = 0, least = 0;
    for (int64_t k = 0; k < group->channels; k++) {
        double square = (double)scales[k] * scales[k];
        if (square > 0) inputs += group->input_powers[k] / square;
        weights += group->weight_powers[k] * square;
        least += sqrt(group->input_powers[k] * group->weight_powers[k]);
    }
    return least > 0 ? inputs * weights / (least * least) : 1;
}
