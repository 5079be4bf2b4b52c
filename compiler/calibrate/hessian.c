#include "compiler/calibrate/hessian.h"

#include <math.h>
#include <stdlib.h>

/* Rows up to this many times the median length count in full. */
static const double usual_over_median = 2;
/* Added to the diagonal, as a share of its mean. It keeps a dead channel's weights as they are. */
static const double first_damping = 0.03;
/* Few rows for each channel show correlations that are only chance. So each diagonal element also grows by
 * this share of itself, times channels over rows. */
static const double shrinkage = 0.6;

enum { ROWS_AT_ONCE = 512 };

static int compare_doubles(const void *a, const void *b) {
    double x = *(const double *)a;
    double y = *(const double *)b;
    return (x > y) - (x < y);
}

static double length_of(const float *row, int64_t count) {
    double squares = 0;
    for (int64_t i = 0; i < count; i++) squares += (double)row[i] * row[i];
    return sqrt(squares);
}

bool weigh_rows(struct pool *pool, const struct sample_run *run, const struct node *linear,
                struct row_weights *weights) {
    struct matrix rows = run_rows(run, linear->operands[PRODUCT_LEFT]);
    double *lengths = POOL_ARRAY(pool, double, rows.rows);
    double *sorted = POOL_ARRAY(pool, double, rows.rows);
    size_t count = 0;
    for (int64_t row = 0; row < rows.rows; row++) {
        lengths[row] = length_of(rows.values + row * rows.stride, rows.columns);
        if (!isfinite(lengths[row]))
            return DIAG_FAIL(run->walk->context.diag, linear->span,
                             "on the samples, this product gets values that are infinite or not a number");
        if (isnormal((float)lengths[row])) sorted[count++] = lengths[row];
    }
    qsort(sorted, count, sizeof *sorted, compare_doubles);
    double usual = count ? usual_over_median * sorted[count / 2] : 1;
    float *factors = POOL_ARRAY(pool, float, rows.rows);
    for (int64_t row = 0; row < rows.rows; row++) factors[row] = (float)(1 / fmax(lengths[row], usual));
    *weights = (struct row_weights){factors, usual};
    return true;
}

static struct matrix sum_rows(struct pool *pool, const struct blas *blas, struct matrix rows,
                              const float *factors) {
    int64_t channels = rows.columns;
    struct matrix sums = matrix_of(POOL_ARRAY(pool, float, channels *channels), channels, channels);
    float *weighted = POOL_ARRAY(pool, float, min_i64(ROWS_AT_ONCE, rows.rows) * channels);
    for (int64_t first = 0; first < rows.rows; first += ROWS_AT_ONCE) {
        int64_t count = min_i64(ROWS_AT_ONCE, rows.rows - first);
        for (int64_t row = 0; row < count; row++)
            for (int64_t i = 0; i < channels; i++)
                weighted[row * channels + i] =
                    rows.values[(first + row) * channels + i] * factors[first + row];
        blas_add_gram(blas, matrix_of(weighted, count, channels), sums);
    }
    return sums;
}

static int compare_activity(const void *a, const void *b, void *argument) {
    const struct matrix *sums = argument;
    int32_t first = *(const int32_t *)a;
    int32_t second = *(const int32_t *)b;
    float x = sums->values[first * (sums->stride + 1)];
    float y = sums->values[second * (sums->stride + 1)];
    return x != y ? (x > y) - (x < y) : compare_i64(first, second);
}

static const int32_t *order_channels(struct pool *pool, struct matrix sums) {
    int32_t *order = POOL_ARRAY(pool, int32_t, sums.rows);
    for (int32_t i = 0; i < sums.rows; i++) order[i] = i;
    qsort_r(order, sums.rows, sizeof *order, compare_activity, &sums);
    return order;
}

static void copy_damped(const struct hessian *hessian, struct matrix sums, double growth, double damping) {
    const int32_t *order = hessian->order;
    for (int64_t row = 0; row < sums.rows; row++) {
        float *to = hessian->factor.values + row * hessian->factor.stride;
        for (int64_t i = 0; i <= row; i++)
            to[i] = sums.values[max_i64(order[row], order[i]) * sums.stride + min_i64(order[row], order[i])];
        to[row] = (float)(to[row] * (1 + growth) + damping);
    }
}

/* The weighted rows are finite and at most 1 long, so enough damping always gives a factor. */
static void factorise(const struct hessian *hessian, const struct blas *blas, struct matrix sums,
                      int64_t rows) {
    double trace = 0;
    for (int64_t i = 0; i < sums.rows; i++) trace += sums.values[i * (sums.stride + 1)];
    double channels = (double)sums.rows;
    double damping = trace > 0 ? first_damping * trace / channels : 1;
    do {
        copy_damped(hessian, sums, shrinkage * channels / (double)rows, damping);
        damping *= 10;
    } while (!blas_factorise(blas, hessian->factor));
}

bool hessian_update(struct hessian *hessian, const struct sample_run *run, const struct node *linear) {
    const struct node *left = linear->operands[PRODUCT_LEFT];
    if (hessian->left == left) return true;
    struct pool *pool = &hessian->pool;
    pool_free(pool);
    struct row_weights weights;
    if (!weigh_rows(pool, run, linear, &weights)) return false;

    const struct blas *blas = run->walk->context.blas;
    struct matrix rows = run_rows(run, left);
    struct pool scratch = {0};
    struct matrix sums = sum_rows(&scratch, blas, rows, weights.factors);
    hessian->left = left;
    hessian->order = order_channels(pool, sums);
    hessian->factor = matrix_of(POOL_ARRAY(pool, float, sums.rows *sums.rows), sums.rows, sums.rows);
    factorise(hessian, blas, sums, rows.rows);
    pool_free(&scratch);
    return true;
}
