/* The public calls that read and set a model's state, whole or in part; and what its rings still hold. */
#include "runtime/model.h"
#include "runtime/sized_struct.h"

/* Copies the state arenas, one after another, out to `to` or in from `from`; with neither, only measures
 * them. */
static size_t copy_state(const ork_model *model, uint8_t *to, const uint8_t *from) {
    size_t done = 0;
    for (size_t i = 0; i < model->blob->arena_count; i++) {
        if (model->blob->arenas[i].kind != ARENA_STATE) continue;
        const struct device_buffer *arena = &model->arenas[i].buffer;
        if (to) memcpy(to + done, arena->cpu, arena->size);
        if (from) memcpy(arena->cpu, from + done, arena->size);
        done += arena->size;
    }
    return done;
}

static void forget_ring_ends(ork_model *model) {
    memset(model->ring_ends, 0, model->blob->state_count * sizeof *model->ring_ends);
}

static ork_status check_state_bytes(const ork_model *model, size_t bytes) {
    size_t size = copy_state(model, NULL, NULL);
    if (bytes == size) return ORK_OK;
    return ork_fail(ORK_ERROR_ARGUMENT, "the model's state takes %zu bytes, not %zu; see ork_state_size",
                    size, bytes);
}

ork_status ork_state_size(const ork_model *model, size_t *bytes) {
    REQUIRE(model && bytes);
    *bytes = copy_state(model, NULL, NULL);
    return ORK_OK;
}

ork_status ork_get_state(const ork_model *model, void *data, size_t bytes) {
    REQUIRE(model && (data || !bytes));
    TRY(check_state_bytes(model, bytes));
    copy_state(model, data, NULL);
    return ORK_OK;
}

ork_status ork_set_state(ork_model *model, const void *data, size_t bytes) {
    REQUIRE(model && (data || !bytes));
    TRY(check_state_bytes(model, bytes));
    copy_state(model, NULL, data);
    forget_ring_ends(model);
    return ORK_OK;
}

ork_status ork_reset_state(ork_model *model) {
    REQUIRE(model);
    for (size_t i = 0; i < model->blob->arena_count; i++)
        if (model->blob->arenas[i].kind == ARENA_STATE)
            memset(model->arenas[i].buffer.cpu, 0, model->arenas[i].buffer.size);
    forget_ring_ends(model);
    return ORK_OK;
}

ork_status ork_state_count(const ork_model *model, size_t *count) {
    REQUIRE(model && count);
    *count = model->blob->state_count;
    return ORK_OK;
}

static ork_status check_state_index(const ork_model *model, size_t index) {
    if (index < model->blob->state_count) return ORK_OK;
    return ork_fail(ORK_ERROR_ARGUMENT, "there is no state number %zu; the blob lists %zu", index,
                    model->blob->state_count);
}

ork_status ork_state_at(const ork_model *model, size_t index, ork_state_info *info) {
    REQUIRE(model && info);
    TRY(check_state_index(model, index));
    const struct blob *blob = model->blob;
    const struct blob_state *state = &blob->states[index];
    ork_state_info whole = {.name = blob_string(blob, state->name),
                            .type = state->type,
                            .positions = state->positions,
                            .rows = state->rows,
                            .row_bytes = state->row_bytes,
                            .position_input =
                                state->position_input ? blob_string(blob, state->position_input) : NULL};
    return give_struct(info, &whole, sizeof whole, FIRST_SIZE(ork_state_info, position_input));
}

/* Copies bytes of one state out to `to`, or in from `from`. */
static ork_status copy_part(const ork_model *model, size_t index, size_t offset, size_t bytes, void *to,
                            const void *from) {
    TRY(check_state_index(model, index));
    const struct blob_state *state = &model->blob->states[index];
    size_t size = state->rows * state->row_bytes;
    if (offset > size || bytes > size - offset)
        return ork_fail(ORK_ERROR_RANGE, "state '%.64s' has %zu bytes, so not %zu from byte %zu on",
                        blob_string(model->blob, state->name), size, bytes, offset);
    uint8_t *part = model->arenas[state->arena].buffer.cpu + state->offset + offset;
    if (to) memcpy(to, part, bytes);
    if (from) memcpy(part, from, bytes);
    return ORK_OK;
}

ork_status ork_read_state(const ork_model *model, size_t index, size_t offset, void *data, size_t bytes) {
    REQUIRE(model && (data || !bytes));
    return copy_part(model, index, offset, bytes, data, NULL);
}

ork_status ork_write_state(ork_model *model, size_t index, size_t offset, const void *data, size_t bytes) {
    REQUIRE(model && (data || !bytes));
    TRY(copy_part(model, index, offset, bytes, NULL, data));
    model->ring_ends[index] = 0;
    return ORK_OK;
}

/* The position at which this run stores to a ring that is read through a window; negative for any other
 * state. */
static int32_t ring_position(const ork_model *model, const struct blob_state *state) {
    int32_t position = -1;
    if (!state->window) return position;
    size_t input = model_tensor_index(model, TENSOR_INPUT, blob_string(model->blob, state->position_input));
    if (input == SIZE_MAX) return position;
    const struct blob_tensor *tensor = &model->blob->tensors[model->tensor_order[input]];
    if (tensor->type == ORK_I32) memcpy(&position, model_tensor_bytes(model, tensor), sizeof position);
    return position;
}

ork_status model_check_rings(const ork_model *model) {
    for (size_t i = 0; i < model->blob->state_count; i++) {
        const struct blob_state *state = &model->blob->states[i];
        int64_t position = ring_position(model, state);
        int64_t oldest = (int64_t)model->ring_ends[i] - state->rows;
        /* A run stores its own rows, so it needs only those before its position. */
        if (position <= 0 || oldest <= 0 || state->window == 1 || position - state->window + 1 >= oldest)
            continue;
        return ork_fail(
            ORK_ERROR_RANGE,
            "position %lld is too far back: the ring '%.64s' no longer holds its window; run from "
            "position %lld on, or start again at 0",
            (long long)position, blob_string(model->blob, state->name),
            (long long)oldest + state->window - 1);
    }
    return ORK_OK;
}

void model_advance_rings(ork_model *model) {
    for (size_t i = 0; i < model->blob->state_count; i++) {
        const struct blob_state *state = &model->blob->states[i];
        int32_t position = ring_position(model, state);
        if (position < 0) continue;
        int dim = blob_axis_dim(state->run_rows);
        uint32_t end = (uint32_t)position + state->run_rows.factor * (dim < 0 ? 1 : model->dims[dim]);
        if (position == 0 || end > model->ring_ends[i]) model->ring_ends[i] = end;
    }
}
