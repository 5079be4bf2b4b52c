/* The invariants of spatial kernels and their tensors. */
#include "ir/schedule/kernels.h"
#include "ir/schedule/spatial_work.h"

static bool has_user_on_matrices(const kernel_list *users) {
    VEC_EACH (user, users)
        if (kernel_on_npu(user) && user->kind != KERNEL_SPATIAL) return true;
    return false;
}

const char *feature_map_fault(const struct tensor *tensor) {
    if (tensor->tiled != (tensor->kind == TENSOR_FEATURE_MAP)) return "does not lie as its kind does";
    if (!size_is_constant(tensor->height) || !size_is_constant(tensor->width))
        return "has a height or a width that is not constant";
    if (has_user_on_matrices(&tensor->readers) || has_user_on_matrices(&tensor->writers))
        return "is not a matrix, but a kernel on matrices uses it";
    return NULL;
}

/* Whether the latest kernel before `reader` to touch this channel gave it a value, and did not spoil it.
 * Moves `channel` past what that kernel wrote. */
static bool has_value(const struct tensor *tensor, const struct kernel *reader, int64_t *channel) {
    int64_t next_written = INT64_MAX;
    for (size_t i = tensor->writers.count; i-- > 0;) {
        const struct kernel *writer = tensor->writers.items[i];
        if (writer->id >= reader->id) continue;
        if (!kernel_on_npu(writer)) {
            *channel = INT64_MAX;
            return true;
        }
        struct channel_range written = writer->spatial.output;
        if (written.first > *channel) next_written = min_i64(next_written, written.first);
        if (written.first > *channel || channels_reached(written).end <= *channel) continue;
        if (channels_held(written).end <= *channel) return false;
        *channel = min_i64(channels_held(written).end, next_written);
        return true;
    }
    return false;
}

static const char *read_fault(const struct kernel *kernel, struct channel_range range) {
    if (!range.tensor || range.tensor->storage) return NULL;
    for (int64_t channel = range.first; channel < range.first + range.count;)
        if (!has_value(range.tensor, kernel, &channel)) return "reads channels that have no value";
    bool is_own_output = range.tensor == kernel->spatial.output.tensor &&
                         channel_spans_meet(channels_held(range), channels_reached(kernel->spatial.output));
    return is_own_output ? "writes channels that it reads" : NULL;
}

static const char *range_fault(struct channel_range range, const struct tensor *output) {
    const struct tensor *tensor = range.tensor;
    if (!tensor) return NULL;
    if (tensor->kind == TENSOR_MATRIX) return "is spatial, but has a matrix";
    if (!size_equal(tensor->batches, output->batches))
        return "has other batches in its input than in its output";
    if (tensor->kind == TENSOR_PACKED_IMAGE) return range.first ? "has a part of a packed image" : NULL;
    if (range.first % channels_in_atom(tensor->type)) return "has channels that start within an atom";
    if (range.count < 1 || channels_reached(range).end < channels_held(range).end)
        return "reaches fewer channels than it has";
    return channels_reached(range).end > tensor->padded_channels ? "reaches past its tensor's channels"
                                                                 : NULL;
}

/* A kernel may leave the last few pixels of a map unread, if its surfaces lie as they would without them. */
static bool has_size(struct channel_range range, struct map_size size) {
    int64_t pixels = size.height * size.width;
    return range.count == size.channels && pixels <= tensor_rows(range.tensor).factor &&
           round_up(pixels, SURFACE_MULTIPLE) == surface_pixels(range.tensor);
}

static const char *work_fault(const struct spatial_kernel *spatial) {
    const struct spatial_work *work = spatial->work;
    if (!has_size(spatial->input, work->shape.input) || !has_size(spatial->output, work->shape.output))
        return "has other sizes than its work";
    if ((work->form.operation != FORM_NO_OPERAND) != (spatial->operand.tensor != NULL))
        return "has other operands than its work";
    if (spatial->operand.tensor && !has_size(spatial->operand, work->shape.output))
        return "has an operand that is unlike its output";
    if (work->reads_pair && (spatial->operand.tensor != spatial->input.tensor ||
                             spatial->operand.first != spatial->input.first + work->input_reach))
        return "reads a pair, but its operand does not lie right after its input";
    if (work->shape.from_image != (spatial->input.tensor->kind == TENSOR_PACKED_IMAGE))
        return "has another kind of input than its work reads";
    return NULL;
}

const char *spatial_kernel_fault(const struct kernel *kernel) {
    const struct spatial_kernel *spatial = &kernel->spatial;
    const struct tensor *output = spatial->output.tensor;
    if (output->kind != TENSOR_FEATURE_MAP) return "is spatial, but does not write a feature map";

    const struct channel_range ranges[] = {spatial->input, spatial->operand, spatial->output};
    const char *fault = work_fault(spatial);
    for (size_t i = 0; !fault && i < COUNT_OF(ranges); i++) fault = range_fault(ranges[i], output);
    if (!fault) fault = read_fault(kernel, spatial->input);
    return fault ? fault : read_fault(kernel, spatial->operand);
}
