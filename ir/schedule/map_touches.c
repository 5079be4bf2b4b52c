#include "ir/schedule/map_touches.h"

static int64_t end_of(struct axis_part part) {
    return part.first + part.count;
}

/* The chip adds channels only after a range's last. */
static struct map_touch touch_of(struct channel_range range, struct map_part part, int64_t width,
                                 struct axis_part batches) {
    if (!range.tensor) return (struct map_touch){0};
    struct axis_part channels = {range.first + part.channels.first, part.channels.count};
    if (range.tensor->kind == TENSOR_FEATURE_MAP && end_of(part.channels) >= range.count)
        channels.count = range.reach - part.channels.first;
    return (struct map_touch){
        range.tensor, batches, {part.rows.first * width, part.rows.count * width}, channels};
}

struct map_touches touches_of_tile(const struct spatial_kernel *spatial, const struct spatial_tile *tile,
                                   struct axis_part batches) {
    const struct spatial_shape *shape = &spatial->work->shape;
    if (tile->work->stacked_bands) {
        struct spatial_tile whole = spatial_tile_of(spatial->work, whole_part(shape->output));
        return touches_of_tile(spatial, &whole, batches);
    }
    struct map_part input = tile->input, output = tile->output;
    if (tile->work->reads_pair) input.channels = output.channels = whole_part(shape->output).channels;
    return (struct map_touches){
        {[TOUCH_INPUT] = touch_of(spatial->input, input, shape->input.width, batches),
         [TOUCH_OPERAND] = touch_of(spatial->operand, output, shape->output.width, batches),
         [TOUCH_OUTPUT] = touch_of(spatial->output, output, shape->output.width, batches)}};
}

static struct axis_part hull_of(struct axis_part a, struct axis_part b) {
    int64_t first = min_i64(a.first, b.first);
    return (struct axis_part){first, max_i64(end_of(a), end_of(b)) - first};
}

void widen_touches(struct map_touches *all, const struct map_touches *more) {
    for (int i = 0; i < TOUCH_COUNT; i++) {
        all->of[i].batches = hull_of(all->of[i].batches, more->of[i].batches);
        all->of[i].pixels = hull_of(all->of[i].pixels, more->of[i].pixels);
        all->of[i].channels = hull_of(all->of[i].channels, more->of[i].channels);
    }
}

static bool parts_meet(struct axis_part a, struct axis_part b) {
    return a.first < end_of(b) && b.first < end_of(a);
}

bool touches_meet(const struct map_touch *a, const struct map_touch *b) {
    return a->tensor == b->tensor && parts_meet(a->batches, b->batches) && parts_meet(a->pixels, b->pixels) &&
           parts_meet(a->channels, b->channels);
}

bool touches_conflict(const struct map_touches *a, const struct map_touches *b) {
    for (int i = 0; i < TOUCH_COUNT; i++)
        if (touches_meet(&a->of[TOUCH_OUTPUT], &b->of[i]) || touches_meet(&b->of[TOUCH_OUTPUT], &a->of[i]))
            return true;
    return false;
}

int64_t touch_bytes(const struct map_touch *touch) {
    return touch->batches.count * touch->pixels.count *
           packed_bytes(touch->tensor->type, touch->channels.count);
}

int64_t map_offset(const struct tensor *tensor, int64_t batch, int64_t pixel, int64_t channel) {
    if (tensor->kind == TENSOR_PACKED_IMAGE)
        return (batch * tensor_rows(tensor).factor + pixel) * tensor_row_bytes(tensor);
    int64_t surface = (batch * tensor->padded_channels + channel) / channels_in_atom(tensor->type);
    return (surface * surface_pixels(tensor) + pixel) * NPU_ATOM_BYTES;
}

int64_t touch_begin(const struct map_touch *touch) {
    return map_offset(touch->tensor, touch->batches.first, touch->pixels.first, touch->channels.first);
}

int64_t touch_end(const struct map_touch *touch) {
    return map_offset(touch->tensor, end_of(touch->batches) - 1, end_of(touch->pixels),
                      end_of(touch->channels) - 1);
}
