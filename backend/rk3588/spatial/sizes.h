/* How spatial work is rounded up, and how it fills the convolution buffer, CBUF. */
#ifndef ORK_BACKEND_RK3588_SPATIAL_SIZES_H
#define ORK_BACKEND_RK3588_SPATIAL_SIZES_H

#include "base/numbers.h"
#include "ir/schedule/spatial.h"
#include "ir/schedule/spatial_work.h"

enum { ATOMS_IN_ENTRY = 4, CHANNEL_GROUP = 32 };
/* Moving bytes takes time too: a thin tile, or an element-wise one, counts as if it were this deep. */
enum { LEAST_DEPTH = 128 };

static inline int64_t in_whole_atoms(ork_type type, int64_t channels) {
    return round_up(channels, channels_in_atom(type));
}

/* The atoms of results that the DPU takes at once, if they have the input's type. */
static inline int64_t group_atoms(const struct spatial_shape *shape) {
    if (shape->operation == SPATIAL_DEPTHWISE) return 4;
    return shape->operation == SPATIAL_CONVOLUTION ? 2 : 1;
}

static inline int64_t group_channels(const struct spatial_shape *shape) {
    return group_atoms(shape) * channels_in_atom(shape->type);
}

/* The channels that a task is told to compute. In fp16 they fill their last atom, since its reader multiplies
 * the rest by 0, which would not tame a stale NaN. */
static inline int64_t computed_channels(ork_type type, int64_t channels) {
    return type == ORK_F16 ? in_whole_atoms(type, channels) : channels;
}

/* An odd number of int8 filters hangs the chip. */
static inline int64_t stored_filters(ork_type type, int64_t filters) {
    return round_up(computed_channels(type, filters), 2);
}

/* The weights have whole atoms of channels, and three spare fp16 atoms are stored as four. */
static inline int64_t stored_channels(ork_type type, int64_t channels) {
    int64_t atoms = divide_up(channels, channels_in_atom(type));
    if (type == ORK_F16 && atoms % ATOMS_IN_ENTRY == ATOMS_IN_ENTRY - 1) atoms++;
    return atoms * channels_in_atom(type);
}

/* All the weights of a depthwise task count as one filter. */
static inline int64_t filter_bytes(const struct spatial_shape *shape, int64_t channels) {
    return window_taps(&shape->window) * packed_bytes(shape->type, stored_channels(shape->type, channels));
}

/* Of a task that writes so many channels. */
static inline int64_t task_weight_bytes(const struct spatial_shape *shape, int64_t channels) {
    if (!spatial_mixes_channels(shape)) return filter_bytes(shape, channels);
    return stored_filters(shape->type, channels) * filter_bytes(shape, shape->input.channels);
}

/* The value of DATA_ENTRIES: the entries in a line, or the pixels in a whole band of an image. */
int64_t rk3588_data_entries(const struct spatial_shape *shape, struct map_size input);
/* What a convolution's task declares as its input. */
struct map_size rk3588_fetched_size(const struct spatial_tile *tile);
int64_t rk3588_data_banks(const struct target *target, const struct spatial_shape *shape,
                          struct map_size input);
/* The banks in which all the weights of a task that writes so many channels can stay. */
int64_t rk3588_held_weight_banks(const struct target *target, const struct spatial_shape *shape,
                                 int64_t channels);
/* Whether those and the tile's input fit together. */
bool rk3588_tile_holds_weights(const struct target *target, const struct spatial_tile *tile);

/* The time of a task that writes so much, as the products that the array could have done in it. */
int64_t rk3588_spatial_macs(const struct spatial_shape *shape, struct map_size output);

/* Whether a band of one row would pass the limits of rows across, and one of two rows fits. */
bool rk3588_avoids_single_rows(const struct target *target, const struct spatial_shape *shape);
/* The bands of a shape start at multiples of so many rows. */
int64_t rk3588_row_unit(const struct spatial_shape *shape);
int64_t rk3588_image_overread_bytes(const struct spatial_shape *shape);
/* Whether a task can write so much of the output, wherever in it. */
bool rk3588_output_fits(const struct target *target, const struct spatial_shape *shape,
                        struct map_size output);

#endif
