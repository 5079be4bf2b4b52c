/* What the compiler asks of a chip about work on feature maps. `struct chip` points to the answers. */
#ifndef ORK_IR_CHIP_SPATIAL_H
#define ORK_IR_CHIP_SPATIAL_H

#include "ir/chip.h"
#include "ir/schedule/spatial_work.h"

/* What one driver, or one version of it, can run on the chip. */
struct driver_abilities {
    const char *name;
    enum npu_driver driver;
    bool chains, pools, tables;
};

struct spatial_rules {
    /* What one kernel takes. */

    /* Along either axis. `takes_window` is the judge; these say what to cut a window into. */
    int largest_window, largest_stride, largest_depthwise_stride, largest_dilation, largest_pool;
    int largest_pool_stride; /* With a longer one, each result takes a task. */
    int largest_upsampling;  /* Its factors are the powers of two up to this. */
    int most_image_channels; /* Of a packed image. */
    /* Whether tasks take f16 maps, and whether an int8 convolution can leave its sums to the host. What a
     * chip lacks, `legalise` makes of matrix products and the host's work. */
    bool has_f16_maps, leaves_sums;
    /* Whether a convolution can add a second map as it writes. */
    bool fuses_additions;
    /* Whether a packed image is quicker than its space-to-depth, if its zero point is 0 and it needs no
     * table. */
    bool has_quick_images;
    /* Whether tasks have this operation with this window, padding, type and kind of input, given that its
     * channels are few enough. */
    bool (*takes_window)(const struct spatial_shape *shape);
    /* The most input channels that a direct convolution of this window and width can have, whatever its own.
     * With `whole_lines` it must need no column tiles. 0 if it is too wide for any. A chip without
     * `leaves_sums` leaves this out. */
    int64_t (*most_channels)(const struct target *target, const struct spatial_shape *shape,
                             bool whole_lines);
    /* All of that: whether the shape's smallest tiles fit. */
    bool (*takes_shape)(const struct target *target, const struct spatial_shape *shape);

    /* What a kernel computes. */

    /* Why one sweep of tasks cannot do all of it, or NULL if it can. It reads no weights. */
    const char *(*refusal)(struct chip_context *context, const struct spatial_request *request);
    /* Packs the weights too. Gives NULL and sets `reason` after a refusal, and also where int8 filters with
     * scales of their own cannot be requantised to within a count. The work may read a feature map where the
     * request offers a packed image. */
    const struct spatial_work *(*plan)(struct chip_context *context, const struct spatial_request *request,
                                       const char **reason);
    /* The same work over so many stacked bands, with the same results. NULL unless tasks can do that, and it
     * leaves them fewer channels to add. A chip that never can leaves this out. */
    const struct spatial_work *(*stack_bands)(struct chip_context *context, const struct spatial_work *plain,
                                              int bands);

    /* What one task takes. `task_work` prices it, and `link_tasks` sets `holds_weights`. */

    /* A tile that fits still fits with fewer rows or channels, and a column tile with fewer columns. (But a
     * task that reads a pair may need all rows if it has several units of channels.) The answer is for the
     * most input that a tile of this output size can need, wherever it lies. */
    bool (*tile_fits)(const struct target *target, const struct spatial_work *work, struct map_size output);
    /* Whether all of such a tile's weights can stay in the chip while its input changes. A chip that keeps
     * none leaves this out. */
    bool (*holds_weights)(const struct target *target, const struct spatial_work *work,
                          struct map_size output);

    /* What each driver runs. The first entry for a driver is the one that the cost model prices. */

    const struct driver_abilities *drivers;
    size_t driver_count;
};

static inline const struct driver_abilities *abilities_of(const struct spatial_rules *rules,
                                                          enum npu_driver driver) {
    const struct driver_abilities *abilities = rules->drivers;
    while (abilities->driver != driver) abilities++;
    return abilities;
}

static inline bool every_driver_has_tables(const struct spatial_rules *rules) {
    for (size_t i = 0; i < rules->driver_count; i++)
        if (!rules->drivers[i].tables) return false;
    return true;
}

#endif
