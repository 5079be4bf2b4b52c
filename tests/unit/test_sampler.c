/* How often each token is drawn, against probabilities worked out by hand. */
#include "tests/unit/unit.h"

#include <math.h>
#include <ork/text.h>

enum { TOKENS = 5, DRAWS = 20000 };

/* About four standard deviations of a share of that many draws. */
static const double tolerance = 0.015;
static const double probabilities[TOKENS] = {0.1, 0.4, 0, 0.3, 0.2};

static ork_sampler *new_sampler(ork_sampler_options options) {
    ork_sampler *sampler;
    options.size = sizeof options;
    assert_int_equal(ork_sampler_create(&options, &sampler), ORK_OK);
    return sampler;
}

static void check_shares(ork_sampler_options options, const double weights[TOKENS]) {
    ork_sampler *sampler = new_sampler(options);
    float logits[TOKENS];
    double total = 0;
    for (int i = 0; i < TOKENS; i++) {
        logits[i] = (float)log(probabilities[i]);
        total += weights[i];
    }
    int counts[TOKENS] = {0};
    for (int draw = 0; draw < DRAWS; draw++) {
        int32_t id;
        assert_int_equal(ork_sample(sampler, logits, TOKENS, NULL, 0, &id), ORK_OK);
        counts[id]++;
    }
    for (int i = 0; i < TOKENS; i++)
        assert_true(fabs((double)counts[i] / DRAWS - weights[i] / total) <= (weights[i] ? tolerance : 0));
    ork_sampler_free(sampler);
}

#define SHARES(options, ...) check_shares((ork_sampler_options)options, (const double[]){__VA_ARGS__})
#define WITH(...) \
    { __VA_ARGS__ }

static void each_step_keeps_its_tokens(void **state) {
    (void)state;
    SHARES(WITH(0), 0, 1, 0, 0, 0);
    SHARES(WITH(.temperature = 1), 1, 4, 0, 3, 2);
    SHARES(WITH(.temperature = 0.5), 1, 16, 0, 9, 4);
    SHARES(WITH(.temperature = 1, .top_k = 3), 0, 4, 0, 3, 2);
    SHARES(WITH(.temperature = 1, .top_k = 99), 1, 4, 0, 3, 2);
    SHARES(WITH(.temperature = 1, .top_p = 0.69), 0, 4, 0, 3, 0);
    SHARES(WITH(.temperature = 1, .top_p = 0.71), 0, 4, 0, 3, 2);
    SHARES(WITH(.temperature = 1, .min_p = 0.3), 0, 4, 0, 3, 2);
    /* Each acts on what the one before it left. */
    SHARES(WITH(.temperature = 1, .top_k = 3, .top_p = 0.75), 0, 4, 0, 3, 0);
    SHARES(WITH(.temperature = 0.5, .min_p = 0.3), 0, 16, 0, 9, 0);
}

static int32_t best_after(const float logits[2], size_t window, const int32_t history[3]) {
    ork_sampler *sampler = new_sampler((ork_sampler_options){.repeat_penalty = 2, .repeat_window = window});
    int32_t id;
    assert_int_equal(ork_sample(sampler, logits, 2, history, 3, &id), ORK_OK);
    ork_sampler_free(sampler);
    return id;
}

static void a_repeat_is_penalised_once(void **state) {
    (void)state;
    const int32_t history[] = {0, 0, 77};
    assert_int_equal(best_after((const float[]){3, 2}, 0, history), 1);
    assert_int_equal(best_after((const float[]){3, 1}, 0, history), 0);
    assert_int_equal(best_after((const float[]){-2, -3}, 0, history), 1);
    assert_int_equal(best_after((const float[]){3, 2}, 1, history), 0);
}

/* Release 0.1.0 drew in this way, so a seed still gives the text that it gave then. */
static void a_seed_draws_as_drand48_does(void **state) {
    (void)state;
    const float logits[TOKENS] = {0};
    ork_sampler *sampler = new_sampler((ork_sampler_options){.temperature = 1, .seed = 7});
    srand48(7);
    for (int draw = 0; draw < 100; draw++) {
        double numbers[TOKENS];
        for (int i = 0; i < TOKENS; i++) numbers[i] = drand48();
        int32_t id;
        assert_int_equal(ork_sample(sampler, logits, TOKENS, NULL, 0, &id), ORK_OK);
        for (int i = 0; i < TOKENS; i++) assert_true(numbers[i] <= numbers[id]);
    }
    ork_sampler_free(sampler);
}

static void wrong_numbers_are_refused(void **state) {
    (void)state;
    const size_t size = sizeof(ork_sampler_options);
    const ork_sampler_options wrong[] = {{.size = 1},
                                         {size, .temperature = -1},
                                         {size, .top_p = 2},
                                         {size, .min_p = NAN},
                                         {size, .repeat_penalty = INFINITY}};
    ork_sampler *sampler;
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        assert_int_equal(ork_sampler_create(&wrong[i], &sampler), ORK_ERROR_ARGUMENT);
    sampler = new_sampler((ork_sampler_options){.temperature = 1, .top_p = 0.5});
    int32_t id;
    assert_int_equal(ork_sample(sampler, (const float[]){0, NAN}, 2, NULL, 0, &id), ORK_ERROR_RANGE);
    assert_int_equal(ork_sample(sampler, (const float[]){0, INFINITY}, 2, NULL, 0, &id), ORK_OK);
    assert_int_equal(id, 1);
    ork_sampler_free(sampler);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_step_keeps_its_tokens),
        cmocka_unit_test(a_repeat_is_penalised_once),
        cmocka_unit_test(a_seed_draws_as_drand48_does),
        cmocka_unit_test(wrong_numbers_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
