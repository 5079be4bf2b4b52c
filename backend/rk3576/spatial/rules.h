/* The RK3576's answers about spatial work. ir/chip_spatial.h says what each function does. */
#ifndef ORK_BACKEND_RK3576_SPATIAL_RULES_H
#define ORK_BACKEND_RK3576_SPATIAL_RULES_H

#include "ir/chip_spatial.h"

extern const struct spatial_rules rk3576_spatial_rules;

/* The name of the trace that records a spatial form. */
const char *rk3576_trace_of_spatial_form(const struct form *form);

#endif
