/* The public calls that read and set a model's state, whole or in part. */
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
    return ORK_OK;
}

ork_status ork_reset_state(ork_model *model) {
    REQUIRE(model);
    for (size_t i = 0; i < model->blob->arena_count; i++)
        if (model->blob->arenas[i].kind == ARENA_STATE)
            memset(model->arenas[i].buffer.cpu, 0, model->arenas[i].buffer.size);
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
    return copy_part(model, index, offset, bytes, NULL, data);
}
