/* Joins each element-wise operation on the NPU to the operation that feeds it, as a further stage; the tile
 * pass sees which stages can ride in the product's own task. Then joins the host's passes. */
#include "passes/schedule/sweeps.h"

static struct operation *sole_producer(const struct buffer *buffer, const struct stage *stage) {
    if (!buffer || buffer->readers.count != 1) return NULL;
    struct operation *producer = buffer->writers.items[0];
    if (!producer->on_npu || producer->npu.stage_count == MAX_STAGES) return NULL;
    /* A job has one table. */
    const struct table *table = npu_table(&producer->npu);
    return table && stage->table && table != stage->table ? NULL : producer;
}

/* A product whose output stage is still free is the better one to join. */
static int eagerness(const struct operation *producer) {
    if (!producer) return 0;
    const struct npu_operation *npu = &producer->npu;
    bool stage_free = npu->stage_count == 0 || (npu->stage_count == 1 && npu->stages[0].kind == STAGE_RELU);
    return 1 + 2 * producer->phase + (npu->weights && stage_free);
}

/* The joined operation stands where the consumer stood, since its operand may have been made after the
 * producer. */
static void join_to_producer(struct pool *pool, struct operation *consumer) {
    struct stage stage = consumer->npu.stages[0];
    struct operation *producer = sole_producer(consumer->npu.input, &stage),
                     *other = sole_producer(stage.operand, &stage);
    if (eagerness(other) > eagerness(producer)) {
        producer = other;
        stage.operand = consumer->npu.input;
        stage.reversed =
            !stage.reversed && (stage.operation == FORM_SUBTRACT || stage.operation == FORM_DIVIDE);
    }
    if (!producer) return;
    struct buffer *output = consumer->npu.output;
    consumer->npu = producer->npu;
    consumer->npu.stages[consumer->npu.stage_count++] = stage;
    consumer->npu.output = output;
    consumer->span = producer->span;
    VEC_PUSH(pool, &producer->purposes, consumer->purposes.items[0]);
    consumer->purposes = producer->purposes;
    producer->merged_into = consumer;
}

bool fuse(struct compiler *compiler, struct schedule *schedule) {
    order_phases(compiler, schedule);
    if (!compiler->options->optimise) return true;
    VEC_EACH (operation, &schedule->operations)
        if (operation->on_npu && !operation->npu.weights) join_to_producer(compiler->pool, operation);
    schedule_link(compiler->pool, schedule);
    fuse_host(compiler, schedule);
    return true;
}
