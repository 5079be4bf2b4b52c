/* ROUTINE_UNPACK: takes rows of embeddings out of a product's packed weights. */
#include "runtime/host/call.h"

enum { WEIGHTS_VIEW, RESULT_VIEW, IDS_VIEW, SCALES_VIEW };
enum { RUN_CHANNELS = 1024 }; /* At most so many are moved at a time. */

ork_status host_unpack_check(const struct resolved_call *call, const uint32_t limit[BLOB_MAX_DIMS],
                             size_t *scratch) {
    (void)limit;
    const struct host_unpack *unpack = call->arguments;
    REQUIRE(unpack->filter_group && unpack->padded_filters % unpack->filter_group == 0,
            "%u filters cannot be in groups of %u", unpack->padded_filters, unpack->filter_group);
    REQUIRE(unpack->slice_channels && unpack->slice_channels % PACKED_CHANNEL_GROUP == 0 &&
                unpack->padded_channels % PACKED_CHANNEL_GROUP == 0,
            "%u channels cannot be in slices of %u", unpack->padded_channels, unpack->slice_channels);
    REQUIRE(unpack->scale_channels % PACKED_CHANNEL_GROUP == 0, "%u channels cannot share a scale",
            unpack->scale_channels);
    unsigned types = unpack->scale_channels ? 1u << ORK_I8 | 1u << ORK_I4_PACKED : NEED_FLOAT;
    TRY(host_need_elements(call, WEIGHTS_VIEW, types | NEED_DENSE,
                           (size_t)unpack->padded_filters * unpack->padded_channels));
    TRY(host_need_view(call, RESULT_VIEW, NEED_FLOAT | NEED_WRITTEN | NEED_DENSE));
    const struct resolved_view *result = &call->views[RESULT_VIEW];
    REQUIRE(result->columns <= unpack->padded_channels, "its result is wider than its filters");
    TRY(host_need_elements(call, IDS_VIEW, NEED_I32, result->height));
    *scratch = RUN_CHANNELS;
    if (!unpack->scale_channels) return ORK_OK;
    return host_need_matrix(call, SCALES_VIEW, NEED_F32,
                            pieces(unpack->padded_channels, unpack->scale_channels), unpack->all_filters);
}

/* The flat index of a group of channels, in filter number `filter` of the part. */
static size_t packed_index(const struct host_unpack *unpack, size_t filter, size_t channel) {
    size_t in_slice = channel % unpack->slice_channels;
    size_t slice = channel - in_slice;
    size_t slice_channels = smaller(unpack->slice_channels, unpack->padded_channels - slice);
    size_t in_group = filter % unpack->filter_group;
    return slice * unpack->padded_filters + (filter - in_group) * slice_channels +
           in_slice * unpack->filter_group + in_group * PACKED_CHANNEL_GROUP;
}

/* Where the channels from `channel` on stop lying evenly spaced, or sharing a scale. */
static size_t run_end(const struct host_unpack *unpack, size_t channel) {
    size_t end = smaller(channel + RUN_CHANNELS, round_up(channel + 1, unpack->slice_channels));
    return unpack->scale_channels ? smaller(end, round_up(channel + 1, unpack->scale_channels)) : end;
}

static void unpack_row(const void *context, size_t row, slot *values) {
    const struct resolved_call *call = context;
    const struct host_unpack *unpack = call->arguments;
    const struct resolved_view *result = &call->views[RESULT_VIEW];
    /* The ids were checked, but a hostile blob could have the NPU change them meanwhile. */
    size_t id = (uint32_t)host_view_integer(&call->views[IDS_VIEW], row);
    if (id >= unpack->all_filters || id < unpack->first_filter) return;
    size_t filter = id - unpack->first_filter;
    if (filter >= unpack->padded_filters) return;

    for (size_t channel = 0, count; channel < result->columns; channel += count) {
        count = smaller(run_end(unpack, channel), result->columns) - channel;
        struct grid groups = {packed_index(unpack, filter, channel),
                              (size_t)unpack->filter_group * PACKED_CHANNEL_GROUP, 1};
        struct block run = {values, pieces(count, PACKED_CHANNEL_GROUP), PACKED_CHANNEL_GROUP,
                            PACKED_CHANNEL_GROUP};
        host_view_move_grid(&call->views[WEIGHTS_VIEW], groups, run, TO_SLOTS);
        if (unpack->scale_channels) {
            slot scale;
            host_view_move(&call->views[SCALES_VIEW], channel / unpack->scale_channels, id,
                           one_row(&scale, 1), TO_SLOTS);
            for (size_t i = 0; i < count; i += SLOTS)
                store(values + i, to_float(load_bits(values + i)) * scale.real);
        }
        host_view_move(result, row, channel, one_row(values, count), FROM_SLOTS);
    }
}

ork_status host_unpack_run(const struct resolved_call *call, struct host_pool *pool) {
    const struct host_unpack *unpack = call->arguments;
    const struct resolved_view *ids = &call->views[IDS_VIEW];
    for (size_t row = 0; row < ids->elements; row++)
        TRY(host_need_index(CHECK_ID, host_view_integer(ids, row), 1, unpack->all_filters));
    host_pool_run(pool, unpack_row, call, ids->elements, MOVE_COST * call->views[RESULT_VIEW].elements);
    return ORK_OK;
}
