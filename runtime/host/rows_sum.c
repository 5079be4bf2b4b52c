/* ROW_SUM: adds a product's partial sums, and dequantises them. */
#include "runtime/host/loops.h"

#include <math.h>

/* Where things lie in the spare slots. With ROW_NIBBLES, a group's total and a plane take two tiles each. */
enum { PLANE_AT = 2 * TILE_SLOTS, OFFSETS_AT = 4 * TILE_SLOTS, SCALES_AT = 5 * TILE_SLOTS };

/* One group of planes, for one tile. */
struct plane_group {
    size_t index, first_plane, planes;
    struct block total; /* Two rows for each of the result's, with ROW_NIBBLES. */
    slot *offsets, *scales;
};

static bool adds_floats(const struct tile_step *step) {
    return step->view[0]->type == ORK_F32 && step->instruction->type != ORK_I32;
}

static void read_sums(const struct tile_step *step, size_t plane, size_t row, size_t column,
                      struct block to) {
    struct resolved_view one = *step->view[0];
    one.base += plane * one.plane_bytes;
    host_view_move(&one, row, column, to, TO_SLOTS);
    if (step->view[0]->type != ORK_F32 || adds_floats(step)) return;
    for (size_t r = 0; r < to.rows; r++)
        for (slot *sum = block_row(to, r); sum < block_row(to, r) + to.columns; sum++)
            sum->integer = fabsf(sum->real) < 0x1p31F ? (int32_t)sum->real : 0;
}

static size_t rows_per_result(const struct tile_step *step) {
    return step->instruction->flags & ROW_NIBBLES ? 2 : 1;
}

/* Sets the sign bit of `overflow` in each slot whose sum wraps. */
INLINE i32x4 add_checked(i32x4 a, i32x4 b, i32x4 *overflow) {
    i32x4 sum = (i32x4)((u32x4)a + (u32x4)b);
    *overflow |= (a ^ sum) & (b ^ sum);
    return sum;
}

/* Returns add_checked's signs. */
static i32x4 add_planes(const struct tile_step *step, const struct plane_group *group, slot *spare) {
    struct block next = group->total;
    next.slots = spare;
    slot *total = group->total.slots;
    size_t row = step->row * rows_per_result(step);
    size_t count = next.rows * next.stride;
    i32x4 overflow = {0};
    read_sums(step, group->first_plane, row, step->column, group->total);
    for (size_t plane = 1; plane < group->planes; plane++) {
        read_sums(step, group->first_plane + plane, row, step->column, next);
        if (adds_floats(step))
            for (size_t i = 0; i < count; i += SLOTS) store(total + i, load(total + i) + load(spare + i));
        else
            for (size_t i = 0; i < count; i += SLOTS)
                store_bits(total + i, add_checked(load_bits(total + i), load_bits(spare + i), &overflow));
    }
    return overflow;
}

/* Adds the group to the result, or sets the result if it is the first. Returns add_checked's signs. The flags
 * are constants in the common cases, so that each gets a loop of its own. */
INLINE i32x4 add_group_as(struct block result, struct plane_group group, bool from_float, bool nibbles,
                          bool to_i32) {
    i32x4 overflow = {0}, keep = splat_integer(group.index ? -1 : 0);
    i32x4 nothing = to_i32 ? splat_integer(0) : (i32x4)splat(-0.0f);
    for (size_t row = 0; row < result.rows; row++) {
        slot *to = block_row(result, row);
        const slot *total = block_row(group.total, nibbles ? 2 * row : row);
        const slot *low = total + group.total.stride;
        for (size_t i = 0; i < result.columns; i += SLOTS) {
            i32x4 sum = load_bits(total + i);
            i32x4 earlier = choose_bits(keep, load_bits(to + i), nothing);
            if (nibbles) {
                i32x4 high = (i32x4)((u32x4)sum << 4);
                overflow |= high >> 4 != sum;
                sum = add_checked(high, load_bits(low + i), &overflow);
            }
            if (!from_float) sum = add_checked(sum, load_bits(group.offsets + i), &overflow);
            if (to_i32)
                store_bits(to + i, add_checked(earlier, sum, &overflow));
            else
                store(to + i, fused_multiply_add((f32x4)earlier, from_float ? (f32x4)sum : to_float(sum),
                                                 load(group.scales + i)));
        }
    }
    return overflow;
}

static bool cannot_overflow(const struct tile_step *step, const struct plane_group *group) {
    if (!has_view(step, 1) && !(step->instruction->flags & ROW_NIBBLES)) return true;
    if (step->view[0]->type != ORK_I16 || group->planes > MAX_SAFE_PLANES) return false;
    u32x4 large = {0};
    for (size_t i = 0; i < step->result.columns; i += SLOTS)
        large |= (u32x4)load_bits(group->offsets + i) + (1U << 30);
    return !any_sign((i32x4)large);
}

static i32x4 add_group(const struct tile_step *step, const struct plane_group *group) {
    bool nibbles = step->instruction->flags & ROW_NIBBLES;
    bool to_i32 = step->instruction->type == ORK_I32;
    if (adds_floats(step)) return add_group_as(step->result, *group, true, false, false);
    if (to_i32 || !cannot_overflow(step, group))
        return add_group_as(step->result, *group, false, nibbles, to_i32);
    /* With its result unused, the checks are compiled away. */
    if (nibbles)
        add_group_as(step->result, *group, false, true, false);
    else
        add_group_as(step->result, *group, false, false, false);
    return splat_integer(0);
}

static slot read_one(const struct resolved_view *view, size_t row, size_t column) {
    slot value = {0};
    host_view_move(view, row, column, one_row(&value, 1), TO_SLOTS);
    return value;
}

static int64_t read_sum(const struct tile_step *step, size_t plane, size_t row, size_t column) {
    slot value = {0};
    read_sums(step, plane, row, column, one_row(&value, 1));
    return value.integer;
}

/* One element in 64 bits, for the rare tile where 32 are too few on the way. */
static slot sum_wide(const struct tile_step *step, size_t row, size_t column) {
    const struct resolved_view *planes = step->view[0];
    size_t count = step->instruction->count;
    int64_t exact = 0;
    f32x4 scaled = splat(-0.0f);
    for (size_t group = 0; group * count < planes->planes; group++) {
        int64_t sum = has_view(step, 1) ? read_one(step->view[1], group, column).integer : 0;
        for (size_t plane = group * count; plane < smaller((group + 1) * count, planes->planes); plane++)
            if (step->instruction->flags & ROW_NIBBLES)
                sum +=
                    16 * read_sum(step, plane, 2 * row, column) + read_sum(step, plane, 2 * row + 1, column);
            else
                sum += read_sum(step, plane, row, column);
        exact += sum;
        float scale = has_view(step, 2) ? read_one(step->view[2], group, column).real : 1;
        scaled = fused_multiply_add(scaled, splat((float)sum), splat(scale));
    }
    if (step->instruction->type != ORK_I32) return (slot){.real = scaled[0]};
    if (exact < INT32_MIN || exact > INT32_MAX) atomic_store(step->overflow, exact);
    return (slot){.integer = (int32_t)exact};
}

void host_row_sum(const struct tile_step *step) {
    if (host_loop_add_words(step)) return;
    struct block result = step->result;
    size_t planes = step->view[0]->planes;
    size_t count = step->instruction->count;
    slot *spare = step->spare + PLANE_AT;
    struct plane_group group = {
        .total = {step->spare, result.rows * rows_per_result(step), result.columns,
                  round_up(result.columns, SLOTS)},
        .offsets = step->spare + OFFSETS_AT,
        .scales = step->spare + SCALES_AT,
    };
    /* What was left past the last column must not look like an overflow. */
    for (size_t row = 0; result.columns % SLOTS && row < group.total.rows; row++) {
        size_t last = (row + 1) * group.total.stride - SLOTS;
        store(group.total.slots + last, splat(0));
        store(spare + last, splat(0));
    }
    host_slots_fill(group.offsets, result.columns, (slot){.integer = 0});
    host_slots_fill(group.scales, result.columns, (slot){.real = 1});

    i32x4 overflow = {0};
    for (; group.index * count < planes; group.index++) {
        group.first_plane = group.index * count;
        group.planes = smaller(count, planes - group.first_plane);
        if (has_view(step, 1))
            host_view_move(step->view[1], group.index, step->column, one_row(group.offsets, result.columns),
                           TO_SLOTS);
        if (has_view(step, 2))
            host_view_move(step->view[2], group.index, step->column, one_row(group.scales, result.columns),
                           TO_SLOTS);
        overflow |= add_planes(step, &group, spare);
        overflow |= add_group(step, &group);
    }
    if (!any_sign(overflow)) return;
    for (size_t row = 0; row < result.rows; row++)
        for (size_t i = 0; i < result.columns; i++)
            block_row(result, row)[i] = sum_wide(step, step->row + row, step->column + i);
}
