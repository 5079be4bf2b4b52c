/* ROW_HADAMARD: the fast Walsh-Hadamard transform, two stages to a pass over the run. */
#include "runtime/host/rows.h"

/* The two stages whose pairs lie within a vector. */
INLINE f32x4 mix_vector(f32x4 x) {
    f32x4 pairs = (f32x4){x[1], x[0], x[3], x[2]} + x * (f32x4){1, -1, 1, -1};
    return (f32x4){pairs[2], pairs[3], pairs[0], pairs[1]} + pairs * (f32x4){1, 1, -1, -1};
}

static void two_stages(slot *run, size_t block, size_t apart) {
    for (size_t first = 0; first < block; first += 4 * apart)
        for (slot *x = run + first; x < run + first + apart; x += SLOTS) {
            f32x4 a = load(x), b = load(x + apart), c = load(x + 2 * apart), d = load(x + 3 * apart);
            store(x, (a + b) + (c + d));
            store(x + apart, (a - b) + (c - d));
            store(x + 2 * apart, (a + b) - (c + d));
            store(x + 3 * apart, (a - b) - (c - d));
        }
}

/* The stages whose pairs lie in different vectors. */
static void mix_vectors(slot *run, size_t block) {
    size_t apart = SLOTS;
    for (; 4 * apart <= block; apart *= 4) two_stages(run, block, apart);
    if (apart == block) return;
    for (slot *x = run; x < run + apart; x += SLOTS) {
        f32x4 a = load(x), b = load(x + apart);
        store(x, a + b);
        store(x + apart, a - b);
    }
}

static void transform(slot *run, const slot *factors, size_t block) {
    for (size_t i = 0; i < block; i += SLOTS) store(run + i, mix_vector(load(run + i) * load(factors + i)));
    mix_vectors(run, block);
}

static void transform_transposed(slot *run, const slot *factors, size_t block) {
    mix_vectors(run, block);
    for (size_t i = 0; i < block; i += SLOTS) store(run + i, mix_vector(load(run + i)) * load(factors + i));
}

void host_row_hadamard(const struct tile_step *step) {
    size_t columns = step->result.columns, block = step->instruction->count;
    size_t runs = pieces(columns, block);
    bool transposed = step->instruction->flags & ROW_TRANSPOSED;
    slot *factors = step->spare;
    host_view_move_flat(step->view[0], 0, runs * block, factors, TO_SLOTS);
    for (size_t row = 0; row < step->result.rows; row++) {
        slot *values = block_row(step->result, row);
        if (values != block_row(step->a, row))
            memcpy(values, block_row(step->a, row), columns * sizeof(slot));
        for (size_t i = 0; i < runs; i++) {
            size_t run = transposed ? runs - 1 - i : i;
            slot *start = values + smaller(run * block, columns - block);
            if (transposed)
                transform_transposed(start, factors + run * block, block);
            else
                transform(start, factors + run * block, block);
        }
    }
}
