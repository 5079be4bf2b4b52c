/* The DPU's look-up table: what a `struct table` has as its encoding. */
#ifndef ORK_BACKEND_COMMON_TABLE_H
#define ORK_BACKEND_COMMON_TABLE_H

#include <stdbool.h>
#include <stdint.h>

enum { HALF_TABLE_ENTRIES = 513 };
/* Each half of the table serves this many indexes, TABLE_STEP of them to an entry. */
enum { TABLE_REACH = 16384, TABLE_STEP_BITS = 5, TABLE_STEP = 1 << TABLE_STEP_BITS };

/* On floats: (entry[x * gain + addend] + offset) / 2^shift. On integers: entry[x] / 2^shift. */
struct dpu_table {
    float gain, addend;
    int offset, shift;
    bool loaded_apart; /* By a task of its own, as every spatial table is. */
    double level;      /* Of a spatial table that interpolates: the real value of entry + offset = 1. */
    double base;       /* Of an int8 one: the real value of an entry of 0, which the converter adds back. */
    int16_t entries[2][HALF_TABLE_ENTRIES]; /* For the negative indexes, then for the rest. */
};

/* The x whose index falls on an entry, or that far between two. */
static inline double input_of_entry(const struct dpu_table *table, int half, double entry) {
    return (entry * TABLE_STEP - (half ? 0 : TABLE_REACH)) / table->gain;
}

#endif
