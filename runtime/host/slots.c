/* Fills, casts, maxima and sums of an array of slots. */
#include "runtime/host/slots.h"

#include "runtime/host/vector_math.h"

/* A sum is kept in floats for this many slots at a time, so that its error does not grow with its length. */
enum { SUM_RUN = 256 };

/* A smaller sum of squares may have lost terms that underflowed in floats, and is done again in doubles. */
#define SMALLEST_SURE_SQUARES 0x1p-80

void host_slots_fill(slot *slots, size_t count, slot value) {
    for (size_t i = 0; i < count; i += SLOTS) store_bits(slots + i, splat_integer(value.integer));
}

static void cast_to_integer(slot *to, const slot *from, size_t count, bool from_float, ork_type type) {
    int32_t high = type_largest_integer(type);
    for (size_t i = 0; i < count; i += SLOTS) {
        i32x4 whole = from_float ? to_integer(load(from + i)) : load_bits(from + i);
        store_bits(to + i, clamp_integer(whole, -high - 1, high));
    }
}

void host_slots_cast(slot *to, const slot *from, size_t count, bool from_float, ork_type type) {
    if (!type_is_float(type)) {
        cast_to_integer(to, from, count, from_float, type);
        return;
    }
    if (!from_float) {
        for (size_t i = 0; i < count; i += SLOTS) store(to + i, to_float(load_bits(from + i)));
        from = to;
    }
    if (type == ORK_F16)
        for (size_t i = 0; i < count; i += SLOTS) store(to + i, round_to_f16(load(from + i)));
    else if (type == ORK_BF16)
        for (size_t i = 0; i < count; i += SLOTS) store(to + i, round_to_bf16(load(from + i)));
    else if (to != from)
        memcpy(to, from, count * sizeof *to);
}

/* All ones in the first `count` slots. */
INLINE i32x4 first_slots(size_t count) {
    return (i32x4){0, 1, 2, 3} < (int32_t)smaller(count, SLOTS);
}

INLINE float find_max(const slot *slots, size_t count, bool of_magnitude) {
    const i32x4 keep = splat_integer(of_magnitude ? INT32_MAX : -1);
    f32x4 even = splat(-INFINITY);
    f32x4 odd = even;
    size_t i = 0;
    for (; i + 2 * SLOTS <= count; i += 2 * SLOTS) {
        even = maximum(even, (f32x4)(load_bits(slots + i) & keep));
        odd = maximum(odd, (f32x4)(load_bits(slots + i + SLOTS) & keep));
    }
    for (; i < count; i += SLOTS)
        even = maximum(even, choose(first_slots(count - i), (f32x4)(load_bits(slots + i) & keep), even));
    f32x4 best = maximum(even, odd);
    best = maximum(best, (f32x4){best[2], best[3], best[0], best[1]});
    return maximum(best, splat(best[1]))[0];
}

float host_slots_max(const slot *slots, size_t count) {
    return find_max(slots, count, false);
}

float host_slots_max_magnitude(const slot *slots, size_t count) {
    return find_max(slots, count, true);
}

INLINE f32x4 term(const slot *slots, float centre, bool squared) {
    f32x4 x = load(slots) - centre;
    return squared ? x * x : x;
}

INLINE double sum_terms(const slot *slots, size_t count, float centre, bool squared) {
    double total = 0;
    for (size_t i = 0; i < count;) {
        size_t end = smaller(i + SUM_RUN, count);
        f32x4 even = {0};
        f32x4 odd = {0};
        for (; i + 2 * SLOTS <= end; i += 2 * SLOTS) {
            even += term(slots + i, centre, squared);
            odd += term(slots + i + SLOTS, centre, squared);
        }
        for (; i < end; i += SLOTS)
            even += choose(first_slots(end - i), term(slots + i, centre, squared), splat(0));
        f32x4 sum = even + odd;
        total += (sum[0] + sum[1]) + (sum[2] + sum[3]);
    }
    if (isfinite(total) && (!squared || total > SMALLEST_SURE_SQUARES)) return total;
    total = 0;
    for (size_t i = 0; i < count; i++) {
        double x = (double)slots[i].real - centre;
        total += squared ? x * x : x;
    }
    return total;
}

double host_slots_sum(const slot *slots, size_t count, float centre) {
    return sum_terms(slots, count, centre, false);
}

double host_slots_sum_squares(const slot *slots, size_t count, float centre) {
    return sum_terms(slots, count, centre, true);
}

void host_slots_scale(slot *to, const slot *from, size_t count, float factor) {
    for (size_t i = 0; i < count; i += SLOTS) store(to + i, load(from + i) * factor);
}

void host_slots_decay(slot *to, const slot *from, size_t count, float peak) {
    for (size_t i = 0; i < count; i += SLOTS) store(to + i, vector_decay(load(from + i) - peak));
}
