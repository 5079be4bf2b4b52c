/* ROUTINE_ATTENTION, against the same in doubles. */
#include "tests/unit/host_expect.h"

#include <stdlib.h>

enum { Q, K, V, RESULT, MAX_KEYS = 1200 };

struct sizes {
    uint32_t batches, queries, keys, head, query_heads, key_heads;
};

/* With `cache`, keys and values are dense f16, as a state is. */
static struct builder *build(struct sizes s, bool cache) {
    struct builder *b = builder_new(ROUTINE_ATTENTION);
    b->attention = (struct host_attention){fixed(s.batches),
                                           fixed(s.queries),
                                           fixed(s.keys),
                                           s.head,
                                           s.query_heads,
                                           s.key_heads,
                                           .scale = 1 / sqrtf((float)s.head),
                                           .position_view = NO_VIEW,
                                           .mask_view = NO_VIEW};
    add_random(b, any_layout(any_float(), s.batches * s.queries, s.query_heads * s.head, false), 3);
    for (int view = K; view <= V; view++) {
        struct view_spec spec =
            any_layout(cache ? ORK_F16 : any_float(), s.batches * s.keys, s.key_heads * s.head, false);
        if (cache) spec.panel_rows = 0;
        add_random(b, spec, 2);
    }
    add_view(b,
             any_layout(cache ? ORK_F32 : any_float(), s.batches * s.queries, s.query_heads * s.head, true));
    return b;
}

static void retype_result(struct builder *b, ork_type type) {
    struct view_spec spec = any_layout(type, b->views[RESULT].rows.factor * b->views[RESULT].batches.factor,
                                       b->views[RESULT].columns.factor, true);
    uint32_t views = b->header.view_count;
    free(b->arenas[RESULT].base);
    b->header.view_count = RESULT;
    add_view(b, spec);
    b->header.view_count = views;
}

static void expect_head(const struct builder *b, struct sizes s, size_t batch, size_t query, size_t head) {
    const struct host_attention *a = &b->attention;
    size_t row = ((batch * s.queries + query) * s.query_heads + head) * s.head,
           step = (size_t)s.key_heads * s.head;
    size_t first_key = batch * s.keys * step + head / (s.query_heads / s.key_heads) * s.head;
    bool causal = a->position_view != NO_VIEW;
    double own = (causal ? get(b, a->position_view, 0) : 0) + (double)query;
    double window = a->window ? (double)a->window : INFINITY;
    size_t first = (size_t)fmax(0, own - window + 1);
    size_t seen =
        (size_t)fmax(0, fmin(a->ring_positions ? a->ring_positions : s.keys, own + (causal ? 1 : window)));
    double weights[MAX_KEYS], peak = -INFINITY, total = 0;
    for (size_t key = first; key < seen; key++) {
        weights[key] = 0;
        for (size_t i = 0; i < s.head; i++)
            weights[key] += get(b, Q, row + i) * get(b, K, first_key + key % s.keys * step + i) * a->scale;
        if (a->softcap != 0) weights[key] = a->softcap * tanh(weights[key] / a->softcap);
        if (a->mask_view != NO_VIEW)
            weights[key] += get(b, a->mask_view,
                                batch * a->mask_stride[0].factor + head * a->mask_stride[1].factor +
                                    query * a->mask_stride[2].factor + key * a->mask_stride[3].factor);
        peak = fmax(peak, weights[key]);
    }
    if (peak == -INFINITY) seen = 0;
    for (size_t key = first; key < seen; key++) total += weights[key] = exp(weights[key] - peak);
    for (size_t i = 0; i < s.head; i++) {
        double sum = 0;
        for (size_t key = first; key < seen; key++)
            sum += weights[key] / total * get(b, V, first_key + key % s.keys * step + i);
        expect_element(b, RESULT, row + i, sum, seen ? 5e-6 : 0);
    }
}

static void check(struct builder *b, struct sizes s) {
    expect_run(b);
    for (size_t batch = 0; batch < s.batches; batch++)
        for (size_t query = 0; query < s.queries; query++)
            for (size_t head = 0; head < s.query_heads; head++) expect_head(b, s, batch, query, head);
    builder_free(b);
}

static void any_sizes_types_and_layouts(void **state) {
    (void)state;
    static const struct sizes cases[] = {{1, 1, 1, 1, 1, 1},    {2, 5, 33, 7, 6, 2},   {3, 17, 17, 8, 2, 2},
                                         {1, 70, 45, 20, 3, 1}, {1, 1, 100, 64, 4, 4}, {1, 2, 65, 130, 1, 1}};
    for (size_t c = 0; c < 2 * COUNT(cases); c++) check(build(cases[c / 2], c % 2), cases[c / 2]);
}

static void one_query_over_a_long_cache(void **state) {
    (void)state;
    static const struct sizes cases[] = {
        {1, 1, MAX_KEYS, 32, 4, 2}, {1, 1, 250, 64, 7, 1}, {2, 1, 99, 128, 3, 1}};
    for (size_t c = 0; c < COUNT(cases); c++) {
        struct builder *b = build(cases[c], true);
        b->attention.position_view = add_integer(b, (int32_t)cases[c].keys - 6);
        check(b, cases[c]);
    }
}

static void later_keys_never_reach_a_query(void **state) {
    (void)state;
    static const int32_t positions[] = {0, 27, -4, 66, INT32_MAX, INT32_MIN};
    for (size_t c = 0; c < 2 * COUNT(positions); c++) {
        struct sizes s = {1, c % 2 ? 1 : 11, 70, 32, 3, 1};
        struct builder *b = build(s, true);
        b->attention.position_view = add_integer(b, positions[c / 2]);
        if (c % 4 == 2) retype_result(b, ORK_F16);
        /* The last query sees one such value, and must be alone in giving NaN. */
        for (int64_t i = 0; i < 70 * 32; i++) {
            int64_t past = i / 32 - positions[c / 2] - s.queries;
            if (past >= 0) set(b, K, i, NAN);
            if (past >= (s.queries > 1 ? -1 : 0)) set(b, V, i, NAN);
        }
        check(b, s);
    }
}

static void masks_broadcast_and_may_hide_every_key(void **state) {
    (void)state;
    for (uint32_t axes = 0; axes < 16; axes++) {
        struct sizes s = {2, axes % 3 ? 5 : 1, 70, 32, 2, 1};
        uint32_t sizes[4] = {s.batches, s.query_heads, s.queries, s.keys}, stride = 1;
        struct builder *b = build(s, axes % 2);
        for (int axis = 3; axis >= 0; axis--) {
            if (!(axes >> axis & 1)) continue;
            b->attention.mask_stride[axis] = fixed(stride);
            stride *= sizes[axis];
        }
        uint8_t mask = b->attention.mask_view = add_random(b, any_layout(any_float(), 1, stride, false), 6);
        /* A whole first row, and then a whole first block. */
        for (size_t i = 0; i < stride / 2 && i < 70 + 40; i++) set(b, mask, i, -INFINITY);
        if (axes % 5 == 0) b->attention.position_view = add_integer(b, 50);
        b->attention.mask_stride[0].factor++;
        expect_run_error(b, ORK_ERROR_RANGE, "is outside a tensor of");
        b->attention.mask_stride[0].factor--;
        check(b, s);
    }
}

static void windows_are_causal_or_two_sided(void **state) {
    (void)state;
    static const uint32_t windows[] = {1, 2, 33, 70, UINT32_MAX};
    static const int32_t positions[] = {0, 45, 95, -3, INT32_MAX, INT32_MIN};
    for (size_t w = 0; w < COUNT(windows); w++)
        for (size_t p = 0; p <= COUNT(positions); p++) {
            bool causal = p < COUNT(positions);
            struct sizes s = {2, causal ? 1 + (w + p) % 2 * 10 : 100, 100, 32, 1 + w % 3, 1};
            struct builder *b = build(s, true);
            b->attention.window = windows[w];
            b->attention.softcap = p % 3 ? 0 : 1.5f;
            if (causal) b->attention.position_view = add_integer(b, positions[p]);
            /* Only the first query sees this value, and must be alone in giving NaN. */
            if (p == 1 && windows[w] < 45 && s.queries > 1)
                set(b, V, (size_t)(45 - windows[w] + 1) * 32, NAN);
            check(b, s);
        }
}

static void a_ring_is_read_round_its_end(void **state) {
    (void)state;
    for (int32_t position = 0; position < 310; position += 17)
        for (uint32_t queries = 1; queries <= 9; queries += 8) {
            struct sizes s = {1, queries, 50, 32, 2, 1};
            struct builder *b = build(s, true);
            b->attention.window = 42;
            b->attention.ring_positions = 300;
            b->attention.position_view = add_integer(b, position);
            check(b, s);
        }
}

static void expect_same_bits(const struct builder *whole, size_t first, const struct builder *part) {
    for (size_t i = 0; i < element_count(part, RESULT); i++) {
        double expected = get(whole, RESULT, first + i), got = get(part, RESULT, i);
        assert_memory_equal(&expected, &got, sizeof got);
    }
}

/* Some of the queries of `whole`, over the same keys and values. Those that no query sees are NaN. With a
 * `block_shift` they are packed. */
static struct builder *part_of(const struct builder *whole, struct sizes s, uint32_t first, uint32_t queries,
                               uint8_t block_shift) {
    struct builder *b = builder_new(ROUTINE_ATTENTION);
    uint32_t block = 1U << block_shift, columns = s.key_heads * s.head, width = s.query_heads * s.head;
    uint32_t position = (uint32_t)get(whole, whole->attention.position_view, 0) + first;
    add_view(b, any_layout(whole->views[Q].type, queries, width, false));
    for (size_t i = 0; i < (size_t)queries * width; i++)
        set(b, Q, i, get(whole, Q, (size_t)first * width + i));
    for (int view = K; view <= V; view++) {
        add_view(
            b, (struct view_spec){ORK_F16, .rows = (s.keys + block - 1) / block * block, .columns = columns});
        for (size_t i = 0; i < (size_t)(position + queries) * columns; i++) {
            size_t key = i / columns, head = i % columns / s.head;
            size_t filter = view == K ? key % block : i % s.head;
            size_t channel = view == K ? i % s.head : key % block;
            size_t tile = filter / 16 * ((view == K ? s.head : block) / 32) + channel / 32;
            size_t matrix = (key / block * s.key_heads + head) * block * s.head;
            set(b, view, block_shift ? matrix + tile * 512 + filter % 16 * 32 + channel % 32 : i,
                get(whole, view, i));
        }
    }
    add_view(b, any_layout(whole->views[RESULT].type, queries, width, true));
    b->attention = whole->attention;
    b->attention.queries = fixed(queries);
    b->attention.block_shift = block_shift;
    b->attention.position_view = add_integer(b, (int32_t)position);
    return b;
}

/* Speculative decoding rests on this. */
static void a_query_gives_the_same_bits_among_any_others_and_from_a_packed_cache(void **state) {
    (void)state;
    static const uint32_t parts[][2] = {{0, 1}, {7, 1}, {8, 1}, {13, 1}, {6, 2}, {5, 4}, {0, 14}};
    for (uint32_t group = 1; group <= 5; group++) {
        struct sizes s = {1, 14, 90, group == 4 ? 64 : 32, 2 * group, 2};
        struct builder *whole = build(s, true);
        whole->attention.position_view = add_integer(whole, 56);
        whole->attention.window = group == 2 ? 37 : 0;
        if (group % 2) retype_result(whole, ORK_F16);
        expect_run(whole);
        for (size_t p = 0; p < COUNT(parts); p++) {
            static const uint8_t shifts[] = {0, 6, 7};
            struct builder *part = part_of(whole, s, parts[p][0], parts[p][1], shifts[(p + group) % 3]);
            expect_run(part);
            expect_same_bits(whole, (size_t)parts[p][0] * s.query_heads * s.head, part);
            builder_free(part);
        }
        check(whole, s);
    }
}

static void a_packed_cache_may_have_short_blocks_and_is_checked(void **state) {
    (void)state;
    struct sizes s = {1, 3, 90, 32, 4, 2};
    struct builder *whole = build(s, true);
    whole->attention.position_view = add_integer(whole, 80);
    struct builder *b = part_of(whole, s, 0, 3, 5);
    expect_run(b);
    for (size_t i = 0; i < element_count(b, RESULT); i++) set(whole, RESULT, i, get(b, RESULT, i));
    for (size_t row = 0; row < 12; row++) expect_head(whole, s, 0, row / 4, row % 4);
    b->attention.block_shift = 6;
    expect_refusal(b, "must be 128 x 64");
    b = part_of(whole, s, 0, 3, 5);
    b->attention.block_shift = 200;
    expect_refusal(b, "cannot be a cache");
    b = part_of(whole, s, 0, 3, 5);
    b->attention.ring_positions = 100;
    expect_refusal(b, "is no ring");
    builder_free(whole);
}

static void more_heads_and_queries_than_an_item_holds(void **state) {
    (void)state;
    static const struct sizes cases[] = {{1, 2, 9, 8, 131, 1}, {1, 140, 140, 8, 1, 1}};
    for (size_t c = 0; c < COUNT(cases); c++) {
        struct builder *b = build(cases[c], true);
        b->attention.position_view = add_integer(b, 0);
        check(b, cases[c]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_sizes_types_and_layouts),
        cmocka_unit_test(one_query_over_a_long_cache),
        cmocka_unit_test(later_keys_never_reach_a_query),
        cmocka_unit_test(windows_are_causal_or_two_sided),
        cmocka_unit_test(a_ring_is_read_round_its_end),
        cmocka_unit_test(masks_broadcast_and_may_hide_every_key),
        cmocka_unit_test(a_query_gives_the_same_bits_among_any_others_and_from_a_packed_cache),
        cmocka_unit_test(a_packed_cache_may_have_short_blocks_and_is_checked),
        cmocka_unit_test(more_heads_and_queries_than_an_item_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
