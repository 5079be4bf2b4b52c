/* What an RK3576 form computes, in plain arithmetic, one result at a time. */
#ifndef ORK_TESTS_UNIT_RK3576_ORACLE_H
#define ORK_TESTS_UNIT_RK3576_ORACLE_H

#include "base/half.h"
#include "tests/unit/rk3576_rig.h"

#include <math.h>

struct oracle {
    const uint8_t *memory;
    struct rk3576_form form;
    const int16_t *table; /* NULL unless the form looks it up. */
    bool clamps, takes_least;
    double floor, ceiling;
};

static inline double oracle_element(const struct oracle *oracle, uint32_t address, int64_t index) {
    if (!rk3576_reads_floats(oracle->form.kind)) return (int8_t)oracle->memory[address + index];
    uint16_t bits;
    memcpy(&bits, oracle->memory + address + 2 * index, sizeof bits);
    return oracle->form.bf16 ? bf16_to_float(bits) : f16_to_float(bits);
}

static inline bool oracle_is_padding(const struct rk3576_form *form, int64_t y, int64_t x) {
    return y < 0 || x < 0 || y >= form->input.height || x >= form->input.width;
}

static inline double oracle_input(const struct oracle *oracle, int64_t y, int64_t x, int64_t k) {
    const struct rk3576_form *form = &oracle->form;
    if (oracle_is_padding(form, y, x)) return (double)form->pad_value;
    int64_t pixel = y * (rk3576_pools(form->kind) ? form->input_line : form->input.width) + x;
    int64_t atom = rk3576_reads_floats(form->kind) ? 8 : 16;
    bool is_rows = form->kind == RK3576_FLOAT || form->kind == RK3576_IMAGE;
    return oracle_element(oracle, form->addresses[RK3576_STREAM_INPUT],
                          is_rows ? pixel * form->input.channels + k
                                  : (k / atom * form->input_surface + pixel) * atom + k % atom);
}

static inline double oracle_weight(const struct oracle *oracle, int64_t n, int64_t row, int64_t column,
                                   int64_t k) {
    const struct rk3576_form *form = &oracle->form;
    uint32_t address = form->addresses[RK3576_STREAM_WEIGHTS];
    int64_t taps = form->y.size * form->x.size;
    int64_t tap = row * form->x.size + column;
    if (form->kind == RK3576_DEPTHWISE) {
        int64_t group_channels = min_i64(64, form->input.channels - n / 64 * 64);
        int64_t index = n / 64 * taps * 128 + tap * 2 * group_channels + n % 64 / 2 * 4 + n % 2;
        return oracle_element(oracle, address, index) + oracle_element(oracle, address, index + 2);
    }
    if (form->kind == RK3576_IMAGE)
        return oracle_element(oracle, address,
                              ((n / 32 * form->y.size + row) * 32 + n % 32) * round_up(4 * form->x.size, 16) +
                                  4 * column + k);
    int64_t g = rk3576_reads_floats(form->kind) ? 16 : 32;
    int64_t j = form->kind == RK3576_FLOATCONV ? 16 : 32;
    int64_t index = (((n / g * (form->input.channels / j) + k / j) * taps + tap) * g + n % g) * j + k % j;
    if (form->kind != RK3576_W4) return oracle_element(oracle, address, index);
    int nibble = oracle->memory[address + index / 2] >> (index % 2 * 4) & 15;
    return nibble < 8 ? nibble : nibble - 16;
}

enum oracle_part { ORACLE_A, ORACLE_B, ORACLE_C };

static inline int64_t oracle_record_place(const struct rk3576_form *form, enum oracle_part part, int64_t n) {
    int64_t size = form->kind == RK3576_DEPTHWISE ? 48 : 64;
    int64_t record = form->addresses[RK3576_STREAM_RECORDS] + n / 8 * size;
    if (part == ORACLE_A) return record + n % 8 * 4;
    return record + (part == ORACLE_B ? 32 : size - 16) + n % 8 * 2;
}

static inline double oracle_record(const struct oracle *oracle, enum oracle_part part, int64_t n) {
    int32_t value = 0;
    memcpy(&value, oracle->memory + oracle_record_place(&oracle->form, part, n), part == ORACLE_A ? 4 : 2);
    return part == ORACLE_A ? value : (int16_t)value;
}

/* Floats are rounded to fp32 after each channel group at each tap, and so is each addition of such a part. */
static inline double oracle_sum(const struct oracle *oracle, int64_t top, int64_t left, int64_t n) {
    const struct rk3576_form *form = &oracle->form;
    bool rounds = rk3576_reads_floats(form->kind);
    bool is_depthwise = form->kind == RK3576_DEPTHWISE;
    double offset = rounds || is_depthwise ? 0 : oracle_record(oracle, ORACLE_B, n);
    int64_t end = is_depthwise ? n + 1 : form->input.channels;
    double sum = 0;
    for (int64_t first = is_depthwise ? n : 0; first < end; first += 32) {
        for (int64_t tap = 0; tap < form->y.size * form->x.size; tap++) {
            int64_t row = tap / form->x.size;
            int64_t column = tap % form->x.size;
            double part = 0;
            for (int64_t k = first; k < min_i64(first + 32, end); k++)
                part += (oracle_weight(oracle, n, row, column, k) + offset) *
                        oracle_input(oracle, top + row, left + column, k);
            sum = rounds ? (float)sum + (float)part : sum + part;
        }
    }
    return sum;
}

static inline double oracle_shift(double value, int64_t shift) {
    return nearbyint(ldexp(value, -(int)shift));
}

static inline double oracle_limit(double value, double least, double most) {
    return fmax(least, fmin(value, most));
}

static inline double oracle_look_up(const struct oracle *oracle, double value) {
    double place = ldexp(value, -(int)oracle->form.lookup.step_shift);
    if (place < -512) return (double)oracle->form.lookup.below;
    if (place >= 512) return (double)oracle->form.lookup.above;
    const int16_t *entry = oracle->table + (place < 0 ? 512 : 513) + (int)floor(place);
    return nearbyint(entry[0] + (entry[1] - entry[0]) * (place - floor(place)));
}

static inline double oracle_pool(const struct oracle *oracle, int64_t top, int64_t left, int64_t n) {
    const struct rk3576_form *form = &oracle->form;
    double sum = 0;
    double least = INT8_MAX;
    double most = INT8_MIN;
    for (int64_t y = top; y < top + form->y.size; y++) {
        for (int64_t x = left; x < left + form->x.size; x++) {
            double value = oracle_input(oracle, y, x, n);
            sum += value;
            if (oracle_is_padding(form, y, x)) continue;
            least = fmin(least, value);
            most = fmax(most, value);
        }
    }
    if (form->kind == RK3576_MAX_POOL) return oracle->takes_least ? least : most;
    int64_t reciprocals = (65536 / form->x.size) * (65536 / form->y.size);
    return oracle_shift(sum * (double)reciprocals, 32);
}

static inline double oracle_result(const struct oracle *oracle, int64_t pixel, int64_t n) {
    const struct rk3576_form *form = &oracle->form;
    int64_t top = pixel / form->output.width * form->y.stride - form->y.pad_before;
    int64_t left = pixel % form->output.width * form->x.stride - form->x.pad_before;
    if (rk3576_pools(form->kind)) return oracle_pool(oracle, top, left, n);
    if (rk3576_writes_sums(form->kind)) return oracle_sum(oracle, top, left, n);
    double value;
    if (form->kind == RK3576_COPY) {
        struct rk3576_converter first = form->input_converter;
        value = oracle_shift(
            (oracle_input(oracle, top, left, n) + (double)first.offset) * (double)first.scale, first.shift);
    } else {
        value = (oracle_sum(oracle, top, left, n) + oracle_record(oracle, ORACLE_A, n)) *
                oracle_record(oracle, ORACLE_C, n);
        value = oracle_shift(value, oracle->memory[form->addresses[RK3576_STREAM_SHIFTS] + (value < 0)]);
        value = oracle_limit(value, INT32_MIN, INT32_MAX);
    }
    if (oracle->clamps) value = oracle_limit(value, oracle->floor, oracle->ceiling);
    if (oracle->table) value = oracle_look_up(oracle, value);
    value = oracle_shift(value * (double)form->converter.scale, form->converter.shift) +
            (double)form->converter.offset;
    return oracle_limit(value, INT8_MIN, INT8_MAX);
}

/* The index of a result among the output's elements, by the layouts that boards have shown. */
static inline int64_t oracle_place(const struct rk3576_form *form, int64_t pixel, int64_t n) {
    int64_t m = form->output.width * form->output.height;
    int64_t t = 2 * pixel + n % 32 / 16;
    if (form->kind == RK3576_INT32)
        return (8 * m * (n / 32) + 4 * m * (t / m) + m * (n % 16 / 4) + t % m) * 4 + n % 4;
    if (form->kind == RK3576_FLOAT) return pixel * form->output.channels + n;
    int64_t atom = rk3576_writes_sums(form->kind) ? 4 : 16;
    return (n / atom * form->output_surface + pixel) * atom + n % atom;
}

#endif
