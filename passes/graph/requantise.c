/* quantize(activation(linear(q, w, bias)), scale) in the output stage of the int8 product. BS computes
 * (sum + addend) * multiplier >> shift for each channel, which is the count, or the index into a table of
 * counts. */
#include "passes/graph/requantise.h"

#include "passes/graph/kernel_rows.h"
#include "passes/schedule/tables.h"
#include "passes/schedule/tile_options.h"

#include <math.h>

/* What BRDMA reads for each eight channels. */
struct channel_block {
    int32_t addends[8];
    int16_t weight_offsets[8], multipliers[8];
};

struct channel_scales {
    const struct weights *weights;
    int8_t *levels;
    float *scales;
    double *reach; /* The largest sum that each kernel can give. */
};

static bool measure_kernel(void *user, int64_t kernel, const float *values) {
    struct channel_scales *channels = user;
    quantise_kernel(channels->weights, kernel, values, channels->levels, &channels->scales[kernel]);
    for (int64_t i = 0; i < channels->weights->channels; i++)
        channels->reach[kernel] += 128.0 * fabs((double)channels->levels[i]);
    return true;
}

/* BS's result, in its own units. */
struct units {
    double per_real;  /* In a real value of 1. */
    double reach;     /* Beyond this the result is saturated or flat. */
    double tolerance; /* A small part of a count. */
};

static struct units units_of(const struct table *table, double scale) {
    const double part_of_a_count = 0.25, steepest_activation = 1.13;
    if (!table) return (struct units){1 / scale, 128, part_of_a_count};
    return (struct units){table->gain, TABLE_REACH,
                          part_of_a_count * scale * table->gain / steepest_activation};
}

/* False if 16 bits of multiplier and 32 of addend are too few for this channel. */
static bool encode_channel(double wanted, double bias, double sum_reach, int shift, struct units units,
                           struct channel_block *block, int lane) {
    const double largest_addend = 1 << 30;
    double multiplier = fmax(1, rint(ldexp(wanted, shift))), actual = ldexp(multiplier, -shift);
    double addend = rint(bias / actual);
    double sum_that_matters = wanted > 0 ? fmin(sum_reach, (units.reach + fabs(bias)) / wanted) : 0;
    double error = sum_that_matters * fabs(actual - wanted) + fabs(addend * actual - bias);
    if (!(fabs(addend) <= largest_addend && error <= units.tolerance)) return false;
    block->addends[lane] = (int32_t)addend;
    block->multipliers[lane] = (int16_t)multiplier;
    return true;
}

static bool encode_channels(struct compiler *compiler, struct requantisation *plan, struct units units) {
    enum { MAX_SHIFT = 47, LANES = COUNT_OF(((struct channel_block *)0)->addends) };
    const double most_coarsening = 1.125;
    const struct node *input = plan->product->operands[0], *bias = plan->product->operands[2];
    struct weights *weights = facts_of(plan->product)->weights;
    struct channel_scales channels = {weights, POOL_ARRAY(compiler->pool, int8_t, weights->channels),
                                      POOL_ARRAY(compiler->pool, float, weights->kernels),
                                      POOL_ARRAY(compiler->pool, double, weights->kernels)};
    each_kernel(weights, measure_kernel, &channels);
    double per_sum = (input->quantisation.scale ? input->quantisation.scale : 1) * units.per_real,
           largest = 0;
    for (int64_t n = 0; n < weights->kernels; n++) largest = fmax(largest, channels.scales[n] * per_sum);
    if (!(largest <= INT16_MAX)) return false;
    while (plan->shift < MAX_SHIFT && ldexp(largest, plan->shift + 1) <= INT16_MAX) plan->shift++;

    bool may_rescale = !weights->data->is_integer && !weights->fixed_scales;
    const float *biases = bias ? read_floats(compiler->pool, bias->weight.data) : NULL;
    struct channel_block *blocks =
        POOL_ARRAY(compiler->pool, struct channel_block, weights->padded_kernels / LANES);
    for (int64_t n = 0; n < weights->kernels; n++) {
        /* A kernel of zeros has no scale, but its bias still needs a multiplier. */
        double wanted = channels.scales[n] > 0 ? channels.scales[n] * per_sum : largest;
        double in_units = biases ? biases[n] * units.per_real : 0;
        struct channel_block *block = &blocks[n / LANES];
        if (encode_channel(wanted, in_units, channels.reach[n], plan->shift, units, block, (int)(n % LANES)))
            continue;
        /* A small kernel's multiplier has few bits, so its weights take the next scale up that the multiplier
         * gives exactly, unless that leaves them clearly fewer levels where they matter. */
        double coarser = ldexp(ceil(ldexp(wanted, plan->shift)), -plan->shift);
        bool keeps_levels =
            coarser <= most_coarsening * wanted || channels.reach[n] * wanted <= units.tolerance;
        channels.scales[n] = (float)(coarser / per_sum);
        if (!may_rescale || !keeps_levels ||
            !encode_channel(coarser, in_units, channels.reach[n], plan->shift, units, block,
                            (int)(n % LANES)))
            return false;
    }
    weights->fixed_scales = channels.scales;
    plan->channels =
        new_storage(compiler, ARENA_WEIGHTS, weights->padded_kernels / LANES * (int64_t)sizeof *blocks,
                    plan->product->span);
    plan->channels->literal = blocks;
    return true;
}

/* The whole sum must come from one task, in integers, with one scale for each channel. */
static bool suits_output_stage(struct compiler *compiler, const struct node *product) {
    if (product->op != OP_LINEAR || facts_of(product)->uses != 1) return false;
    const struct node *input = product->operands[0], *bias = product->operands[2];
    const struct weights *weights = facts_of(product)->weights;
    if (type_is_float(input->type) || node_is_state(input) || (bias && bias->op != OP_WEIGHT)) return false;
    return weights->precision == RK3588_INT8 && weights_group_count(weights) == 1 &&
           can_finish_sums(compiler, RK3588_INT8, shape_columns(&input->shape));
}

void plan_requantisation(struct compiler *compiler, const struct node *quantize) {
    struct requantisation plan = {.product = quantize->operands[0]};
    if (plan.product->op == OP_RELU || is_table_function(plan.product->op)) {
        plan.activation = plan.product;
        plan.product = plan.activation->operands[0];
        if (facts_of(plan.activation)->uses != 1) return;
    }
    if (!suits_output_stage(compiler, plan.product)) return;
    if (plan.activation && plan.activation->op != OP_RELU) {
        plan.table = requantising_table(compiler->pool, plan.activation->op, quantize->quantisation.scale);
        if (!plan.table) return;
    }
    if (!encode_channels(compiler, &plan, units_of(plan.table, quantize->quantisation.scale))) return;
    facts_of(plan.product)->absorbed = true;
    if (plan.activation) facts_of(plan.activation)->absorbed = true;
    facts_of(quantize)->requantisation =
        memcpy(POOL_NEW(compiler->pool, struct requantisation), &plan, sizeof plan);
}
