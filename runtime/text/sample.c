/* Chooses a token from its logits. */
#include "runtime/sized_struct.h"
#include "runtime/text/sampler.h"
#include "runtime/text/utf8.h"

#include <math.h>
#include <stdlib.h>

/* POSIX's drand48, which this cannot call since all threads share its state. */
enum { RANDOM_BITS = 48, RANDOM_INCREMENT = 0xb, SEED_SHIFT = 16, BELOW_SEED = 0x330e };
#define RANDOM_MULTIPLIER UINT64_C(0x5deece66d)

struct scored_token {
    double score; /* Minus infinity once it is ruled out. */
    int32_t id;
};

struct ork_sampler {
    ork_sampler_options options;
    uint64_t random;
    struct scored_token *tokens; /* By id. */
    struct scored_token *heap;   /* The best first, so that a few can be taken without sorting all. */
    size_t token_capacity, heap_capacity, heap_count;
};

static ork_status check_option(const char *name, double value, double most) {
    if (value >= 0 && value <= most && isfinite(value)) return ORK_OK;
    return ork_fail(ORK_ERROR_ARGUMENT, "%s must be a number from 0 %s", name, most == 1 ? "to 1" : "up");
}

ork_status ork_sampler_create(const ork_sampler_options *options, ork_sampler **sampler) {
    REQUIRE(sampler);
    *sampler = NULL;
    ork_sampler_options own;
    TRY(take_struct(&own, options, sizeof own, FIRST_SIZE(ork_sampler_options, seed)));
    TRY(check_option("repeat_penalty", own.repeat_penalty, INFINITY));
    TRY(check_option("temperature", own.temperature, INFINITY));
    TRY(check_option("top_p", own.top_p, 1));
    TRY(check_option("min_p", own.min_p, 1));
    *sampler = malloc(sizeof **sampler);
    if (!*sampler) return TEXT_NO_MEMORY();
    **sampler = (ork_sampler){.options = own, .random = (uint64_t)own.seed << SEED_SHIFT | BELOW_SEED};
    return ORK_OK;
}

void ork_sampler_free(ork_sampler *sampler) {
    if (!sampler) return;
    free(sampler->tokens);
    free(sampler->heap);
    free(sampler);
}

uint64_t sampler_random_state(const ork_sampler *sampler) {
    return sampler->random;
}

void sampler_set_random_state(ork_sampler *sampler, uint64_t state) {
    sampler->random = state;
}

static double next_random(ork_sampler *sampler) {
    const uint64_t range = UINT64_C(1) << RANDOM_BITS;
    sampler->random = (sampler->random * RANDOM_MULTIPLIER + RANDOM_INCREMENT) % range;
    return (double)sampler->random / (double)range;
}

static bool ranks_before(struct scored_token a, struct scored_token b) {
    return a.score != b.score ? a.score > b.score : a.id < b.id;
}

static void sink_token(ork_sampler *sampler, size_t at) {
    struct scored_token *heap = sampler->heap;
    struct scored_token token = heap[at];
    for (size_t child = 2 * at + 1; child < sampler->heap_count; at = child, child = 2 * at + 1) {
        if (child + 1 < sampler->heap_count && ranks_before(heap[child + 1], heap[child])) child++;
        if (!ranks_before(heap[child], token)) break;
        heap[at] = heap[child];
    }
    heap[at] = token;
}

static void fill_heap(ork_sampler *sampler, size_t count) {
    sampler->heap_count = 0;
    for (size_t id = 0; id < count; id++)
        if (sampler->tokens[id].score > -INFINITY) sampler->heap[sampler->heap_count++] = sampler->tokens[id];
    for (size_t at = sampler->heap_count / 2; at-- > 0;) sink_token(sampler, at);
}

static struct scored_token take_best(ork_sampler *sampler) {
    struct scored_token best = sampler->heap[0];
    sampler->heap[0] = sampler->heap[--sampler->heap_count];
    sink_token(sampler, 0);
    return best;
}

static void rule_out_heap(ork_sampler *sampler) {
    for (size_t i = 0; i < sampler->heap_count; i++) sampler->tokens[sampler->heap[i].id].score = -INFINITY;
}

static void keep_top_k(ork_sampler *sampler, size_t count) {
    fill_heap(sampler, count);
    for (size_t kept = 0; kept < sampler->options.top_k && sampler->heap_count; kept++) take_best(sampler);
    rule_out_heap(sampler);
}

/* Its probability, as a multiple of the best token's. */
static double likelihood(const ork_sampler *sampler, double score, double best) {
    return exp((score - best) / sampler->options.temperature);
}

static void keep_top_p(ork_sampler *sampler, size_t count, double best) {
    fill_heap(sampler, count);
    double total = 0;
    for (size_t i = 0; i < sampler->heap_count; i++)
        total += likelihood(sampler, sampler->heap[i].score, best);
    double kept = 0;
    while (kept < sampler->options.top_p * total && sampler->heap_count)
        kept += likelihood(sampler, take_best(sampler).score, best);
    rule_out_heap(sampler);
}

static void penalise_repeats(ork_sampler *sampler, const float *logits, size_t count, const int32_t *history,
                             size_t history_count) {
    const ork_sampler_options *options = &sampler->options;
    bool has_window = options->repeat_window && options->repeat_window < history_count;
    for (size_t i = has_window ? history_count - options->repeat_window : 0; i < history_count; i++) {
        if (history[i] < 0 || (size_t)history[i] >= count) continue;
        double logit = logits[history[i]];
        sampler->tokens[history[i]].score =
            logit > 0 ? logit / options->repeat_penalty : logit * options->repeat_penalty;
    }
}

/* The best of the scores with Gumbel noise added is a sample from their softmax. Each token takes a random
 * number, so ruling one out changes no other's noise. */
static int32_t draw(ork_sampler *sampler, size_t count, struct scored_token best) {
    const ork_sampler_options *options = &sampler->options;
    double least = options->min_p > 0 ? best.score + options->temperature * log(options->min_p) : -INFINITY;
    struct scored_token drawn = {-INFINITY, best.id};
    for (size_t id = 0; id < count; id++) {
        struct scored_token token = sampler->tokens[id];
        double random = next_random(sampler);
        if (token.score == -INFINITY || token.score < least) continue;
        token.score -= options->temperature * log(-log(random));
        if (token.score > drawn.score) drawn = token;
    }
    return drawn.id;
}

ork_status ork_sample(ork_sampler *sampler, const float *logits, size_t logit_count, const int32_t *history,
                      size_t history_count, int32_t *id) {
    REQUIRE(sampler && logits && (history || !history_count) && id);
    if (!logit_count || logit_count > INT32_MAX)
        return ork_fail(ORK_ERROR_ARGUMENT, "cannot sample from %zu logits", logit_count);
    const ork_sampler_options *options = &sampler->options;
    TRY(grow_array(&sampler->tokens, &sampler->token_capacity, logit_count, sizeof *sampler->tokens));
    TRY(grow_array(&sampler->heap, &sampler->heap_capacity, logit_count, sizeof *sampler->heap));
    for (size_t i = 0; i < logit_count; i++) {
        if (isnan(logits[i])) return ork_fail(ORK_ERROR_RANGE, "the logit of token %zu is not a number", i);
        sampler->tokens[i] = (struct scored_token){logits[i], (int32_t)i};
    }
    if (options->repeat_penalty > 0) penalise_repeats(sampler, logits, logit_count, history, history_count);

    struct scored_token best = sampler->tokens[0];
    for (size_t i = 1; i < logit_count; i++)
        if (sampler->tokens[i].score > best.score) best = sampler->tokens[i];
    *id = best.id;
    if (options->temperature == 0 || isinf(best.score)) return ORK_OK;
    if (options->top_k) keep_top_k(sampler, logit_count);
    if (options->top_p > 0 && options->top_p < 1) keep_top_p(sampler, logit_count, best.score);
    *id = draw(sampler, logit_count, best);
    return ORK_OK;
}
