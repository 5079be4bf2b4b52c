/* Makes values, and reads those that are known. */
#include "frontend/onnx/views.h"

#include <math.h>

/* Of all constants that the importer works out: 256 MiB of terms. Real models need under a tenth of that. */
enum { MOST_FOLDED_IN_ALL = 1 << 24 };

bool onnx_is_float(enum onnx_type type) {
    return onnx_type_info(type)->is_float;
}

ork_type onnx_held_as(enum onnx_type type) {
    if (onnx_is_float(type)) return ORK_F32;
    if (type == ONNX_BOOL) return ORK_BOOL;
    if (type == ONNX_U8) return ORK_U8;
    return type == ONNX_I8 ? ORK_I8 : ORK_I32;
}

double onnx_lowest(enum onnx_type type) {
    const struct onnx_type_info *info = onnx_type_info(type);
    return info->is_signed ? -ldexp(1, info->bits - 1) : 0;
}

double onnx_highest(enum onnx_type type) {
    return onnx_lowest(type) + ldexp(1, onnx_type_info(type)->bits) - 1;
}

const char *onnx_describe(struct onnx_call *call, const struct onnx_value *value) {
    return pool_printf(call->pool, "%s%s", onnx_type_name(call->pool, value->type),
                       shape_text(call->importer->builder.graph, &value->shape));
}

int64_t onnx_count(struct onnx_call *call, const struct shape *shape) {
    return shape_largest_count(call->importer->builder.graph, shape);
}

void onnx_append_axis(struct onnx_call *call, struct shape *shape, struct extent size) {
    if (shape->rank == ORK_MAX_RANK)
        onnx_refuse(call, "it needs more than the limit of %d axes", ORK_MAX_RANK);
    shape->axes[shape->rank++] = size;
}

int64_t onnx_fixed_size(struct onnx_call *call, const struct onnx_value *value, int axis) {
    if (value->shape.axes[axis].dim != NO_DIM)
        onnx_refuse(call,
                    "axis %d of %s cannot vary at run time; fix the input's size with --shape instead of -D",
                    axis, onnx_describe(call, value));
    return value->shape.axes[axis].factor;
}

struct onnx_term *onnx_new_terms(struct onnx_call *call, int64_t count) {
    if (count > MOST_FOLDED_IN_ALL - call->importer->folded_elements)
        onnx_refuse(call, "the constants that are worked out pass the limit of %d elements",
                    MOST_FOLDED_IN_ALL);
    call->importer->folded_elements += count;
    return POOL_ARRAY(call->pool, struct onnx_term, max_i64(count, 1));
}

struct onnx_value *onnx_new_value(struct onnx_call *call, enum onnx_type type, struct shape shape) {
    onnx_spend_steps(call, 1);
    /* An empty axis counts as one, so that no product of some of the sizes overflows. */
    struct shape filled = shape;
    for (int axis = 0; axis < shape.rank; axis++)
        filled.axes[axis].factor = max_i64(1, shape.axes[axis].factor);
    if (onnx_count(call, &filled) > MAX_ELEMENTS)
        onnx_refuse(call, "a tensor of %s passes the limit of %d elements",
                    shape_text(call->importer->builder.graph, &shape), MAX_ELEMENTS);
    struct onnx_value *value = POOL_NEW(call->pool, struct onnx_value);
    value->type = type;
    value->shape = shape;
    if (onnx_count(call, &shape) == 0) value->terms = onnx_new_terms(call, 0);
    return value;
}

struct onnx_value *onnx_from_terms(struct onnx_call *call, enum onnx_type type, struct shape shape,
                                   const struct onnx_term *terms) {
    struct onnx_value *value = onnx_new_value(call, type, shape);
    value->terms = terms;
    return value;
}

struct onnx_value *onnx_from_data(struct onnx_call *call, enum onnx_type type,
                                  const struct tensor_data *data) {
    struct shape shape = {.rank = data->rank};
    for (int axis = 0; axis < data->rank; axis++) shape.axes[axis] = constant_extent(data->shape[axis]);
    struct onnx_value *value = onnx_new_value(call, type, shape);
    value->data = data;
    return value;
}

struct onnx_value *onnx_from_tensor(struct onnx_call *call, const Onnx__Tensor *tensor, const char *name) {
    const struct stored_tensor *stored = onnx_stored_tensor(&call->importer->reader, tensor, name);
    if (!stored) onnx_stop(call);
    if (stored->refusal) onnx_refuse(call, "the tensor '%s' %s", stored->data.name, stored->refusal);
    warn_of_unfinished_download(&stored->data, call->importer->diag, call->span);
    return onnx_from_data(call, tensor->type, &stored->data);
}

struct onnx_value *onnx_from_node(struct onnx_call *call, enum onnx_type type, struct node *node) {
    struct onnx_value *value = onnx_new_value(call, type, node->shape);
    value->node = node;
    return value;
}

static struct onnx_value *from_term(struct onnx_call *call, enum onnx_type type, struct onnx_term term) {
    struct onnx_term *kept = onnx_new_terms(call, 1);
    *kept = term;
    return onnx_from_terms(call, type, (struct shape){0}, kept);
}

struct onnx_value *onnx_scalar(struct onnx_call *call, enum onnx_type type, double number) {
    return from_term(call, type, (struct onnx_term){.number = onnx_is_float(type) ? (float)number : number});
}

struct onnx_value *onnx_from_extent(struct onnx_call *call, struct extent size) {
    return from_term(call, ONNX_I64, onnx_extent_term(call, size));
}

/* Views. */

struct renamed_data {
    struct tensor_data data;
    const struct tensor_data *source;
};

static const struct tensor_data *source_of(const struct tensor_data *data) {
    return ((const struct renamed_data *)data)->source;
}

static void read_renamed(const struct tensor_data *data, int64_t first, int64_t count, float *values) {
    source_of(data)->read(source_of(data), first, count, values);
}

static void read_renamed_integers(const struct tensor_data *data, int64_t first, int64_t count,
                                  int32_t *values) {
    source_of(data)->read_integers(source_of(data), first, count, values);
}

static double wide_renamed_value(const struct tensor_data *data, int64_t index) {
    return source_of(data)->wide_value(source_of(data), index);
}

const struct tensor_data *onnx_viewed_data(const struct tensor_data *data) {
    return data->read == read_renamed ? source_of(data) : NULL;
}

struct tensor_data *onnx_view_data(struct pool *pool, const struct tensor_data *data, const char *name,
                                   const struct shape *shape) {
    struct renamed_data *view = POOL_NEW(pool, struct renamed_data);
    view->source = data->read == read_renamed ? source_of(data) : data;
    view->data = (struct tensor_data){.name = name,
                                      .rank = shape->rank,
                                      .is_integer = data->is_integer,
                                      .read = read_renamed,
                                      .read_integers = data->read_integers ? read_renamed_integers : NULL,
                                      .wide_value = data->wide_value ? wide_renamed_value : NULL};
    for (int axis = 0; axis < shape->rank; axis++) view->data.shape[axis] = shape->axes[axis].factor;
    return &view->data;
}

/* Reading. */

bool onnx_is_known(const struct onnx_value *value) {
    if (value->repeated) return shape_is_constant(&value->shape) && onnx_is_known(value->repeated);
    return value->terms || value->data;
}

bool onnx_can_fold(struct onnx_call *call, const struct onnx_value *value) {
    return onnx_is_known(value) && onnx_count(call, &value->shape) <= ONNX_MOST_FOLDED;
}

static const struct onnx_term *read_terms(struct onnx_call *call, const struct tensor_data *data) {
    int64_t total = data_count(data);
    struct onnx_term *terms = onnx_new_terms(call, total);
    for (int64_t first = 0; first < total; first += DATA_PIECE) {
        float values[DATA_PIECE];
        int64_t count = min_i64(DATA_PIECE, total - first);
        data->read(data, first, count, values);
        for (int64_t i = 0; i < count; i++)
            terms[first + i].number =
                data->is_integer && data->wide_value ? data->wide_value(data, first + i) : values[i];
    }
    return terms;
}

const struct onnx_term *onnx_terms(struct onnx_call *call, struct onnx_value *value, const char *role) {
    if (value->terms) return value->terms;
    if (!onnx_is_known(value))
        onnx_refuse(call, "its %s must be known when compiling, but depends on the inputs%s", role,
                    call->importer->builder.graph->dim_count ? " or on a free axis" : "");
    value->terms = value->data ? read_terms(call, value->data)
                               : onnx_broadcast_terms(call, value->repeated, &value->shape);
    return value->terms;
}

bool onnx_has_dims(struct onnx_call *call, const struct onnx_value *value) {
    if (value->repeated) return onnx_has_dims(call, value->repeated);
    if (value->data || !value->terms) return false;
    int64_t count = onnx_count(call, &value->shape);
    onnx_spend_steps(call, count / DATA_PIECE);
    for (int64_t i = 0; i < count; i++)
        if (value->terms[i].factor) return true;
    return false;
}

const struct onnx_term *onnx_numbers(struct onnx_call *call, struct onnx_value *value, const char *role) {
    const struct onnx_term *terms = onnx_terms(call, value, role);
    if (onnx_has_dims(call, value))
        onnx_refuse(call, "its %s must not depend on a free axis; give that axis one size with --shape",
                    role);
    return terms;
}

bool onnx_is_number(struct onnx_call *call, struct onnx_value *value, double *number) {
    if (!onnx_is_known(value) || onnx_count(call, &value->shape) != 1) return false;
    const struct onnx_term *term = onnx_terms(call, value, "number");
    *number = term->number;
    return !term->factor;
}

static double larger_magnitude(double largest, double number) {
    return isnan(number) || fabs(number) > largest ? fabs(number) : largest;
}

double onnx_largest(struct onnx_call *call, struct onnx_value *value) {
    if (value->repeated) return onnx_largest(call, value->repeated);
    if (value->is_scanned) return value->largest;
    value->is_scanned = true;
    int64_t total = onnx_count(call, &value->shape);
    onnx_spend_steps(call, total / DATA_PIECE);
    for (int64_t first = 0; first < total; first += DATA_PIECE) {
        float values[DATA_PIECE];
        int64_t count = min_i64(DATA_PIECE, total - first);
        if (!value->terms) value->data->read(value->data, first, count, values);
        for (int64_t i = 0; i < count; i++)
            value->largest =
                larger_magnitude(value->largest, value->terms ? value->terms[first + i].number : values[i]);
    }
    return value->largest;
}
