/* The RK3576, for ork-trace. */
#ifndef ORK_LAB_TRACE_RK3576_CHIP_H
#define ORK_LAB_TRACE_RK3576_CHIP_H

#include "lab/trace/chip.h"

extern const struct trace_chip rk3576_trace_chip;

#endif
