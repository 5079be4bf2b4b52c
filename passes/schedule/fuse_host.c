/* Joins the host's row programs, so that a row goes through a whole chain of operations while it is in the
 * cache. */
#include "passes/compiler.h"

/* Well inside the format's limits, with few enough rows in flight to stay in the cache. */
enum { MOST_STEPS = 64, MOST_REGISTERS = 8, MOST_VIEWS = 48 };

static bool is_rows(const struct operation *operation) {
    return !operation->on_npu && operation->host.kernel == ROUTINE_ROWS;
}

static bool is_plain_load(const struct row_step *step) {
    return step->instruction.op == ROW_LOAD && !step->instruction.broadcast &&
           size_equal(step->instruction.columns, step->views[0].columns);
}

static bool same_view(struct view a, struct view b) {
    return a.buffer == b.buffer && size_equal(a.columns, b.columns);
}

/* The step of `program` that writes `buffer`, or with `any_use` one that uses it at all. */
static struct row_step *find_user(const row_program *program, const struct buffer *buffer, bool any_use) {
    VEC_EACH (step, program)
        for (int i = 0; i < (int)COUNT_OF(step->views); i++)
            if (step->views[i].buffer == buffer && (any_use || row_step_writes(step, i))) return step;
    return NULL;
}

/* `second` may take from `first` only the very row that `first` has just stored. */
static bool can_follow(const row_program *first, const row_program *second) {
    VEC_EACH (step, second) {
        for (int i = 0; i < (int)COUNT_OF(step->views); i++) {
            if (!step->views[i].buffer) continue;
            const struct row_step *other = find_user(first, step->views[i].buffer, row_step_writes(step, i));
            if (other && !(is_plain_load(step) && other->instruction.op == ROW_STORE &&
                           same_view(other->views[0], step->views[0])))
                return false;
        }
    }
    return true;
}

static struct row_step *earlier_load(const row_program *program, const struct row_step *load) {
    VEC_EACH (step, program)
        if (is_plain_load(step) && same_view(step->views[0], load->views[0]) &&
            step->instruction.type == load->instruction.type)
            return step;
    return NULL;
}

/* Adds a copy of `step` to `joined`, taking its row from a register where one holds it. */
static void append_step(struct pool *pool, row_program *joined, struct row_step *step) {
    struct row_step copy = *step;
    if (copy.a) copy.a = copy.a->replacement;
    if (copy.b) copy.b = copy.b->replacement;
    if (is_plain_load(step)) {
        const struct row_step *store = find_user(joined, step->views[0].buffer, false);
        step->replacement = store ? store->a : earlier_load(joined, step);
        if (step->replacement && step->replacement->instruction.type == step->instruction.type) return;
        if (store)
            copy = (struct row_step){.instruction = {.op = ROW_CAST,
                                                     .type = step->instruction.type,
                                                     .columns = step->instruction.columns},
                                     .a = store->a};
    }
    step->replacement = memcpy(POOL_NEW(pool, struct row_step), &copy, sizeof copy);
    VEC_PUSH(pool, joined, step->replacement);
}

static bool within_limits(const row_program *program) {
    int views = 0;
    VEC_EACH (step, program)
        for (size_t i = 0; i < COUNT_OF(step->views); i++) views += step->views[i].buffer != NULL;
    return program->count <= MOST_STEPS && views <= MOST_VIEWS &&
           row_program_allocate(program) <= MOST_REGISTERS;
}

static bool join_programs(struct pool *pool, struct operation *first, struct operation *second) {
    if (!can_follow(&first->host.program, &second->host.program)) return false;
    row_program *program = &first->host.program;
    size_t own_steps = program->count;
    VEC_EACH (step, &second->host.program) append_step(pool, program, step);
    if (!within_limits(program)) {
        program->count = own_steps;
        return false;
    }
    VEC_EACH (purpose, &second->purposes) VEC_PUSH(pool, &first->purposes, purpose);
    if (!first->after) first->after = second->after;
    second->merged_into = first;
    return true;
}

static const struct operation *current(const struct operation *operation) {
    while (operation->merged_into) operation = operation->merged_into;
    return operation;
}

/* Where each buffer was last written and last touched, as operation indexes plus one. */
struct history {
    size_t *written, *touched;
};

/* The operation may join any from this index on. */
static size_t earliest_host(const struct history *history, const struct operation *operation) {
    struct access accesses[MAX_ACCESSES];
    int count = operation_accesses(operation, accesses);
    size_t latest = operation->after ? current(operation->after)->index + 1 : 0;
    for (int i = 0; i < count; i++) {
        size_t earlier = (accesses[i].writes ? history->touched : history->written)[accesses[i].buffer->id];
        latest = earlier > latest ? earlier : latest;
    }
    return latest ? latest - 1 : 0;
}

static void record(struct history *history, const struct operation *operation) {
    struct access accesses[MAX_ACCESSES];
    int count = operation_accesses(operation, accesses);
    size_t position = current(operation)->index + 1;
    for (int i = 0; i < count; i++) {
        size_t id = accesses[i].buffer->id;
        if (position > history->touched[id]) history->touched[id] = position;
        if (accesses[i].writes) history->written[id] = position;
    }
}

/* Into the nearest earlier program of its phase that has the same rows. */
static void join_to_earlier(struct pool *pool, const struct schedule *schedule, struct operation *operation,
                            size_t earliest) {
    enum { MOST_CANDIDATES = 256 };
    for (size_t i = operation->index; i-- > earliest && operation->index - i < MOST_CANDIDATES;) {
        struct operation *earlier = schedule->operations.items[i];
        if (earlier->phase != operation->phase) return;
        if (earlier->merged_into || !is_rows(earlier) || earlier->guard != operation->guard) continue;
        if (!size_equal(earlier->host.rows, operation->host.rows)) continue;
        /* A guard is read before the step runs. */
        if (operation->guard && find_user(&earlier->host.program, operation->guard->position, false)) return;
        join_programs(pool, earlier, operation);
        return;
    }
}

static void drop_unread_stores(struct operation *operation) {
    row_program *program = &operation->host.program;
    size_t kept = 0;
    VEC_EACH (step, program) {
        const struct buffer *buffer = step->views[0].buffer;
        if (step->instruction.op != ROW_STORE || buffer->storage || buffer->readers.count)
            program->items[kept++] = step;
    }
    program->count = kept;
}

/* A kernel can write any layout, so one whose result is only copied writes to that copy's destination itself.
 */
static void skip_copy(struct pool *pool, struct operation *copy) {
    const row_program *program = &copy->host.program;
    if (program->count != 2 || !is_plain_load(program->items[0]) ||
        program->items[1]->instruction.op != ROW_STORE)
        return;
    struct view from = program->items[0]->views[0], to = program->items[1]->views[0];
    const struct buffer *source = from.buffer;
    bool same_values =
        source->type == to.buffer->type || (source->type == ORK_F32 && to.buffer->type <= ORK_BF16);
    if (source->storage || source->tiled || source->readers.count != 1 || !same_values ||
        !size_equal(source->columns, from.columns))
        return;
    VEC_EACH (writer, &source->writers)
        if (is_rows(writer)) return;
    VEC_EACH (writer, &source->writers) {
        writer->host.views[writer->host.written_view] = to;
        copy->merged_into = writer;
    }
    VEC_EACH (purpose, &copy->purposes) VEC_PUSH(pool, &copy->merged_into->purposes, purpose);
}

void fuse_host(struct compiler *compiler, struct schedule *schedule) {
    struct pool *pool = compiler->pool;
    VEC_EACH (operation, &schedule->operations)
        if (is_rows(operation)) skip_copy(pool, operation);
    schedule_link(pool, schedule);
    struct history history = {POOL_ARRAY(pool, size_t, schedule->buffers.count),
                              POOL_ARRAY(pool, size_t, schedule->buffers.count)};
    VEC_EACH (operation, &schedule->operations) {
        if (is_rows(operation))
            join_to_earlier(pool, schedule, operation, earliest_host(&history, operation));
        record(&history, operation);
    }
    schedule_link(pool, schedule);
    VEC_EACH (operation, &schedule->operations)
        if (is_rows(operation)) drop_unread_stores(operation);
    schedule_link(pool, schedule);
}
