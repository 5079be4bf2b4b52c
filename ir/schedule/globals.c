#include "ir/schedule/globals.h"

struct storage *storage_new(struct pool *pool, enum blob_arena_kind kind, int64_t bytes, struct span span) {
    struct storage *storage = POOL_NEW(pool, struct storage);
    *storage = (struct storage){.kind = kind, .bytes = bytes, .span = span};
    return storage;
}

struct storage *storage_of_literal(struct pool *pool, enum blob_arena_kind kind, const void *literal,
                                   int64_t bytes, struct span span) {
    struct storage *storage = storage_new(pool, kind, bytes, span);
    storage->literal = literal;
    return storage;
}

struct weights weights_shaped(const struct target *target, ork_type type, int64_t filters, int64_t channels) {
    const struct target_type *limits = &target->types[type];
    struct weights weights = {
        .type = type,
        .filters = filters,
        .channels = channels,
        .filter_group = limits->filter_group,
        .channel_group = limits->channel_group,
        .least_filters = limits->least_filters,
    };
    weights.padded_filters = round_up(filters, weights_filter_unit(&weights));
    weights.padded_channels = round_up(channels, weights.channel_group);
    weights.part_filters = weights.padded_filters;
    weights.scale_group = weights.padded_channels;
    int64_t whole_groups = limits->max_channels / weights.channel_group * weights.channel_group;
    weights.max_slice = min_i64(weights.padded_channels, whole_groups);
    return weights;
}

struct weights *weights_new(struct pool *pool, const struct target *target, ork_type type, int64_t filters,
                            int64_t channels, struct span span) {
    struct weights *weights = POOL_NEW(pool, struct weights);
    *weights = weights_shaped(target, type, filters, channels);
    weights->span = span;
    return weights;
}

int64_t weight_arena_limit(const struct target *target) {
    return min_i64((int64_t)target->weight_arena_bytes, (int64_t)target->max_arena_bytes);
}

void weights_cut_into_parts(struct pool *pool, const struct target *target, struct weights *weights) {
    int64_t unit = weights_filter_unit(weights);
    int64_t filter_bytes = packed_bytes(weights->type, weights->padded_channels);
    int64_t fitting = weight_arena_limit(target) / filter_bytes / unit * unit;
    /* A part must end where a tile does, or the rest of that tile could have too few filters. A round size
     * leaves the tiles many widths to choose from. */
    enum { ROUND_PART = 4096 };
    if (weights->least_filters && fitting > ROUND_PART && fitting < weights->padded_filters)
        fitting -= fitting % ROUND_PART;
    int64_t fewest = round_up(divide_up(weights->padded_filters, MAX_WEIGHT_PARTS), unit);
    weights->part_filters = min_i64(weights->padded_filters, max_i64(fitting, fewest));

    for (int64_t first = 0; first < weights->padded_filters; first += weights->part_filters) {
        int64_t bytes = weights_part_filters(weights, first) * filter_bytes;
        struct storage *part = storage_new(pool, ARENA_WEIGHTS, bytes, weights->span);
        part->weights = weights;
        part->first_filter = first;
        VEC_PUSH(pool, &weights->parts, part);
    }
}

int64_t weights_bytes(const struct weights *weights) {
    return saturating_product(weights->padded_filters, packed_bytes(weights->type, weights->padded_channels));
}

int64_t weights_part_filters(const struct weights *weights, int64_t first_filter) {
    return min_i64(weights->part_filters, weights->padded_filters - first_filter);
}
