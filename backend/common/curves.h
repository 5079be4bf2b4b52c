/* Any function of one value as a table for spatial work. A task of its own loads each, so a job can have
 * many. */
#ifndef ORK_BACKEND_COMMON_CURVES_H
#define ORK_BACKEND_COMMON_CURVES_H

#include "backend/common/scaling.h"
#include "backend/common/table.h"

/* From an int8's distance to its zero point, at so many `indexes` to a count, to the nearest count of
 * `output`, counted from its lowest. It is exact for any function. */
const struct table *step_curve(struct chip_context *context, const struct activation *curve,
                               struct spatial_number input, struct spatial_number output, int indexes);

/* A table, and what it asks of the stages around it. */
struct curve_fit {
    const struct table *table;
    struct fixed_point converter; /* With the offset, from an entry to a count. */
    int offset;
    struct result_limits limits; /* Of its input. */
};

#define NO_CLOSE_TABLE "no table gives its activation to within a count"

/* From any real value to int8, through the converter. Layers of different scales share a table where it is
 * close enough for each. The table is NULL if none leaves part of a count for the other roundings. */
struct curve_fit smooth_curve(struct chip_context *context, const struct activation *curve,
                              struct spatial_number output);

#endif
