#include "passes/compiler.h"

#include <stdlib.h>

static int compare_phases(const void *left, const void *right) {
    const struct operation *a = *(struct operation *const *)left, *b = *(struct operation *const *)right;
    if (a->phase != b->phase) return a->phase < b->phase ? -1 : 1;
    return a->index < b->index ? -1 : a->index > b->index;
}

void order_phases(struct compiler *compiler, struct schedule *schedule) {
    /* A write follows the reads before it too, since a state is written in place. */
    int *written = POOL_ARRAY(compiler->pool, int, schedule->buffers.count),
        *touched = POOL_ARRAY(compiler->pool, int, schedule->buffers.count);
    VEC_EACH (operation, &schedule->operations) {
        struct access accesses[MAX_ACCESSES];
        int count = operation_accesses(operation, accesses),
            phase = operation->after ? operation->after->phase : 0;
        for (int i = 0; i < count; i++)
            phase = (int)max_i64(phase, (accesses[i].writes ? touched : written)[accesses[i].buffer->id]);
        operation->phase = phase += phase % 2 != operation->on_npu;
        for (int i = 0; i < count; i++) {
            size_t id = accesses[i].buffer->id;
            touched[id] = (int)max_i64(touched[id], phase);
            if (accesses[i].writes) written[id] = phase;
        }
    }
    qsort(schedule->operations.items, schedule->operations.count, sizeof(struct operation *), compare_phases);
    schedule_link(compiler->pool, schedule);
}
