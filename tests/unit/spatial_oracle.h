/* Runs planned spatial work on the simulator, and measures it against its request in exact arithmetic. */
#ifndef ORK_TESTS_UNIT_SPATIAL_ORACLE_H
#define ORK_TESTS_UNIT_SPATIAL_ORACLE_H

#include "backend/rk3588/spatial/filters.h"
#include "base/half.h"
#include "lab/selftest/rk3588/spatial_build.h"
#include "tests/unit/unit.h"

#include <string.h>

struct oracle {
    const struct spatial_request *request;
    const struct trace *trace;
    const float *weights;
};

static double real_at(const uint8_t *bytes, int64_t index, struct spatial_number number) {
    if (number.type == ORK_I8) return ((int8_t)bytes[index] - number.zero_point) * number.scale;
    uint16_t half;
    memcpy(&half, bytes + index * sizeof half, sizeof half);
    return f16_to_float(half);
}

/* The input place that a tap of an output place reads, or -1. */
static int64_t place_read(const struct spatial_shape *shape, struct window_axis axis, int64_t size,
                          int64_t output, int tap) {
    if (shape->operation == SPATIAL_UPSAMPLE) return output / axis.stride;
    int64_t place = output * axis.stride + (int64_t)tap * axis.dilation - axis.pad_before;
    if (shape->transposed) {
        place = output + axis.pad_before - tap;
        place = place % axis.stride ? -1 : place / axis.stride;
    }
    return place >= 0 && place < size ? place : -1;
}

static double input_at(const struct oracle *oracle, int64_t row, int64_t column, int64_t channel) {
    const struct spatial_shape *shape = &oracle->request->shape;
    int64_t index = shape->from_image
                        ? (row * shape->input.width + column) * shape->input.channels + channel
                        : rk3588_case_map_index(shape->input, shape->type, row, column, channel);
    return real_at(oracle->trace->buffers[INPUT].bytes, index, oracle->request->input);
}

static double tap_value(const struct oracle *oracle, int64_t row, int64_t column, int64_t channel,
                        int64_t tap) {
    const struct spatial_shape *shape = &oracle->request->shape;
    if (!oracle->weights) return input_at(oracle, row, column, channel);
    const float *filter = oracle->weights + channel * filter_elements(shape);
    if (!spatial_mixes_channels(shape)) return input_at(oracle, row, column, channel) * filter[tap];
    double sum = 0;
    for (int64_t i = 0; i < shape->input.channels; i++)
        sum += input_at(oracle, row, column, i) * filter[tap * shape->input.channels + i];
    return sum;
}

static double window_value(const struct oracle *oracle, int64_t row, int64_t column, int64_t channel) {
    const struct spatial_shape *shape = &oracle->request->shape;
    const struct window *window = &shape->window;
    double sum = 0, largest = -INFINITY;
    for (int tap = 0; tap < window_taps(window); tap++) {
        int64_t y = place_read(shape, window->y, shape->input.height, row, tap / window->x.size);
        int64_t x = place_read(shape, window->x, shape->input.width, column, tap % window->x.size);
        if (y < 0 || x < 0) continue;
        double value = tap_value(oracle, y, x, channel, tap);
        sum += value;
        largest = fmax(largest, value);
    }
    if (shape->operation == SPATIAL_MAX_POOL) return largest;
    if (shape->operation == SPATIAL_AVG_POOL) return sum / (double)window_taps(window);
    return sum + (oracle->request->biases ? oracle->request->biases[channel] : 0);
}

static double quantised(double value, struct spatial_number number) {
    return fmin(fmax(rint(value / number.scale) * number.scale, lowest_value(number)), highest_value(number));
}

static double finished(const struct oracle *oracle, double value, int64_t index) {
    const struct spatial_request *request = oracle->request;
    value = activation_value(&request->activation, value);
    static const enum op_kind ops[] = {[FORM_ADD] = OP_ADD,
                                       [FORM_SUBTRACT] = OP_SUBTRACT,
                                       [FORM_MULTIPLY] = OP_MULTIPLY,
                                       [FORM_MIN] = OP_MIN,
                                       [FORM_MAX] = OP_MAX};
    if (request->combination != FORM_NO_OPERAND)
        value = op_evaluate(ops[request->combination], value,
                            real_at(oracle->trace->buffers[OPERAND].bytes, index, request->operand));
    return activation_value(&request->after, value);
}

/* In counts, or for other types in thousandths of 1 + |the exact result|. */
static double error_at(const struct oracle *oracle, const struct spatial_work *work, const uint8_t *output,
                       int64_t pixel, int64_t channel) {
    const struct spatial_request *request = oracle->request;
    struct map_size size = request->shape.output;
    int64_t index = rk3588_case_map_index(size, request->output.type, 0, pixel, channel);
    double value = window_value(oracle, pixel / size.width, pixel % size.width, channel);
    if (request->output.type == ORK_I32) {
        int32_t sum;
        memcpy(&sum, output + index * sizeof sum, sizeof sum);
        double got = (double)sum * work->sum_scales[channel] + work->sum_offsets[channel];
        return fabs(got - value) / (1 + fabs(value)) * 1000;
    }
    double got = real_at(output, index, request->output);
    if (request->output.type == ORK_F16) {
        double wanted = finished(oracle, value, index);
        return isnan(got) ? INFINITY : fabs(got - wanted) / (1 + fabs(wanted)) * 1000;
    }
    /* What is rounded first may be off by a count, and then all that follows must be exact. */
    double least = INFINITY;
    int slack = request->rounded.scale != 0;
    for (int off = -slack; off <= slack; off++) {
        double x = slack ? quantised(value + off * request->rounded.scale, request->rounded) : value;
        double wanted = quantised(finished(oracle, x, index), request->output);
        least = fmin(least, rint(fabs(got - wanted) / request->output.scale));
    }
    return least + slack;
}

static void fail_on_finding(void *user, size_t job, const struct npu_finding *finding) {
    (void)job;
    char text[TRACE_MESSAGE_SIZE];
    npu_finding_text(finding, text, sizeof text);
    fail_msg("%s: %s", form_name(user).text, text);
}

/* The largest error of all the case's kernels, each of which was planned from its request. No rule of the
 * chip may be broken. */
static double simulated_error(struct chip_context *context, const struct spatial_case *item,
                              const struct spatial_request *requests) {
    struct trace trace;
    assert_true(rk3588_build_spatial_case(context, item, &trace));
    struct sim_machine *machine = rk3588_sim_create();
    char message[TRACE_MESSAGE_SIZE];
    struct form form = item->works[0]->form;
    if (!trace_simulate(&trace, machine, fail_on_finding, &form, message)) fail_msg("%s", message);
    npu_sim_destroy(machine);

    double worst = 0;
    size_t map_bytes = trace.expectations->count * type_bytes(trace.expectations->type) / item->count;
    for (int i = 0; i < item->count; i++) {
        struct oracle oracle = {&requests[i], &trace, NULL};
        if (requests[i].weights) oracle.weights = data_read_all(context->pool, requests[i].weights);
        const uint8_t *output = trace.buffers[OUTPUT].bytes + i * map_bytes;
        struct map_size size = requests[i].shape.output;
        for (int64_t channel = 0; channel < size.channels; channel++)
            for (int64_t pixel = 0; pixel < size.height * size.width; pixel++)
                worst = fmax(worst, error_at(&oracle, item->works[i], output, pixel, channel));
    }
    trace_free(&trace);
    return worst;
}

#endif
