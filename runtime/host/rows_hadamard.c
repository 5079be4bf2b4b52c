/* ROW_HADAMARD: the fast Walsh-Hadamard transform. Each pass over a run does up to three stages among eight
 * vectors, and the first also does the two within each vector. */
#include "runtime/host/lines.h"
#include "runtime/host/rows.h"

enum { MOST_VECTORS = 8 };

/* The two stages whose pairs lie within a vector. The products are exact, so fusing them changes nothing. */
INLINE f32x4 mix_vector(f32x4 x) {
    f32x4 pairs = multiply_add(swap_neighbours(x), x, (f32x4){1, -1, 1, -1});
    return multiply_add(swap_halves(pairs), pairs, (f32x4){1, 1, -1, -1});
}

/* `count` is a constant, here and below. */
INLINE void mix_stage(f32x4 *x, size_t count, size_t apart) {
    UNROLLED (i, count) {
        if (apart >= count || i & apart) continue;
        f32x4 sum = x[i] + x[i + apart];
        x[i + apart] = x[i] - x[i + apart];
        x[i] = sum;
    }
}

INLINE void mix_stages(f32x4 *x, size_t count) {
    mix_stage(x, count, 1);
    mix_stage(x, count, 2);
    mix_stage(x, count, 4);
}

static void first_pass(slot *to, const slot *from, const slot *factors, size_t block) {
    for (const slot *end = from + block; from != end; to += MOST_VECTORS * SLOTS) {
        f32x4 x[MOST_VECTORS];
        UNROLLED (half, 2) {
            struct line line = multiply_lines(take_line(&from), take_line(&factors));
            EACH_VECTOR (v) x[half * LINE_VECTORS + v] = mix_vector(line.vectors[v]);
        }
        mix_stages(x, MOST_VECTORS);
        store_four(to, x);
        store_four(to + LINE_SLOTS, x + LINE_VECTORS);
    }
}

INLINE void later_pass(slot *values, size_t block, size_t count, size_t apart) {
    for (slot *first = values; first < values + block; first += count * apart)
        for (slot *at = first; at < first + apart; at += SLOTS) {
            f32x4 x[MOST_VECTORS];
            UNROLLED (i, count) x[i] = load(at + i * apart);
            mix_stages(x, count);
            UNROLLED (i, count) store(at + i * apart, x[i]);
        }
}

/* The stages from the one whose pairs lie `apart` on. */
static void mix_vectors(slot *values, size_t block, size_t apart) {
    for (; MOST_VECTORS * apart <= block; apart *= MOST_VECTORS) {
        if (apart == MOST_VECTORS * SLOTS) /* With constant addresses, for the usual second pass. */
            later_pass(values, block, MOST_VECTORS, MOST_VECTORS * SLOTS);
        else
            later_pass(values, block, MOST_VECTORS, apart);
    }
    if (4 * apart == block) later_pass(values, block, 4, apart);
    if (2 * apart == block) later_pass(values, block, 2, apart);
}

static void transform(slot *to, const slot *from, const slot *factors, size_t block) {
    if (block >= MOST_VECTORS * SLOTS) {
        first_pass(to, from, factors, block);
        mix_vectors(to, block, MOST_VECTORS * SLOTS);
    } else {
        for (size_t i = 0; i < block; i += SLOTS)
            store(to + i, mix_vector(load(from + i) * load(factors + i)));
        mix_vectors(to, block, SLOTS);
    }
}

static void transform_transposed(slot *run, const slot *factors, size_t block) {
    mix_vectors(run, block, SLOTS);
    for (size_t i = 0; i < block; i += SLOTS) store(run + i, mix_vector(load(run + i)) * load(factors + i));
}

void host_row_hadamard(const struct tile_step *step) {
    size_t columns = step->result.columns, block = step->instruction->count;
    size_t runs = pieces(columns, block);
    bool transposed = step->instruction->flags & ROW_TRANSPOSED;
    const slot *factors = host_view_floats(step->view[0], runs * block, step->spare);
    for (size_t row = 0; row < step->result.rows; row++) {
        slot *to = block_row(step->result, row);
        const slot *from = block_row(step->a, row);
        /* A last run that overlaps the one before takes that one's results. */
        if (to != from && (transposed || columns % block)) from = memcpy(to, from, columns * sizeof(slot));
        for (size_t i = 0; i < runs; i++) {
            size_t run = transposed ? runs - 1 - i : i;
            size_t first = smaller(run * block, columns - block);
            if (transposed)
                transform_transposed(to + first, factors + run * block, block);
            else
                transform(to + first, from + first, factors + run * block, block);
        }
    }
}
