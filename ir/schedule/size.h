/* Sizes that may depend on the run's dims, in the form that a blob stores. */
#ifndef ORK_IR_SCHEDULE_SIZE_H
#define ORK_IR_SCHEDULE_SIZE_H

#include "ir/graph/graph.h"
#include "runtime/blob_format.h"

#include <string.h>

_Static_assert((int)MAX_DIMS == (int)BLOB_MAX_DIMS, "a blob holds every dim of a graph");

/* Saturates; whatever is that large is refused when it is given memory. */
static inline struct blob_size size_constant(int64_t factor) {
    return (struct blob_size){.factor = (uint32_t)min_i64(factor, UINT32_MAX)};
}

static inline struct blob_size size_of_extent(struct extent extent) {
    struct blob_size size = size_constant(extent.factor);
    if (extent.dim != NO_DIM) size.power[extent.dim] = 1;
    return size;
}

static inline struct blob_size size_times(struct blob_size a, struct blob_size b) {
    struct blob_size product = size_constant((int64_t)min_i64(a.factor, INT32_MAX) * b.factor);
    for (int dim = 0; dim < MAX_DIMS; dim++) product.power[dim] = a.power[dim] + b.power[dim];
    return product;
}

static inline struct blob_size size_scaled(struct blob_size size, int64_t factor) {
    return size_times(size_constant(factor), size);
}

static inline bool size_equal(struct blob_size a, struct blob_size b) {
    return memcmp(&a, &b, sizeof a) == 0;
}

static inline bool size_is_constant(struct blob_size size) {
    return size_equal(size, size_constant(size.factor));
}

static inline bool size_is_one(struct blob_size size) {
    return size_equal(size, size_constant(1));
}

static inline int64_t size_at(struct blob_size size, const int64_t dims[MAX_DIMS]) {
    int64_t value = size.factor;
    for (int dim = 0; dim < MAX_DIMS; dim++)
        for (int i = 0; i < size.power[dim]; i++) value *= dims[dim];
    return value;
}

/* The product of axes `first` to `end - 1`. */
static inline struct blob_size shape_span(const struct shape *shape, int first, int end) {
    struct blob_size size = size_constant(1);
    for (int axis = first < 0 ? 0 : first; axis < end; axis++)
        size = size_times(size, size_of_extent(shape->axes[axis]));
    return size;
}

/* Every value is also a matrix, whose columns are its last axis. */
static inline struct blob_size shape_rows(const struct shape *shape) {
    return shape_span(shape, 0, shape->rank - 1);
}

static inline struct blob_size shape_columns(const struct shape *shape) {
    return shape_span(shape, shape->rank - 1, shape->rank);
}

#endif
