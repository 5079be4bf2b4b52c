/* Any function of one fp16 value as a table. */
#include "backend/common/curve_samples.h"
#include "backend/rk3588/spatial/stages.h"
#include "backend/rk3588/table.h"
#include "base/half.h"

/* A narrower table would need a gain past fp16. */
enum { NARROWEST_FLOAT_POWER = -1 };
enum { LARGEST_FLOAT_SHIFT = 15 };

static const double largest_relative_error = 0.003;

/* Each half is kept to the side of 0 where most of it lies, so a curve that crosses 0 elsewhere compares
 * badly. False if its values are too large for any table. */
static bool make_float_table(const struct activation *curve, int power, struct dpu_table *table) {
    *table = table_of_range(power);
    table->addend = -0.0f;
    struct curve_samples samples;
    sample_curve(curve, table, &samples);
    double lowest = fmin(0, fmin(samples.lowest[0], samples.lowest[1]));
    double span = fmax(0, fmax(samples.highest[0], samples.highest[1])) - lowest;
    if (!(span <= INT16_MAX)) return false;

    table->shift = LARGEST_FLOAT_SHIFT;
    while (ldexp(span, table->shift) > INT16_MAX + 1) table->shift--;
    table->level = ldexp(1, -table->shift);
    table->offset = lowest < 0 ? (int)fmin(rint(lowest / table->level), -1) : 1;
    for (int half = 0; half < 2; half++) {
        bool is_negative = -samples.lowest[half] > samples.highest[half];
        for (int entry = 0; entry < HALF_TABLE_ENTRIES; entry++)
            table->entries[half][entry] = float_entry(table, samples.values[half][entry], is_negative);
    }
    return true;
}

const struct table *rk3588_float_curve(struct chip_context *context, const struct activation *curve) {
    /* A clamp comes without a range. An input is presumed to be no larger than 1 as a rule, since too high an
     * estimate would excuse a coarse table. */
    double bound = curve->bound > 0 ? fmin(curve->bound, F16_MAX) : F16_MAX;
    double typical = fmin(curve->typical > 0 ? curve->typical : 1, fmin(bound, 1));
    double typical_result =
        fmax(fabs(activation_value(curve, typical)), fabs(activation_value(curve, -typical)));
    struct curve_check best = {curve, -INFINITY, INFINITY, bound,
                               .give_up = largest_relative_error * typical_result};

    struct dpu_table chosen = {0}, trial;
    for (int power = NARROWEST_FLOAT_POWER; power <= WIDEST_POWER; power++) {
        if (!make_float_table(curve, power, &trial)) break;
        if (ldexp(1, power) < bound) level_off(&trial);
        double error = compare_with_curve(best, &trial).error;
        if (error < best.give_up) {
            best.give_up = error;
            chosen = trial;
        } else if (chosen.loaded_apart) {
            break;
        }
    }
    return chosen.loaded_apart ? keep_table(context, curve, &chosen) : NULL;
}
