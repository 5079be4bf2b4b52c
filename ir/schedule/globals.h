/* What the schedules of all shape buckets share: stored bytes, and weights. */
#ifndef ORK_IR_SCHEDULE_GLOBALS_H
#define ORK_IR_SCHEDULE_GLOBALS_H

#include "base/diag.h"
#include "ir/graph/data.h"
#include "npu/target.h"
#include "runtime/blob_format.h"

/* A constant, a state, an input or an output. */
struct storage {
    enum blob_arena_kind kind;
    int64_t bytes;
    struct span span;
    /* A constant has one of these three sources, or is filled when its weights are packed. */
    const struct tensor_data *data; /* Written as `type`, and followed by zeros. */
    const void *literal;
    const struct weights *weights; /* The part that starts at `first_filter`. */
    ork_type type;
    int64_t first_filter;
    struct cache_layout cache; /* In an ARENA_CACHE. */
};

/* A cache line, so that the host and the NPU never write within one. */
enum { STORAGE_ALIGNMENT = 64 };

/* More parts than this would outnumber the arenas of any model that fits the address window. */
enum { MAX_WEIGHT_PARTS = 64 };

/* A convolution's filters. Constant ones are cut into parts that each fit an arena. */
struct weights {
    const struct tensor_data *data; /* NULL if the host packs a computed value at run time. */
    bool is_kn;                     /* The data's filters are its columns. */
    ork_type type;
    int64_t filters, channels;
    int64_t filter_group, channel_group; /* The chip takes them in groups of these sizes. */
    int64_t least_filters;               /* Of one task, or 0. Tiles have multiples of it. */
    int64_t padded_filters, padded_channels;
    int64_t scale_group;       /* Channels that share a scale: padded_channels if all do. */
    int64_t max_slice;         /* The most channels that one task may add up. */
    bool one_slice;            /* Its channels must not be sliced. */
    bool shared;               /* Several products use it. */
    const float *fixed_scales; /* For each filter, where a requantisation decides them; or NULL. */
    int64_t part_filters;      /* The last part may have fewer. */
    VEC(const struct storage *) parts;
    const struct storage *scales; /* f32 [groups, filters], if the data is quantised. */
    const struct storage
        *offsets; /* i32 [groups, filters]: 8 * each group's sum, for int8 rows split into nibbles. */
    /* f32 [1, filters], or NULL: the sum of each filter as it is packed, for rows that have a zero point. */
    const struct storage *totals;
    /* Both NULL unless a product may leave short sums: each filter's sums times a fraction, in int16. */
    const struct storage *short_multipliers; /* For each filter, in the chip's own format. */
    const struct storage *short_scales;      /* f32 [1, filters]: of one count of a short sum. */
    const struct storage
        *joiner;           /* If a product may join its int4 sums on the NPU: the join's own weights. */
    int64_t joined_slices; /* With `joiner`: it serves only this many slices. */
    struct span span;
};

struct storage *storage_new(struct pool *pool, enum blob_arena_kind kind, int64_t bytes, struct span span);
/* A constant with these bytes, which are not copied. */
struct storage *storage_of_literal(struct pool *pool, enum blob_arena_kind kind, const void *literal,
                                   int64_t bytes, struct span span);

/* Weights of that size, without data, in one part. */
struct weights weights_shaped(const struct target *target, ork_type type, int64_t filters, int64_t channels);
/* The same in the pool. */
struct weights *weights_new(struct pool *pool, const struct target *target, ork_type type, int64_t filters,
                            int64_t channels, struct span span);
/* Gives constant weights their storage, in as many parts as it takes for each to fit an arena. */
void weights_cut_into_parts(struct pool *pool, const struct target *target, struct weights *weights);
int64_t weight_arena_limit(const struct target *target);

int64_t weights_bytes(const struct weights *weights);
/* Of the part that starts at `first_filter`. */
int64_t weights_part_filters(const struct weights *weights, int64_t first_filter);

/* Whole channel groups too, so that a result can be the next convolution's input as it lies. */
static inline int64_t weights_filter_unit(const struct weights *weights) {
    return max_i64(max_i64(weights->filter_group, weights->channel_group), weights->least_filters);
}

static inline int64_t weights_slice_count(const struct weights *weights, int64_t slice) {
    return divide_up(weights->padded_channels, slice);
}

static inline int64_t weights_group_count(const struct weights *weights) {
    return divide_up(weights->padded_channels, weights->scale_group);
}

/* For counts of bytes. It stops far beyond any arena, yet thousands of results still add up without overflow.
 */
static inline int64_t saturating_product(int64_t a, int64_t b) {
    const int64_t most = INT64_C(1) << 48;
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? most : min_i64(product, most);
}

#endif
