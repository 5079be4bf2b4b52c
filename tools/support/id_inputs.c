#include "tools/support/id_inputs.h"

#include "runtime/host_format.h"
#include "runtime/model.h"

/* A table whose rows vary has at least its factor of them. */
static void note_gather(const ork_model *model, const struct host_view *table, const struct host_view *ids,
                        int32_t *rows) {
    int32_t limit = (int32_t)min_i64(table->rows.factor, INT32_MAX);
    for (size_t i = 0; i < model->input_count; i++) {
        const struct blob_tensor *input = &model->blob->tensors[model->tensor_order[i]];
        bool is_read = input->type == ORK_I32 && input->arena == ids->arena && input->offset == ids->offset;
        if (is_read && (!rows[i] || limit < rows[i])) rows[i] = limit;
    }
}

int32_t *gathered_table_rows(const ork_model *model, struct pool *pool) {
    const struct blob *blob = model->blob;
    int32_t *rows = POOL_ARRAY(pool, int32_t, model->input_count);
    for (const struct blob_step *step = blob->steps; step < blob->steps + blob->step_count; step++) {
        if (step->kind != STEP_HOST) continue;
        const struct host_call *call = (const void *)(blob->host + step->host_call);
        if (call->kernel != KERNEL_ROWS) continue;
        const struct host_view *views = (const void *)(call + 1);
        const struct host_rows *program = (const void *)(views + call->view_count);
        const struct row_instruction *instructions = (const void *)(program + 1);
        for (const struct row_instruction *in = instructions; in < instructions + program->instruction_count;
             in++)
            if (in->op == ROW_GATHER) note_gather(model, &views[in->view[0]], &views[in->view[1]], rows);
    }
    return rows;
}
