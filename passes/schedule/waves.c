#include "passes/schedule/waves.h"

int phase_producers(const struct operation *operation, struct operation *producers[MAX_STAGES + 1]) {
    const struct npu_operation *npu = &operation->npu;
    int count = 0;
    for (int i = -1; i < npu->stage_count; i++) {
        const struct buffer *buffer = i < 0 ? npu->input : npu->stages[i].operand;
        if (buffer && buffer->writers.items[0]->phase == operation->phase)
            producers[count++] = buffer->writers.items[0];
    }
    return count;
}

/* Whether each core reads only tiles that it wrote itself. */
static bool stays_on_its_core(const struct npu_operation *producer, const struct npu_operation *consumer) {
    const struct tiling *a = &producer->tiling, *b = &consumer->tiling;
    if (a->lanes != b->lanes || a->first_lane != b->first_lane) return false;
    if (a->lanes == 1) return true;
    /* A product's task reads whole rows. */
    bool reads_whole_rows = consumer->weights && consumer->input == producer->output;
    return a->split == b->split &&
           (a->split == SPLIT_ROWS || (a->split == SPLIT_COLUMNS && !reads_whole_rows));
}

int assign_waves(struct operation *const *operations, size_t count) {
    struct pool pool = {0};
    const struct table **tables = POOL_ARRAY(&pool, const struct table *, count + 1);
    int waves = 0;
    for (size_t i = 0; i < count; i++) {
        struct npu_operation *npu = &operations[i]->npu;
        struct operation *producers[MAX_STAGES + 1];
        npu->wave = 0;
        for (int p = phase_producers(operations[i], producers); p-- > 0;)
            npu->wave =
                (int)max_i64(npu->wave, producers[p]->npu.wave + !stays_on_its_core(&producers[p]->npu, npu));
        /* A job has one table. */
        const struct table *table = npu_table(npu);
        while (table && tables[npu->wave] && tables[npu->wave] != table) npu->wave++;
        if (table) tables[npu->wave] = table;
        waves = (int)max_i64(waves, npu->wave + 1);
    }
    pool_free(&pool);
    return waves;
}
