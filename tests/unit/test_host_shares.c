/* ROUTINE_SHARES against a softmax in doubles. */
#include "tests/unit/host_expect.h"

#include <math.h>

enum { HEAD = 32, BLOCK_SHIFT = 8, BLOCK = 1 << BLOCK_SHIFT, BLOCKS = 2, QUERIES = 40, POSITION = 236 };

struct scores {
    ork_type type;
    double centre, range, scale;
};

static struct builder *shares_of(struct scores scores) {
    struct builder *b = builder_new(ROUTINE_SHARES);
    b->blocks = (struct host_blocks){.queries = fixed(QUERIES),
                                     .layout = {HEAD, BLOCK_SHIFT, CACHE_OF_KEYS},
                                     .keys = BLOCKS * BLOCK,
                                     .heads = 1,
                                     .all_heads = 1,
                                     .group = 1,
                                     .scale = (float)scores.scale};
    add_random(b, (struct view_spec){scores.type, BLOCKS, QUERIES, BLOCK, .panel_rows = 1}, scores.range);
    add_view(b, (struct view_spec){ORK_F16, BLOCKS, QUERIES, BLOCK, .panel_rows = 1, .written = true});
    add_view(b, (struct view_spec){ORK_F32, 1, BLOCKS * QUERIES, 2, .written = true});
    add_integer(b, POSITION);
    add_view(b, (struct view_spec){ORK_F16, .rows = BLOCKS * BLOCK, .columns = HEAD});
    add_view(b, (struct view_spec){ORK_F16, 1, QUERIES, HEAD, .panel_rows = 1});
    for (size_t i = 0; i < element_count(b, BLOCKS_SUMS); i++) {
        size_t key = i / BLOCK / QUERIES * BLOCK + i % BLOCK;
        bool is_seen = key <= POSITION + i / BLOCK % QUERIES;
        set(b, BLOCKS_SUMS, i, is_seen ? scores.centre + get(b, BLOCKS_SUMS, i) : NAN);
    }
    return b;
}

/* The sum of the errors of a query's shares, once its runs are brought together. */
static double error_of_query(const struct builder *b, size_t query, struct scores scores) {
    size_t keys = POSITION + query + 1;
    double got[BLOCKS * BLOCK], wanted[BLOCKS * BLOCK];
    double got_total = 0, wanted_total = 0, error = 0;
    for (size_t key = 0; key < (keys + BLOCK - 1) / BLOCK * BLOCK; key++) {
        size_t run = key / BLOCK * QUERIES + query;
        double weight = exp2(get(b, BLOCKS_WEIGHTS, 2 * run) - get(b, BLOCKS_WEIGHTS, 2 * query));
        double score = get(b, BLOCKS_SUMS, run * BLOCK + key % BLOCK);
        got[key] = weight * get(b, BLOCKS_SHARES, run * BLOCK + key % BLOCK);
        wanted[key] = key < keys ? exp((score - scores.centre) * scores.scale) : 0;
        assert_true(key < keys || got[key] == 0);
        if (key % BLOCK == 0) got_total += weight * get(b, BLOCKS_WEIGHTS, 2 * run + 1);
        wanted_total += wanted[key];
    }
    for (size_t key = 0; key < keys; key++) error += fabs(got[key] / got_total - wanted[key] / wanted_total);
    return error;
}

static void expect_shares(struct scores scores, double limit) {
    struct builder *b = shares_of(scores);
    expect_run(b);
    for (size_t query = 0; query < QUERIES; query++) {
        double error = error_of_query(b, query, scores);
        if (!(error < limit))
            fail_msg("query %zu is %g out, for %g +- %g times %g", query, error, scores.centre, scores.range,
                     scores.scale);
    }
    builder_free(b);
}

static void f32_scores_lose_only_the_rounding_of_their_shares(void **state) {
    (void)state;
    expect_shares((struct scores){ORK_F32, 0, 30, 0.125}, 0x1p-12);
    expect_shares((struct scores){ORK_F32, -500, 300, 0.3}, 0x1p-12);
}

static void f16_scores_lose_little_more(void **state) {
    (void)state;
    static const double scales[] = {0.0884, 0.002, 0.7, 10};
    for (size_t i = 0; i < sizeof scales / sizeof *scales; i++)
        for (int sign = -1; sign <= 1; sign++) {
            expect_shares((struct scores){ORK_F16, sign * 10 / scales[i], 2 / scales[i], scales[i]}, 0x1p-10);
            expect_shares((struct scores){ORK_F16, sign * 3 / scales[i], 25 / scales[i], scales[i]}, 0x1p-10);
        }
}

static void f16_scores_may_have_any_size_and_scale(void **state) {
    (void)state;
    expect_shares((struct scores){ORK_F16, 40000, 20000, 0.0002}, 0x1p-11);
    expect_shares((struct scores){ORK_F16, -30000, 100, 0.01}, 0x1p-11);
    expect_shares((struct scores){ORK_F16, 0, 0.1, 100}, 0x1p-11);
    expect_shares((struct scores){ORK_F16, 0, 10, -0.5}, 0x1p-11);
}

/* Memory starts as NaN, which the NPU would multiply by the zeros in a cache's unfilled rows. */
static void what_the_npu_reads_beside_the_shares_is_zero(void **state) {
    (void)state;
    enum { RUN_QUERIES = 3 };
    static const int positions[] = {POSITION, 5, -50};
    for (size_t i = 0; i < COUNT(positions); i++) {
        struct builder *b = shares_of((struct scores){ORK_F16, 0, 1, 1});
        b->blocks.queries = times_dim(1);
        b->views[BLOCKS_SUMS].rows = b->views[BLOCKS_SHARES].rows = times_dim(1);
        b->views[BLOCKS_QUERIES].rows = times_dim(1);
        b->views[BLOCKS_WEIGHTS].rows = times_dim(BLOCKS);
        b->limit[0] = QUERIES;
        b->dims[0] = RUN_QUERIES;
        set(b, BLOCKS_POSITION, 0, positions[i]);
        expect_run(b);

        b->dims[0] = QUERIES;
        for (int at = 0; at < BLOCKS * QUERIES * BLOCK; at++) {
            int query = at / BLOCK % QUERIES, key = at / BLOCK / QUERIES * BLOCK + at % BLOCK;
            if (query >= RUN_QUERIES || key > positions[i] + query)
                expect_element(b, BLOCKS_SHARES, at, 0, 0);
        }
        builder_free(b);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(f32_scores_lose_only_the_rounding_of_their_shares),
        cmocka_unit_test(f16_scores_lose_little_more),
        cmocka_unit_test(f16_scores_may_have_any_size_and_scale),
        cmocka_unit_test(what_the_npu_reads_beside_the_shares_is_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
