/* Names a case, and runs it if the device can. */
#include "lab/selftest/rk3576/cases.h"
#include "runtime/device.h"

#include <inttypes.h>
#include <math.h>

enum { NAME_SIZE = 256 };

static void name_layer(FILE *name, const struct rk3576_case_layer *layer, bool is_first) {
    fprintf(name, "%s%s%s", rk3576_kind_name(layer->kind), layer->bf16 ? ".bf16" : "",
            layer->looks_up ? ".table" : "");
    if (!is_first) return;
    fprintf(name, " %" PRId64 "x%" PRId64 "x%" PRId64, layer->input.height, layer->input.width,
            layer->input.channels);
    if (layer->filters) fprintf(name, " to %d", layer->filters);
    if (layer->x.size)
        fprintf(name, ", window %dx%d, stride %d", layer->y.size ? layer->y.size : 1, layer->x.size,
                layer->x.stride);
    if (layer->is_band) fputs(", as a band", name);
    static const char *const constants[] = {[RK3576_CASE_USUAL] = "",
                                            [RK3576_CASE_UNIT_STEP] = ", with a step of 1",
                                            [RK3576_CASE_LONG_RELU] = ", with a long shift for ReLU",
                                            [RK3576_CASE_NEGATED] = ", with negative multipliers"};
    fputs(constants[layer->constants], name);
}

static void name_case(const char *group, const struct rk3576_case *item, char text[NAME_SIZE]) {
    FILE *name = fmemopen(text, NAME_SIZE, "w");
    if (!name) {
        snprintf(text, NAME_SIZE, "%s", group);
        return;
    }
    fprintf(name, "%s ", group);
    for (int i = 0; i < item->layer_count; i++) {
        if (i) fputs(", then ", name);
        name_layer(name, &item->layers[i], i == 0);
    }
    if (item->repeats > 1) fprintf(name, ", %d times", item->repeats);
    if (item->cbuf_window) fprintf(name, ", in CBUF window %d", item->cbuf_window);
    if (item->cores > 1) fprintf(name, ", on %d cores", item->cores);
    fclose(name);
}

/* NULL if the device can run the case. */
static const char *obstacle_to(const struct rk3576_case *item, const ork_device *device) {
    for (const struct rk3576_case_layer *layer = item->layers; layer < item->layers + item->layer_count;
         layer++) {
        if (rk3576_pools(layer->kind) && device->lacks & NPU_NEEDS_PPU)
            return "this driver cannot finish a pooling task";
        if (layer->looks_up && device->lacks & NPU_NEEDS_TABLE) return "this driver cannot use a table";
    }
    return NULL;
}

double rk3576_run_case(struct selftest *test, const char *group, struct rk3576_case item, int rounds) {
    char name[NAME_SIZE];
    name_case(group, &item, name);
    if (!announce(test, name)) return NAN;
    const char *obstacle = obstacle_to(&item, test->device);
    if (obstacle) {
        conclude_skipped(test, obstacle);
        return NAN;
    }
    struct trace trace;
    double us = run_built_case(test, name, rk3576_build_case(&item, &trace) ? &trace : NULL, rounds);
    return us > 0 ? us : NAN;
}
