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
    int64_t pairs = head / 2;
    bool adjacent = evaluation->node->rope.adjacent;
    for (int64_t first = 0; first < result->count; first += head) {
        int64_t row = first / size_from_end(result, -1) % size_from_end(result, -2);
        int64_t position = evaluation->operands[ROPE_POSITION].integers[0] + row;
        for (int64_t pair = 0; pair < pairs; pair++) {
            int64_t a = first + (adjacent ? 2 * pair : pair);
            int64_t b = a + (adjacent ? 1 : pairs);
            double angle = (double)position * frequencies[pair];
            result->floats[a] = (float)(x[a] * cos(angle) - x[b] * sin(angle));
            result->floats[b] = (float)(x[a] * sin(angle) + x[b] * cos(angle));
        }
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

static void attend(const struct evaluation *evaluation, struct query query, double *scores, double *sums) {
    const struct array *q = &evaluation->operands[ATTENTION_QUERIES];
    const struct array *k = &evaluation->operands[ATTENTION_KEYS];
    const struct array *position = &evaluation->operands[ATTENTION_POSITION];
    int64_t head = evaluation->node->attention.head;
    int64_t keys = size_from_end(k, -2);
    int64_t query_width = size_from_end(q, -1);
    int64_t key_width = size_from_end(k, -1);
    int64_t query_at = (query.batch * size_from_end(q, -2) + query.row) * query_width + query.head * head;
    int64_t keys_at = query.batch * keys * key_width + query.head / (query_width / key_width) * head;
    int64_t seen = position->count ? min_i64(keys, position->integers[0] + query.row + 1) : keys;

    for (int64_t key = 0; key < seen; key++) {
        double dot = 0;
        for (int64_t i = 0; i < head; i++)
            dot += (double)q->floats[query_at + i] * k->floats[keys_at + key * key_width + i];
        scores[key] = dot * evaluation->node->attention.scale +
                      mask_at(&evaluation->operands[ATTENTION_MASK], query, key);
    }
    softmax(scores, seen);
    for (int64_t i = 0; i < head; i++) sums[i] = 0;
    for (int64_t key = 0; key < seen; key++)
        for (int64_t i = 0; i < head; i++)
            sums[i] +=
                scores[key] * evaluation->operands[ATTENTION_VALUES].floats[keys_at + key * key_width + i];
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
