/* The norms, for the interpreter and as a fused loop. */
#include "runtime/host/loops.h"

struct norm_weights {
    const slot *gain, *shift; /* Only a layer norm has a shift. */
};

/* A run x becomes ((x - mean) - correction) * factor. */
struct norm_statistics {
    float mean, correction, factor;
};

static const slot *read_weights(const struct tile_step *step, int view, float absent, size_t length,
                                slot *spare) {
    if (step->instruction->op != ROW_L2NORM && has_view(step, view))
        return host_view_floats(step->view[view], length, spare);
    host_slots_fill(spare, length, (slot){.real = absent});
    return spare;
}

static struct norm_weights weights_of(const struct tile_step *step, size_t length) {
    struct norm_weights weights = {read_weights(step, 0, 1, length, step->spare), NULL};
    if (step->instruction->op == ROW_LAYERNORM)
        weights.shift = read_weights(step, 1, 0, length, step->spare + step->result.stride);
    return weights;
}

INLINE struct norm_statistics measure(const struct row_instruction *in, const slot *from, size_t length) {
    float mean = 0, correction = 0;
    if (in->op == ROW_LAYERNORM) {
        /* A mean far above the spread needs more digits than one float has. */
        mean = (float)(host_slots_sum(from, length, 0) / (double)length);
        correction = (float)(host_slots_sum(from, length, mean) / (double)length);
    }
    double power = host_slots_sum_squares(from, length, mean);
    if (in->op != ROW_L2NORM) power = fabs(power / (double)length - (double)correction * correction);
    return (struct norm_statistics){mean, correction, (float)(1 / sqrt(power + in->value))};
}

INLINE f32x4 normalise(f32x4 x, f32x4 gain, const slot *shift, size_t column, struct norm_statistics run) {
    if (!shift) return x * run.factor * gain;
    return ((x - run.mean) - run.correction) * run.factor * gain + load(shift + column);
}

static size_t run_length(const struct tile_step *step) {
    return step->instruction->count ? step->instruction->count : step->result.columns;
}

/* A run may start anywhere in a vector, so the last vector of one reads up to three slots past its row. The
 * spare rows lie there at worst. */
void host_row_norm(const struct tile_step *step) {
    size_t length = run_length(step);
    struct norm_weights weights = weights_of(step, length);
    for (size_t row = 0; row < step->result.rows; row++)
        for (size_t first = 0; first < step->result.columns; first += length) {
            const slot *from = block_row(step->a, row) + first;
            slot *to = block_row(step->result, row) + first;
            struct norm_statistics run = measure(step->instruction, from, length);
            for (size_t i = 0; i < length; i += SLOTS)
                store_first(to + i, normalise(load(from + i), load(weights.gain + i), weights.shift, i, run),
                            length - i);
        }
}

INLINE void normalise_lines(struct sink to, const slot *from, size_t length, struct norm_statistics run,
                            struct norm_weights weights) {
    const slot *start = from;
    while (from != start + length) {
        size_t i = (size_t)(from - start);
        struct line line = take_line(&from);
        struct line gain = take_line(&weights.gain);
        EACH_VECTOR (v)
            line.vectors[v] = normalise(line.vectors[v], gain.vectors[v], weights.shift, i + v * SLOTS, run);
        put_line(&to, line);
    }
}

bool host_loop_norm(struct sink to, const struct tile_step *step) {
    size_t length = run_length(step);
    if (length % LINE_SLOTS) return false;
    struct norm_weights weights = weights_of(step, length);
    for (size_t row = 0; row < step->result.rows; row++)
        for (size_t first = 0; first < step->result.columns; first += length) {
            const slot *from = block_row(step->a, row) + first;
            struct sink part = sink_at(to, row, first);
            struct norm_statistics run = measure(step->instruction, from, length);
            if (weights.shift)
                normalise_lines(part, from, length, run, weights);
            else
                FOR_SINK(normalise_lines, part, from, length, run, weights);
        }
    return true;
}
