/* The public calls that read and set a model's dims, tensors, meta and counters. */
#include "runtime/model.h"

#include "runtime/sized_struct.h"
#include "runtime/working_memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LISTED_NAMES = 8, LIST_BYTES = 400 };

enum name_kind { NAME_INPUT, NAME_OUTPUT, NAME_DIM, NAME_META };

static const char kind_words[][12] = {
    [NAME_INPUT] = "input", [NAME_OUTPUT] = "output", [NAME_DIM] = "dim", [NAME_META] = "meta key"};

/* The capped dims, which come last, are no concern of the caller's. */
static size_t named_dim_count(const struct blob *blob) {
    size_t count = blob->dim_count;
    while (count && blob_dim_source(blob->dims[count - 1]) >= 0) count--;
    return count;
}

static size_t name_count(const ork_model *model, enum name_kind kind) {
    switch (kind) {
    case NAME_INPUT: return model->input_count;
    case NAME_OUTPUT: return model->blob->tensor_count - model->input_count;
    case NAME_DIM: return named_dim_count(model->blob);
    default: return model->blob->meta_count;
    }
}

static const struct blob_tensor *tensor_at(const ork_model *model, enum name_kind kind, size_t index) {
    return &model->blob->tensors[model->tensor_order[index + (kind == NAME_OUTPUT ? model->input_count : 0)]];
}

static const char *name_at(const ork_model *model, enum name_kind kind, size_t index) {
    const struct blob *blob = model->blob;
    if (kind == NAME_DIM) return blob_string(blob, blob->dims[index].name);
    return blob_string(blob, kind == NAME_META ? blob->meta[index].key : tensor_at(model, kind, index)->name);
}

struct name_list {
    const ork_model *model;
    enum name_kind kind;
};

static uint32_t *sorted_indexes(struct name_list names) {
    return names.model->by_name + (names.kind == NAME_OUTPUT ? names.model->input_count : 0);
}

static int compare_names(const void *left, const void *right, void *list) {
    const struct name_list *names = list;
    return strcmp(name_at(names->model, names->kind, *(const uint32_t *)left),
                  name_at(names->model, names->kind, *(const uint32_t *)right));
}

void model_sort_names(ork_model *model) {
    for (struct name_list names = {model, NAME_INPUT}; names.kind <= NAME_OUTPUT; names.kind++) {
        uint32_t *indexes = sorted_indexes(names);
        for (uint32_t i = 0; i < name_count(model, names.kind); i++) indexes[i] = i;
        qsort_r(indexes, name_count(model, names.kind), sizeof *indexes, compare_names, &names);
    }
}

static bool bisect_names(struct name_list names, const char *name, size_t *index) {
    size_t low = 0;
    size_t high = name_count(names.model, names.kind);
    while (low < high) {
        size_t middle = (low + high) / 2;
        *index = sorted_indexes(names)[middle];
        int order = strcmp(name, name_at(names.model, names.kind, *index));
        if (order == 0) return true;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return false;
}

/* An application may go through thousands of tensors by name, so those are kept sorted. */
static bool search_name(struct name_list names, const char *name, size_t *index) {
    if (names.kind == NAME_INPUT || names.kind == NAME_OUTPUT) return bisect_names(names, name, index);
    for (*index = 0; *index < name_count(names.model, names.kind); ++*index)
        if (strcmp(name_at(names.model, names.kind, *index), name) == 0) return true;
    return false;
}

static ork_status find_name(const ork_model *model, enum name_kind kind, const char *name, size_t *index) {
    if (search_name((struct name_list){model, kind}, name, index)) return ORK_OK;
    size_t count = name_count(model, kind);
    char list[LIST_BYTES] = "none";
    for (size_t i = 0, used = 0; i < count && i < LISTED_NAMES; i++)
        used +=
            snprintf(list + used, sizeof list - used, "%s'%.40s'", i ? ", " : "", name_at(model, kind, i));
    return ork_fail(ORK_ERROR_ARGUMENT, "the model has no %s '%.128s'; it has %s%s", kind_words[kind], name,
                    list, count > LISTED_NAMES ? " and more" : "");
}

size_t model_tensor_index(const ork_model *model, enum blob_tensor_role role, const char *name) {
    size_t index = 0;
    bool found =
        search_name((struct name_list){model, role == TENSOR_INPUT ? NAME_INPUT : NAME_OUTPUT}, name, &index);
    return found ? index : SIZE_MAX;
}

static ork_status check_index(const ork_model *model, enum name_kind kind, size_t index) {
    if (index < name_count(model, kind)) return ORK_OK;
    return ork_fail(ORK_ERROR_ARGUMENT, "there is no %s number %zu; the model has %zu", kind_words[kind],
                    index, name_count(model, kind));
}

ork_status ork_dim_count(const ork_model *model, size_t *count) {
    REQUIRE(model && count);
    *count = name_count(model, NAME_DIM);
    return ORK_OK;
}

ork_status ork_input_count(const ork_model *model, size_t *count) {
    REQUIRE(model && count);
    *count = name_count(model, NAME_INPUT);
    return ORK_OK;
}

ork_status ork_output_count(const ork_model *model, size_t *count) {
    REQUIRE(model && count);
    *count = name_count(model, NAME_OUTPUT);
    return ORK_OK;
}

ork_status ork_dim_at(const ork_model *model, size_t index, ork_dim_info *info) {
    REQUIRE(model && info);
    TRY(check_index(model, NAME_DIM, index));
    ork_dim_info whole = {.name = name_at(model, NAME_DIM, index),
                          .bound = model->blob->dims[index].bound,
                          .value = model->dims[index]};
    return give_struct(info, &whole, sizeof whole, FIRST_SIZE(ork_dim_info, value));
}

static ork_tensor_info describe_tensor(const ork_model *model, const struct blob_tensor *tensor) {
    ork_tensor_info info = {.name = blob_string(model->blob, tensor->name),
                            .type = tensor->type,
                            .rank = (int32_t)tensor->rank,
                            .bytes = blob_tensor_bytes(tensor, model->dims),
                            .scale = tensor->scale,
                            .zero_point = tensor->zero_point};
    for (int axis = 0; axis < ORK_MAX_RANK; axis++) info.dim[axis] = -1;
    for (int axis = 0; axis < info.rank; axis++) {
        info.dim[axis] = blob_axis_dim(tensor->shape[axis]);
        info.factor[axis] = tensor->shape[axis].factor;
        info.shape[axis] = info.factor[axis] * (info.dim[axis] < 0 ? 1 : model->dims[info.dim[axis]]);
        if (info.dim[axis] >= 0 && blob_dim_is_sum(model->blob->dims[info.dim[axis]])) {
            info.dim[axis] = blob_dim_source(model->blob->dims[info.dim[axis]]);
            info.addend[axis] = info.shape[axis] - info.factor[axis] * model->dims[info.dim[axis]];
        }
        if (info.dim[axis] < (int)named_dim_count(model->blob)) continue;
        info.dim[axis] = -1;
        info.addend[axis] = 0;
        info.factor[axis] = info.shape[axis];
    }
    return info;
}

static ork_status give_tensor(const ork_model *model, enum name_kind kind, size_t index,
                              ork_tensor_info *info) {
    TRY(check_index(model, kind, index));
    ork_tensor_info whole = describe_tensor(model, tensor_at(model, kind, index));
    return give_struct(info, &whole, sizeof whole, FIRST_SIZE(ork_tensor_info, scale));
}

ork_status ork_input_at(const ork_model *model, size_t index, ork_tensor_info *info) {
    REQUIRE(model && info);
    return give_tensor(model, NAME_INPUT, index, info);
}

ork_status ork_output_at(const ork_model *model, size_t index, ork_tensor_info *info) {
    REQUIRE(model && info);
    return give_tensor(model, NAME_OUTPUT, index, info);
}

ork_status ork_get_meta(const ork_model *model, const char *key, const char **value) {
    REQUIRE(model && key && value);
    *value = NULL;
    size_t index = 0;
    TRY(find_name(model, NAME_META, key, &index));
    *value = blob_string(model->blob, model->blob->meta[index].value);
    return ORK_OK;
}

ork_status ork_model_chip(const ork_model *model, const char **chip) {
    REQUIRE(model && chip);
    *chip = model->blob->isa->name;
    return ORK_OK;
}

ork_status ork_get_vocabulary(const ork_model *model, const void **bytes, size_t *size) {
    REQUIRE(model && bytes && size);
    *bytes = model->blob->vocabulary;
    *size = model->blob->vocabulary_bytes;
    return ORK_OK;
}

/* The header's covers the directory, which holds each section's. */
ork_status ork_get_checksum(const ork_model *model, uint64_t *checksum) {
    REQUIRE(model && checksum);
    *checksum = model->blob->header.checksum;
    return ORK_OK;
}

ork_status ork_set_dim(ork_model *model, const char *name, int64_t value) {
    REQUIRE(model && name);
    TRY(model_check_idle(model));
    size_t index = 0;
    TRY(find_name(model, NAME_DIM, name, &index));
    uint32_t bound = model->blob->dims[index].bound;
    if (value < 1 || value > bound)
        return ork_fail(ORK_ERROR_ARGUMENT,
                        "dim '%s' cannot be %" PRId64 "; the blob was compiled for 1 to %u", name, value,
                        bound);
    model->dims[index] = value;
    for (size_t dim = 0; dim < model->blob->dim_count; dim++) {
        struct blob_dim capped = model->blob->dims[dim];
        int source = blob_dim_source(capped);
        if (source < 0) continue;
        uint32_t followed = model->dims[source];
        if (blob_dim_is_sum(capped)) followed += capped.bound - model->blob->dims[source].bound;
        model->dims[dim] = followed < capped.bound ? followed : capped.bound;
    }
    return ORK_OK;
}

static bool holds_dims(const ork_model *model, const struct blob_schedule *schedule) {
    for (size_t dim = 0; dim < model->blob->dim_count; dim++)
        if (model->dims[dim] > schedule->limit[dim] && !blob_dim_is_rest(model->blob->dims[dim]))
            return false;
    return true;
}

const struct blob_schedule *model_choose_schedule(ork_model *model) {
    const struct blob *blob = model->blob;
    const struct blob_schedule *schedule = blob->schedules;
    while (!holds_dims(model, schedule)) schedule++;
    for (size_t dim = 0; dim < blob->dim_count; dim++) {
        if (!blob_dim_is_rest(blob->dims[dim])) continue;
        int source = blob_dim_source(blob->dims[dim]);
        uint32_t shortfall = schedule->limit[source] - model->dims[source];
        model->dims[dim] = shortfall < schedule->limit[dim] ? schedule->limit[dim] - shortfall : 1;
    }
    return schedule;
}

int model_changed_dim(const ork_model *model, const struct blob_tensor *tensor,
                      const uint32_t dims[BLOB_MAX_DIMS]) {
    for (uint32_t axis = 0; axis < tensor->rank; axis++) {
        int dim = blob_axis_dim(tensor->shape[axis]);
        if (dim < 0 || dims[dim] == model->dims[dim]) continue;
        while (blob_dim_source(model->blob->dims[dim]) >= 0) dim = blob_dim_source(model->blob->dims[dim]);
        return dim;
    }
    return -1;
}

static ork_status check_bytes(const ork_model *model, const struct blob_tensor *tensor, size_t bytes) {
    if (bytes == blob_tensor_bytes(tensor, model->dims)) return ORK_OK;
    ork_tensor_info info = describe_tensor(model, tensor);
    char shape[LIST_BYTES] = "";
    for (int axis = 0, used = 0; axis < info.rank; axis++)
        used += snprintf(shape + used, sizeof shape - used, "%s%" PRId64, axis ? ", " : "", info.shape[axis]);
    return ork_fail(ORK_ERROR_ARGUMENT, "%s '%s' is %s[%s]%s, which takes %zu bytes, not %zu",
                    kind_words[tensor->role == TENSOR_INPUT ? NAME_INPUT : NAME_OUTPUT], info.name,
                    type_name(info.type), shape, model->blob->dim_count ? " at the current dims" : "",
                    info.bytes, bytes);
}

/* The routines would saturate a wider value, such as an unsigned nibble, and give a plausible wrong result.
 */
static ork_status check_i4(const char *name, const int8_t *values, size_t count) {
    enum { LEAST = -8, MOST = 7 };
    for (size_t i = 0; i < count; i++)
        if (values[i] < LEAST || values[i] > MOST)
            return ork_fail(
                ORK_ERROR_ARGUMENT,
                "element %zu of input '%s' is %d, but i4 takes one signed byte from -8 to 7 for each", i,
                name, values[i]);
    return ORK_OK;
}

/* The routines work on 32 bits. */
static ork_status check_i64(const char *name, const uint8_t *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        int64_t value;
        memcpy(&value, values + i * sizeof value, sizeof value);
        if (value < INT32_MIN || value > INT32_MAX)
            return ork_fail(ORK_ERROR_RANGE,
                            "element %zu of input '%s' is %" PRId64 ", but an i64 must be within i32's range",
                            i, name, value);
    }
    return ORK_OK;
}

ork_status model_check_values(const ork_model *model, const struct blob_tensor *tensor, const void *data) {
    const char *name = blob_string(model->blob, tensor->name);
    size_t bytes = blob_tensor_bytes(tensor, model->dims);
    if (tensor->type == ORK_I4) TRY(check_i4(name, data, bytes));
    if (tensor->type == ORK_I64) TRY(check_i64(name, data, bytes / sizeof(int64_t)));
    return ORK_OK;
}

static ork_status find_input(const ork_model *model, const char *name, size_t bytes,
                             const struct blob_tensor **tensor) {
    size_t index = 0;
    TRY(model_check_idle(model));
    TRY(find_name(model, NAME_INPUT, name, &index));
    *tensor = tensor_at(model, NAME_INPUT, index);
    return check_bytes(model, *tensor, bytes);
}

static struct tensor_state *mark_as_set(ork_model *model, const struct blob_tensor *tensor) {
    struct tensor_state *state = &model->tensors[tensor - model->blob->tensors];
    memcpy(state->dims, model->dims, sizeof model->dims);
    return state;
}

ork_status ork_set_input(ork_model *model, const char *name, const void *data, size_t bytes) {
    REQUIRE(model && name && data);
    const struct blob_tensor *tensor = NULL;
    TRY(find_input(model, name, bytes, &tensor));
    TRY(model_check_values(model, tensor, data));
    TRY(working_memory_take_turn(model));
    memmove(model_tensor_bytes(model, tensor), data, bytes); /* The caller may have its place. */
    mark_as_set(model, tensor);
    return ORK_OK;
}

ork_status ork_input_in_place(ork_model *model, const char *name, void **data, size_t bytes) {
    if (data) *data = NULL;
    REQUIRE(model && name && data);
    const struct blob_tensor *tensor = NULL;
    TRY(find_input(model, name, bytes, &tensor));
    TRY(working_memory_take_turn(model));
    mark_as_set(model, tensor)->is_in_place = true;
    *data = model_tensor_bytes(model, tensor);
    return ORK_OK;
}

ork_status ork_output_in_place(const ork_model *model, const char *name, const void **data, size_t bytes) {
    if (data) *data = NULL;
    REQUIRE(model && name && data);
    size_t index = 0;
    TRY(model_check_idle(model));
    TRY(find_name(model, NAME_OUTPUT, name, &index));
    if (model->outcome == DISPLACED)
        return ork_fail(ORK_ERROR_ARGUMENT,
                        "output '%s' has no value, since another model has used the working memory", name);
    if (model->outcome != RUN_GOOD)
        return ork_fail(ORK_ERROR_ARGUMENT, "output '%s' has no value, since %s", name,
                        model->outcome == NOT_RUN ? "the model has not run yet" : "the last run failed");
    const struct blob_tensor *tensor = tensor_at(model, NAME_OUTPUT, index);
    int dim = model_changed_dim(model, tensor, model->run_dims);
    if (dim >= 0)
        return ork_fail(ORK_ERROR_ARGUMENT,
                        "output '%s' was computed when dim '%s' was %u, and it is now %u; run again", name,
                        name_at(model, NAME_DIM, dim), model->run_dims[dim], model->dims[dim]);
    TRY(check_bytes(model, tensor, bytes));
    *data = model_tensor_bytes(model, tensor);
    return ORK_OK;
}

ork_status ork_get_output(const ork_model *model, const char *name, void *data, size_t bytes) {
    REQUIRE(model && name && data);
    const void *place = NULL;
    ork_status status = ork_output_in_place(model, name, &place, bytes);
    if (place) memmove(data, place, bytes);
    return status;
}

ork_status ork_get_stats(const ork_model *model, ork_run_stats *stats) {
    REQUIRE(model && stats);
    TRY(model_check_idle(model));
    return give_struct(stats, &model->stats, sizeof model->stats, FIRST_SIZE(ork_run_stats, host_ns));
}
