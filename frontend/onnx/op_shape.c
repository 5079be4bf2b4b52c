/* Operators that give a tensor another shape, or join several. */
#include "frontend/onnx/operators.h"

#include <inttypes.h>

struct onnx_value *onnx_concat_inputs(struct onnx_call *call) {
    int rank = onnx_input(call, 0)->shape.rank;
    size_t count = call->node->n_inputs;
    struct onnx_value **parts = POOL_ARRAY(call->pool, struct onnx_value *, count);
    for (size_t i = 0; i < count; i++) {
        parts[i] = onnx_input(call, i);
        /* PyTorch lets an empty list join tensors of any rank. */
        if (parts[i]->shape.rank > rank) rank = parts[i]->shape.rank;
    }
    return onnx_concat(call, parts, count, onnx_axis(call, onnx_integer(call, "axis", 1), rank));
}

static int64_t block_size(struct onnx_call *call, const struct onnx_value *x) {
    enum { LARGEST_BLOCK = 1 << 15 };
    int64_t block = onnx_integer(call, "blocksize", 0);
    if (x->shape.rank != 4 || block < 1 || block > LARGEST_BLOCK)
        onnx_refuse(call, "it cannot take blocks of %" PRId64 " from %s", block, onnx_describe(call, x));
    for (int axis = 1; axis < x->shape.rank; axis++) onnx_fixed_size(call, x, axis);
    return block;
}

/* x's batch, and then constant sizes. */
static struct onnx_value *reshape_images(struct onnx_call *call, struct onnx_value *x, int count,
                                         const int64_t *sizes) {
    struct shape shape = shape_leading(&x->shape, 1);
    for (int i = 0; i < count; i++) onnx_append_axis(call, &shape, constant_extent(sizes[i]));
    return onnx_reshape(call, x, shape);
}

struct onnx_value *onnx_depth_to_space(struct onnx_call *call) {
    struct onnx_value *x = onnx_input(call, 0);
    int64_t block = block_size(call, x);
    int64_t depth = x->shape.axes[1].factor / (block * block);
    int64_t height = x->shape.axes[2].factor;
    int64_t width = x->shape.axes[3].factor;
    if (onnx_choice(call, "mode", (const char *const[]){"DCR", "CRD", NULL})) {
        x = reshape_images(call, x, 5, (int64_t[]){depth, block, block, height, width});
        x = onnx_transpose(call, x, (int[]){0, 1, 4, 2, 5, 3});
    } else {
        x = reshape_images(call, x, 5, (int64_t[]){block, block, depth, height, width});
        x = onnx_transpose(call, x, (int[]){0, 3, 4, 1, 5, 2});
    }
    return reshape_images(call, x, 3, (int64_t[]){depth, height * block, width * block});
}

struct onnx_value *onnx_space_to_depth(struct onnx_call *call) {
    struct onnx_value *x = onnx_input(call, 0);
    int64_t block = block_size(call, x);
    int64_t depth = x->shape.axes[1].factor;
    int64_t height = x->shape.axes[2].factor / block;
    int64_t width = x->shape.axes[3].factor / block;
    x = reshape_images(call, x, 5, (int64_t[]){depth, height, block, width, block});
    x = onnx_transpose(call, x, (int[]){0, 3, 5, 1, 2, 4});
    return reshape_images(call, x, 3, (int64_t[]){depth * block * block, height, width});
}

struct onnx_value *onnx_expand_to(struct onnx_call *call) {
    struct onnx_value *x = onnx_input(call, 0);
    return onnx_expand(call, x, onnx_shape_from(call, onnx_input(call, 1)));
}

struct onnx_value *onnx_flatten(struct onnx_call *call) {
    struct onnx_value *x = onnx_input(call, 0);
    int rank = x->shape.rank;
    int64_t given = onnx_integer(call, "axis", 1);
    int axis = given == rank ? rank : onnx_axis(call, given, rank);
    struct onnx_value *list = axis == rank ? onnx_flattened(call, x, 1) : NULL;
    if (list) return list;
    struct extent rows = onnx_merged_size(call, &x->shape, 0, axis);
    return onnx_reshape(call, x, (struct shape){2, {rows, onnx_merged_size(call, &x->shape, axis, rank)}});
}

/* The size that makes `rest` as large as x. */
static struct extent missing_size(struct onnx_call *call, const struct onnx_value *x, struct shape rest) {
    struct shape whole = x->shape;
    /* A term has one dim, so those that both sides have are cancelled first. */
    for (int i = 0; i < rest.rank; i++) {
        for (int j = 0; j < whole.rank && rest.axes[i].dim != NO_DIM; j++)
            if (whole.axes[j].dim == rest.axes[i].dim) whole.axes[j].dim = rest.axes[i].dim = NO_DIM;
    }
    struct onnx_term count = onnx_extent_term(call, onnx_merged_size(call, &whole, 0, whole.rank));
    struct onnx_term share = onnx_extent_term(call, onnx_merged_size(call, &rest, 0, rest.rank));
    if ((share.number == 0 && !share.factor) ||
        !onnx_fold_term(call, OP_DIVIDE, ONNX_I64, count, share, &count))
        onnx_refuse(call,
                    "the -1 in its shape cannot be inferred, because the other sizes do not divide the "
                    "elements of %s",
                    onnx_describe(call, x));
    return onnx_term_extent(call, count);
}

struct onnx_value *onnx_reshape_to(struct onnx_call *call) {
    struct onnx_value *x = onnx_input(call, 0);
    struct onnx_value *sizes = onnx_input(call, 1);
    const struct onnx_term *terms = onnx_terms(call, sizes, "shape");
    bool zero_copies = !x->flattened && !onnx_integer(call, "allowzero", 0);
    if (x->flattened) x = x->flattened;
    struct shape shape = {0};
    int open_axis = -1;
    for (int axis = 0; axis < onnx_count(call, &sizes->shape); axis++) {
        bool is_plain = !terms[axis].factor;
        if (is_plain && terms[axis].number == -1 && open_axis < 0) {
            open_axis = axis;
            onnx_append_axis(call, &shape, constant_extent(1));
        } else if (is_plain && terms[axis].number == 0 && zero_copies) {
            onnx_append_axis(call, &shape, x->shape.axes[onnx_axis(call, axis, x->shape.rank)]);
        } else {
            onnx_append_axis(call, &shape, onnx_term_extent(call, terms[axis]));
        }
    }
    struct onnx_value *list = open_axis == 0 && shape.rank == 1 ? onnx_flattened(call, x, 0) : NULL;
    if (list) return list;
    if (open_axis >= 0) shape.axes[open_axis] = missing_size(call, x, shape);
    return onnx_reshape(call, x, shape);
}

struct onnx_value *onnx_squeeze_axes(struct onnx_call *call) {
    struct onnx_value *x = onnx_input(call, 0);
    struct onnx_list axes = onnx_list(call, "axes", 1);
    bool goes[ORK_MAX_RANK] = {0};
    for (size_t i = 0; i < axes.count; i++) goes[onnx_axis(call, axes.items[i], x->shape.rank)] = true;
    for (int axis = x->shape.rank - 1; axis >= 0; axis--)
        if (axes.count ? goes[axis] : onnx_fixed_size(call, x, axis) == 1) x = onnx_squeeze(call, x, axis);
    return x;
}

struct onnx_value *onnx_unsqueeze_axes(struct onnx_call *call) {
    struct onnx_value *x = onnx_input(call, 0);
    struct onnx_list axes = onnx_list(call, "axes", 1);
    struct shape grown = x->shape;
    for (size_t i = 0; i < axes.count; i++) onnx_append_axis(call, &grown, constant_extent(1));
    bool is_new[ORK_MAX_RANK] = {0};
    for (size_t i = 0; i < axes.count; i++) {
        int axis = onnx_axis(call, axes.items[i], grown.rank);
        if (is_new[axis]) onnx_refuse(call, "it lists axis %d twice", axis);
        is_new[axis] = true;
    }
    for (int axis = 0; axis < grown.rank; axis++)
        if (is_new[axis]) x = onnx_unsqueeze(call, x, axis);
    return x;
}

static struct onnx_value *repeat_axis(struct onnx_call *call, struct onnx_value *x, int axis,
                                      struct extent times) {
    if (extent_equal(times, constant_extent(1))) return x;
    struct shape shape = x->shape;
    struct shape pair = {2, {times, shape.axes[axis]}};
    shape.axes[axis] = onnx_merged_size(call, &pair, 0, 2);
    if (extent_equal(x->shape.axes[axis], constant_extent(1))) return onnx_expand(call, x, shape);
    x = onnx_unsqueeze(call, x, axis);
    struct shape copies = x->shape;
    copies.axes[axis] = times;
    return onnx_reshape(call, onnx_expand(call, x, copies), shape);
}

struct onnx_value *onnx_tile(struct onnx_call *call) {
    struct onnx_value *x = onnx_input(call, 0);
    struct shape repeats = onnx_shape_from(call, onnx_input(call, 1));
    if (repeats.rank != x->shape.rank)
        onnx_refuse(call, "it needs a count for each axis of %s", onnx_describe(call, x));
    for (int axis = 0; axis < repeats.rank; axis++) x = repeat_axis(call, x, axis, repeats.axes[axis]);
    return x;
}

struct onnx_value *onnx_permute(struct onnx_call *call) {
    struct onnx_value *x = onnx_input(call, 0);
    int rank = x->shape.rank;
    struct onnx_list given = onnx_list(call, "perm", ONNX_NO_INPUT);
    int permutation[ORK_MAX_RANK] = {0};
    bool is_taken[ORK_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        permutation[i] = given.count == (size_t)rank ? onnx_axis(call, given.items[i], rank) : rank - 1 - i;
        if (is_taken[permutation[i]] || (given.is_given && given.count != (size_t)rank))
            onnx_refuse(call, "its perm is no order of the axes of %s", onnx_describe(call, x));
        is_taken[permutation[i]] = true;
    }
    return onnx_transpose(call, x, permutation);
}
