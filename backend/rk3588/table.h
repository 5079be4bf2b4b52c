/* The DPU's look-up table: what a `struct table` has as its encoding. */
#ifndef ORK_BACKEND_RK3588_TABLE_H
#define ORK_BACKEND_RK3588_TABLE_H

#include "npu/rk3588/registers.h"

/* Each half of the table serves this many indexes, TABLE_STEP of them to an entry. */
enum { TABLE_REACH = 16384, TABLE_STEP_BITS = 5, TABLE_STEP = 1 << TABLE_STEP_BITS };

/* On floats: (entry[x * gain + addend] + offset) / 2^shift. On integers: entry[x] / 2^shift. */
struct rk3588_table {
    float gain, addend;
    int offset, shift;
    int16_t entries[2][RK3588_TABLE_ENTRIES]; /* For the negative indexes, then for the rest. */
};

/* The x whose index falls on an entry, or that far between two. */
static inline double input_of_entry(const struct rk3588_table *table, int half, double entry) {
    return (entry * TABLE_STEP - (half ? 0 : TABLE_REACH)) / table->gain;
}

#endif
