#include "ir/graph/hadamard.h"

struct hadamard hadamard_piece(const struct hadamard *hadamard, int64_t channel, int64_t *first) {
    int64_t block = hadamard->block;
    int64_t last_whole = hadamard->channels / block - 1;
    int64_t run = min_i64(channel / block, last_whole);
    *first = run * block;
    int64_t channels = run == last_whole ? hadamard->channels - *first : block;
    return (struct hadamard){channels, block, hadamard->factors + *first};
}

static void butterflies(float *restrict low, float *restrict high, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        float sum = low[i] + high[i];
        high[i] = low[i] - high[i];
        low[i] = sum;
    }
}

/* The stages whose pairs are `least_half` or more apart. */
static void wide_stages(float *values, int64_t count, int64_t least_half) {
    for (int64_t half = least_half; half < count; half *= 2)
        for (int64_t first = 0; first < count; first += 2 * half)
            butterflies(values + first, values + first + half, half);
}

/* The first two stages are written out, since their loops would be too short to vectorise. */
static void sylvester(float *values, int64_t count) {
    for (float *x = values; x < values + count; x += 4) {
        float sum01 = x[0] + x[1], difference01 = x[0] - x[1];
        float sum23 = x[2] + x[3], difference23 = x[2] - x[3];
        x[0] = sum01 + sum23;
        x[1] = difference01 + difference23;
        x[2] = sum01 - sum23;
        x[3] = difference01 - difference23;
    }
    wide_stages(values, count, 4);
}

static void multiply(float *restrict values, const float *restrict factors, int64_t count) {
    for (int64_t i = 0; i < count; i++) values[i] *= factors[i];
}

void hadamard_row(const struct hadamard *hadamard, float *row) {
    for (int64_t run = 0; run < hadamard_run_count(hadamard); run++) {
        float *values = row + hadamard_run_start(hadamard, run);
        multiply(values, hadamard->factors + run * hadamard->block, hadamard->block);
        sylvester(values, hadamard->block);
    }
}

void hadamard_row_transposed(const struct hadamard *hadamard, float *row) {
    for (int64_t run = hadamard_run_count(hadamard); run-- > 0;) {
        float *values = row + hadamard_run_start(hadamard, run);
        sylvester(values, hadamard->block);
        multiply(values, hadamard->factors + run * hadamard->block, hadamard->block);
    }
}

void hadamard_columns(const struct hadamard *hadamard, float *matrix, int64_t columns) {
    for (int64_t run = 0; run < hadamard_run_count(hadamard); run++) {
        float *rows = matrix + hadamard_run_start(hadamard, run) * columns;
        for (int64_t row = 0; row < hadamard->block; row++) {
            float factor = hadamard->factors[run * hadamard->block + row];
            for (int64_t column = 0; column < columns; column++) rows[row * columns + column] *= factor;
        }
        wide_stages(rows, hadamard->block * columns, columns);
    }
}
