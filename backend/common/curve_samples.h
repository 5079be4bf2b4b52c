/* What a chip needs of curves.c to make a kind of table of its own. */
#ifndef ORK_BACKEND_COMMON_CURVE_SAMPLES_H
#define ORK_BACKEND_COMMON_CURVE_SAMPLES_H

#include "backend/common/curves.h"

/* A table covers the inputs from -2^power to 2^power. */
enum { WIDEST_POWER = 12 };
struct dpu_table table_of_range(int power);

/* A curve at a table's entries. */
struct curve_samples {
    double values[2][HALF_TABLE_ENTRIES];
    double lowest[2], highest[2];
};

void sample_curve(const struct activation *curve, const struct dpu_table *table,
                  struct curve_samples *samples);

/* Where an input can pass a table's ends, the last entries are made equal. That shows a reader of the words,
 * and the simulator, that the curve is meant to stop there. */
void level_off(struct dpu_table *table);

/* A table beside its curve. Results saturate at `low` and `high`, and no input is beyond `bound`. */
struct curve_check {
    const struct activation *curve;
    double low, high, bound;
    double give_up;         /* An error past this ends the check. */
    double error, steepest; /* In real values. */
};

struct curve_check compare_with_curve(struct curve_check check, const struct dpu_table *table);

/* A recent table with that encoding, or else a new one. */
const struct table *keep_table(struct chip_context *context, const struct activation *curve,
                               const struct dpu_table *encoding);

#endif
