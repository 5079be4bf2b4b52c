/* The system's BLAS and LAPACK, for the work that runs a model in floats. They are loaded only when that work
 * starts: a linked OpenBLAS would start its threads in every program that uses the compiler, and it hangs one
 * whose address space is limited. */
#ifndef ORK_COMPILER_BLAS_H
#define ORK_COMPILER_BLAS_H

#include "base/diag.h"
#include "ir/graph/data.h"

struct blas;

/* Row-major, with `stride` floats from one row to the next. */
struct matrix {
    float *values;
    int64_t rows;
    int64_t columns;
    int64_t stride;
    bool is_transposed; /* Then it stands for a matrix of `columns` rows. */
};

static inline struct matrix matrix_of(const float *values, int64_t rows, int64_t columns) {
    return (struct matrix){.values = (float *)values, .rows = rows, .columns = columns, .stride = columns};
}

/* Of a matrix that is not transposed. */
static inline struct matrix matrix_part(struct matrix whole, int64_t row, int64_t rows, int64_t column,
                                        int64_t columns) {
    return (struct matrix){.values = whole.values + row * whole.stride + column,
                           .rows = rows,
                           .columns = columns,
                           .stride = whole.stride};
}

static inline struct matrix matrix_transposed(struct matrix matrix) {
    matrix.is_transposed = !matrix.is_transposed;
    return matrix;
}

/* NULL, with a message, if the system has none. */
const struct blas *blas_open(struct pool *pool, struct diag *diag);

/* result = scale * left * right + kept * result */
void blas_multiply(const struct blas *blas, float scale, struct matrix left, struct matrix right, float kept,
                   struct matrix result);
/* Adds a sum of the matrix's rows, each times one value of the column `factors`, to `sums`. */
void blas_add_rows(const struct blas *blas, struct matrix rows, struct matrix factors, float *sums);
/* Adds the transpose of `rows` times `rows` to the lower triangle of `sums`. */
void blas_add_gram(const struct blas *blas, struct matrix rows, struct matrix sums);
/* Turns a lower triangle into its Cholesky factor. False if the matrix is not positive definite. */
bool blas_factorise(const struct blas *blas, struct matrix lower);

/* result[rows, N] = left[rows, K] times a weight, which is read a panel of filters at a time. */
void blas_linear(const struct blas *blas, const float *left, int64_t rows, const struct tensor_data *weight,
                 bool is_kn, float *result);

/* Filters in a panel: enough for a product to run at full speed, and few enough to hold for any K. */
enum { PANEL_FILTERS = 512 };

#endif
