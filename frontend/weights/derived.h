/* A matrix of floats that is worked out from stored tensors as it is read. */
#ifndef ORK_FRONTEND_WEIGHTS_DERIVED_H
#define ORK_FRONTEND_WEIGHTS_DERIVED_H

#include "ir/graph/data.h"

/* Some rows by some columns of a matrix, and where their values go. */
struct patch {
    int64_t row, rows, column, columns;
    float *values;
    int64_t stride; /* From one row of `values` to the next. */
};

/* No patch is larger, so that what its rows share stays in the cache. */
enum { PATCH_ROWS = 16, PATCH_COLUMNS = 256 };

struct derived_matrix {
    struct tensor_data data;
    void (*read_patch)(const struct derived_matrix *matrix, struct patch patch);
    VEC(const struct tensor_data *) sources; /* The first holds most of the values. */
    const char *quantised_as;                /* As a message says it, or NULL. */
};

/* Sets `data`. */
void derived_matrix_describe(struct derived_matrix *matrix, const char *name, int64_t rows, int64_t columns);
/* NULL for a stored tensor. */
const struct derived_matrix *as_derived(const struct tensor_data *data);

/* Both take either kind of tensor. This one gives NULL for a tensor that is not quantised. */
const char *tensor_quantised_as(const struct tensor_data *data);
uint64_t tensor_file_bytes(const struct tensor_data *data);

#endif
