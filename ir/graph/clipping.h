/* The choice of an int4 filter's scale. With so few levels, it pays to clip the largest values a little, so
 * that all of the others are rounded more finely. */
#ifndef ORK_IR_GRAPH_CLIPPING_H
#define ORK_IR_GRAPH_CLIPPING_H

#include <stdint.h>

/* The largest magnitude, and the first value that has it. A NaN is larger than any other. */
float largest_magnitude_of(const float *values, int64_t count);
float extreme_value(const float *values, int64_t count);

/* Of a few scales, the one that gives levels from -8 to 7 the least squared error; the same on every machine.
 * The first that it tries puts the extreme value at level -8. It is not normal if the values have no scale.
 */
float clipping_scale(const float *values, int64_t count);

#endif
