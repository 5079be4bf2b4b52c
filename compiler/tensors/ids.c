#include "compiler/tensors/ids.h"

#include "base/map.h"
#include "compiler/tensors/elements.h"
#include "runtime/host_format.h"
#include "runtime/model.h"

#include <math.h>

/* A place in the model's memory. It is a map's key, so it has no padding. */
struct id_place {
    uint64_t arena;
    uint64_t offset;
};

struct id_record {
    struct id_place place;
    struct value_use use;
    bool is_written; /* A copy that makes the value has been passed. */
};

struct id_search {
    const ork_model *model;
    struct pool *pool;
    struct map records;
};

/* A limit of 0 stands for none. */
static int32_t tighter(int32_t limit, int32_t other) {
    return !limit || (other && other < limit) ? other : limit;
}

static void add_use(struct value_use *use, struct value_use other) {
    use->rows = tighter(use->rows, other.rows);
    use->limit = tighter(use->limit, other.limit);
    use->wants_bits |= other.wants_bits;
}

static struct value_use as_ids(int64_t rows) {
    int32_t count = (int32_t)min_i64(rows, INT32_MAX);
    return (struct value_use){.rows = count, .limit = count};
}

/* A limit that only negative values meet is none. That passes over the first choice in the importer's
 * `where(ids < 0, ids + rows, ids)`. */
static struct value_use below(int64_t limit) {
    return (struct value_use){.limit = (int32_t)max_i64(0, min_i64(limit, INT32_MAX))};
}

static struct id_record *record_at(const struct id_search *search, uint32_t arena, uint64_t offset) {
    struct id_place place = {arena, offset};
    return map_get(&search->records, &place, sizeof place);
}

static struct value_use use_at(const struct id_search *search, uint32_t arena, uint64_t offset) {
    const struct id_record *record = record_at(search, arena, offset);
    return record ? record->use : (struct value_use){0};
}

static struct value_use use_of(const struct id_search *search, const struct host_view *view) {
    return use_at(search, view->arena, view->offset);
}

static void note_use(struct id_search *search, const struct host_view *view, struct value_use use) {
    if (!use.rows && !use.limit && !use.wants_bits) return;
    struct id_record *record = record_at(search, view->arena, view->offset);
    if (!record) {
        record = POOL_NEW(search->pool, struct id_record);
        record->place = (struct id_place){view->arena, view->offset};
        map_set(search->pool, &search->records, &record->place, sizeof record->place, record);
    }
    add_use(&record->use, use);
}

static bool is_state(const struct id_search *search, const struct host_view *view) {
    return arena_holds_states(search->model->blob->arenas[view->arena].kind);
}

/* Buffers share memory, so what lay in a place before a value was written there has other uses. `rows` stays,
 * because dropping it would change the seeded values of existing blobs. */
static void forget_use(struct id_record *record) {
    record->use = (struct value_use){.rows = record->use.rows};
    record->is_written = false;
}

/* The use of a value that one step writes whole. */
static struct value_use take_use(struct id_search *search, const struct host_view *written) {
    struct value_use use = use_of(search, written);
    struct id_record *record = record_at(search, written->arena, written->offset);
    if (record && !is_state(search, written)) forget_use(record);
    return use;
}

/* Several copies may each write a part of one value, so its use lasts until a step reads an earlier one. */
static void note_copy(struct id_search *search, const struct host_view *from, const struct host_view *to,
                      struct value_use use) {
    struct id_record *record = record_at(search, to->arena, to->offset);
    if (record && !is_state(search, to)) record->is_written = true;
    note_use(search, from, use);
}

static void forget_later_values(struct id_search *search, const struct host_view *views, size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct id_record *record = record_at(search, views[i].arena, views[i].offset);
        if (record && record->is_written && !(views[i].flags & VIEW_WRITTEN)) forget_use(record);
    }
}

/* One row program, which is followed backwards. */
struct row_walk {
    struct id_search *search;
    const struct host_view *views;
    const struct row_instruction *instructions;
    struct value_use uses[UINT8_MAX + 1]; /* By register. */
};

/* The largest value that a register has before instruction `at`. False unless it is a constant. */
static bool largest_constant(const struct row_walk *walk, size_t at, uint8_t operand, double *largest) {
    const struct row_instruction *setter = NULL;
    for (const struct row_instruction *in = walk->instructions; in < walk->instructions + at; in++)
        if (in->result == operand && !(row_op_infos[in->op].traits & ROW_STORES)) setter = in;
    if (!setter) return false;
    *largest = setter->value;
    if (setter->op != ROW_LOAD) return setter->op == ROW_CONSTANT;
    const ork_model *model = walk->search->model;
    const struct host_view *view = &walk->views[setter->view[0]];
    if (model->blob->arenas[view->arena].kind != ARENA_CONSTANTS || view->type != ORK_I32) return false;
    const uint8_t *bytes = model_arena(model, view->arena)->buffer.cpu + view->offset;
    size_t count = (size_t)view->batches.factor * view->rows.factor * view->columns.factor;
    *largest = INT32_MIN;
    for (size_t i = 0; i < count; i++) *largest = fmax(*largest, element_at(ORK_I32, bytes, i));
    return true;
}

/* What keeps one operand of a sum or a product from taking the result to `limit`. Two operands that both
 * vary share the room equally. */
static struct value_use operand_use(const struct row_walk *walk, size_t at, uint8_t other, int64_t limit) {
    double constant;
    bool is_constant = largest_constant(walk, at, other, &constant);
    if (walk->instructions[at].op == ROW_INTEGER_ADD)
        return below(is_constant ? limit - (int64_t)constant : divide_up(limit, 2));
    if (!is_constant) return below((int64_t)sqrt((double)limit - 1) + 1);
    return below(constant >= 1 ? divide_up(limit, (int64_t)constant) : 0);
}

static void follow_integers(struct row_walk *walk, size_t at, int64_t limit) {
    const struct row_instruction *in = &walk->instructions[at];
    struct value_use *a = &walk->uses[in->a];
    struct value_use *b = &walk->uses[in->b];
    double constant;
    switch (in->op) {
    case ROW_KEEP:
    case ROW_INTEGER_ABS: add_use(a, below(limit)); break;
    case ROW_EITHER:
    case ROW_INTEGER_MAX:
        add_use(a, below(limit));
        add_use(b, below(limit));
        break;
    case ROW_INTEGER_ADD:
    case ROW_INTEGER_MULTIPLY:
        add_use(a, operand_use(walk, at, in->b, limit));
        add_use(b, operand_use(walk, at, in->a, limit));
        break;
    case ROW_INTEGER_SUBTRACT:
        if (largest_constant(walk, at, in->b, &constant)) add_use(a, below(limit + (int64_t)constant));
        break;
    default: break;
    }
}

static void follow_instruction(struct row_walk *walk, size_t at) {
    const struct row_instruction *in = &walk->instructions[at];
    const struct host_view *views = walk->views;
    if (in->op == ROW_STORE) add_use(&walk->uses[in->a], take_use(walk->search, &views[in->view[0]]));
    if (in->op == ROW_STORE_AT) add_use(&walk->uses[in->a], use_of(walk->search, &views[in->view[0]]));
    if (row_op_infos[in->op].traits & ROW_STORES) return;
    struct value_use use = walk->uses[in->result];
    walk->uses[in->result] = (struct value_use){0};
    double constant;
    if (in->op == ROW_CAST) add_use(&walk->uses[in->a], use);
    if (in->op == ROW_LOAD) note_use(walk->search, &views[in->view[0]], use);
    if (in->op == ROW_GATHER) {
        /* A matrix whose rows vary has at least its factor of them. */
        note_use(walk->search, &views[in->view[1]], as_ids(views[in->view[0]].rows.factor));
        note_use(walk->search, &views[in->view[0]], below(use.limit));
    }
    if (in->op == ROW_SUBTRACT || in->op == ROW_INTEGER_SUBTRACT)
        walk->uses[in->b].wants_bits |= largest_constant(walk, at, in->a, &constant) && constant == 1;
    if (use.limit) follow_integers(walk, at, use.limit);
}

static void note_rows(struct id_search *search, const struct host_view *views, const struct host_rows *rows) {
    struct row_walk walk = {.search = search, .views = views, .instructions = (const void *)(rows + 1)};
    for (size_t at = rows->instruction_count; at-- > 0;) follow_instruction(&walk, at);
}

/* A sum must fit its table even if the axis is at its longest. */
static void note_scan(struct id_search *search, const struct host_view *views, const struct host_scan *scan) {
    const struct blob *blob = search->model->blob;
    int64_t limit = take_use(search, &views[1]).limit;
    if (!limit || scan->kind == SCAN_INDEXES || (scan->kind == SCAN_BEST && scan->least)) return;
    int64_t length = scan->length.factor;
    int dim = blob_axis_dim(scan->length);
    if (dim >= 0) length *= blob->schedules[blob->schedule_count - 1].limit[dim];
    struct value_use use = below(scan->kind == SCAN_BEST ? limit : divide_up(limit, max_i64(length, 1)));
    use.wants_bits = scan->kind == SCAN_RUNNING_SUM;
    note_use(search, &views[0], use);
}

static void note_call(struct id_search *search, const struct host_call *call) {
    const struct host_view *views = (const void *)(call + 1);
    const void *arguments = views + call->view_count;
    forget_later_values(search, views, call->view_count);
    if (call->routine == ROUTINE_COPY) note_copy(search, &views[0], &views[1], use_of(search, &views[1]));
    if (call->routine == ROUTINE_CONVERT)
        note_copy(search, &views[0], &views[1], below(use_of(search, &views[1]).limit));
    if (call->routine == ROUTINE_UNPACK) {
        const struct host_unpack *unpack = arguments;
        note_use(search, &views[2], as_ids(unpack->all_filters));
    }
    if (call->routine == ROUTINE_GATHER) {
        const struct host_gather *gather = arguments;
        note_use(search, &views[GATHER_SOURCE], below(take_use(search, &views[GATHER_RESULT]).limit));
        note_use(search, &views[GATHER_PLACES], as_ids(gather->length.factor));
    }
    if (call->routine == ROUTINE_SCAN) note_scan(search, views, arguments);
    if (call->routine == ROUTINE_ROWS) note_rows(search, views, arguments);
}

/* It goes backwards, from each gather through the steps that made its ids. */
struct value_use *find_input_uses(const ork_model *model, struct pool *pool) {
    const struct blob *blob = model->blob;
    struct id_search search = {.model = model, .pool = pool};
    for (size_t i = blob->step_count; i-- > 0;)
        if (blob->steps[i].queue == STEP_ON_HOST)
            note_call(&search, (const void *)(blob->host + blob->steps[i].host_call));
    struct value_use *uses = POOL_ARRAY(pool, struct value_use, model->input_count);
    for (size_t i = 0; i < model->input_count; i++) {
        const struct blob_tensor *input = &blob->tensors[model->tensor_order[i]];
        uses[i] = use_at(&search, input->arena, input->offset);
        uses[i].limit = tighter(uses[i].limit, uses[i].rows);
    }
    return uses;
}
