/* The arithmetic of ROUTINE_ROWS: element-wise operations, quantisation, norms, softmax and RoPE. */
#include "base/half.h"
#include "runtime/host/rows.h"
#include "runtime/host/vector_math.h"

/* An enum of these alone, so that the compiler refuses a `switch` that forgets one. */
#define ARITHMETIC_NUMBER(id, number, ...) ARITHMETIC_##id = (number),
enum arithmetic { ROW_ARITHMETIC_OPS(ARITHMETIC_NUMBER) };

INLINE f32x4 evaluate(enum arithmetic op, f32x4 a, f32x4 b) {
    switch (op) {
    case ARITHMETIC_ADD: return a + b;
    case ARITHMETIC_SUBTRACT: return a - b;
    case ARITHMETIC_MULTIPLY: return a * b;
    case ARITHMETIC_DIVIDE: return a / b;
    case ARITHMETIC_MIN: return minimum(a, b);
    case ARITHMETIC_MAX: return maximum(a, b);
    case ARITHMETIC_NEGATE: return -a;
    case ARITHMETIC_ABS: return magnitude(a);
    case ARITHMETIC_RELU: return maximum(a, splat(0));
    case ARITHMETIC_SILU: return times_sigmoid(a, a);
    case ARITHMETIC_GELU: return vector_gelu(a);
    case ARITHMETIC_GELU_TANH: return vector_gelu_tanh(a);
    case ARITHMETIC_SIGMOID: return times_sigmoid(splat(1), a);
    case ARITHMETIC_TANH: return vector_tanh(a);
    case ARITHMETIC_EXP: return vector_exp(a);
    case ARITHMETIC_SQRT: return square_root(a);
    case ARITHMETIC_RSQRT: return 1.0f / square_root(a);
    }
    __builtin_unreachable();
}

/* `op` is a constant here, so that each operation gets a loop of its own. */
INLINE void evaluate_block(enum arithmetic op, const struct tile_step *step) {
    struct block result = step->result;
    const slot *a = step->a.slots;
    const slot *b = row_op_infos[op].registers == 2 ? step->b.slots : a;
    for (size_t start = 0; start < result.rows * result.stride; start += result.stride)
        for (size_t i = start; i < start + result.columns; i += SLOTS)
            store(result.slots + i, evaluate(op, load(a + i), load(b + i)));
}

#define EVALUATE_CASE(id, ...) \
    case ARITHMETIC_##id: evaluate_block(ARITHMETIC_##id, step); break;

void host_row_arithmetic(const struct tile_step *step) {
    switch ((enum arithmetic)step->instruction->op) { ROW_ARITHMETIC_OPS(EVALUATE_CASE) }
}

void host_row_quantise(const struct tile_step *step) {
    size_t columns = step->result.columns;
    for (size_t row = 0; row < step->result.rows; row++) {
        slot *to = block_row(step->result, row);
        slot *from = block_row(step->a, row);
        float scale = step->instruction->value;
        if (step->instruction->op == ROW_QUANTISE_ROW) {
            scale = host_slots_max_magnitude(from, columns) / (float)step->instruction->count;
            if (!isfinite(scale)) scale = NAN;
            host_view_move(step->view[0], step->row + row, 0, one_row(&(slot){.real = scale}, 1), FROM_SLOTS);
            if (!(scale > 0)) {
                host_slots_fill(to, columns, (slot){.real = 0});
                continue;
            }
        }
        for (size_t i = 0; i < columns; i += SLOTS) store(to + i, load(from + i) / scale);
    }
}

void host_row_narrow(const struct tile_step *step) {
    /* One short of f16's highest, so that rounding up cannot overflow. */
    enum { PEAK_EXPONENT = 14 };
    size_t columns = step->result.columns;
    for (size_t row = 0; row < step->result.rows; row++) {
        slot *from = block_row(step->a, row);
        float peak = host_slots_max_magnitude(from, columns);
        float scale = isfinite(peak) && peak >= F16_OVERFLOW ? ldexpf(1, ilogbf(peak) - PEAK_EXPONENT) : 1;
        slot undoing = {.real = scale * step->instruction->value};
        host_view_move(step->view[0], step->row + row, 0, one_row(&undoing, 1), FROM_SLOTS);
        host_slots_scale(block_row(step->result, row), from, columns, 1 / scale);
    }
}

/* Stores the slots of `value` that come before `count`. */
INLINE void store_first(slot *to, f32x4 value, size_t count) {
    if (count >= SLOTS) {
        store(to, value);
        return;
    }
    to[0].real = value[0];
    if (count > 1) to[1].real = value[1];
    if (count > 2) to[2].real = value[2];
}

/* A run may start anywhere in a vector, so the last vector of one reads up to three slots past its row. The
 * spare rows lie there at worst. */
static void normalise(const struct row_instruction *in, slot *to, const slot *from, size_t length,
                      const slot *gain, const slot *shift) {
    float mean = 0, correction = 0;
    if (in->op == ROW_LAYERNORM) {
        /* A mean far above the spread needs more digits than one float has. */
        mean = (float)(host_slots_sum(from, length, 0) / (double)length);
        correction = (float)(host_slots_sum(from, length, mean) / (double)length);
    }
    double power = host_slots_sum_squares(from, length, mean);
    if (in->op != ROW_L2NORM) power = fabs(power / (double)length - (double)correction * correction);
    float factor = (float)(1 / sqrt(power + in->value));
    if (in->op == ROW_LAYERNORM)
        for (size_t i = 0; i < length; i += SLOTS) {
            f32x4 centred = (load(from + i) - mean) - correction;
            store_first(to + i, centred * factor * load(gain + i) + load(shift + i), length - i);
        }
    else
        for (size_t i = 0; i < length; i += SLOTS)
            store_first(to + i, load(from + i) * factor * load(gain + i), length - i);
}

void host_row_norm(const struct tile_step *step) {
    const struct row_instruction *in = step->instruction;
    struct block result = step->result;
    size_t length = in->count ? in->count : result.columns;
    slot *gain = step->spare;
    slot *shift = gain + result.stride;
    if (in->op == ROW_L2NORM || !has_view(step, 0))
        host_slots_fill(gain, length, (slot){.real = 1});
    else
        host_view_move_flat(step->view[0], 0, length, gain, TO_SLOTS);
    if (in->op == ROW_LAYERNORM && has_view(step, 1))
        host_view_move_flat(step->view[1], 0, length, shift, TO_SLOTS);
    else if (in->op == ROW_LAYERNORM)
        host_slots_fill(shift, length, (slot){.real = 0});
    for (size_t row = 0; row < result.rows; row++)
        for (size_t run = 0; run < result.columns; run += length)
            normalise(in, block_row(result, row) + run, block_row(step->a, row) + run, length, gain, shift);
}

static int64_t position_of(const struct tile_step *step, size_t row) {
    return step->position + (int64_t)((step->row + row) % size_of(step->call, step->instruction->period));
}

/* The columns that take part in a row's softmax. */
static struct key_range columns_seen(const struct tile_step *step, size_t row) {
    struct host_window window = step->instruction->sliding;
    size_t columns = step->result.columns;
    bool causal = has_view(step, 0);
    if (!causal && !window.size) return (struct key_range){0, columns};
    if (!window.keys) return keys_seen(position_of(step, row), causal, window.size, columns);
    size_t first = keys_seen(step->position, causal, window.size, window.keys).first;
    return keys_among(keys_seen(position_of(step, row), causal, window.size, window.keys), first, columns);
}

void host_row_softmax(const struct tile_step *step) {
    size_t columns = step->result.columns;
    for (size_t row = 0; row < step->result.rows; row++) {
        slot *to = block_row(step->result, row);
        slot *from = block_row(step->a, row);
        struct key_range seen = columns_seen(step, row);
        size_t count = seen.end - seen.first;
        /* The passes write whole vectors, which from the middle of a row could reach into the next. */
        if (seen.first) from = memmove(to, from + seen.first, count * sizeof *to);
        float peak = host_slots_max(from, count);
        if (peak == -INFINITY) {
            seen.end = seen.first;
        } else {
            host_slots_decay(to, from, count, peak);
            host_slots_scale(to, to, count, (float)(1 / host_slots_sum(to, count, 0)));
        }
        if (seen.first) memmove(to + seen.first, to, count * sizeof *to);
        memset(to, 0, seen.first * sizeof *to);
        memset(to + seen.end, 0, (columns - seen.end) * sizeof *to);
    }
}

/* Pair p is columns p and p + pairs. */
static void turn_halves(slot *to, const slot *from, size_t pairs, const slot *cosines, const slot *sines) {
    for (size_t i = 0; i < pairs; i += SLOTS) {
        f32x4 x = load(from + i);
        f32x4 y = load(from + pairs + i);
        f32x4 cosine = load(cosines + i);
        f32x4 sine = load(sines + i);
        store_first(to + i, x * cosine - y * sine, pairs - i);
        store_first(to + pairs + i, y * cosine + x * sine, pairs - i);
    }
}

/* Pair p is columns 2p and 2p + 1. Each column has a cosine and a sine, and the even sines are negated. */
static void turn_neighbours(slot *to, const slot *from, size_t head, const slot *cosines, const slot *sines) {
    for (size_t i = 0; i < head; i += SLOTS) {
        f32x4 x = load(from + i);
        f32x4 partner = {x[1], x[0], x[3], x[2]};
        store_first(to + i, x * load(cosines + i) + partner * load(sines + i), head - i);
    }
}

void host_row_rope(const struct tile_step *step) {
    struct block result = step->result;
    size_t head = step->instruction->count;
    size_t turned = step->instruction->turned ? step->instruction->turned : head;
    size_t pairs = turned / 2;
    float length = step->instruction->value != 0 ? step->instruction->value : 1;
    bool adjacent = step->instruction->flags & ROW_ADJACENT_PAIRS;
    slot *cosines = step->spare;
    slot *sines = cosines + result.stride;
    for (size_t row = 0; row < result.rows; row++) {
        float position = (float)position_of(step, row);
        /* Each frequency is used before its place among the sines is filled. */
        slot *frequencies = sines + pairs;
        host_view_move_flat(step->view[1], 0, pairs, frequencies, TO_SLOTS);
        for (size_t pair = 0; pair < pairs; pair++) {
            float sine, cosine;
            sincosf(position * frequencies[pair].real, &sine, &cosine);
            sine *= length;
            cosine *= length;
            if (adjacent) {
                cosines[2 * pair].real = cosine;
                cosines[2 * pair + 1].real = cosine;
                sines[2 * pair].real = -sine;
                sines[2 * pair + 1].real = sine;
            } else {
                cosines[pair].real = cosine;
                sines[pair].real = sine;
            }
        }
        for (size_t column = 0; column < result.columns; column += head) {
            slot *to = block_row(result, row) + column;
            slot *from = block_row(step->a, row) + column;
            if (adjacent)
                turn_neighbours(to, from, turned, cosines, sines);
            else
                turn_halves(to, from, pairs, cosines, sines);
            if (turned < head) memmove(to + turned, from + turned, (head - turned) * sizeof *to);
        }
    }
}
