#include "compiler/blas.h"

#include <dlfcn.h>

/* The name under which a system keeps its choice of LAPACK. That library brings the BLAS with it. */
static const char library_name[] = "liblapack.so.3";

/* The values that the CBLAS standard gives to these. */
enum { ROW_MAJOR = 101, PLAIN = 111, TRANSPOSED = 112, LOWER = 122 };

struct blas {
    void (*sgemm)(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha,
                  const float *a, int lda, const float *b, int ldb, float beta, float *c, int ldc);
    void (*sgemv)(int order, int transpose, int m, int n, float alpha, const float *a, int lda,
                  const float *x, int incx, float beta, float *y, int incy);
    void (*ssyrk)(int order, int triangle, int transpose, int n, int k, float alpha, const float *a, int lda,
                  float beta, float *c, int ldc);
    /* Fortran's: a text's length follows the other arguments. */
    void (*spotrf)(const char *triangle, const int *n, float *a, const int *lda, int *info, size_t length);
};

const struct blas *blas_open(struct pool *pool, struct diag *diag) {
    struct blas *blas = POOL_NEW(pool, struct blas);
    /* It is never closed, since it may keep threads. */
    void *library = dlopen(library_name, RTLD_NOW | RTLD_LOCAL);
    if (library && (blas->sgemm = dlsym(library, "cblas_sgemm")) &&
        (blas->sgemv = dlsym(library, "cblas_sgemv")) && (blas->ssyrk = dlsym(library, "cblas_ssyrk")) &&
        (blas->spotrf = dlsym(library, "spotrf_")))
        return blas;
    diag_error(diag, NO_SPAN, "cannot load the system's BLAS and LAPACK: %s", dlerror());
    diag_hint(diag, "on Debian, install libopenblas0");
    return NULL;
}

static int transposition(struct matrix matrix) {
    return matrix.is_transposed ? TRANSPOSED : PLAIN;
}

void blas_multiply(const struct blas *blas, float scale, struct matrix left, struct matrix right, float kept,
                   struct matrix result) {
    int64_t depth = left.is_transposed ? left.rows : left.columns;
    blas->sgemm(ROW_MAJOR, transposition(left), transposition(right), (int)result.rows, (int)result.columns,
                (int)depth, scale, left.values, (int)left.stride, right.values, (int)right.stride, kept,
                result.values, (int)result.stride);
}

void blas_add_rows(const struct blas *blas, struct matrix rows, struct matrix factors, float *sums) {
    blas->sgemv(ROW_MAJOR, TRANSPOSED, (int)rows.rows, (int)rows.columns, 1, rows.values, (int)rows.stride,
                factors.values, (int)factors.stride, 1, sums, 1);
}

void blas_add_gram(const struct blas *blas, struct matrix rows, struct matrix sums) {
    blas->ssyrk(ROW_MAJOR, LOWER, TRANSPOSED, (int)rows.columns, (int)rows.rows, 1, rows.values,
                (int)rows.stride, 1, sums.values, (int)sums.stride);
}

bool blas_factorise(const struct blas *blas, struct matrix lower) {
    int size = (int)lower.rows;
    int stride = (int)lower.stride;
    int info;
    /* LAPACK's matrices lie by columns, so this lower triangle is its upper one. */
    blas->spotrf("U", &size, lower.values, &stride, &info, 1);
    return info == 0;
}

void blas_linear(const struct blas *blas, const float *left, int64_t rows, const struct tensor_data *weight,
                 bool is_kn, float *result) {
    int64_t filters = weight->shape[is_kn];
    int64_t channels = weight->shape[!is_kn];
    struct pool scratch = {0};
    float *panel = POOL_ARRAY(&scratch, float, min_i64(PANEL_FILTERS, filters) * channels);
    for (int64_t first = 0; first < filters; first += PANEL_FILTERS) {
        int64_t count = min_i64(PANEL_FILTERS, filters - first);
        data_read_filters(weight, is_kn, first, count, panel);
        blas_multiply(blas, 1, matrix_of(left, rows, channels),
                      matrix_transposed(matrix_of(panel, count, channels)), 0,
                      matrix_part(matrix_of(result, rows, filters), 0, rows, first, count));
    }
    pool_free(&scratch);
}
