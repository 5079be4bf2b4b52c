/* Chooses which of the host's kernels to join. */
#include "passes/schedule/fuse/fuser.h"
#include "passes/schedule/fuse/join_rows.h"

/* Looking further back for a partner would make a long stretch take quadratic time. */
enum { MOST_CANDIDATES = 256 };

static bool is_rows(const struct kernel *kernel) {
    return kernel->kind == KERNEL_HOST && kernel->host.routine == ROUTINE_ROWS;
}

static void merge(struct fuser *fuser, const struct kernel *kernel, struct kernel *into) {
    VEC_EACH (purpose, &kernel->purposes) VEC_PUSH(fuser->pool, &into->purposes, purpose);
    fuser->merged_into[kernel->id] = into;
}

/* Whether the routines that write `from` could as well write `to`, which is its only use. */
static bool can_write_directly(struct view from, struct view to) {
    const struct tensor *source = from.tensor;
    if (source->storage || source->tiled || source->readers.count != 1 ||
        !size_equal(source->channels, from.columns))
        return false;
    bool is_same_bytes = source->type == to.tensor->type && !to.tensor->tiled;
    VEC_EACH (writer, &source->writers)
        if (is_rows(writer) || (writer->host.routine == ROUTINE_GATHER && !is_same_bytes)) return false;
    return source->type == to.tensor->type || (source->type == ORK_F32 && type_is_float(to.tensor->type));
}

/* A routine but `gather` can write any layout, so one whose result is only copied writes to the copy's
 * destination itself. */
static void skip_copy(struct fuser *fuser, const struct kernel *copy) {
    const row_program *program = &copy->host.program;
    if (program->count != 2 || !is_plain_load(program->items[0]) ||
        program->items[1]->instruction.op != ROW_STORE)
        return;
    struct view from = program->items[0]->views[0];
    struct view to = program->items[1]->views[0];
    if (!can_write_directly(from, to)) return;

    const kernel_list *writers = &from.tensor->writers;
    VEC_EACH (writer, writers) editable(fuser, writer)->host.views[writer->host.written_view] = to;
    merge(fuser, copy, editable(fuser, writers->items[writers->count - 1]));
}

/* The id of the earliest kernel that it could join without running ahead of a dependency. */
static size_t earliest_partner(const struct fuser *fuser, const struct kernel *kernel) {
    size_t earliest = 0;
    VEC_EACH (dependency, &kernel->dependencies) {
        size_t id = survivor_of(fuser, dependency)->id;
        if (id > earliest) earliest = id;
    }
    return earliest;
}

/* The nearest earlier row program of its stretch that has the same rows and guard, or NULL. */
static struct kernel *find_partner(const struct fuser *fuser, const struct kernel *kernel) {
    size_t earliest = earliest_partner(fuser, kernel);
    for (size_t id = kernel->id; id-- > earliest && kernel->id - id < MOST_CANDIDATES;) {
        struct kernel *earlier = fuser->kernels->list.items[id];
        if (earlier->stretch != kernel->stretch) return NULL;
        if (fuser->merged_into[id] || !is_rows(earlier) || earlier->guard != kernel->guard) continue;
        if (earlier->piece == kernel->piece && size_equal(earlier->host.rows, kernel->host.rows))
            return earlier;
    }
    return NULL;
}

static void join_to_earlier(struct fuser *fuser, const struct kernel *kernel) {
    struct kernel *partner = find_partner(fuser, kernel);
    if (!partner || waits_for_other_piece(kernel) != waits_for_other_piece(partner)) return;
    /* A guard is read before the step runs. */
    if (kernel->guard && row_program_writes(&partner->host.program, kernel->guard->position)) return;
    if (!join_row_programs(fuser->pool, &partner->host.program, &kernel->host.program)) return;
    if (!partner->after) partner->after = kernel->after;
    merge(fuser, kernel, partner);
}

static bool is_unread_store(const struct row_node *node) {
    const struct tensor *tensor = node->views[0].tensor;
    return node->instruction.op == ROW_STORE && !tensor->storage && !tensor->readers.count;
}

/* The loader refuses a program that has a register wider than all it writes. A value that nothing needs can
 * be that wide, such as the part of a concatenation that a slice leaves out. So its store stays. */
static void drop_unread_stores(row_program *program, const int64_t limit[MAX_DIMS]) {
    int64_t widest = 0;
    VEC_EACH (node, program)
        if (row_node_writes(node, 0) && !is_unread_store(node))
            widest = max_i64(widest, size_at(node->views[0].columns, limit));

    size_t kept = 0;
    VEC_EACH (node, program) {
        if (is_unread_store(node) && size_at(node->views[0].columns, limit) <= widest) continue;
        node->index = kept;
        program->items[kept++] = node;
    }
    program->count = kept;
}

void fuse_rows(struct fuser *fuser) {
    struct kernels *kernels = fuser->kernels;
    VEC_EACH (kernel, &kernels->list)
        if (is_rows(kernel)) skip_copy(fuser, kernel);
    finish_merging(fuser);

    VEC_EACH (kernel, &kernels->list)
        if (is_rows(kernel)) join_to_earlier(fuser, kernel);
    finish_merging(fuser);

    VEC_EACH (kernel, &kernels->list)
        if (is_rows(kernel)) drop_unread_stores(&kernel->host.program, kernels->limit);
    kernels_link(fuser->pool, kernels);
}
