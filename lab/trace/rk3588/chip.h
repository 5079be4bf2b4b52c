/* The RK3588, for ork-trace. */
#ifndef ORK_LAB_TRACE_RK3588_CHIP_H
#define ORK_LAB_TRACE_RK3588_CHIP_H

#include "lab/trace/chip.h"

extern const struct trace_chip rk3588_trace_chip;

#endif
