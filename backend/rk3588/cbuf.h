/* How a convolution's tile fills the convolution buffer, CBUF. */
#ifndef ORK_BACKEND_RK3588_CBUF_H
#define ORK_BACKEND_RK3588_CBUF_H

#include "base/numbers.h"
#include "npu/target.h"

/* Without GROUP_LINE_OFF the CNA counts its strides in groups of this many lines. */
enum { CNA_LINE_GROUP = 4 };

/* A line takes whole entries, so a tile can need a bank more than its bytes suggest. */
static inline int64_t cbuf_line_entries(const struct target *target, ork_type type, int64_t width,
                                        int64_t channels) {
    return divide_up(width * packed_bytes(type, channels), target->entry_bytes);
}

static inline int64_t cbuf_data_banks(const struct target *target, ork_type type, int64_t width,
                                      int64_t height, int64_t channels) {
    int64_t entries = height * cbuf_line_entries(target, type, width, channels);
    return divide_up(entries * target->entry_bytes, target->bank_bytes);
}

/* Weights stream through room for two filter groups. */
static inline int64_t cbuf_least_weight_banks(const struct target *target, ork_type type, int64_t channels) {
    int64_t group_bytes = target->types[type].filter_group * packed_bytes(type, channels);
    return max_i64(target->min_weight_banks, divide_up(2 * group_bytes, target->bank_bytes));
}

#endif
