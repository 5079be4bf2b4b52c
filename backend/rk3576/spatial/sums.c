/* None of this chip's forms has a second input, so a sum is a 1x1 convolution over the channels of
 * both maps. Its weights are two diagonals, whose levels have nearly the ratio of the maps' scales. */
#include "backend/common/int8_filters.h"
#include "backend/rk3576/spatial/stages.h"

/* In counts. Levels that need a zero point are tried only if those within int8 are further off. */
static const double negligible_error = 0.05;

/* The level of the map with the larger scale is exact. */
struct level_pair {
    int larger, smaller;
    double unit;
    double lost; /* For each count of the map with the smaller scale. */
};

/* Of equally near pairs it takes the largest, which has the finest addend. */
static struct level_pair nearest_levels(double larger_scale, double smaller_scale, int most, bool subtracts) {
    struct level_pair best = {.lost = INFINITY};
    for (int larger = most; larger > 0; larger--) {
        double unit = larger_scale / larger;
        int smaller = (int)rint(smaller_scale / unit);
        /* A filter's levels and 0 span at most 256 values. */
        if (subtracts && larger + smaller > UINT8_MAX) continue;
        struct level_pair pair = {larger, smaller, unit, smaller_scale - smaller * unit};
        if (fabs(pair.lost) < fabs(best.lost) - larger_scale * 1e-9) best = pair;
    }
    return best;
}

double rk3576_choose_diagonals(const struct spatial_request *request, struct rk3576_diagonal *diagonal) {
    bool subtracts = request->combination == FORM_SUBTRACT;
    bool input_is_larger = request->input.scale >= request->operand.scale;
    struct spatial_number larger = input_is_larger ? request->input : request->operand;
    struct spatial_number smaller = input_is_larger ? request->operand : request->input;
    double count = request->output.scale, span = counts_from_zero(smaller);

    struct level_pair pair = nearest_levels(larger.scale, smaller.scale, INT8_MAX, subtracts);
    if (fabs(pair.lost) * span > negligible_error * count)
        pair = nearest_levels(larger.scale, smaller.scale, UINT8_MAX, subtracts);
    int input_level = input_is_larger ? pair.larger : pair.smaller;
    int operand_level = (input_is_larger ? pair.smaller : pair.larger) * (subtracts ? -1 : 1);
    int32_t addend = -input_level * request->input.zero_point - operand_level * request->operand.zero_point;
    *diagonal = (struct rk3576_diagonal){input_level, operand_level, addend};
    if (fabs(pair.lost) * span <= ALL_ERRORS * count) return pair.unit;

    /* Most values lie near the zero point, so the sum is exact there if it can be. To be exact in the middle
     * of the range instead can halve the worst error. */
    double middle = (INT8_MIN + INT8_MAX) / 2.0 - smaller.zero_point;
    double sign = subtracts && input_is_larger ? -1 : 1;
    diagonal->addend += (int32_t)rint(sign * pair.lost * middle / pair.unit);
    return fabs(pair.lost) * UINT8_MAX / 2 + pair.unit / 2 <= ALL_ERRORS * count ? pair.unit : 0;
}
