/* ROUTINE_ROWS: loads, stores, conversions and sums. */
#include "tests/unit/host_expect.h"

#include <string.h>

static const uint32_t shapes[][2] = {{1, 1}, {3, 7}, {1, 1100}, {9, 33}, {75, 2}, {21, 161}};

static void check_transfer(struct view_spec from, struct view_spec to) {
    struct builder *b = builder_new_rows(from.batches * from.rows);
    uint8_t x = add_random(b, from, 70000), y = add_view(b, to);
    add_load(b, 0, x)->type = to.type <= ORK_BF16 ? to.type : from.type;
    add_store(b, 0, y);
    expect_run(b);
    for (size_t i = 0; i < element_count(b, y); i++) expect_element(b, y, i, get(b, x, i), 0);
    builder_free(b);
}

static void every_type_loads_and_stores_in_every_layout(void **state) {
    (void)state;
    for (int from = 0; from < TYPE_COUNT; from++)
        for (int to = 0; to < (from <= ORK_BF16 ? ORK_BF16 + 1 : TYPE_COUNT); to++)
            for (size_t s = 0; s < COUNT(shapes); s++)
                check_transfer(any_layout(from, shapes[s][0], shapes[s][1], false),
                               any_layout(to, shapes[s][0], shapes[s][1], true));
}

static void a_plain_copy_follows_batches_panels_and_strips(void **state) {
    (void)state;
    for (size_t from = 0; from < LAYOUT_COUNT; from++)
        for (size_t to = 0; to < LAYOUT_COUNT; to++) {
            ork_type type = (from + to) % TYPE_COUNT;
            check_transfer(
                (struct view_spec){type, 2, 19, 96, layouts[from], .slack = true, .strip_atoms = to % 3},
                (struct view_spec){type, 1, 38, 96, layouts[to], .written = true});
        }
    check_transfer((struct view_spec){ORK_F32, 1, 33, 4100, .panel_rows = 1, .strip_atoms = 300},
                   (struct view_spec){ORK_F32, 1, 33, 4100, .written = true});
}

static void extreme_shapes_are_shared_among_threads(void **state) {
    (void)state;
    check_transfer((struct view_spec){ORK_F16, 1, 1, 150001, .panel_rows = 1},
                   (struct view_spec){ORK_F32, 1, 1, 150001, .written = true});
    check_transfer((struct view_spec){ORK_F32, 1, 100003, 1, .panel_rows = 1022},
                   (struct view_spec){ORK_F16, 1, 100003, 1, .written = true});
    for (uint32_t panel_rows = 0; panel_rows <= 1; panel_rows++)
        check_transfer((struct view_spec){ORK_I8, 1, 131, 513, .panel_rows = 131},
                       (struct view_spec){ORK_I4_PACKED, 1, 131, 513, panel_rows, .written = true});
}

static void rows_past_the_dim_become_padding(void **state) {
    (void)state;
    for (uint32_t rows = 1; rows <= 20; rows += 3) {
        struct builder *b = builder_new_rows(0);
        uint8_t x = add_random(b, (struct view_spec){ORK_F32, 2, 20, 13, .panel_rows = 0}, 5);
        uint8_t y = add_view(b, (struct view_spec){ORK_F16, 2, 20, 13, 8, .written = true});
        b->limit[0] = 20;
        b->dims[0] = rows;
        b->rows.rows = times_dim(2);
        b->views[x].rows = b->views[y].rows = times_dim(1);
        add_load(b, 0, x);
        add_store(b, 0, y);
        expect_run(b);
        for (size_t i = 0; i < 2 * rows * 13; i++) expect_element(b, y, i, get(b, x, i), 0);
        builder_free(b);
    }
}

static void every_f16_widens_exactly(void **state) {
    (void)state;
    struct builder *b = builder_new_rows(256);
    uint8_t x = add_view(b, (struct view_spec){ORK_F16, .rows = 256, .columns = 256});
    uint8_t y = add_view(b, (struct view_spec){ORK_F32, .rows = 256, .columns = 256, .written = true});
    for (uint32_t i = 0; i < 65536; i++) memcpy(b->arenas[x].base + 2 * i, &i, 2);
    add_load(b, 0, x);
    add_store(b, 0, y);
    expect_run(b);
    for (size_t i = 0; i < 65536; i++) expect_element(b, y, i, get(b, x, i), 0);
    assert_true(signbit(get(b, y, 0x8000)));
    builder_free(b);
}

/* At, just under and just over the ties of every type, at every exponent, with NaNs and infinities. */
static uint8_t add_awkward_floats(struct builder *b, uint32_t *columns) {
    static const uint32_t fractions[] = {0,        0x1000,   0x3000,   0x8000,   0x18000,  0x80000,
                                         0x7ff000, 0x100000, 0x200000, 0x400000, 0x600000, 0x7f8000};
    *columns = 512 * COUNT(fractions) * 3;
    uint8_t x = add_view(b, (struct view_spec){ORK_F32, .rows = 1, .columns = *columns});
    for (uint32_t i = 0; i < *columns; i++) {
        uint32_t bits = (i % 512 << 23 | fractions[i / 512 / 3]) + i / 512 % 3 - 1;
        memcpy(b->arenas[x].base + 4 * i, &bits, 4);
    }
    return x;
}

static void casts_and_stores_round_to_nearest_and_saturate(void **state) {
    (void)state;
    for (int type = 0; type < TYPE_COUNT; type++) {
        struct builder *b = builder_new_rows(1);
        uint32_t columns;
        uint8_t x = add_awkward_floats(b, &columns);
        bool real = type <= ORK_BF16;
        uint8_t cast =
            add_view(b, (struct view_spec){real ? ORK_F32 : ORK_I32, 1, 1, columns, .written = true});
        uint8_t stored = add_view(b, (struct view_spec){type, 1, 1, columns, .written = true});
        uint8_t twice = add_view(b, (struct view_spec){ORK_I32, 1, 1, columns, .written = true});
        add_load(b, 0, x);
        add_op(b, ROW_CAST, type, 1, columns)->a = 0;
        add_store(b, 1, cast);
        add_op(b, ROW_CAST, ORK_I32, 2, columns)->a = 0;
        add_store(b, real ? 0 : 2, stored);
        add_op(b, ROW_CAST, real ? ORK_I32 : type, 2, columns);
        add_store(b, 2, twice);
        expect_run(b);
        for (size_t i = 0; i < columns; i++) {
            expect_element(b, cast, i, nearest(type, get(b, x, i)), 0);
            double whole = nearest(ORK_I32, get(b, x, i));
            expect_element(b, stored, i, real ? get(b, x, i) : whole, 0);
            expect_element(b, twice, i, real ? whole : nearest(type, whole), 0);
        }
        builder_free(b);
    }
}

static void loads_broadcast_over_any_axes(void **state) {
    (void)state;
    for (uint32_t mask = 0; mask < 16; mask++) {
        uint32_t outer = mask & 1 ? 1 : 3, middle = mask & 2 ? 1 : 5, inner = mask & 4 ? 1 : 7;
        uint32_t columns = mask & 8 ? 1 : 530;
        struct builder *b = builder_new_rows(105);
        uint8_t x = add_random(b, any_layout(any_float(), outer * middle * inner, columns, false), 9);
        uint8_t y = add_view(b, (struct view_spec){ORK_F32, 1, 105, 530, .written = true});
        struct row_instruction *load = add_load(b, 0, x);
        load->columns = fixed(530);
        load->rank = 3;
        load->broadcast = mask & 7;
        for (uint32_t axis = 0; axis < 3; axis++) load->shape[axis] = fixed(3 + 2 * axis);
        add_store(b, 0, y);
        expect_run(b);
        for (size_t i = 0; i < 105 * 530; i += 3) {
            size_t row = i / 530,
                   source = (row / 35 % outer * middle + row / 7 % 5 % middle) * inner + row % 7 % inner;
            expect_element(b, y, i, get(b, x, source * columns + i % 530 % columns), 0);
        }
        builder_free(b);
    }
}

static void registers_may_differ_in_width(void **state) {
    (void)state;
    struct builder *b = builder_new_rows(6);
    uint8_t x = add_random(b, any_layout(ORK_F16, 6, 1030, false), 9);
    uint8_t wide = add_view(b, any_layout(ORK_F32, 6, 1030, true));
    uint8_t narrow = add_view(b, any_layout(ORK_F32, 6, 5, true));
    uint8_t whole = add_view(b, any_layout(ORK_I8, 6, 600, true));
    add_load(b, 0, x);
    add_op(b, ROW_CONSTANT, ORK_F16, 1, 5)->value = 0.1f;
    add_store(b, 1, narrow);
    add_op(b, ROW_CONSTANT, ORK_I8, 1, 600)->value = -3;
    add_store(b, 1, whole);
    add_store(b, 0, wide);
    expect_run(b);
    for (size_t i = 0; i < 6 * 1030; i++) expect_element(b, wide, i, get(b, x, i), 0);
    for (size_t i = 0; i < 6 * 5; i++) expect_element(b, narrow, i, nearest(ORK_F16, 0.1), 0);
    for (size_t i = 0; i < 6 * 600; i++) expect_element(b, whole, i, -3, 0);
    builder_free(b);
}

static void gather_looks_rows_up_and_refuses_bad_ids(void **state) {
    (void)state;
    for (int type = 0; type < TYPE_COUNT; type++) {
        struct builder *b = builder_new_rows(12);
        uint8_t table = add_random(b, any_layout(type, 50, 67, false), 100);
        uint8_t ids = add_view(b, any_layout(ORK_I32, 3, 4, false));
        uint8_t y = add_view(b, any_layout(ORK_F32, 12, 67, true));
        struct row_instruction *gather = add_op(b, ROW_GATHER, ORK_F32, 0, 67);
        gather->view[0] = table;
        gather->view[1] = ids;
        add_store(b, 0, y);
        for (size_t i = 0; i < 12; i++) set(b, ids, i, random_below(50));
        set(b, ids, 11, 50);
        expect_run_error(b, ORK_ERROR_RANGE, "id 50 is outside a table of 50 rows");
        set(b, ids, 11, -1);
        expect_run_error(b, ORK_ERROR_RANGE, "id -1 is");
        set(b, ids, 11, 49);
        expect_run(b);
        for (size_t i = 0; i < 12 * 67; i++)
            expect_element(b, y, i, get(b, table, (size_t)get(b, ids, i / 67) * 67 + i % 67), 0);
        builder_free(b);
    }
}

static void store_at_writes_only_its_rows(void **state) {
    (void)state;
    struct builder *b = builder_new_rows(5);
    uint8_t x = add_random(b, any_layout(ORK_F32, 5, 19, false), 3), position = add_integer(b, 12);
    uint8_t cache = add_view(b, (struct view_spec){ORK_F16, 1, 16, 19, .written = true});
    add_load(b, 0, x);
    struct row_instruction *store = add_store(b, 0, cache);
    store->op = ROW_STORE_AT;
    store->view[1] = position;
    expect_run_error(b, ORK_ERROR_RANGE,
                     "position 12, with 5 rows from there, is outside a state of 16 rows");
    set(b, position, 0, -1);
    expect_run_error(b, ORK_ERROR_RANGE, "position -1,");
    set(b, position, 0, INT32_MAX);
    expect_run_error(b, ORK_ERROR_RANGE, "position 2147483647,");
    set(b, position, 0, 11);
    expect_run(b);
    for (size_t i = 0; i < 16 * 19; i++)
        expect_element(b, cache, i, i < 11 * 19 ? NAN : get(b, x, i - 11 * 19), 0);
    builder_free(b);
}

static void int8_rows_split_into_nibbles(void **state) {
    (void)state;
    for (size_t s = 0; s < 3 * COUNT(shapes); s++) {
        uint32_t rows = shapes[s / 3][0], columns = shapes[s / 3][1];
        struct builder *b = builder_new_rows(rows);
        uint8_t x = add_random(b, any_layout(ORK_I8, rows, columns, false), 128);
        uint8_t y = add_view(b, any_layout(ORK_I4_PACKED, 2 * rows, columns, true));
        add_load(b, 0, x);
        add_store(b, 0, y)->op = ROW_STORE_NIBBLES;
        expect_run(b);
        for (size_t i = 0; i < (size_t)rows * columns; i++) {
            size_t high = i + i / columns * columns;
            expect_element(b, y, high, floor(get(b, x, i) / 16), 0);
            expect_element(b, y, high + columns, get(b, x, i) - 16 * get(b, y, high) - 8, 0);
        }
        builder_free(b);
    }
}

struct sum_case {
    ork_type from, to;
    uint32_t rows, columns, planes, count;
    bool nibbles, offsets, scales;
    double range;
};

/* Views: 0 the planes, 1 the result. */
static struct builder *build_sum_of(struct sum_case c, struct view_spec planes) {
    struct builder *b = builder_new_rows(c.rows);
    uint32_t groups = (c.planes + c.count - 1) / c.count;
    planes.planes = c.planes;
    struct row_instruction *sum = add_op(b, ROW_SUM, c.to, 0, c.columns);
    sum->count = c.count;
    sum->flags = c.nibbles ? ROW_NIBBLES : 0;
    sum->view[0] = add_random(b, planes, c.range);
    add_store(b, 0, add_view(b, any_layout(c.to, c.rows, c.columns, true)));
    if (c.offsets)
        sum->view[1] = add_random(b, (struct view_spec){ORK_I32, 1, groups, c.columns, .planes = 1}, c.range);
    if (c.scales)
        sum->view[2] = add_random(b, (struct view_spec){ORK_F32, 1, groups, c.columns, .planes = 1}, 1e-3);
    return b;
}

static struct builder *build_sum(struct sum_case c) {
    struct view_spec planes = any_layout(c.from, c.rows << c.nibbles, c.columns, false);
    if (c.rows == 1) planes.panel_rows %= 2;
    return build_sum_of(c, planes);
}

static void check_sum(struct builder *b, struct sum_case c) {
    expect_run(b);
    for (size_t i = 0; i < (size_t)c.rows * c.columns; i++) {
        double total = 0, size = 0;
        for (size_t plane = 0; plane < c.planes; plane++) {
            size_t at = plane * element_count(b, 0) + i + (c.nibbles ? i / c.columns * c.columns : 0);
            size_t in_group = plane / c.count * c.columns + i % c.columns;
            double term = c.nibbles ? 16 * get(b, 0, at) + get(b, 0, at + c.columns) : get(b, 0, at);
            if (c.offsets && plane % c.count == 0) term += get(b, b->code[0].view[1], in_group);
            if (c.scales) term *= get(b, b->code[0].view[2], in_group);
            total += term;
            size += fabs(term);
        }
        expect_element(b, 1, i, total, c.to == ORK_I32 ? 0 : 5e-7 * size);
    }
}

static void sums_add_and_dequantise_planes(void **state) {
    (void)state;
    static const struct sum_case cases[] = {
        {ORK_I16, ORK_I32, 5, 37, 9, 9, false, false, false, 32768},
        {ORK_I16, ORK_I32, 19, 70, 7, 3, true, true, false, 32768},
        {ORK_I32, ORK_I32, 3, 600, 4, 1, false, true, false, 2e8},
        {ORK_I32, ORK_F16, 33, 130, 1, 1, false, false, true, 1e6},
        {ORK_I32, ORK_BF16, 70, 3, 5, 2, false, true, true, 1e6},
        {ORK_I16, ORK_F32, 1, 1030, 200, 1, true, true, true, 2000},
        {ORK_I16, ORK_F16, 18, 200, 11, 4, true, true, true, 2000},
        {ORK_F32, ORK_F32, 9, 45, 6, 6, false, false, false, 10},
        {ORK_F32, ORK_F16, 2, 9, 5, 2, false, false, true, 10},
        {ORK_F32, ORK_F32, 21, 96, 2, 2, false, false, true, 10},
        {ORK_F32, ORK_F16, 7, 64, 5, 2, false, false, true, 10},
        /* These pass 32 bits before they are scaled. */
        {ORK_I32, ORK_F32, 4, 21, 7, 4, false, true, true, 2147483648.0},
        {ORK_I32, ORK_F32, 4, 21, 1, 1, true, false, false, 2e9},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct builder *b = build_sum(cases[i]);
        check_sum(b, cases[i]);
        builder_free(b);
    }
}

static void paired_sums_are_put_in_order(void **state) {
    (void)state;
    static const struct sum_case cases[] = {
        {ORK_I32, ORK_F32, 23, 2096, 1, 1, false, false, true, 1e6},
        {ORK_I32, ORK_F16, 9, 80, 5, 2, false, false, true, 1e6},
        {ORK_I32, ORK_F32, 11, 45, 3, 3, false, false, true, 1e6},
        {ORK_I32, ORK_I32, 13, 112, 3, 3, false, false, false, 1e8},
        {ORK_I32, ORK_I32, 6, 19, 2, 2, false, false, false, 1e8},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        for (uint32_t panel_rows = 2; panel_rows <= 22; panel_rows += 4) {
            struct sum_case c = cases[i];
            struct builder *b = build_sum_of(c, (struct view_spec){ORK_I32, 1, c.rows, c.columns,
                                                                   .panel_rows = panel_rows, .paired = true});
            check_sum(b, c);
            builder_free(b);
        }
}

static void whole_numbers_in_f32_add_up_exactly(void **state) {
    (void)state;
    struct sum_case c = {ORK_F32, ORK_I32, 3, 21, 5, 5, false, false, false, 1};
    struct builder *b = build_sum(c);
    for (size_t i = 0; i < c.planes * element_count(b, 0); i++) set(b, 0, i, random_below(1 << 24) - 1e6);
    check_sum(b, c);
    builder_free(b);
}

static void a_large_offset_does_not_wrap_small_planes(void **state) {
    (void)state;
    struct sum_case c = {ORK_I16, ORK_F32, 1, 5, 2, 2, true, true, true, 100};
    struct builder *b = build_sum(c);
    set(b, 0, 4, INT16_MAX);
    set(b, b->code[0].view[1], 4, INT32_MAX - 9);
    check_sum(b, c);
    builder_free(b);
}

static void an_integer_sum_is_exact_or_fails(void **state) {
    (void)state;
    for (uint32_t count = 1; count <= 3; count++) {
        struct sum_case c = {ORK_I32, ORK_I32, 2, 5, 3, count, false, false, false, 100};
        struct builder *b = build_sum(c);
        set(b, 0, 9, INT32_MAX);
        set(b, 0, 19, 7);
        set(b, 0, 29, -7);
        check_sum(b, c);
        set(b, 0, 29, -6);
        expect_late_error(b, ORK_ERROR_RANGE, "2147483648, is outside i32's range");
        set(b, 0, 9, INT32_MIN);
        set(b, 0, 29, -8);
        expect_late_error(b, ORK_ERROR_RANGE, "-2147483649");
        builder_free(b);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_loads_and_stores_in_every_layout),
        cmocka_unit_test(a_plain_copy_follows_batches_panels_and_strips),
        cmocka_unit_test(extreme_shapes_are_shared_among_threads),
        cmocka_unit_test(rows_past_the_dim_become_padding),
        cmocka_unit_test(every_f16_widens_exactly),
        cmocka_unit_test(casts_and_stores_round_to_nearest_and_saturate),
        cmocka_unit_test(loads_broadcast_over_any_axes),
        cmocka_unit_test(registers_may_differ_in_width),
        cmocka_unit_test(gather_looks_rows_up_and_refuses_bad_ids),
        cmocka_unit_test(store_at_writes_only_its_rows),
        cmocka_unit_test(int8_rows_split_into_nibbles),
        cmocka_unit_test(sums_add_and_dequantise_planes),
        cmocka_unit_test(paired_sums_are_put_in_order),
        cmocka_unit_test(whole_numbers_in_f32_add_up_exactly),
        cmocka_unit_test(a_large_offset_does_not_wrap_small_planes),
        cmocka_unit_test(an_integer_sum_is_exact_or_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
