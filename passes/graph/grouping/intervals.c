/* A chip that leaves no sums can still give the host a convolution's results, if they are soon quantised.
 * Each of a few kernels rounds them to the 256 levels of one *interval*, and saturates outside it. The
 * intervals lie end to end, so the host has only to add the kernels' results up. */
#include "passes/graph/grouping/draft.h"

#include <math.h>

/* In counts of the quantised value: what a curve may still do outside all intervals, and in half a level. */
static const double most_change_outside = 0.5, most_change_in_half_a_level = 0.75;

/* An interval that is too coarse is narrowed by this factor, at most so often. */
static const double narrowing = 0.75;
enum { MOST_NARROWINGS = 64 };

/* A curve's ends are looked for at so many places in each power of two, on both sides of 0. */
enum { PLACES_IN_POWER = 16, LEAST_POWER = -30, LAST_PLACE = 70 * PLACES_IN_POWER };

static double value_of_place(int place) {
    if (place == 0) return 0;
    int steps = (place < 0 ? -place : place) - 1;
    double fraction = 1 + (double)(steps % PLACES_IN_POWER) / PLACES_IN_POWER;
    return copysign(ldexp(fraction, LEAST_POWER + steps / PLACES_IN_POWER), place);
}

static double counts_at(const struct rounded_curve *curve, double x) {
    double value = activation_value(&curve->activation, x);
    return isnan(value) ? value : fmin(fmax(value, curve->low), curve->high) / curve->step;
}

/* How far the curve stays flat, from one end of the places on. */
static double end_of_flat(const struct rounded_curve *curve, int end) {
    int inwards = end < 0 ? 1 : -1;
    double least = counts_at(curve, value_of_place(end)), most = least;
    int place = end;
    for (; place != -end; place += inwards) {
        double next = counts_at(curve, value_of_place(place + inwards));
        least = fmin(least, next);
        most = fmax(most, next);
        if (isnan(next) || most - least > most_change_outside) break;
    }
    return value_of_place(place);
}

static bool is_fine_enough(const struct rounded_curve *curve, double start, double step) {
    double last = counts_at(curve, start);
    for (int half_level = 1; half_level <= 2 * UINT8_MAX; half_level++) {
        double next = counts_at(curve, start + half_level * step / 2);
        if (!(fabs(next - last) <= most_change_in_half_a_level)) return false;
        last = next;
    }
    return true;
}

/* Each interval is as wide as it can be. There are none if too many would be needed. */
static struct interval_steps choose_intervals(const struct rounded_curve *curve) {
    struct interval_steps found = {.lowest = (float)end_of_flat(curve, -LAST_PLACE)};
    double start = found.lowest, end = end_of_flat(curve, LAST_PLACE);
    while (start < end && found.count < MOST_INTERVALS) {
        float step = (float)((end - start) / UINT8_MAX);
        int narrowings = 0;
        for (; narrowings < MOST_NARROWINGS && !is_fine_enough(curve, start, step); narrowings++)
            step = (float)(step * narrowing);
        if (narrowings == MOST_NARROWINGS || !isnormal(step)) break;
        found.steps[found.count++] = step;
        if (!narrowings) return found;
        start += (double)step * UINT8_MAX;
    }
    return (struct interval_steps){0};
}

static int uses_by_links(const struct node *node, struct links links) {
    int uses = 0;
    for (int link = 0; link < links.count; link++)
        for (int i = OPERAND_X; i <= OPERAND_Y; i++) uses += links.nodes[link]->operands[i] == node;
    return uses;
}

bool are_private_links(const struct grouper *grouper, struct links links) {
    for (int i = 1; i <= links.count; i++) {
        const struct node *node = i < links.count ? links.nodes[i] : links.source;
        if (uses_by_links(node, links) != grouper->compiler->uses[node->id]) return false;
    }
    return true;
}

bool may_need_intervals(const struct grouper *grouper, struct links links) {
    return !grouper->compiler->chip->spatial->leaves_sums && links.source->op == OP_CONV &&
           are_private_links(grouper, links);
}

void offer_intervals(struct grouper *grouper, const struct node *conv, const struct rounded_curve *curve) {
    struct interval_steps *steps = POOL_NEW(&grouper->scratch, struct interval_steps);
    *steps = choose_intervals(curve);
    if (steps->count) grouper->intervals[conv->id] = steps;
}

bool take_intervals(struct group_draft *draft) {
    struct grouper *grouper = draft->grouper;
    const struct interval_steps *intervals = grouper->intervals[draft->result->id];
    if (!intervals) return false;

    struct core core = spatial_core(grouper, draft->result);
    struct spatial_request request = core.request;
    float *biases = POOL_ARRAY(&grouper->scratch, float, request.shape.output.channels);
    request.biases = biases;
    double start = intervals->lowest;
    for (int i = 0; i < intervals->count; i++) {
        for (int64_t filter = 0; filter < request.shape.output.channels; filter++)
            biases[filter] = (float)((core.request.biases ? core.request.biases[filter] : 0) - start);
        struct result_interval interval = {.step = intervals->steps[i]};
        request.output = (struct spatial_number){ORK_I8, interval.step, INT8_MIN};
        if (!plan_work(grouper, &request, &interval.planned)) return false;
        VEC_PUSH(grouper->compiler->pool, &draft->group.intervals, interval);
        start += (double)interval.step * UINT8_MAX;
    }
    draft->group.lowest = intervals->lowest;
    draft->group.last = draft->group.intervals.items[0].planned;
    note_core(draft, &core, (struct links){.source = draft->result});
    return true;
}
