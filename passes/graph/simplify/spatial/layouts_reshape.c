/* A reshape joins and splits runs of axes. It can do that in any layout that keeps each run together. */
#include "passes/graph/simplify/spatial/layouts.h"

#include <string.h>

/* A shuffle takes the square of this in weights. */
enum { MOST_SHUFFLED_CHANNELS = 2048 };

/* Axes of the operand and of the result that hold the same elements. Those of size 1 are left out. */
struct axis_run {
    int from[ORK_MAX_RANK], from_count; /* As axes of the base. */
    int to[ORK_MAX_RANK], to_count;
};

struct axis_runs {
    struct axis_run runs[ORK_MAX_RANK];
    int count;
};

static int next_long_axis(const struct shape *shape, int axis) {
    while (axis < shape->rank && extent_is_one(shape->axes[axis])) axis++;
    return axis;
}

static struct axis_runs find_runs(const struct reordered *order, const struct shape *from,
                                  const struct shape *to) {
    struct axis_runs found = {0};
    int in = next_long_axis(from, 0);
    int out = next_long_axis(to, 0);
    while (in < from->rank) {
        struct axis_run *run = &found.runs[found.count++];
        int64_t taken = 1;
        int64_t given = 1;
        while (!run->from_count || !run->to_count || taken != given) {
            if (!run->from_count || (run->to_count && taken < given)) {
                run->from[run->from_count++] = order->axes[in];
                taken *= from->axes[in].factor;
                in = next_long_axis(from, in + 1);
            } else {
                run->to[run->to_count++] = out;
                given *= to->axes[out].factor;
                out = next_long_axis(to, out + 1);
            }
        }
    }
    return found;
}

/* A dim is handled only as a first axis that the reshape leaves alone. */
static bool has_plain_dims(const struct shape *from, const struct shape *to) {
    if (shape_is_constant(from)) return true;
    struct shape rest = shape_without_axis(from, 0);
    return shape_is_constant(&rest) && extent_equal(from->axes[0], to->axes[0]);
}

static bool lie_together(const struct axis_runs *runs, const struct shape *base) {
    for (const struct axis_run *run = runs->runs; run < runs->runs + runs->count; run++)
        for (int i = 1; i < run->from_count; i++)
            if (run->from[i] != next_long_axis(base, run->from[i - 1] + 1)) return false;
    return true;
}

static void move_run_last(struct axis_runs *runs, int index, int end) {
    struct axis_run moved = runs->runs[index];
    memmove(&runs->runs[index], &runs->runs[index + 1], (end - 1 - index) * sizeof moved);
    runs->runs[end - 1] = moved;
}

static void sort_as_in_base(struct axis_runs *runs) {
    for (int end = runs->count; end > 1; end--) {
        int latest = 0;
        for (int i = 1; i < end; i++)
            if (runs->runs[i].from[0] > runs->runs[latest].from[0]) latest = i;
        move_run_last(runs, latest, end);
    }
}

/* The result's axes in the order of the runs, after a batch of one if it has that. Gives the base's shape. */
static struct shape place_result(const struct axis_runs *runs, const struct shape *to,
                                 struct reordered *result) {
    struct shape shape = {0};
    for (int axis = 0; axis < to->rank; axis++) result->axes[axis] = NO_AXIS;
    if (to->rank && extent_is_one(to->axes[0])) {
        result->axes[0] = 0;
        shape.axes[shape.rank++] = to->axes[0];
    }
    for (const struct axis_run *run = runs->runs; run < runs->runs + runs->count; run++) {
        for (int i = 0; i < run->to_count; i++) {
            result->axes[run->to[i]] = shape.rank;
            shape.axes[shape.rank++] = to->axes[run->to[i]];
        }
    }
    return shape;
}

static struct reordered reshape_in_place(struct layout_mover *mover, const struct reordered *order,
                                         struct axis_runs runs, const struct shape *to) {
    struct reordered result = {.base = order->base, .map = order->map};
    bool only_adds_axes = true;
    for (int axis = 0; axis < to->rank; axis++) result.axes[axis] = NO_AXIS;
    for (int i = 0; i < runs.count; i++) {
        only_adds_axes &= runs.runs[i].from_count == 1 && runs.runs[i].to_count == 1;
        result.axes[runs.runs[i].to[0]] = runs.runs[i].from[0];
    }
    bool has_one_batch = to->rank && extent_is_one(to->axes[0]) && order->base->shape.rank &&
                         extent_is_one(order->base->shape.axes[0]);
    if (has_one_batch) result.axes[0] = 0;
    if (only_adds_axes) return result;
    sort_as_in_base(&runs);
    result.base = rebuild_reshape(&mover->rebuilder, order->base, place_result(&runs, to, &result));
    return result;
}

/* NULL unless the runs leave a map's pixels where they are, and only the last one, its channels, is out of
 * order. */
static struct node *shuffle_channels(struct layout_mover *mover, const struct reordered *order,
                                     const struct axis_runs *runs) {
    const struct shape *base = &order->base->shape;
    const struct axis_run *last = &runs->runs[runs->count - 1];
    int expected = next_long_axis(base, 0);
    for (const struct axis_run *run = runs->runs; run < last; run++)
        for (int i = 0; i < run->from_count; i++, expected = next_long_axis(base, expected + 1))
            if (run->from[i] != expected) return NULL;
    int64_t strides[ORK_MAX_RANK];
    int64_t channels = 1;
    for (int axis = base->rank - 1; axis >= expected; axis--) {
        strides[axis] = channels;
        channels *= base->axes[axis].factor;
    }
    if (channels != map_channels(order->map) || channels > MOST_SHUFFLED_CHANNELS) return NULL;
    if (!type_is_float(order->map->type) && order->map->quantisation.scale == 0) return NULL;
    if (!mover->has_f16_maps && !takes_int8_layer(order->map, mover->calibrates)) return NULL;

    int64_t *sources = POOL_ARRAY(&mover->rebuilder.scratch, int64_t, channels);
    for (int64_t channel = 0; channel < channels; channel++) {
        int64_t rest = channel;
        for (int i = last->from_count - 1; i >= 0; i--) {
            sources[channel] += rest % base->axes[last->from[i]].factor * strides[last->from[i]];
            rest /= base->axes[last->from[i]].factor;
        }
    }
    return add_shuffle(&mover->rebuilder, order->map, sources, mover->calibrates);
}

/* One transpose brings each run together, and puts the channels where the next spatial operation wants them.
 */
static struct reordered reshape_channels_last(struct layout_mover *mover, const struct reordered *order,
                                              struct axis_runs runs, const struct shape *to) {
    enum { CHANNELS = 1 };
    for (int i = runs.count - 1; i >= 0; i--)
        if (runs.runs[i].to[0] == CHANNELS) move_run_last(&runs, i, runs.count);
    struct reordered result = {0};
    struct shape shape = place_result(&runs, to, &result);
    if (mover->optimise && order->map) result.map = shuffle_channels(mover, order, &runs);

    int axes[ORK_MAX_RANK] = {0};
    int rank = 0;
    for (const struct axis_run *run = runs.runs; run < runs.runs + runs.count; run++)
        for (int i = 0; i < run->from_count; i++) axes[rank++] = run->from[i];
    struct node *moved = result.map ? result.map : reorder(&mover->rebuilder, order->base, axes, rank);
    result.base = rebuild_reshape(&mover->rebuilder, moved, shape);
    return result;
}

static bool is_map_channels_first(const struct reordered *order, const struct shape *shape) {
    static const int axes[MAP_RANK] = {MAP_BATCH, MAP_CHANNELS, MAP_HEIGHT, MAP_WIDTH};
    int last = NO_AXIS;
    for (int axis = next_long_axis(shape, 0); axis < shape->rank; axis = next_long_axis(shape, axis + 1)) {
        do last++;
        while (last < MAP_RANK && axes[last] != order->axes[axis]);
    }
    return order->base == order->map && last < MAP_RANK;
}

struct reordered reshape_reordered(struct layout_mover *mover, const struct node *reshape) {
    const struct node *x = reshape->operands[OPERAND_X];
    const struct reordered *order = &mover->orders[x->id];
    if (!has_plain_dims(&x->shape, &reshape->shape)) return (struct reordered){0};
    struct axis_runs runs = find_runs(order, &x->shape, &reshape->shape);
    if (lie_together(&runs, &order->base->shape))
        return reshape_in_place(mover, order, runs, &reshape->shape);
    if (mover->facts[reshape->id].feeds_channels_first)
        return reshape_channels_last(mover, order, runs, &reshape->shape);

    struct reordered plain =
        in_own_order(rebuild_reshape(&mover->rebuilder, plain_value(mover, x), reshape->shape));
    if (is_map_channels_first(order, &x->shape)) plain.flattened = order->map;
    return plain;
}
