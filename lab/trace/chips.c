/* The chips whose traces can be run and shown. */
#include "lab/trace/rk3588/trace.h"

const struct trace_chip *trace_default_chip(void) {
    return &rk3588_trace_chip;
}
