/* ROUTINE_COPY, ROUTINE_REDUCE, ROUTINE_PACK and ROUTINE_CHECK. */
#include "tests/unit/host_expect.h"

enum { FROM, TO };

/* So many elements, split into rows and columns in any way. */
static struct view_spec any_split(ork_type type, uint32_t elements, bool written) {
    uint32_t columns = 1 + random_below(elements < 600 ? elements : 600);
    while (elements % columns) columns--;
    return any_layout(type, elements / columns, columns, written);
}

static size_t walk_index(const struct host_copy *copy, const struct host_walk *walk, size_t element) {
    size_t index = walk->start.factor - walk->back.factor;
    for (size_t axis = copy->rank; axis-- > 0; element /= copy->shape[axis].factor)
        index += element % copy->shape[axis].factor * walk->stride[axis].factor;
    return index;
}

/* Lays the axes out in any order, some as slices of longer ones. Returns the elements of the whole. */
static uint32_t make_walk(const struct host_copy *copy, struct host_walk *walk, bool may_broadcast) {
    uint32_t order[ORK_MAX_RANK] = {0}, stride = 1;
    bool shuffled = random_below(2), sliced = random_below(2);
    for (uint32_t i = 0; i < copy->rank; i++) {
        uint32_t other = shuffled ? random_below(i + 1) : i;
        order[i] = order[other];
        order[other] = copy->rank - 1 - i;
    }
    walk->start = walk->back = fixed(random_below(5));
    for (uint32_t i = 0; i < copy->rank; i++) {
        if (may_broadcast && !random_below(8)) continue;
        uint32_t before = sliced ? random_below(2) : 0, after = sliced ? random_below(2) : 0;
        walk->stride[order[i]] = fixed(stride);
        walk->start.factor += before * stride;
        stride *= before + copy->shape[order[i]].factor + after;
    }
    return stride;
}

static void check_copy(struct builder *b) {
    size_t elements = 1, count = element_count(b, TO);
    for (size_t axis = 0; axis < b->copy.rank; axis++) elements *= b->copy.shape[axis].factor;
    double *expected = malloc(count * sizeof *expected);
    for (size_t i = 0; i < count; i++) expected[i] = get(b, TO, i);
    for (size_t i = 0; i < elements; i++)
        expected[walk_index(&b->copy, &b->copy.to, i)] = get(b, FROM, walk_index(&b->copy, &b->copy.from, i));
    expect_run(b);
    for (size_t i = 0; i < count; i++) expect_element(b, TO, i, expected[i], 0);
    free(expected);
    builder_free(b);
}

static void copy_follows_any_walk_and_spares_the_rest(void **state) {
    (void)state;
    static const uint32_t longest[ORK_MAX_RANK + 1] = {1, 5000, 90, 14, 6, 3, 3};
    for (uint32_t round = 0; round < 280; round++) {
        struct builder *b = builder_new(ROUTINE_COPY);
        b->copy.rank = round % (ORK_MAX_RANK + 1);
        for (size_t axis = 0; axis < b->copy.rank; axis++)
            b->copy.shape[axis] = fixed(1 + random_below(longest[b->copy.rank]));
        ork_type from = random_below(TYPE_COUNT), to = from;
        if (round % 3) to = from <= ORK_BF16 ? any_float() : ORK_I32 + random_below(TYPE_COUNT - ORK_I32);
        add_random(b, any_split(from, make_walk(&b->copy, &b->copy.from, true), false), 200);
        add_random(b, any_split(to, make_walk(&b->copy, &b->copy.to, false), true), 200);
        check_copy(b);
    }
}

static void copy_changes_layouts_and_transposes_on_threads(void **state) {
    (void)state;
    for (uint32_t round = 0; round < 2 * LAYOUT_COUNT; round++) {
        struct builder *b = builder_new(ROUTINE_COPY);
        bool turned = round % 2;
        add_random(b, (struct view_spec){ORK_F16, 1, 150, 290, .panel_rows = layouts[round / 2]}, 9);
        add_view(b, any_layout(any_float(), turned ? 290 : 150, turned ? 150 : 290, true));
        b->copy = (struct host_copy){
            .rank = 2, .shape = {fixed(150), fixed(290)}, .from.stride = {fixed(290), fixed(1)}};
        b->copy.to = turned ? (struct host_walk){.stride = {fixed(1), fixed(150)}} : b->copy.from;
        check_copy(b);
    }
}

static void a_slice_from_the_end_follows_the_dim(void **state) {
    (void)state;
    struct builder *b = builder_new(ROUTINE_COPY);
    add_random(b, (struct view_spec){ORK_F32, .rows = 8, .columns = 5}, 9);
    add_view(b, (struct view_spec){ORK_F32, 1, 2, 5, 8, .written = true});
    b->views[FROM].rows = times_dim(1);
    b->limit[0] = 8;
    b->copy = (struct host_copy){.rank = 1,
                                 .shape = {fixed(10)},
                                 .from = {times_dim(5), fixed(10), {fixed(1)}},
                                 .to.stride = {fixed(1)}};
    expect_run_error(b, ORK_ERROR_RANGE, "element -5 is outside a tensor of 5 elements");
    b->dims[0] = 6;
    expect_run(b);
    for (size_t i = 0; i < 10; i++) expect_element(b, TO, i, get(b, FROM, 20 + i), 0);
    b->copy.to.start = fixed(1);
    expect_run_error(b, ORK_ERROR_RANGE, "element 10 is outside a tensor of 10 elements");
    b->copy.to = (struct host_walk){0};
    expect_refusal(b, "write an element twice");
}

static void reduce_sums_any_axis(void **state) {
    (void)state;
    static const uint32_t cases[][3] = {{1, 1, 1}, {1, 70001, 1}, {70, 600, 1},
                                        {5, 1, 3}, {3, 37, 530},  {1, 9000, 2}};
    for (size_t c = 0; c < 2 * COUNT(cases); c++) {
        uint32_t outer = cases[c / 2][0], length = cases[c / 2][1], inner = cases[c / 2][2];
        struct builder *b = builder_new(ROUTINE_REDUCE);
        b->reduce = (struct host_reduce){fixed(outer), fixed(length), fixed(inner), .mean = c % 2};
        add_random(b, any_split(any_float(), outer * length * inner, false), 3);
        add_view(b, any_split(any_float(), outer * inner, true));
        expect_run(b);
        for (size_t i = 0; i < (size_t)outer * inner; i++) {
            double sum = 0, divisor = c % 2 ? length : 1;
            for (size_t k = 0; k < length; k++)
                sum += get(b, FROM, (i / inner * length + k) * inner + i % inner);
            expect_element(b, TO, i, sum / divisor, 2e-6 * sqrt(length) / divisor);
        }
        builder_free(b);
    }
}

enum { FILTERS = 45, CHANNELS = 70, PADDED_BATCHES = 7, PADDED_FILTERS = 96, PADDED_CHANNELS = 160 };

/* Two matrices, each used by three batches. */
static struct builder *build_pack(ork_type from, ork_type to, bool transposed) {
    struct builder *b = builder_new(ROUTINE_PACK);
    b->pack = (struct host_pack){.batch_rank = 2,
                                 .batch_shape = {fixed(2), fixed(3)},
                                 .batch_stride = {fixed(FILTERS * CHANNELS), fixed(0)},
                                 .filters = fixed(FILTERS),
                                 .filter_stride = fixed(transposed ? 1 : CHANNELS),
                                 .channels = fixed(CHANNELS),
                                 .channel_stride = fixed(transposed ? FILTERS : 1),
                                 .limit_rows = fixed(4),
                                 .padded_batches = PADDED_BATCHES,
                                 .padded_filters = PADDED_FILTERS,
                                 .padded_channels = PADDED_CHANNELS,
                                 .slice_channels = 32 * (1 + random_below(6)),
                                 .filter_group = to == ORK_I8 ? 32 : 16};
    add_random(b, any_split(from, 2 * FILTERS * CHANNELS, false), 100);
    add_view(
        b, (struct view_spec){to, 1, 1, PADDED_BATCHES * PADDED_FILTERS * PADDED_CHANNELS, .written = true});
    return b;
}

/* One group's blocks in one slice; `next` counts the packed elements. */
static void expect_group(const struct builder *b, size_t batch, size_t slice, size_t group,
                         const int64_t ends[2], size_t *next) {
    const struct host_pack *pack = &b->pack;
    for (size_t block = slice; block < slice + pack->slice_channels && block < PADDED_CHANNELS; block += 32)
        for (size_t i = 0; i < pack->filter_group * 32; i++) {
            size_t filter = group + i / 32, channel = block + i % 32;
            size_t source = batch / 3 * FILTERS * CHANNELS + filter * pack->filter_stride.factor +
                            channel * pack->channel_stride.factor;
            bool real = batch < 6 && (int64_t)filter < ends[0] && (int64_t)channel < ends[1];
            expect_element(b, TO, (*next)++, real ? get(b, FROM, source) : 0, 0);
        }
}

static void pack_lays_weights_out_for_the_npu(void **state) {
    (void)state;
    static const struct {
        ork_type from, to;
        enum host_pack_limit limit;
        int32_t position;
        int64_t ends[2];
    } cases[] = {
        {ORK_F16, ORK_F16, PACK_ALL, 0, {FILTERS, CHANNELS}},
        {ORK_F32, ORK_BF16, PACK_LIMIT_FILTERS, 13, {17, CHANNELS}},
        {ORK_I8, ORK_I8, PACK_LIMIT_CHANNELS, 31, {FILTERS, 35}},
        {ORK_I4, ORK_I8, PACK_LIMIT_CHANNELS, INT32_MAX, {FILTERS, CHANNELS}},
        {ORK_BF16, ORK_F16, PACK_LIMIT_FILTERS, -9, {0, 0}},
    };
    for (size_t c = 0; c < 2 * COUNT(cases); c++) {
        struct builder *b = build_pack(cases[c / 2].from, cases[c / 2].to, c % 2);
        b->pack.limit = cases[c / 2].limit;
        if (b->pack.limit) add_integer(b, cases[c / 2].position);
        expect_run(b);
        size_t next = 0;
        for (size_t batch = 0; batch < PADDED_BATCHES; batch++)
            for (size_t slice = 0; slice < PADDED_CHANNELS; slice += b->pack.slice_channels)
                for (size_t group = 0; group < PADDED_FILTERS; group += b->pack.filter_group)
                    expect_group(b, batch, slice, group, cases[c / 2].ends, &next);
        assert_int_equal(next, element_count(b, TO));
        b->pack.batch_stride[1] = fixed(1);
        expect_run_error(b, ORK_ERROR_RANGE, "element 6301 is outside a tensor of 6300");
        builder_free(b);
    }
}

static void check_names_the_value_and_the_limit(void **state) {
    (void)state;
    struct builder *b = builder_new(ROUTINE_CHECK);
    uint8_t ids = add_view(b, any_layout(ORK_I32, 3, 5, false));
    for (size_t i = 0; i < 15; i++) set(b, ids, i, (double)i);
    b->check = (struct host_check){fixed(1), fixed(15), .subject = CHECK_ID};
    expect_run(b);
    b->check.limit = fixed(14);
    expect_run_error(b, ORK_ERROR_RANGE, "id 14 is outside a table of 14 rows");
    b->check = (struct host_check){times_dim(1), fixed(20), .subject = CHECK_POSITION};
    b->limit[0] = 32;
    b->dims[0] = 6;
    expect_run(b);
    b->dims[0] = 7;
    expect_run_error(b, ORK_ERROR_RANGE,
                     "position 14, with 7 rows from there, is outside a state of 20 rows");
    set(b, ids, 0, INT32_MIN);
    expect_run_error(b, ORK_ERROR_RANGE, "position -2147483648,");
    builder_free(b);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copy_follows_any_walk_and_spares_the_rest),
        cmocka_unit_test(copy_changes_layouts_and_transposes_on_threads),
        cmocka_unit_test(a_slice_from_the_end_follows_the_dim),
        cmocka_unit_test(reduce_sums_any_axis),
        cmocka_unit_test(pack_lays_weights_out_for_the_npu),
        cmocka_unit_test(check_names_the_value_and_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
