/* How a product's tile fills the convolution buffer. */
#ifndef ORK_IR_SCHEDULE_CBUF_H
#define ORK_IR_SCHEDULE_CBUF_H

#include "base/pool.h"
#include "npu/rk3588/registers.h"
#include "npu/target.h"

static inline int64_t channel_bytes(enum rk3588_precision precision, int64_t channels) {
    return channels * rk3588_precision_bits(precision) / 8;
}

/* A line takes whole entries, so a tile can need a bank more than its bytes suggest. */
static inline int64_t cbuf_line_entries(const struct target *target, enum rk3588_precision precision,
                                        int64_t width, int64_t channels) {
    return divide_up(width * channel_bytes(precision, channels), target->entry_bytes);
}

static inline int64_t cbuf_data_banks(const struct target *target, enum rk3588_precision precision,
                                      int64_t width, int64_t height, int64_t channels) {
    return divide_up(height * cbuf_line_entries(target, precision, width, channels) * target->entry_bytes,
                     target->bank_bytes);
}

/* Weights stream through room for two kernel groups. */
static inline int64_t cbuf_least_weight_banks(const struct target *target, enum rk3588_precision precision,
                                              int64_t channels) {
    int64_t two_groups =
        2 * target->types[rk3588_type_of(precision)].filter_group * channel_bytes(precision, channels);
    return max_i64(target->min_weight_banks, divide_up(two_groups, target->bank_bytes));
}

#endif
