#include "runtime/host/lanes.h"

#include "runtime/host/vector_math.h"

/* A sum is kept in floats for this many lanes at a time, so that its error does not grow with its length. */
enum { SUM_RUN = 256 };

void host_lanes_fill(lane *lanes, size_t count, lane value) {
    for (size_t i = 0; i < count; i += LANES) store_bits(lanes + i, splat_integer(value.integer));
}

static void cast_to_integer(lane *to, const lane *from, size_t count, bool from_float, ork_type type) {
    int32_t high = type == ORK_I32 ? INT32_MAX : type == ORK_I16 ? INT16_MAX : type == ORK_I8 ? INT8_MAX : 7;
    for (size_t i = 0; i < count; i += LANES) {
        i32x4 whole = from_float ? to_integer(load(from + i)) : load_bits(from + i);
        store_bits(to + i, clamp_integer(whole, -high - 1, high));
    }
}

void host_lanes_cast(lane *to, const lane *from, size_t count, bool from_float, ork_type type) {
    if (!is_float(type)) {
        cast_to_integer(to, from, count, from_float, type);
        return;
    }
    if (!from_float) {
        for (size_t i = 0; i < count; i += LANES) store(to + i, to_float(load_bits(from + i)));
        from = to;
    }
    if (type == ORK_F16)
        for (size_t i = 0; i < count; i += LANES) store(to + i, round_to_f16(load(from + i)));
    else if (type == ORK_BF16)
        for (size_t i = 0; i < count; i += LANES) store(to + i, round_to_bf16(load(from + i)));
    else if (to != from)
        memcpy(to, from, count * sizeof *to);
}

/* All ones in the first `count` lanes. */
INLINE i32x4 first_lanes(size_t count) {
    return (i32x4){0, 1, 2, 3} < (int32_t)smaller(count, LANES);
}

INLINE float find_max(const lane *lanes, size_t count, bool of_magnitude) {
    const i32x4 keep = splat_integer(of_magnitude ? INT32_MAX : -1);
    f32x4 even = splat(-INFINITY), odd = even;
    size_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        even = maximum(even, (f32x4)(load_bits(lanes + i) & keep));
        odd = maximum(odd, (f32x4)(load_bits(lanes + i + LANES) & keep));
    }
    for (; i < count; i += LANES)
        even = maximum(even, choose(first_lanes(count - i), (f32x4)(load_bits(lanes + i) & keep), even));
    f32x4 best = maximum(even, odd);
    best = maximum(best, (f32x4){best[2], best[3], best[0], best[1]});
    return maximum(best, splat(best[1]))[0];
}

float host_lanes_max(const lane *lanes, size_t count) {
    return find_max(lanes, count, false);
}

float host_lanes_max_magnitude(const lane *lanes, size_t count) {
    return find_max(lanes, count, true);
}

INLINE f32x4 term(const lane *lanes, float centre, bool squared) {
    f32x4 x = load(lanes) - centre;
    return squared ? x * x : x;
}

INLINE double sum_terms(const lane *lanes, size_t count, float centre, bool squared) {
    double total = 0;
    for (size_t i = 0; i < count;) {
        size_t end = smaller(i + SUM_RUN, count);
        f32x4 even = {0}, odd = {0};
        for (; i + 2 * LANES <= end; i += 2 * LANES) {
            even += term(lanes + i, centre, squared);
            odd += term(lanes + i + LANES, centre, squared);
        }
        for (; i < end; i += LANES)
            even += choose(first_lanes(end - i), term(lanes + i, centre, squared), splat(0));
        f32x4 sum = even + odd;
        total += (sum[0] + sum[1]) + (sum[2] + sum[3]);
    }
    if (isfinite(total) && (!squared || total > 0x1p-80)) return total;
    total = 0;
    for (size_t i = 0; i < count; i++) {
        double x = (double)lanes[i].real - centre;
        total += squared ? x * x : x;
    }
    return total;
}

double host_lanes_sum(const lane *lanes, size_t count, float centre) {
    return sum_terms(lanes, count, centre, false);
}

double host_lanes_sum_squares(const lane *lanes, size_t count, float centre) {
    return sum_terms(lanes, count, centre, true);
}

void host_lanes_scale(lane *to, const lane *from, size_t count, float factor) {
    for (size_t i = 0; i < count; i += LANES) store(to + i, load(from + i) * factor);
}

void host_lanes_decay(lane *to, const lane *from, size_t count, float peak) {
    for (size_t i = 0; i < count; i += LANES) store(to + i, vector_decay(load(from + i) - peak));
}
