#include "backend/common/packed_weights.h"

#include <string.h>

int64_t packed_weights_offset(const struct weights *weights, int64_t first_filter, int64_t first_channel,
                              int64_t channels) {
    int64_t in_part = first_filter % weights->part_filters;
    int64_t before_slice = first_channel * weights_part_filters(weights, first_filter - in_part);
    return packed_bytes(weights->type, before_slice + in_part * channels);
}

/* Returns the end of what it wrote. The even int4 element is the low nibble. */
static uint8_t *pack_channel_group(const struct weights *weights, const uint8_t *filters, int64_t element,
                                   uint8_t *packed) {
    int64_t count = weights->channel_group;
    if (weights->type != ORK_I4)
        return mempcpy(packed, filters + packed_bytes(weights->type, element),
                       packed_bytes(weights->type, count));

    const uint8_t *values = filters + element;
    for (int64_t i = 0; i < count / 2; i++)
        packed[i] = (uint8_t)((values[2 * i] & 15) | values[2 * i + 1] << 4);
    return packed + count / 2;
}

void pack_weight_groups(const struct weights *weights, const uint8_t *filters, int64_t count,
                        int64_t first_channel, int64_t channels, uint8_t *packed) {
    for (int64_t group = 0; group < count; group += weights->filter_group)
        for (int64_t channel = first_channel; channel < first_channel + channels;
             channel += weights->channel_group)
            for (int64_t filter = group; filter < group + weights->filter_group; filter++)
                packed =
                    pack_channel_group(weights, filters, filter * weights->padded_channels + channel, packed);
}
