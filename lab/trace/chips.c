/* The chips whose traces can be run and shown. */
#include "base/numbers.h"
#include "lab/trace/rk3576/chip.h"
#include "lab/trace/rk3588/chip.h"

#include <string.h>

static const struct trace_chip *const chips[] = {&rk3588_trace_chip, &rk3576_trace_chip};

const struct trace_chip *trace_find_chip(const char *name) {
    for (size_t i = 0; i < COUNT_OF(chips); i++)
        if (strcmp(name, chips[i]->name) == 0) return chips[i];
    return NULL;
}

const struct trace_chip *trace_default_chip(void) {
    return &rk3588_trace_chip;
}
