/* Passes over an array of slots. Each may read and write on to the end of the last vector, but what lies past
 * `count` never reaches a result. */
#ifndef ORK_RUNTIME_HOST_SLOTS_H
#define ORK_RUNTIME_HOST_SLOTS_H

#include "base/type.h"
#include "runtime/host/vector.h"
#include "runtime/host_format.h"

#include <stdbool.h>

/* A sum is kept in floats for this many slots at a time, so that its error does not grow with its length. */
enum { SUM_RUN = 256 };

INLINE size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

INLINE size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

/* How many pieces of `size` cover `count`. */
INLINE size_t pieces(size_t count, size_t size) {
    return (count + size - 1) / size;
}

INLINE size_t round_up(size_t count, size_t multiple) {
    return pieces(count, multiple) * multiple;
}

/* `value` brought into 0 to `limit`. */
INLINE size_t clamp_count(int64_t value, size_t limit) {
    return value < 0 ? 0 : smaller((size_t)value, limit);
}

/* Stores the slots of `value` that come before `count`. */
INLINE void store_first(slot *to, f32x4 value, size_t count) {
    if (count >= SLOTS) {
        store(to, value);
        return;
    }
    to[0].real = value[0];
    if (count > 1) to[1].real = value[1];
    if (count > 2) to[2].real = value[2];
}

void host_slots_fill(slot *slots, size_t count, slot value);

/* From floats, or from integers if not `from_float`, to the nearest values that `type` has. */
void host_slots_cast(slot *to, const slot *from, size_t count, bool from_float, ork_type type);

/* Both give NaN if there is one. */
float host_slots_max(const slot *slots, size_t count);
float host_slots_max_magnitude(const slot *slots, size_t count);

/* The sum of x - centre, and of its square. Neither overflows or underflows as floats would. */
double host_slots_sum(const slot *slots, size_t count, float centre);
double host_slots_sum_squares(const slot *slots, size_t count, float centre);

/* to = from * factor */
void host_slots_scale(slot *to, const slot *from, size_t count, float factor);

/* to = e^(from - peak), where `peak` is at least every slot. */
void host_slots_decay(slot *to, const slot *from, size_t count, float peak);

#endif
