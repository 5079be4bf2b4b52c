/* The operations that work on whole rows. */
#include "ir/graph/hadamard.h"
#include "ir/graph/reference_ops.h"

#include <math.h>
#include <string.h>

bool evaluate_norm(const struct evaluation *evaluation) {
    const struct node *node = evaluation->node;
    const float *gain = evaluation->operands[NORM_GAIN].floats;
    const float *shift = evaluation->operands[NORM_SHIFT].floats;
    int64_t length = node->norm.segment ? node->norm.segment : size_from_end(&evaluation->result, -1);
    for (int64_t first = 0; first < evaluation->result.count; first += length) {
        const float *x = evaluation->operands[OPERAND_X].floats + first;
        double mean = 0;
        double squares = 0;
        for (int64_t i = 0; node->op == OP_LAYERNORM && i < length; i++) mean += x[i];
        mean /= (double)length;
        for (int64_t i = 0; i < length; i++) squares += (x[i] - mean) * (x[i] - mean);
        if (node->op != OP_L2NORM) squares /= (double)length;
        double size = sqrt(squares + node->norm.epsilon);
        for (int64_t i = 0; i < length; i++) {
            double scaled = (x[i] - mean) / size * (gain ? gain[i] : 1);
            evaluation->result.floats[first + i] = (float)(scaled + (shift ? shift[i] : 0));
        }
    }
    return true;
}

/* In place. Scores that are all minus infinity give zeros. */
static void softmax(double *scores, int64_t count) {
    double largest = -INFINITY;
    double sum = 0;
    for (int64_t i = 0; i < count; i++) largest = op_evaluate(OP_MAX, largest, scores[i]);
    for (int64_t i = 0; i < count; i++) {
        scores[i] = largest == -INFINITY ? 0 : exp(scores[i] - largest);
        sum += scores[i];
    }
    for (int64_t i = 0; sum != 0 && i < count; i++) scores[i] /= sum;
}

bool evaluate_softmax(const struct evaluation *evaluation) {
    int64_t length = size_from_end(&evaluation->result, -1);
    double *row = POOL_ARRAY(evaluation->scratch, double, length);
    for (int64_t first = 0; first < evaluation->result.count; first += length) {
        for (int64_t i = 0; i < length; i++) row[i] = evaluation->operands[OPERAND_X].floats[first + i];
        softmax(row, length);
        for (int64_t i = 0; i < length; i++) evaluation->result.floats[first + i] = (float)row[i];
    }
    return true;
}

bool evaluate_hadamard(const struct evaluation *evaluation) {
    const struct array *result = &evaluation->result;
    struct hadamard hadamard = {size_from_end(result, -1), evaluation->node->hadamard.block,
                                evaluation->operands[HADAMARD_FACTORS].floats};
    memcpy(result->floats, evaluation->operands[OPERAND_X].floats, result->count * sizeof *result->floats);
    for (int64_t first = 0; first < result->count; first += hadamard.channels) {
        if (evaluation->node->hadamard.transposed)
            hadamard_row_transposed(&hadamard, result->floats + first);
        else
            hadamard_row(&hadamard, result->floats + first);
    }
    return true;
}

bool evaluate_rope(const struct evaluation *evaluation) {
    const struct array *result = &evaluation->result;
    const float *x = evaluation->operands[OPERAND_X].floats;
    const float *frequencies = evaluation->operands[ROPE_FREQUENCIES].floats;
    int64_t head = evaluation->node->rope.head;
    int64_t pairs = rope_pairs(evaluation->node);
    double magnitude = evaluation->node->rope.magnitude != 0 ? evaluation->node->rope.magnitude : 1;
    bool adjacent = evaluation->node->rope.adjacent;
    for (int64_t first = 0; first < result->count; first += head) {
        int64_t row = first / size_from_end(result, -1) % size_from_end(result, -2);
        int64_t position = evaluation->operands[ROPE_POSITION].integers[0] + row;
        for (int64_t pair = 0; pair < pairs; pair++) {
            int64_t a = first + (adjacent ? 2 * pair : pair);
            int64_t b = a + (adjacent ? 1 : pairs);
            double angle = (double)position * frequencies[pair];
            result->floats[a] = (float)((x[a] * cos(angle) - x[b] * sin(angle)) * magnitude);
            result->floats[b] = (float)((x[a] * sin(angle) + x[b] * cos(angle)) * magnitude);
        }
        for (int64_t i = first + 2 * pairs; i < first + head; i++) result->floats[i] = x[i];
    }
    return true;
}

/* One head of one query. */
struct query {
    int64_t batch, head, row;
};

static double mask_at(const struct array *mask, struct query query, int64_t key) {
    if (!mask->count) return 0;
    int64_t heads = size_from_end(mask, -3);
    int64_t rows = size_from_end(mask, -2);
    int64_t keys = size_from_end(mask, -1);
    int64_t batches = mask->count / (heads * rows * keys);
    /* The remainder of an index on an axis of 1 is 0, which is broadcasting. */
    int64_t matrix = query.batch % batches * heads + query.head % heads;
    return mask->floats[(matrix * rows + query.row % rows) * keys + key % keys];
}

struct seen_keys keys_seen_by(const struct evaluation *evaluation, int64_t query) {
    const struct node *node = evaluation->node;
    const struct array *position = &evaluation->operands[ATTENTION_POSITION];
    int64_t window = node->attention.window;
    int64_t own = query + (position->count ? position->integers[0] : 0);
    int64_t end = node->operands[ATTENTION_KEYS]->ring_positions;
    if (!end) end = size_from_end(&evaluation->operands[ATTENTION_KEYS], -2);
    if (position->count) end = min_i64(end, own + 1);
    if (window) end = min_i64(end, own + window);
    int64_t first = window ? max_i64(0, own - window + 1) : 0;
    return (struct seen_keys){first, max_i64(0, end - first)};
}

static void attend(const struct evaluation *evaluation, struct query query, double *scores, double *sums) {
    const struct array *q = &evaluation->operands[ATTENTION_QUERIES];
    const struct array *k = &evaluation->operands[ATTENTION_KEYS];
    const float *values = evaluation->operands[ATTENTION_VALUES].floats;
    double softcap = evaluation->node->attention.softcap;
    int64_t head = evaluation->node->attention.head;
    int64_t keys = size_from_end(k, -2);
    int64_t query_width = size_from_end(q, -1);
    int64_t key_width = size_from_end(k, -1);
    int64_t query_at = (query.batch * size_from_end(q, -2) + query.row) * query_width + query.head * head;
    int64_t keys_at = query.batch * keys * key_width + query.head / (query_width / key_width) * head;
    struct seen_keys seen = keys_seen_by(evaluation, query.row);

    /* Only in a ring does a key's row differ from its position. */
    for (int64_t j = 0; j < seen.count; j++) {
        const float *key = k->floats + keys_at + (seen.first + j) % keys * key_width;
        double score = 0;
        for (int64_t i = 0; i < head; i++) score += (double)q->floats[query_at + i] * key[i];
        score *= evaluation->node->attention.scale;
        if (softcap != 0) score = softcap * tanh(score / softcap);
        scores[j] = score + mask_at(&evaluation->operands[ATTENTION_MASK], query, seen.first + j);
    }
    softmax(scores, seen.count);
    for (int64_t i = 0; i < head; i++) sums[i] = 0;
    for (int64_t j = 0; j < seen.count; j++) {
        const float *value = values + keys_at + (seen.first + j) % keys * key_width;
        for (int64_t i = 0; i < head; i++) sums[i] += scores[j] * value[i];
    }
    for (int64_t i = 0; i < head; i++) evaluation->result.floats[query_at + i] = (float)sums[i];
}

bool evaluate_attention(const struct evaluation *evaluation) {
    const struct array *q = &evaluation->operands[ATTENTION_QUERIES];
    int64_t rows = size_from_end(q, -2);
    int64_t width = size_from_end(q, -1);
    double *scores =
        POOL_ARRAY(evaluation->scratch, double, size_from_end(&evaluation->operands[ATTENTION_KEYS], -2));
    double *sums = POOL_ARRAY(evaluation->scratch, double, evaluation->node->attention.head);
    for (int64_t row = 0; row < q->count / width; row++)
        for (int64_t head = 0; head < width / evaluation->node->attention.head; head++)
            attend(evaluation, (struct query){row / rows, head, row % rows}, scores, sums);
    return true;
}
