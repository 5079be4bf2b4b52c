/* Checks a ROUTINE_ROWS program, following the type and width of each register. */
#include "runtime/host/rows.h"

struct rows_checker {
    const struct resolved_call *call;
    const uint32_t *limit;
    size_t rows, register_count;
    size_t widest_result; /* No register has a use for more columns, and this bounds the work. */
    uint64_t stored;      /* A bit for each view. */
    struct register_state {
        size_t columns; /* 0 while unset. */
        ork_type type;
    } registers[ROW_MAX_REGISTERS];
};

static ork_status need_set(const struct rows_checker *checker, unsigned index) {
    REQUIRE(index < checker->register_count, "unknown register %u", index);
    REQUIRE(checker->registers[index].columns, "register %u is read before it is set", index);
    return ORK_OK;
}

static ork_status need_operand(const struct rows_checker *checker, unsigned index, unsigned need,
                               size_t columns) {
    TRY(need_set(checker, index));
    const struct register_state *operand = &checker->registers[index];
    REQUIRE(need & 1u << operand->type, "register %u holds the wrong type (%u) for its use", index,
            operand->type);
    REQUIRE(operand->columns == columns, "register %u has %zu columns, but must have %zu", index,
            operand->columns, columns);
    return ORK_OK;
}

/* Two instructions that wrote one view could write one byte from two threads. */
static ork_status need_destination(struct rows_checker *checker, unsigned index, unsigned need, size_t height,
                                   size_t columns) {
    TRY(host_need_matrix(checker->call, index, need | NEED_WRITTEN, height, columns));
    REQUIRE(!(checker->stored >> index & 1), "view %u is written twice", index);
    checker->stored |= (uint64_t)1 << index;
    return ORK_OK;
}

static ork_status check_store(struct rows_checker *checker, const struct row_instruction *in) {
    TRY(need_set(checker, in->a));
    struct register_state source = checker->registers[in->a];
    unsigned need = need_kind_of(source.type);
    size_t height = checker->rows;
    if (in->op == ROW_STORE_AT) {
        TRY(host_need_view(checker->call, in->view[1], NEED_I32));
        TRY(host_need_view(checker->call, in->view[0], need | NEED_WRITTEN | NEED_DENSE));
        height = checker->call->views[in->view[0]].height;
        REQUIRE(!in->ring_positions || checker->rows <= height, "%zu rows would overlap in a ring of %zu",
                checker->rows, height);
    } else if (in->op == ROW_STORE_NIBBLES) {
        TRY(need_operand(checker, in->a, NEED_INTEGER, source.columns));
        height *= 2;
    }
    return need_destination(checker, in->view[0], need, height, source.columns);
}

static unsigned need_loadable(const struct row_instruction *in) {
    return type_is_float(in->type) ? NEED_ANY : NEED_INTEGER;
}

static ork_status check_load(const struct rows_checker *checker, const struct row_instruction *in,
                             size_t columns) {
    const struct resolved_call *call = checker->call;
    size_t height = checker->rows;
    if (in->broadcast) {
        REQUIRE(in->rank < ORK_MAX_RANK && !(in->broadcast >> in->rank), "rank %u cannot have broadcast %#x",
                in->rank, in->broadcast);
        size_t rows = 1;
        height = 1;
        for (unsigned axis = 0; axis < in->rank; axis++) {
            rows = times(rows, size_of(call, in->shape[axis]));
            if (!(in->broadcast >> axis & 1)) height = times(height, size_of(call, in->shape[axis]));
        }
        REQUIRE(rows == checker->rows, "its shape has %zu rows, but the program has %zu", rows,
                checker->rows);
    }
    TRY(host_need_view(call, in->view[0], need_loadable(in)));
    /* One column at these dims is not enough: between the corners it could be neither 1 nor `columns`. */
    bool fills = host_size_at(call->stored_views[in->view[0]].columns, checker->limit) == 1;
    return host_need_matrix(call, in->view[0], NEED_ANY, height, fills ? 1 : columns);
}

static ork_status check_gather(const struct rows_checker *checker, const struct row_instruction *in,
                               size_t columns) {
    const struct resolved_call *call = checker->call;
    TRY(host_need_view(call, in->view[0], need_loadable(in)));
    TRY(host_need_matrix(call, in->view[0], NEED_ANY, call->views[in->view[0]].height, columns));
    return host_need_elements(call, in->view[1], NEED_I32, checker->rows);
}

static ork_status check_sum(const struct rows_checker *checker, const struct row_instruction *in,
                            size_t columns) {
    const struct resolved_call *call = checker->call;
    bool nibbles = in->flags & ROW_NIBBLES;
    bool may_be_float = !nibbles && in->view[1] == NO_VIEW;
    unsigned need = NEED_I32 | 1u << ORK_I16 | (may_be_float ? NEED_F32 : 0) | MAY_HAVE_PLANES;
    TRY(host_need_matrix(call, in->view[0], need, checker->rows * (nibbles ? 2 : 1), columns));
    REQUIRE(in->count, "a group has no planes");
    REQUIRE(type_is_float(in->type) || (in->type == ORK_I32 && in->view[2] == NO_VIEW),
            "an integer sum must be an i32, with no scale");
    size_t groups = pieces(call->views[in->view[0]].planes, in->count);
    TRY(host_need_matrix(call, in->view[1], NEED_I32 | MAY_BE_ABSENT, groups, columns));
    return host_need_matrix(call, in->view[2], NEED_F32 | MAY_BE_ABSENT, groups, columns);
}

static ork_status check_norm(const struct resolved_call *call, const struct row_instruction *in,
                             size_t columns) {
    size_t length = in->count ? in->count : columns;
    REQUIRE(columns % length == 0, "%zu columns are not runs of %zu", columns, length);
    unsigned need = NEED_FLOAT | MAY_BE_ABSENT;
    if (in->op != ROW_L2NORM) TRY(host_need_elements(call, in->view[0], need, length));
    if (in->op == ROW_LAYERNORM) TRY(host_need_elements(call, in->view[1], need, length));
    return ORK_OK;
}

static ork_status check_position(const struct resolved_call *call, const struct row_instruction *in) {
    REQUIRE(in->period.factor, "its period is 0");
    return host_need_view(call, in->view[0], NEED_I32);
}

static ork_status check_rope(const struct resolved_call *call, const struct row_instruction *in,
                             size_t columns) {
    uint32_t turned = in->turned ? in->turned : in->count;
    REQUIRE(in->count && turned % 2 == 0 && columns % in->count == 0, "%zu columns are not even heads of %u",
            columns, in->count);
    REQUIRE(turned <= in->count, "it turns %u columns of a head of %u", turned, in->count);
    TRY(host_need_elements(call, in->view[1], NEED_F32, turned / 2));
    return check_position(call, in);
}

static ork_status check_softmax(const struct resolved_call *call, const struct row_instruction *in) {
    if (in->view[0] != NO_VIEW) return check_position(call, in);
    REQUIRE(!in->sliding.size || in->period.factor, "its period is 0");
    return ORK_OK;
}

static ork_status check_hadamard(const struct resolved_call *call, const struct row_instruction *in,
                                 size_t columns) {
    for (int dim = 0; dim < BLOB_MAX_DIMS; dim++) REQUIRE(!in->columns.power[dim], "its columns vary");
    REQUIRE(in->count >= SLOTS && in->count <= columns && !(in->count & (in->count - 1)),
            "a run of %u is not a power of two from %d to %zu", in->count, SLOTS, columns);
    return host_need_elements(call, in->view[0], NEED_FLOAT, pieces(columns, in->count) * in->count);
}

/* Of an op that takes floats and gives floats. */
static ork_status need_floats(const struct rows_checker *checker, const struct row_instruction *in,
                              size_t columns) {
    TRY(need_operand(checker, in->a, NEED_FLOAT, columns));
    REQUIRE(type_is_float(in->type), "its result must be a float");
    return row_op_infos[in->op].registers == 2 ? need_operand(checker, in->b, NEED_FLOAT, columns) : ORK_OK;
}

/* Of an op whose operands are `a` and `b`, and whose result has a type among `result`. */
static ork_status need_types(const struct rows_checker *checker, const struct row_instruction *in, unsigned a,
                             unsigned b, unsigned result) {
    size_t columns = size_of(checker->call, in->columns);
    REQUIRE(result & 1u << in->type, "its result cannot have type %u", in->type);
    TRY(need_operand(checker, in->a, a, columns));
    return row_op_infos[in->op].registers == 2 ? need_operand(checker, in->b, b, columns) : ORK_OK;
}

static ork_status check_comparison(const struct rows_checker *checker, const struct row_instruction *in) {
    TRY(need_set(checker, in->a));
    return need_types(checker, in, NEED_ANY, need_kind_of(checker->registers[in->a].type), 1u << ORK_BOOL);
}

static ork_status check_operation(struct rows_checker *checker, const struct row_instruction *in,
                                  size_t columns) {
    unsigned same = 1u << in->type;
    unsigned alike = type_is_float(in->type) ? NEED_FLOAT : same;
    switch ((enum row_op)in->op) {
        ROW_ARITHMETIC_OPS(ROW_OP_CASE) break;
        ROW_INTEGER_OPS(ROW_OP_CASE) return need_types(checker, in, same, same, NEED_INTEGER);
    case ROW_COMPARE: return check_comparison(checker, in);
    case ROW_KEEP: return need_types(checker, in, same, NEED_INTEGER, NEED_ANY);
    case ROW_EITHER: return need_types(checker, in, alike, alike, NEED_ANY);
    case ROW_QUANTISE_ZERO: return need_types(checker, in, NEED_FLOAT, 0, 1u << ORK_I8);
    case ROW_DEQUANTISE: return need_types(checker, in, 1u << ORK_I8, 0, NEED_FLOAT);
    case ROW_LOAD: return check_load(checker, in, columns);
    case ROW_CONSTANT: return ORK_OK;
    case ROW_ARANGE:
        REQUIRE(in->type == ORK_I32, "its result must be an i32");
        return host_need_view(checker->call, in->view[0], NEED_I32);
    case ROW_GATHER: return check_gather(checker, in, columns);
    case ROW_SUM: return check_sum(checker, in, columns);
    case ROW_STORE:
    case ROW_STORE_AT:
    case ROW_STORE_NIBBLES: return check_store(checker, in);
    case ROW_CAST: return need_operand(checker, in->a, NEED_ANY, columns);
    case ROW_QUANTISE: return need_operand(checker, in->a, NEED_FLOAT, columns);
    case ROW_QUANTISE_ROW:
        TRY(need_operand(checker, in->a, NEED_FLOAT, columns));
        REQUIRE(in->count, "it quantises to 0 levels");
        return need_destination(checker, in->view[0], NEED_F32, checker->rows, 1);
    case ROW_NARROW_ROW:
        TRY(need_floats(checker, in, columns));
        return need_destination(checker, in->view[0], NEED_F32, checker->rows, 1);
    case ROW_RMSNORM:
    case ROW_LAYERNORM:
    case ROW_L2NORM: TRY(need_floats(checker, in, columns)); return check_norm(checker->call, in, columns);
    case ROW_SOFTMAX: TRY(need_floats(checker, in, columns)); return check_softmax(checker->call, in);
    case ROW_HADAMARD:
        TRY(need_floats(checker, in, columns));
        return check_hadamard(checker->call, in, columns);
    case ROW_ROPE: TRY(need_floats(checker, in, columns)); return check_rope(checker->call, in, columns);
    }
    return need_floats(checker, in, columns);
}

static ork_status check_instruction(struct rows_checker *checker, const struct row_instruction *in,
                                    size_t *widest) {
    REQUIRE(in->op > 0 && in->op < ROW_OP_END, "unknown operation %u", in->op);
    REQUIRE(in->type < TYPE_COUNT, "unknown type %u", in->type);
    REQUIRE(!(in->flags & ~(ROW_NIBBLES | ROW_ADJACENT_PAIRS | ROW_TRANSPOSED)), "unknown flags %#x",
            in->flags);
    /* A store sets no register, and has no columns. */
    if (is_store(in->op)) return check_store(checker, in);
    size_t columns = size_of(checker->call, in->columns);
    REQUIRE(in->result < checker->register_count, "unknown register %u", in->result);
    REQUIRE(columns && columns <= checker->widest_result, "a register cannot have %zu columns here", columns);
    TRY(check_operation(checker, in, columns));
    checker->registers[in->result] = (struct register_state){columns, in->type};
    *widest = larger(*widest, columns);
    return ORK_OK;
}

ork_status host_rows_check(const struct resolved_call *call, const uint32_t limit[BLOB_MAX_DIMS],
                           size_t *scratch) {
    const struct host_rows *rows = call->arguments;
    struct rows_checker checker = {.call = call,
                                   .limit = limit,
                                   .rows = size_of(call, rows->rows),
                                   .register_count = rows->register_count};
    REQUIRE(checker.rows, "it has no rows");
    REQUIRE(rows->register_count <= ROW_MAX_REGISTERS, "it has %u registers; the limit is %d",
            rows->register_count, ROW_MAX_REGISTERS);
    REQUIRE(rows->instruction_count <= ROW_MAX_INSTRUCTIONS &&
                rows->instruction_count * sizeof(struct row_instruction) <=
                    call->header->argument_bytes - sizeof *rows,
            "it cannot have %u instructions", rows->instruction_count);
    uint64_t written = 0;
    for (size_t i = 0; i < call->header->view_count; i++) {
        if (!is_written(call, i)) continue;
        written |= (uint64_t)1 << i;
        checker.widest_result = larger(checker.widest_result, call->views[i].columns);
    }
    size_t widest = 0;
    for (unsigned i = 0; i < rows->instruction_count; i++)
        REQUIRE(check_instruction(&checker, &instructions_of(rows)[i], &widest) == ORK_OK,
                "instruction %u: %s", i, ork_error_message());
    REQUIRE(checker.stored, "it stores nothing");
    REQUIRE(checker.stored == written, "a view is marked as written, but is not");
    *scratch = host_rows_scratch(rows, widest);
    return ORK_OK;
}
