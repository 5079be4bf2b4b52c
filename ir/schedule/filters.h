/* How a filter's floats become integers. The passes and the packer share this, so that what a pass proves of
 * a weight holds for the bytes in the blob. */
#ifndef ORK_IR_SCHEDULE_FILTERS_H
#define ORK_IR_SCHEDULE_FILTERS_H

#include "ir/schedule/globals.h"

/* Symmetric, with a scale for each group of channels. Integer data is taken as it is, with scales of 1.
 * Data that has levels of the type already keeps them, and its scales. */
void quantise_filter(const struct weights *weights, int64_t filter, const float *values, int8_t *levels,
                     float *scales);

#endif
