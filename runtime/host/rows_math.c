/* The interpreter's arithmetic: element-wise operations and quantisation. */
#include "base/half.h"
#include "runtime/host/rows.h"
#include "runtime/host/vector_math.h"

/* An enum of these alone, so that the compiler refuses a `switch` that forgets one. */
#define ARITHMETIC_NUMBER(id, number, ...) ARITHMETIC_##id = (number),
enum arithmetic { ROW_ARITHMETIC_OPS(ARITHMETIC_NUMBER) };

INLINE f32x4 evaluate(enum arithmetic op, f32x4 a, f32x4 b, ork_type type) {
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
    case ARITHMETIC_SILU: return vector_silu(a, type == ORK_F16);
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
    ork_type type = step->instruction->type;
    const slot *a = step->a.slots;
    const slot *b = row_op_infos[op].registers == 2 ? step->b.slots : a;
    for (size_t start = 0; start < result.rows * result.stride; start += result.stride)
        for (size_t i = start; i < start + result.columns; i += SLOTS)
            store(result.slots + i, evaluate(op, load(a + i), load(b + i), type));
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
