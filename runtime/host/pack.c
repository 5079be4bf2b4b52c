/* ROUTINE_PACK: lays a computed tensor out as the NPU wants a product's weights. */
#include "runtime/host/call.h"

enum {
    MAX_FILTER_GROUP = 64, /* The largest of any type, and the bound on a thread's scratch. */
    LIMIT_VIEW = 2,
};

struct resolved_pack {
    struct host_pack stored;
    const struct resolved_view *from, *to;
    size_t batch_shape[ORK_MAX_RANK], batch_stride[ORK_MAX_RANK];
    size_t batches, filters, filter_stride, channels, channel_stride;
    size_t first_key; /* With a window, where the limited axis starts. */
};

static struct resolved_pack resolve(const struct resolved_call *call) {
    const struct host_pack *stored = call->arguments;
    struct resolved_pack pack = {.from = &call->views[0],
                                 .to = &call->views[1],
                                 .batches = 1,
                                 .filters = size_of(call, stored->filters),
                                 .filter_stride = size_of(call, stored->filter_stride),
                                 .channels = size_of(call, stored->channels),
                                 .channel_stride = size_of(call, stored->channel_stride)};
    host_copy_arguments(call, &pack.stored, sizeof pack.stored);
    for (size_t axis = 0; axis < stored->batch_rank; axis++) {
        pack.batch_shape[axis] = size_of(call, stored->batch_shape[axis]);
        pack.batch_stride[axis] = size_of(call, stored->batch_stride[axis]);
        pack.batches = times(pack.batches, pack.batch_shape[axis]);
    }
    return pack;
}

ork_status host_pack_check(const struct resolved_call *call, const uint32_t limit[BLOB_MAX_DIMS],
                           size_t *scratch) {
    (void)limit;
    const struct host_pack *stored = call->arguments;
    REQUIRE(stored->batch_rank <= ORK_MAX_RANK, "its rank is %u; the limit is %d", stored->batch_rank,
            ORK_MAX_RANK);
    REQUIRE(stored->limit <= PACK_LIMIT_CHANNELS, "unknown limit %u", stored->limit);
    REQUIRE(stored->filter_group && stored->filter_group <= MAX_FILTER_GROUP &&
                stored->padded_filters % stored->filter_group == 0,
            "%u filters cannot be in groups of %u", stored->padded_filters, stored->filter_group);
    REQUIRE(stored->slice_channels && stored->slice_channels % PACKED_CHANNEL_GROUP == 0 &&
                stored->padded_channels % PACKED_CHANNEL_GROUP == 0,
            "%u channels cannot be in slices of %u", stored->padded_channels, stored->slice_channels);
    struct resolved_pack pack = resolve(call);
    REQUIRE(pack.batches && pack.filters && pack.channels, "it packs nothing");
    REQUIRE(pack.batches <= stored->padded_batches && pack.filters <= stored->padded_filters &&
                pack.channels <= stored->padded_channels,
            "its source is larger than its padded size");
    REQUIRE(!pack.stored.window.keys || (stored->limit != PACK_ALL && pack.stored.source_rows),
            "its window needs a limit and the rows of its source");
    *scratch = MAX_FILTER_GROUP * PACKED_CHANNEL_GROUP;
    if (stored->limit != PACK_ALL) TRY(host_need_view(call, LIMIT_VIEW, NEED_I32));
    TRY(host_need_view(call, 0, NEED_ANY));
    unsigned types = type_is_float(pack.from->type) ? NEED_FLOAT & ~NEED_F32 : 1u << ORK_I8;
    return host_need_elements(
        call, 1, types | NEED_WRITTEN | NEED_DENSE,
        times(stored->padded_batches, (size_t)stored->padded_filters * stored->padded_channels));
}

static size_t batch_start(const struct resolved_pack *pack, size_t batch) {
    size_t start = 0;
    for (size_t axis = pack->stored.batch_rank; axis-- > 0;) {
        start += batch % pack->batch_shape[axis] * pack->batch_stride[axis];
        batch /= pack->batch_shape[axis];
    }
    return start;
}

/* Reads the tile from a filter and a channel on. With a window, the limited axis may go round a ring. */
static void read_tile(const struct resolved_pack *pack, size_t start, size_t filter, size_t channel,
                      struct block tile) {
    struct grid grid = {0, pack->filter_stride, pack->channel_stride};
    bool by_filters = pack->stored.limit == PACK_LIMIT_FILTERS;
    size_t *index = by_filters ? &filter : &channel;
    size_t *length = by_filters ? &tile.rows : &tile.columns;
    size_t rows = pack->stored.window.keys ? pack->stored.source_rows : SIZE_MAX;
    size_t left = *length;
    for (*index = (*index + pack->first_key) % rows;; *index = 0) {
        *length = smaller(left, rows - *index);
        grid.start = start + filter * pack->filter_stride + channel * pack->channel_stride;
        host_view_move_grid(pack->from, grid, tile, TO_SLOTS);
        left -= *length;
        if (!left) return;
        tile.slots += by_filters ? tile.rows * tile.stride : tile.columns;
    }
}

/* One group of filters of one batch, through all its slices. */
static void pack_group(const void *context, size_t item, slot *scratch) {
    const struct resolved_pack *pack = context;
    const struct host_pack *stored = &pack->stored;
    size_t group = stored->filter_group;
    size_t groups = stored->padded_filters / group;
    size_t slots = group * PACKED_CHANNEL_GROUP;
    size_t batch = item / groups;
    size_t filter = item % groups * group;
    bool is_padding = batch >= pack->batches || filter >= pack->filters;
    size_t filters = is_padding ? 0 : smaller(group, pack->filters - filter);
    size_t source = batch_start(pack, batch);
    for (size_t channel = 0; channel < stored->padded_channels; channel += PACKED_CHANNEL_GROUP) {
        size_t in_slice = channel % stored->slice_channels;
        size_t slice = channel - in_slice;
        size_t slice_channels = smaller(stored->slice_channels, stored->padded_channels - slice);
        size_t start = (batch * stored->padded_channels + slice) * stored->padded_filters +
                       filter * slice_channels + in_slice * group;
        if (!filters || channel >= pack->channels) {
            memset(pack->to->base + bytes_of(pack->to->type, start), 0, bytes_of(pack->to->type, slots));
            continue;
        }
        struct block tile = {scratch, filters, smaller(PACKED_CHANNEL_GROUP, pack->channels - channel),
                             PACKED_CHANNEL_GROUP};
        if (tile.rows * tile.columns < slots) memset(scratch, 0, slots * sizeof *scratch);
        read_tile(pack, source, filter, channel, tile);
        host_view_move_flat(pack->to, start, slots, scratch, FROM_SLOTS);
    }
}

/* How far the last element that it may read lies from the first. */
static size_t source_span(const struct resolved_pack *pack) {
    const struct host_pack *stored = &pack->stored;
    size_t filters = pack->filters;
    size_t channels = pack->channels;
    if (stored->window.keys)
        *(stored->limit == PACK_LIMIT_FILTERS ? &filters : &channels) = stored->source_rows;
    size_t span = reach(filters, pack->filter_stride) + reach(channels, pack->channel_stride);
    for (size_t axis = 0; axis < stored->batch_rank; axis++)
        span += reach(pack->batch_shape[axis], pack->batch_stride[axis]);
    return span;
}

static void apply_limit(const struct resolved_call *call, struct resolved_pack *pack) {
    struct host_window window = pack->stored.window;
    size_t *limited = pack->stored.limit == PACK_LIMIT_FILTERS ? &pack->filters : &pack->channels;
    int64_t position = host_view_integer(&call->views[LIMIT_VIEW], 0);
    int64_t end = position + (int64_t)size_of(call, pack->stored.limit_rows);
    if (window.keys) {
        pack->first_key = keys_seen(position, true, window.size, window.keys).first;
        end = (int64_t)clamp_count(end, window.keys) - (int64_t)pack->first_key;
    }
    *limited = clamp_count(end, *limited);
}

ork_status host_pack_run(const struct resolved_call *call, struct host_pool *pool) {
    struct resolved_pack pack = resolve(call);
    const struct host_pack *stored = &pack.stored;
    TRY(host_need_range(call, 0, 0, source_span(&pack)));
    if (stored->limit != PACK_ALL) apply_limit(call, &pack);
    /* Moved as integers, 16-bit floats keep their bits and cost less. */
    struct resolved_view from = *pack.from;
    struct resolved_view to = *pack.to;
    if (from.type == to.type && type_is_float(to.type)) {
        from.type = ORK_I16;
        to.type = ORK_I16;
    }
    pack.from = &from;
    pack.to = &to;
    host_begin_writing(call);
    size_t groups = (size_t)stored->padded_batches * (stored->padded_filters / stored->filter_group);
    host_pool_run(pool, pack_group, &pack, groups, MOVE_COST * to.elements);
    return ORK_OK;
}
