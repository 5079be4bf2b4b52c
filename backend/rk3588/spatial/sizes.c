/* How much of a feature map one task takes. */
#include "backend/rk3588/spatial/sizes.h"

#include "backend/rk3588/cbuf.h"
#include "backend/rk3588/spatial/rules.h"
#include "npu/rk3588/registers.h"

/* The most that boards are reported to run. */
enum { WIDEST_DPU_LINE = 4096, LONE_LINE_BANKS = 4, LONE_LINE_INT8_PIXELS = 128 };
/* The CNA finds a line's last channels by an offset of 11 bits. */
enum { LARGEST_ENTRY_OFFSET = 2047 };
/* Of the DPU's and the PPU's cubes and notches. */
enum { LARGEST_CUBE_SIZE = 8190 };
/* A sixth of what rocket lets a job take at 200 MHz. */
static const int64_t most_task_macs = INT64_C(1) << 33;

int64_t rk3588_data_entries(const struct spatial_shape *shape, struct map_size input) {
    if (shape->from_image) return input.height * round_up(input.width, channels_in_atom(shape->type));
    /* One or two spare atoms share entries with those of other pixels. Three take an entry. */
    int64_t atoms = divide_up(input.channels, channels_in_atom(shape->type));
    int64_t spare = atoms % ATOMS_IN_ENTRY;
    int64_t spare_entries = spare ? divide_up(input.width, ATOMS_IN_ENTRY / spare) : 0;
    return input.width * (atoms / ATOMS_IN_ENTRY) + spare_entries;
}

/* An image's DMA reads DATA_ENTRIES pixels. So a task leaves out the columns that no window reaches only if
 * that count still covers its whole lines. */
struct map_size rk3588_fetched_size(const struct spatial_tile *tile) {
    const struct spatial_shape *shape = &tile->work->shape;
    struct map_size size = size_of_part(tile->input);
    if (shape->from_image && rk3588_data_entries(shape, size) < size.height * shape->input.width)
        size.width = shape->input.width;
    return size;
}

int64_t rk3588_data_banks(const struct target *target, const struct spatial_shape *shape,
                          struct map_size input) {
    enum { IMAGE_PIXEL_ELEMENTS = 16 };
    int64_t entries = rk3588_data_entries(shape, input);
    int64_t bytes = shape->from_image ? entries * packed_bytes(shape->type, IMAGE_PIXEL_ELEMENTS)
                                      : entries * input.height * target->entry_bytes;
    return divide_up(bytes, target->bank_bytes);
}

/* Weights stream through room for a filter group and one bank more. A 1x1 window keeps a product's rule too.
 */
static int64_t least_weight_banks(const struct target *target, const struct spatial_shape *shape,
                                  int64_t channels) {
    bool is_direct = spatial_mixes_channels(shape);
    int64_t group_bytes = task_weight_bytes(shape, is_direct ? group_channels(shape) : channels);
    int64_t filled = divide_up(group_bytes, target->bank_bytes);
    int64_t banks = max_i64(filled, min_i64(filled + 1, target->banks - 1));
    if (is_direct && window_taps(&shape->window) == 1) {
        int64_t stored = stored_channels(shape->type, shape->input.channels);
        banks = max_i64(banks, cbuf_least_weight_banks(target, shape->type, stored));
    }
    return max_i64(banks, target->min_weight_banks);
}

int64_t rk3588_held_weight_banks(const struct target *target, const struct spatial_shape *shape,
                                 int64_t channels) {
    return max_i64(divide_up(task_weight_bytes(shape, channels), target->bank_bytes),
                   least_weight_banks(target, shape, channels));
}

static int64_t deepest_filter(const struct target *target, const struct spatial_shape *shape) {
    int64_t taps = window_taps(&shape->window);
    int64_t channel_bytes = taps * packed_bytes(shape->type, group_channels(shape));
    int64_t most_bytes = rk3588_most_filter_group_bytes(shape->type == ORK_F16, taps);
    int64_t channels = min_i64(rk3588_most_fp16_channels(taps), most_bytes / channel_bytes);
    return min_i64(channels, target->types[shape->type].max_channels);
}

static bool channels_fit(const struct target *target, const struct spatial_shape *shape, int64_t channels) {
    if (!spatial_mixes_channels(shape)) return channels <= RK3588_MOST_FP16_DEPTHWISE_CHANNELS;
    return stored_channels(shape->type, shape->input.channels) <= deepest_filter(target, shape) &&
           round_up(channels, group_channels(shape)) <= target->types[shape->type].max_filters;
}

static bool lines_fit(const struct target *target, const struct spatial_shape *shape, struct map_size input) {
    int64_t entries = divide_up(input.channels, ATOMS_IN_ENTRY * channels_in_atom(shape->type));
    return input.width <= rk3588_field_max(CNA_DATAIN_WIDTH) && input.height <= target->max_rows &&
           (entries - 1) * input.width <= LARGEST_ENTRY_OFFSET &&
           rk3588_data_entries(shape, input) <= rk3588_field_max(CNA_DATA_ENTRIES);
}

/* Column tiles are known to work only there. */
static bool takes_column_tiles(const struct spatial_shape *shape) {
    return shape->window.y.stride == 1 && shape->window.x.stride == 1 && !shape->transposed &&
           !shape->from_image;
}

static bool is_pointwise(const struct spatial_shape *shape) {
    return spatial_mixes_channels(shape) && window_taps(&shape->window) == 1 && takes_column_tiles(shape);
}

/* A 1x1 convolution of a map of one line is a product with its rows across, which has limits of its own. */
static bool is_lone_line(const struct spatial_shape *shape) {
    return is_pointwise(shape) && shape->input.height == 1;
}

static bool lone_line_fits(const struct target *target, const struct spatial_shape *shape,
                           struct map_size input) {
    return rk3588_data_banks(target, shape, input) <= LONE_LINE_BANKS &&
           (shape->type != ORK_I8 || input.width <= LONE_LINE_INT8_PIXELS);
}

static bool convolution_fits(const struct target *target, const struct spatial_shape *shape,
                             struct map_size output) {
    if (output.width < shape->output.width && !takes_column_tiles(shape)) return false;
    struct map_size input = most_input(shape, output);
    if (!channels_fit(target, shape, output.channels) || !lines_fit(target, shape, input)) return false;
    if (is_lone_line(shape) && !lone_line_fits(target, shape, input)) return false;
    if (output.width > rk3588_field_max(CNA_DATAOUT_WIDTH)) return false;

    if (output.height * output.width > rk3588_field_max(CNA_DATAOUT_ATOMICS)) return false;
    return rk3588_data_banks(target, shape, input) + least_weight_banks(target, shape, output.channels) <=
           target->banks;
}

static bool pool_fits(const struct spatial_shape *shape, struct map_size output) {
    return output.width <= rk3588_most_pool_columns(shape->window.y.size, shape->window.y.stride) &&
           most_input(shape, output).height <= LARGEST_CUBE_SIZE;
}

static bool upsampling_fits(const struct spatial_shape *shape, struct map_size output) {
    int64_t notch = (shape->window.y.stride - 1) * output.width;
    return output.width == shape->output.width && output.width <= WIDEST_DPU_LINE &&
           notch <= LARGEST_CUBE_SIZE && output.channels <= channels_in_atom(shape->type);
}

/* A tap takes as long on a few channels as on a whole group, and a depthwise one uses a 16th of the array. */
int64_t rk3588_spatial_macs(const struct spatial_shape *shape, struct map_size output) {
    enum { DEPTHWISE_TAP = 16 };
    int64_t tap =
        spatial_mixes_channels(shape) ? round_up(shape->input.channels, CHANNEL_GROUP) : DEPTHWISE_TAP;
    int64_t depth = max_i64(window_taps(&shape->window) * tap, LEAST_DEPTH);
    int64_t pixels = max_i64(output.height * output.width, LEAST_DEPTH);
    return pixels * depth * round_up(output.channels, group_channels(shape));
}

bool rk3588_output_fits(const struct target *target, const struct spatial_shape *shape,
                        struct map_size output) {
    /* After each line of a column tile, the writer skips the rest of the map's. */
    bool skips = output.width < shape->output.width && output.height > 1;
    if (output.height > LARGEST_CUBE_SIZE || (skips && shape->output.width > LARGEST_CUBE_SIZE)) return false;
    if (rk3588_spatial_macs(shape, output) > most_task_macs) return false;
    if (spatial_has_weights(shape)) return convolution_fits(target, shape, output);
    if (in_whole_atoms(shape->type, output.channels) > target->max_dpu_channels) return false;
    if (spatial_pools(shape)) return pool_fits(shape, output);
    if (shape->operation == SPATIAL_UPSAMPLE) return upsampling_fits(shape, output);
    /* The DPU's own readers are not known to skip. */
    return output.width <= WIDEST_DPU_LINE && !skips;
}

/* The chip cannot tell a band of one row from a lone line. */
bool rk3588_avoids_single_rows(const struct target *target, const struct spatial_shape *shape) {
    struct map_size line = {1, shape->input.width, shape->input.channels};
    struct map_size two_rows = {2, shape->output.width,
                                min_i64(group_channels(shape), shape->output.channels)};
    return is_pointwise(shape) && shape->input.height > 1 && !lone_line_fits(target, shape, line) &&
           rk3588_output_fits(target, shape, two_rows);
}

static int64_t image_row_bytes(const struct spatial_shape *shape) {
    return packed_bytes(shape->type, shape->input.width * shape->input.channels);
}

/* A band of an image must start on an atom. */
static int64_t image_row_unit(const struct spatial_shape *shape) {
    int64_t row_bytes = image_row_bytes(shape);
    if (shape->window.y.pad_before * row_bytes % NPU_ATOM_BYTES) return shape->output.height;
    int64_t unit = 1;
    while (unit * shape->window.y.stride * row_bytes % NPU_ATOM_BYTES) unit *= 2;
    return unit;
}

int64_t rk3588_row_unit(const struct spatial_shape *shape) {
    if (shape->from_image) return image_row_unit(shape);
    return shape->transposed || shape->operation == SPATIAL_UPSAMPLE ? shape->window.y.stride : 1;
}

/* The DMA reads DATA_ENTRIES pixels, as if every line of the band were rounded up. */
int64_t rk3588_image_overread_bytes(const struct spatial_shape *shape) {
    struct map_size input = shape->input;
    int64_t pixels = rk3588_data_entries(shape, input) - input.height * input.width;
    return round_up(packed_bytes(shape->type, pixels * input.channels), NPU_ATOM_BYTES) + NPU_ATOM_BYTES;
}

static bool smallest_tile_fits(const struct target *target, const struct spatial_shape *shape,
                               bool whole_lines) {
    struct map_size line = {min_i64(rk3588_row_unit(shape), shape->output.height), shape->output.width,
                            min_i64(group_channels(shape), shape->output.channels)};
    struct map_size column = {line.height, 1, line.channels};
    return rk3588_output_fits(target, shape, line) ||
           (!whole_lines && rk3588_output_fits(target, shape, column));
}

int64_t rk3588_most_channels(const struct target *target, const struct spatial_shape *shape,
                             bool whole_lines) {
    int64_t atom = channels_in_atom(shape->type);
    struct spatial_shape trial = *shape;
    trial.from_image = false;
    trial.input.channels = deepest_filter(target, shape) / atom * atom;
    while (trial.input.channels && !smallest_tile_fits(target, &trial, whole_lines))
        trial.input.channels -= atom;
    return trial.input.channels;
}

bool rk3588_takes_shape(const struct target *target, const struct spatial_shape *shape) {
    if (!spatial_mixes_channels(shape) && shape->input.channels != shape->output.channels) return false;
    return rk3588_takes_window(shape) && smallest_tile_fits(target, shape, false);
}

bool rk3588_tile_fits(const struct target *target, const struct spatial_work *work, struct map_size output) {
    /* An operand's readers are not known to skip the rest of a line. */
    bool reads_operand = work->form.convolves && work->form.operation != FORM_NO_OPERAND;
    if (reads_operand && output.width < work->shape.output.width) return false;
    return rk3588_output_fits(target, &work->shape, output);
}

static bool weights_fit_beside(const struct target *target, const struct spatial_shape *shape,
                               struct map_size input, int64_t channels) {
    if (!spatial_has_weights(shape) || (is_lone_line(shape) && input.width > 1)) return false;
    return rk3588_data_banks(target, shape, input) + rk3588_held_weight_banks(target, shape, channels) <=
           target->banks;
}

bool rk3588_holds_weights(const struct target *target, const struct spatial_work *work,
                          struct map_size output) {
    return weights_fit_beside(target, &work->shape, most_input(&work->shape, output), output.channels);
}

bool rk3588_tile_holds_weights(const struct target *target, const struct spatial_tile *tile) {
    return weights_fit_beside(target, &tile->work->shape, rk3588_fetched_size(tile),
                              tile->output.channels.count);
}
