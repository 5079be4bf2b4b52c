/* quantize(activation(linear(q, w, bias)), scale) in the DPU, behind the int8 convolution. BS computes
 * (sum + addend) * multiplier >> shift for each filter, which is the count, or the index into a table of
 * counts. */
#ifndef ORK_BACKEND_COMMON_REQUANTISE_H
#define ORK_BACKEND_COMMON_REQUANTISE_H

#include "backend/common/scaling.h"

enum { LARGEST_INT8_MAGNITUDE = 128 };

/* As `plan_requantisation` of a chip. The records are `struct filter_record`s, with zeros for the filters
 * that only fill a group. `lowest` gets the least result that BS can give. */
bool requantise_product(struct chip_context *context, const struct requantisation_request *request,
                        struct requantisation_answer *answer, double *lowest);

#endif
