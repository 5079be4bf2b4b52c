#include "tests/unit/host_expect.h"

#include <string.h>

const uint32_t layouts[LAYOUT_COUNT] = {0, 1, 8, 16, 37};

struct view_spec any_layout(ork_type type, uint32_t rows, uint32_t columns, bool written) {
    uint32_t batches = rows % 3 == 0 && random_below(2) ? 3 : 1;
    struct view_spec spec = {type, batches, rows / batches, columns, .written = written};
    spec.panel_rows = layouts[random_below(LAYOUT_COUNT)];
    spec.strip_atoms = random_below(4);
    spec.slack = random_below(2);
    return spec;
}

ork_type any_float(void) {
    return random_below(ORK_BF16 + 1);
}

static void expect_message(const char *words) {
    if (!strstr(ork_error_message(), words)) fail_msg("\"%s\" lacks \"%s\"", ork_error_message(), words);
}

static ork_status check(const struct builder *builder, struct host_call **call, size_t *scratch) {
    size_t bytes;
    *call = builder_finish(builder, &bytes);
    *scratch = 0;
    return host_call_check(*call, bytes, builder->arenas, builder->header.view_count, builder->limit,
                           scratch);
}

static ork_status run(const struct builder *builder, const struct host_arena *arenas, uint32_t threads) {
    struct host_call *call;
    struct host_pool *pool;
    size_t scratch;
    if (check(builder, &call, &scratch) != ORK_OK) fail_msg("%s", ork_error_message());
    assert_int_equal(host_pool_create(threads, 0, scratch, &pool), ORK_OK);
    ork_status status = host_call_run(pool, call, arenas, builder->dims);
    host_pool_destroy(pool);
    free(call);
    return status;
}

static void copy_arenas(const struct builder *builder, struct host_arena *copies) {
    for (size_t i = 0; i < builder->header.view_count; i++) {
        copies[i] = builder->arenas[i];
        copies[i].base = memcpy(malloc(copies[i].size), builder->arenas[i].base, copies[i].size);
    }
}

/* Frees the copies. */
static void expect_same_arenas(const struct builder *builder, struct host_arena *copies) {
    for (size_t i = 0; i < builder->header.view_count; i++) {
        if (memcmp(copies[i].base, builder->arenas[i].base, copies[i].size) != 0)
            fail_msg("view %zu differs", i);
        free(copies[i].base);
    }
}

/* With its elements cleared, nothing may be left in the view. Frees the copy. */
static void expect_zero_padding(const struct builder *builder, uint8_t view, struct host_arena copy) {
    size_t bits = type_bits(builder->views[view].type), count = element_count(builder, view);
    if (builder->views[view].panel_rows && builder->views[view].flags & VIEW_WRITTEN) {
        for (size_t i = 0; i < count; i++) {
            size_t bit = bit_offset(builder, view, i);
            memset(copy.base + bit / 8, 0, bits / 8);
            if (bits < 8) copy.base[bit / 8] &= 0xf0 >> bit % 8;
        }
        for (size_t i = 0; i < copy.size; i++)
            if (copy.base[i])
                fail_msg("byte %zu of view %u is padding, but holds %#x", i, view, copy.base[i]);
    }
    free(copy.base);
}

void expect_run(struct builder *builder) {
    struct host_arena copies[HOST_MAX_VIEWS] = {0};
    copy_arenas(builder, copies);
    assert_int_equal(run(builder, builder->arenas, 1), ORK_OK);
    assert_int_equal(run(builder, copies, 2 + random_below(3)), ORK_OK);
    expect_same_arenas(builder, copies);
    copy_arenas(builder, copies);
    for (uint32_t i = 0; i < builder->header.view_count; i++) expect_zero_padding(builder, i, copies[i]);
}

void expect_late_error(struct builder *builder, ork_status status, const char *words) {
    assert_int_equal(run(builder, builder->arenas, 2), status);
    expect_message(words);
}

void expect_run_error(struct builder *builder, ork_status status, const char *words) {
    struct host_arena copies[HOST_MAX_VIEWS] = {0};
    copy_arenas(builder, copies);
    expect_late_error(builder, status, words);
    expect_same_arenas(builder, copies);
}

void expect_refusal(struct builder *builder, const char *words) {
    struct host_call *call;
    size_t scratch;
    if (check(builder, &call, &scratch) != ORK_ERROR_BLOB) fail_msg("not refused: %s", words);
    expect_message(words);
    free(call);
    builder_free(builder);
}

void expect_element(const struct builder *builder, uint8_t view, size_t index, double expected,
                    double tolerance) {
    ork_type type = builder->views[view].type;
    double actual = get(builder, view, index);
    if (!isfinite(expected)) tolerance = 0;
    double low = nearest(type, expected - tolerance), high = nearest(type, expected + tolerance);
    if (isnan(low) ? !isnan(actual) : !(actual >= low && actual <= high))
        fail_msg("element %zu of view %u is %.9g, not %.9g within %.3g", index, view, actual, expected,
                 tolerance);
}
