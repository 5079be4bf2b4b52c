/* What the files of the reference interpreter share. */
#ifndef ORK_IR_GRAPH_REFERENCE_OPS_H
#define ORK_IR_GRAPH_REFERENCE_OPS_H

#include "ir/graph/reference.h"

/* A value with its sizes at the run's dims. */
struct array {
    int rank;
    int64_t sizes[ORK_MAX_RANK], count;
    float *floats;
    int32_t *integers;
};

/* One node's evaluation. The result is zeroed. An absent operand has a count of 0; a streamed one has sizes
 * but may have no elements. */
struct evaluation {
    const struct node *node;
    struct array operands[MAX_OPERANDS], result;
    const struct reference_quantising *quantising;
    struct pool *scratch;
    struct diag *diag;
};

/* Axis -1 is the last; an axis before the first has size 1, as in broadcasting. */
static inline int64_t size_from_end(const struct array *array, int axis) {
    return array->rank + axis < 0 ? 1 : array->sizes[array->rank + axis];
}

static inline double array_at(const struct array *array, int64_t index) {
    return array->floats ? (double)array->floats[index] : (double)array->integers[index];
}

static inline void array_set(const struct array *array, int64_t index, double value) {
    if (array->floats)
        array->floats[index] = (float)value;
    else
        array->integers[index] = (int32_t)value;
}

/* The elements that one step along `axis` passes. */
int64_t array_stride(const struct array *array, int axis);

/* The flat index in `part` of what flat `index` of `whole` gets by broadcasting. Both are taken without their
 * last `ignored` axes. */
int64_t broadcast_index(const struct array *whole, const struct array *part, int ignored, int64_t index);

/* Whether an evaluation reads a WEIGHT in this place piece by piece, and so needs no array for it. */
bool is_streamed(const struct node *user, int operand);

/* For an evaluation that has its node and its diag: gives it the run's values as operands, and a result in
 * `pool`, which the run then has too. False if the run lacks the values of an input. */
bool prepare_evaluation(struct evaluation *evaluation, struct reference_run *run, struct pool *pool);

/* The evaluations that ops.h names. One that fails has said why. */
evaluator evaluate_given, evaluate_weight, evaluate_number, evaluate_elementwise, evaluate_reshape,
    evaluate_transpose, evaluate_slice, evaluate_concat, evaluate_conversion, evaluate_quantize,
    evaluate_arange, evaluate_embed, evaluate_store, evaluate_product, evaluate_norm, evaluate_softmax,
    evaluate_rope, evaluate_hadamard, evaluate_attention;

/* reference_exact.c */
evaluator evaluate_exact, evaluate_where;
/* Gives the result a whole number, wrapped to its type. Fails for one that is past i32. */
bool put_exact(const struct evaluation *evaluation, int64_t index, double value);

/* reference_axis.c */
evaluator evaluate_reduction, evaluate_ranking, evaluate_gather, evaluate_strided_slice, evaluate_expand,
    evaluate_pad;

/* reference_spatial.c */
evaluator evaluate_conv, evaluate_max_pool, evaluate_avg_pool, evaluate_upsample, evaluate_windows;
/* The first operand as floats, less any zero point, but without its scale. */
const float *centred_input(const struct evaluation *evaluation);
/* A convolution's weights, rounded if the evaluation quantises, but without a scale from `quantize`. */
float *conv_filter_values(const struct evaluation *evaluation);

/* reference_quantise.c. All give the values that the integers stand for. */
const float *quantised_rows(const struct evaluation *evaluation);
void quantise_filter_in_place(const struct reference_quantising *quantising, const struct node *weight,
                              bool is_kn, int64_t filter, float *values, int64_t count);
void round_filter_to_i8(float *values, int64_t count);

/* A relative L2 error, summed value by value. Errors that are not finite are left out. */
struct loss {
    double error_squares, squares;
};

void loss_add(struct loss *loss, double got, double wanted);
double loss_relative(struct loss loss);

/* The positions of the keys that one query of an attention sees. */
struct seen_keys {
    int64_t first, count;
};

struct seen_keys keys_seen_by(const struct evaluation *evaluation, int64_t query);

#endif
