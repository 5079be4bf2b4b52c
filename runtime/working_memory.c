#include "runtime/working_memory.h"

#include "runtime/arenas.h"
#include "runtime/mirror/mirrors.h"
#include "runtime/sharing.h"

#include <stdlib.h>

struct working_memory {
    int references;
    ork_model *user; /* Whose values it holds, or NULL. */
};

static bool has_states(const struct blob *blob) {
    for (size_t i = 0; i < blob->arena_count; i++)
        if (arena_holds_states(blob->arenas[i].kind)) return true;
    return false;
}

static bool have_same_arenas(const struct blob *a, const struct blob *b) {
    if (a->arena_count != b->arena_count || a->host_scratch_bytes != b->host_scratch_bytes) return false;
    for (size_t i = 0; i < a->arena_count; i++) {
        const struct blob_arena *left = &a->arenas[i];
        const struct blob_arena *right = &b->arenas[i];
        if (left->kind != right->kind) return false;
        if (arena_is_constant(left->kind)) continue;
        if (left->size != right->size || left->domain != right->domain) return false;
    }
    return true;
}

static bool have_same_mirrors(const struct mirror_plan *a, const struct mirror_plan *b) {
    if (!a || !b) return a == b;
    if (a->buffer_count != b->buffer_count || a->in_place_count != b->in_place_count) return false;
    for (uint32_t i = 0; i < a->buffer_count; i++) {
        const struct mirror_buffer *left = &a->buffers[i];
        const struct mirror_buffer *right = &b->buffers[i];
        if (left->role != right->role) return false;
        if (left->role == MIRROR_WEIGHTS) continue;
        if (left->space != right->space || left->size != right->size) return false;
        if (i < a->in_place_count && (left->arena != right->arena || left->offset != right->offset))
            return false;
    }
    return true;
}

ork_status working_memory_check(const struct model_shared *shared, const ork_model *lender) {
    if (has_states(&shared->blob) || has_states(lender->blob))
        return ork_fail(ORK_ERROR_ARGUMENT, "a model with states cannot share its working memory");
    if (have_same_arenas(&shared->blob, lender->blob) &&
        have_same_mirrors(shared->mirror_plan, lender->shared->mirror_plan))
        return ORK_OK;
    return ork_fail(ORK_ERROR_ARGUMENT,
                    "the two models cannot share working memory, since they need different buffers");
}

static ork_status borrow(ork_model *model, const ork_model *lender) {
    model->working = lender->working;
    model->working->references++;
    model->pool = lender->pool;
    model->arenas = calloc(model->blob->arena_count + 1, sizeof *model->arenas);
    if (!model->arenas) return MODEL_NO_MEMORY();
    memcpy(model->arenas, lender->arenas, model->blob->arena_count * sizeof *model->arenas);

    const struct mirror_plan *plan = model->shared->mirror_plan;
    if (!plan) return ORK_OK;
    model->mirrors = calloc(plan->buffer_count + 1, sizeof *model->mirrors);
    if (!model->mirrors) return MODEL_NO_MEMORY();
    for (uint32_t i = 0; i < plan->buffer_count; i++)
        model->mirrors[i] =
            plan->buffers[i].role == MIRROR_WEIGHTS ? model->shared->weight_mirrors[i] : lender->mirrors[i];
    return ORK_OK;
}

ork_status working_memory_open(ork_model *model, const ork_model *lender) {
    if (lender) return borrow(model, lender);
    model->working = malloc(sizeof *model->working);
    if (!model->working) return MODEL_NO_MEMORY();
    *model->working = (struct working_memory){.references = 1, .user = model};
    TRY(device_take_threads(model->device, model->blob->host_scratch_bytes, &model->pool));
    TRY(arenas_make(model->device, model->shared, &model->arenas));
    return model->shared->mirror_plan ? mirrors_allocate(model) : ORK_OK;
}

/* After a failed run, the NPU may still be at work in the buffers. */
static ork_status end_turn(ork_model *user) {
    ork_device *device = user->device;
    if (user->outcome == RUN_FAILED && device->ops->settle) TRY(device->ops->settle(device));
    memset(user->tensors, 0, user->blob->tensor_count * sizeof *user->tensors);
    user->outcome = DISPLACED;
    return ORK_OK;
}

ork_status working_memory_take_turn(ork_model *model) {
    ork_model *user = model->working->user;
    if (user == model) return ORK_OK;
    if (user && user->started.is_pending)
        return ork_fail(
            ORK_ERROR_BUSY,
            "a model that shares this one's working memory has been started; call ork_wait first");
    if (user) TRY(end_turn(user));
    model->working->user = model;
    return ORK_OK;
}

void working_memory_close(ork_model *model) {
    struct working_memory *working = model->working;
    if (!working) return;
    if (--working->references == 0) {
        if (model->pool) device_leave_threads(model->device, model->pool);
        mirrors_release(model);
        arenas_free(model->device, model->arenas, model->blob->arena_count);
        free(working);
        return;
    }
    if (working->user == model) {
        end_turn(model); /* If the NPU is stuck, the next run says so. */
        working->user = NULL;
    }
    free(model->mirrors);
    free(model->arenas);
}
