/* Single elements of the dense tensors that the runtime's C interface takes and gives. */
#ifndef ORK_COMPILER_TENSORS_ELEMENTS_H
#define ORK_COMPILER_TENSORS_ELEMENTS_H

#include "base/type.h"

double element_at(ork_type type, const void *bytes, size_t index);
/* A float is rounded once, to nearest. An integer must fit. */
void element_set(ork_type type, void *bytes, size_t index, double value);

#endif
