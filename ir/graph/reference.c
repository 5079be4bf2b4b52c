/* Runs a graph node by node, and evaluates the ops that only move, convert or combine single elements. */
#include "base/half.h"
#include "ir/graph/reference_ops.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

int64_t broadcast_index(const struct array *whole, const struct array *part, int ignored, int64_t index) {
    if (ignored == 0 && part->count == whole->count) return index;
    if (part->count == 1) return 0;
    int64_t result = 0;
    int64_t stride = 1;
    for (int axis = -1 - ignored; axis >= -part->rank; axis--) {
        int64_t size = size_from_end(whole, axis);
        int64_t own_size = size_from_end(part, axis);
        if (own_size > 1) result += index % size * stride;
        stride *= own_size;
        index /= size;
    }
    return result;
}

int64_t array_stride(const struct array *array, int axis) {
    int64_t stride = 1;
    for (int i = axis + 1; i < array->rank; i++) stride *= array->sizes[i];
    return stride;
}

static void copy(const struct array *to, int64_t at, const struct array *from, int64_t first, int64_t count) {
    if (to->floats)
        memcpy(to->floats + at, from->floats + first, count * sizeof *to->floats);
    else
        memcpy(to->integers + at, from->integers + first, count * sizeof *to->integers);
}

static void read_weight(const struct array *to, int64_t at, const struct node *weight, int64_t first,
                        int64_t count) {
    const struct tensor_data *data = weight->weight.data;
    if (to->floats)
        data->read(data, first, count, to->floats + at);
    else
        data->read_integers(data, first, count, to->integers + at);
}

/* An input's or a state's elements are there already. */
bool evaluate_given(const struct evaluation *evaluation UNUSED) {
    return true;
}

bool evaluate_weight(const struct evaluation *evaluation) {
    read_weight(&evaluation->result, 0, evaluation->node, 0, evaluation->result.count);
    return true;
}

bool evaluate_number(const struct evaluation *evaluation) {
    evaluation->result.floats[0] = (float)evaluation->node->number;
    return true;
}

bool evaluate_elementwise(const struct evaluation *evaluation) {
    const struct array *x = &evaluation->operands[OPERAND_X];
    const struct array *y = &evaluation->operands[OPERAND_Y];
    const struct array *result = &evaluation->result;
    for (int64_t i = 0; i < result->count; i++) {
        float a = x->floats[broadcast_index(result, x, 0, i)];
        float b = y->count ? y->floats[broadcast_index(result, y, 0, i)] : 0;
        result->floats[i] = (float)op_evaluate(evaluation->node->op, a, b);
    }
    return true;
}

bool evaluate_reshape(const struct evaluation *evaluation) {
    copy(&evaluation->result, 0, &evaluation->operands[OPERAND_X], 0, evaluation->result.count);
    return true;
}

bool evaluate_transpose(const struct evaluation *evaluation) {
    const struct array *x = &evaluation->operands[OPERAND_X];
    const struct array *result = &evaluation->result;
    for (int64_t i = 0; i < result->count; i++) {
        int64_t from = 0;
        int64_t rest = i;
        for (int axis = result->rank - 1; axis >= 0; axis--) {
            from += rest % result->sizes[axis] * array_stride(x, evaluation->node->permutation[axis]);
            rest /= result->sizes[axis];
        }
        copy(result, i, x, from, 1);
    }
    return true;
}

/* `length` places along `axis`, for each index of the axes before it. */
static void copy_along(int axis, const struct array *to, int64_t at, const struct array *from, int64_t first,
                       int64_t length) {
    int64_t inner = array_stride(to, axis);
    int64_t outer = to->count / inner / to->sizes[axis];
    for (int64_t i = 0; i < outer; i++)
        copy(to, (i * to->sizes[axis] + at) * inner, from, (i * from->sizes[axis] + first) * inner,
             length * inner);
}

bool evaluate_slice(const struct evaluation *evaluation) {
    const struct array *x = &evaluation->operands[OPERAND_X];
    const struct array *result = &evaluation->result;
    int axis = evaluation->node->along.axis;
    int64_t start = evaluation->node->along.start;
    if (evaluation->node->along.start_scales)
        start *= result->sizes[axis] / evaluation->node->shape.axes[axis].factor;
    copy_along(axis, result, 0, x, start < 0 ? x->sizes[axis] + start : start, result->sizes[axis]);
    return true;
}

bool evaluate_concat(const struct evaluation *evaluation) {
    const struct array *a = &evaluation->operands[OPERAND_X];
    const struct array *b = &evaluation->operands[OPERAND_Y];
    int axis = evaluation->node->along.axis;
    copy_along(axis, &evaluation->result, 0, a, 0, a->sizes[axis]);
    copy_along(axis, &evaluation->result, a->sizes[axis], b, 0, b->sizes[axis]);
    return true;
}

/* `zero_point` is added after the rounding, and a NaN gives just that. */
static int32_t round_to(ork_type type, double value, int32_t zero_point) {
    if (type == ORK_BOOL) return value != 0;
    if (isnan(value)) return zero_point;
    return (int32_t)fmin(fmax(rint(value) + zero_point, type_least_integer(type)),
                         type_largest_integer(type));
}

bool rounds_to_integers(const struct node *node) {
    return (node->op == OP_QUANTIZE || node->op == OP_CAST) &&
           type_is_float(node->operands[OPERAND_X]->type) && !type_is_float(node->type) &&
           node->type != ORK_BOOL;
}

bool jumps_with(const struct node *node, int operand) {
    const struct node *value = node->operands[operand];
    bool jumps = node_has_trait(node, TRAIT_JUMPS) || (node->op == OP_CAST && node->type == ORK_BOOL);
    return jumps && value && type_is_float(value->type);
}

/* A quantised model leaves out a ReLU or a ReLU6 if the `quantize` after it clips as much. That clipping is
 * no loss, unless calibration has put the `quantize` there. */
static double after_folded_relu(const struct node *node, double value) {
    const double relu6_top = 6;
    if (node->op != OP_QUANTIZE || node->quantisation.zero_point != INT8_MIN) return value;
    if (node->origin && node->origin->op != OP_QUANTIZE) return value;
    bool holds_relu6 = round(relu6_top / node->quantisation.scale) >= UINT8_MAX;
    return value < 0 ? 0 : holds_relu6 && value > relu6_top ? relu6_top : value;
}

/* In counts: how far from the reference's unrounded value the blob's integer may lie, and still be taken. The
 * first admits the two integers beside that value, and the second the nearest one and its two neighbours. */
static const double followed_after_one_rounding = 1, followed_after_two = 1.5;

/* CAST, QUANTIZE and BOUND. */
bool evaluate_conversion(const struct evaluation *evaluation) {
    const struct node *node = evaluation->node;
    const struct array *x = &evaluation->operands[OPERAND_X];
    const struct array *result = &evaluation->result;
    struct quantisation given = node->operands[OPERAND_X]->quantisation;
    int32_t zero_point = node->quantisation.zero_point;
    bool may_follow = evaluation->quantising && rounds_to_integers(node);
    const int32_t *in_blob = may_follow ? evaluation->quantising->in_blob[node->id].integers : NULL;
    const bool *rounds_twice = may_follow ? evaluation->quantising->rounds_twice : NULL;
    double followed_error =
        rounds_twice && rounds_twice[node->id] ? followed_after_two : followed_after_one_rounding;
    for (int64_t i = 0; i < result->count; i++) {
        double value = after_folded_relu(node, array_at(x, i));
        if (node->op == OP_QUANTIZE) value = (float)value / node->quantisation.scale;
        if (result->floats && given.scale != 0)
            result->floats[i] = (float)((value - given.zero_point) * given.scale);
        else if (result->floats)
            result->floats[i] = (float)(zero_point ? value + zero_point : value);
        else if (in_blob && fabs(value + zero_point - in_blob[i]) < followed_error)
            result->integers[i] = in_blob[i];
        else
            result->integers[i] = round_to(node->type, value, zero_point);
    }
    return true;
}

bool evaluate_quantize(const struct evaluation *evaluation) {
    evaluate_conversion(evaluation);
    const struct node *node = evaluation->node;
    const float *values = evaluation->operands[OPERAND_X].floats;
    if (!evaluation->quantising || !evaluation->quantising->losses || !values) return true;
    struct loss loss = {0};
    for (int64_t i = 0; i < evaluation->result.count; i++) {
        double counts = evaluation->result.integers[i] - node->quantisation.zero_point;
        loss_add(&loss, counts * node->quantisation.scale, after_folded_relu(node, values[i]));
    }
    evaluation->quantising->losses[node->id] = loss_relative(loss);
    return true;
}

bool evaluate_arange(const struct evaluation *evaluation) {
    int64_t start = evaluation->operands[ARANGE_START].integers[0];
    for (int64_t i = 0; i < evaluation->result.count; i++)
        evaluation->result.integers[i] = (int32_t)min_i64(start + i, INT32_MAX);
    return true;
}

bool evaluate_embed(const struct evaluation *evaluation) {
    const struct node *node = evaluation->node;
    const struct array *embeddings = &evaluation->operands[EMBED_TABLE];
    const struct array *ids = &evaluation->operands[EMBED_IDS];
    int64_t rows = embeddings->sizes[0];
    int64_t columns = embeddings->sizes[1];
    for (int64_t i = 0; i < ids->count; i++) {
        int64_t id = ids->integers[i];
        if (id < 0 || id >= rows)
            return DIAG_FAIL(evaluation->diag, node->span,
                             "the id %" PRId64 " is outside a table of %" PRId64 " rows", id, rows);
        if (node->operands[EMBED_TABLE]->op == OP_WEIGHT)
            read_weight(&evaluation->result, i * columns, node->operands[EMBED_TABLE], id * columns, columns);
        else
            copy(&evaluation->result, i * columns, embeddings, id * columns, columns);
        if (evaluation->quantising && node_is_quantised_weight(node->operands[EMBED_TABLE]))
            quantise_filter_in_place(evaluation->quantising, node->operands[EMBED_TABLE], false, id,
                                     evaluation->result.floats + i * columns, columns);
    }
    return true;
}

bool evaluate_store(const struct evaluation *evaluation) {
    const struct array *state = &evaluation->operands[STORE_STATE];
    const struct array *rows = &evaluation->operands[STORE_ROWS];
    int64_t position = evaluation->operands[STORE_POSITION].integers[0];
    int64_t positions = state_positions(evaluation->node);
    if (position < 0 || position + rows->sizes[0] > positions)
        return DIAG_FAIL(evaluation->diag, evaluation->node->span,
                         "%" PRId64 " rows at position %" PRId64 " do not fit in a state of %" PRId64 " rows",
                         rows->sizes[0], position, positions);
    copy(&evaluation->result, 0, state, 0, state->count);
    for (int64_t row = 0; row < rows->sizes[0]; row++)
        copy_along(0, &evaluation->result, (position + row) % state->sizes[0], rows, row, 1);
    return true;
}

static struct array array_of(const struct reference_run *run, const struct node *node) {
    if (!node) return (struct array){0};
    const struct reference_value *value = &run->values[node->id];
    struct array array = {.rank = node->shape.rank,
                          .count = shape_count_at(&node->shape, run->dims),
                          .floats = value->floats,
                          .integers = value->integers};
    for (int i = 0; i < array.rank; i++) array.sizes[i] = extent_at(node->shape.axes[i], run->dims);
    return array;
}

/* NaNs are passed over. */
static float largest_magnitude(const struct array *array, bool only_finite) {
    float largest = 0;
    for (int64_t i = 0; array->floats && i < array->count; i++) {
        float magnitude = fabsf(array->floats[i]);
        if (magnitude > largest && (!only_finite || isfinite(magnitude))) largest = magnitude;
    }
    return largest;
}

/* An infinity that was given, as in a mask, is no overflow, and nor is one that comes from it. */
static bool overflows_f16(const struct evaluation *evaluation) {
    if (largest_magnitude(&evaluation->result, false) < F16_OVERFLOW) return false;
    if (largest_magnitude(&evaluation->result, true) >= F16_OVERFLOW) return true;
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (isinf(largest_magnitude(&evaluation->operands[i], false))) return false;
    return op_infos[evaluation->node->op].operand_count > 0;
}

/* A product that runs in f16 narrows its operands, whatever their types. Some have their rows scaled to fit.
 */
static bool narrows_past_f16(const struct evaluation *evaluation) {
    const struct node *node = evaluation->node;
    if (!node_is_product(node)) return false;
    ork_type left = node->operands[PRODUCT_LEFT]->type;
    ork_type right = node->operands[PRODUCT_RIGHT]->type;
    if (!type_is_float(right) || right == ORK_BF16 || (node->op == OP_MATMUL && left == ORK_BF16))
        return false;
    for (int i = PRODUCT_LEFT; i <= PRODUCT_RIGHT; i++)
        if (!narrows_with_row_scales(node, i) &&
            largest_magnitude(&evaluation->operands[i], true) >= F16_OVERFLOW)
            return true;
    return false;
}

bool prepare_evaluation(struct evaluation *evaluation, struct reference_run *run, struct pool *pool) {
    const struct node *node = evaluation->node;
    struct reference_value *value = &run->values[node->id];
    bool is_float = type_is_float(node->type) || node->op == OP_AS_WEIGHT ||
                    (run->skips_quantize && node->quantisation.scale != 0);
    bool is_filled = is_float ? value->floats != NULL : value->integers != NULL;
    int64_t count = shape_count_at(&node->shape, run->dims);
    if (node->op == OP_INPUT || (node->op == OP_STATE && is_filled)) {
        if (!is_filled || value->count != count)
            return DIAG_FAIL(evaluation->diag, node->span, "'%s' needs %" PRId64 " values", node->name,
                             count);
    } else {
        *value = (struct reference_value){.count = count,
                                          .floats = is_float ? POOL_ARRAY(pool, float, count) : NULL,
                                          .integers = is_float ? NULL : POOL_ARRAY(pool, int32_t, count)};
    }
    evaluation->result = array_of(run, node);
    for (int i = 0; i < MAX_OPERANDS; i++) evaluation->operands[i] = array_of(run, node->operands[i]);
    return true;
}

/* Where the result would jump, it takes the blob's operand, if no more than rounding sets that apart. */
static void follow_blob(struct evaluation *evaluation, int operand) {
    const double rounding_error = 0.05;
    struct array *own = &evaluation->operands[operand];
    const struct reference_value *blob =
        &evaluation->quantising->in_blob[evaluation->node->operands[operand]->id];
    if (!blob->floats) return;
    struct loss loss = {0};
    for (int64_t i = 0; i < own->count; i++) {
        if (!isfinite(blob->floats[i]) != !isfinite(own->floats[i])) return;
        loss_add(&loss, blob->floats[i], own->floats[i]);
    }
    if (loss.error_squares <= rounding_error * rounding_error * loss.squares) own->floats = blob->floats;
}

static bool evaluate_node(const struct node *node, struct reference_run *run, struct pool *pool,
                          struct diag *diag) {
    struct pool scratch = {0};
    struct evaluation evaluation = {
        .node = node, .quantising = run->quantising, .scratch = &scratch, .diag = diag};
    if (!prepare_evaluation(&evaluation, run, pool)) return false;
    for (int i = 0; i < MAX_OPERANDS && run->quantising; i++)
        if (jumps_with(node, i)) follow_blob(&evaluation, i);
    bool computed = op_infos[node->op].evaluate(&evaluation);
    pool_free(&scratch);
    run->values[node->id].overflows =
        (node->type == ORK_F16 && overflows_f16(&evaluation)) || narrows_past_f16(&evaluation);
    if (!run->broken_bound && node->op == OP_BOUND &&
        largest_magnitude(&evaluation.result, false) > (float)node->number)
        run->broken_bound = node;
    return computed;
}

bool is_streamed(const struct node *user, int operand) {
    return (node_is_product(user) && operand == PRODUCT_RIGHT) ||
           (user->op == OP_CONV && operand == CONV_WEIGHTS) ||
           (user->op == OP_EMBED && operand == EMBED_TABLE);
}

bool reference_evaluate(const struct graph *graph, struct reference_run *run, struct pool *pool,
                        struct diag *diag) {
    bool *needed_whole = POOL_ARRAY(pool, bool, graph->nodes.count);
    VEC_EACH (output, &graph->outputs) needed_whole[output.value->id] = true;
    VEC_EACH (node, &graph->nodes) {
        for (int i = 0; i < MAX_OPERANDS; i++)
            if (node->operands[i] && !is_streamed(node, i)) needed_whole[node->operands[i]->id] = true;
    }
    run->broken_bound = NULL;
    VEC_EACH (node, &graph->nodes) {
        if ((node->op != OP_WEIGHT || needed_whole[node->id]) && !evaluate_node(node, run, pool, diag))
            return false;
    }
    return true;
}
