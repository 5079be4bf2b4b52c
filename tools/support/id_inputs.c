#include "tools/support/id_inputs.h"

#include "runtime/host_format.h"
#include "runtime/model.h"

#include <search.h>

/* A place in the model's memory that holds ids. */
struct id_place {
    uint32_t arena;
    uint64_t offset;
    int32_t table_rows;
};

struct id_search {
    struct pool *pool;
    void *places; /* A search tree. */
};

static int compare_places(const void *left, const void *right) {
    const struct id_place *a = left, *b = right;
    if (a->arena != b->arena) return a->arena < b->arena ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static int32_t table_rows_at(const struct id_search *search, uint32_t arena, uint64_t offset) {
    const struct id_place *const *found =
        tfind(&(struct id_place){arena, offset, 0}, &search->places, compare_places);
    return found ? (*found)->table_rows : 0;
}

static void note_ids(struct id_search *search, const struct host_view *ids, int32_t table_rows) {
    if (!table_rows) return;
    struct id_place *place = POOL_NEW(search->pool, struct id_place);
    *place = (struct id_place){ids->arena, ids->offset, table_rows};
    struct id_place **known = tsearch(place, &search->places, compare_places);
    if (known && table_rows < (*known)->table_rows) (*known)->table_rows = table_rows;
}

static void note_call(struct id_search *search, const struct host_call *call) {
    const struct host_view *views = (const void *)(call + 1);
    if (call->kernel == ROUTINE_COPY && views[1].type == ORK_I32)
        note_ids(search, &views[0], table_rows_at(search, views[1].arena, views[1].offset));
    if (call->kernel != ROUTINE_ROWS) return;
    const struct host_rows *program = (const void *)(views + call->view_count);
    const struct row_instruction *instructions = (const void *)(program + 1);
    /* A table whose rows vary has at least its factor of them. */
    for (const struct row_instruction *in = instructions; in < instructions + program->instruction_count;
         in++)
        if (in->op == ROW_GATHER)
            note_ids(search, &views[in->view[1]],
                     (int32_t)min_i64(views[in->view[0]].rows.factor, INT32_MAX));
}

/* It goes backwards, from each gather through the copies that made its ids. */
int32_t *gathered_table_rows(const ork_model *model, struct pool *pool) {
    const struct blob *blob = model->blob;
    struct id_search search = {pool, NULL};
    for (size_t i = blob->step_count; i-- > 0;)
        if (blob->steps[i].kind == STEP_HOST)
            note_call(&search, (const void *)(blob->host + blob->steps[i].host_call));
    int32_t *rows = POOL_ARRAY(pool, int32_t, model->input_count);
    for (size_t i = 0; i < model->input_count; i++) {
        const struct blob_tensor *input = &blob->tensors[model->tensor_order[i]];
        if (input->type == ORK_I32) rows[i] = table_rows_at(&search, input->arena, input->offset);
    }
    search_tree_free(search.places);
    return rows;
}
