/* The lanes of a submit run unordered, so in general nothing that it touches can be reused within it. But
 * where two buffers have one shape and are dealt to the cores alike, each core has the same bytes of both,
 * and the later one can take the place of one that is finished with. */
#include "passes/compiler.h"

typedef VEC(struct buffer *) buffer_list;

static const struct tiling *dealing(const struct buffer *buffer) {
    return &buffer->writers.items[0]->npu.tiling;
}

static bool lies_alike(const struct buffer *a, const struct buffer *b) {
    const struct tiling *first = dealing(a), *second = dealing(b);
    return first->split == second->split && first->lanes == second->lanes && first->rows == second->rows &&
           first->first_lane == second->first_lane && a->type == b->type && a->panel_rows == b->panel_rows &&
           a->padded_rows == b->padded_rows && a->padded_columns == b->padded_columns &&
           size_equal(a->batches, b->batches);
}

static bool only_npu_reads(const struct buffer *buffer) {
    return buffer->npu_readers == buffer->readers.count;
}

static bool in_same_submit(const struct operation *a, const struct operation *b) {
    return a->on_npu && b->on_npu && a->phase == b->phase && a->guard == b->guard &&
           a->npu.wave == b->npu.wave;
}

/* Whether it is made and used in this submit alone, and last by this operation. */
static bool ends_with(const struct buffer *buffer, const struct operation *operation) {
    if (buffer->storage || !in_same_submit(buffer->writers.items[0], operation)) return false;
    /* Readers are in order, so only the last has to look at them all. */
    size_t readers = buffer->readers.count;
    if (readers && buffer->readers.items[readers - 1]->index > operation->index) return false;
    VEC_EACH (reader, &buffer->readers)
        if (!in_same_submit(reader, operation)) return false;
    return true;
}

static void take_place(buffer_list *finished, struct buffer *buffer) {
    /* Looking further back would make a submit of very many unlike buffers take quadratic time. */
    enum { MOST_CANDIDATES = 256 };
    size_t first = finished->count > MOST_CANDIDATES ? finished->count - MOST_CANDIDATES : 0;
    for (size_t i = first; i < finished->count; i++) {
        struct buffer *old = finished->items[i];
        if (!lies_alike(old, buffer)) continue;
        buffer->successor_of = old->successor_of ? old->successor_of : old;
        finished->items[i] = finished->items[--finished->count];
        return;
    }
}

void recycle_within_submit(struct pool *pool, const struct step *step) {
    buffer_list finished = {0};
    VEC_EACH (operation, &step->operations) {
        struct access accesses[MAX_ACCESSES];
        int count = operation_accesses(operation, accesses);
        for (int i = 0; i < count; i++)
            if (accesses[i].writes && only_npu_reads(accesses[i].buffer))
                take_place(&finished, accesses[i].buffer);
        for (int i = 0; i < count; i++) {
            bool repeated = false;
            for (int earlier = 0; earlier < i; earlier++)
                repeated |= accesses[earlier].buffer == accesses[i].buffer;
            if (!repeated && ends_with(accesses[i].buffer, operation))
                VEC_PUSH(pool, &finished, accesses[i].buffer);
        }
    }
}
