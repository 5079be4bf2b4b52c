/* Cuts a ROUTINE_ROWS program's work into tiles, and runs its loads and stores. */
#include "runtime/host/rows.h"

enum {
    MAX_TILE_COLUMNS = 512,   /* So that a tile of long rows still has LINE_ROWS of them. */
    MAX_TILE_ROWS = 64,       /* So that short rows still make enough tiles to share among threads. */
    HEAVY_OP_COST = 4,        /* In additions, roughly; it only decides how many threads to wake. */
    NIBBLE_PLANE_COST = 3,    /* Two reads and an addition for each element of a plane. */
    LINE_ROWS = 4,            /* A panel's rows that share a cache line. */
    PANEL_TILE_ROWS = 16,     /* Four lines together, since a panel's next atom may be a page away. */
    MAX_BLOCKED_ROW = 1 << 14 /* Longer whole rows go one at a time. */
};

/* What is known of an instruction once the dims and the inputs are. */
struct decoded_instruction {
    size_t columns;
    int32_t position;
    bool from_float; /* Of register a. */
};

struct row_program {
    const struct resolved_call *call;
    const struct row_instruction *instructions;
    size_t count, rows, widest, register_count;
    size_t tile_rows, tile_columns, column_tiles;
    size_t stride; /* Between a register's rows. */
    size_t cost;
    bool whole_rows, panelled, one_thread;
    _Atomic int64_t *overflow;
    struct decoded_instruction decoded[ROW_MAX_INSTRUCTIONS];
};

/* Instructions `first` to `end`, for the tile_rows rows from `row`. */
struct instruction_span {
    const struct row_program *program;
    size_t first, end, row;
    slot *registers; /* Whole rows if the program needs them; otherwise one tile. */
};

static bool has_whole_row_operation(const struct host_rows *rows) {
    for (size_t i = 0; i < rows->instruction_count; i++)
        if (needs_whole_rows(instructions_of(rows)[i].op)) return true;
    return false;
}

/* A cache line more keeps long rows from falling into the same cache sets. */
static size_t whole_row_stride(size_t columns) {
    return round_up(columns, SLOTS) + (columns > MAX_TILE_COLUMNS ? CACHE_LINE / sizeof(slot) : 0);
}

size_t host_rows_scratch(const struct host_rows *rows, size_t columns) {
    if (!has_whole_row_operation(rows)) return TILE_SPARE_SLOTS + rows->register_count * TILE_SLOTS;
    size_t stride = whole_row_stride(columns);
    size_t each = larger(larger(TILE_SLOTS, stride), LINE_ROWS * smaller(stride, MAX_BLOCKED_ROW));
    return TILE_SPARE_SLOTS + rows->register_count * each + WHOLE_ROW_SPARE_ROWS * stride;
}

static size_t broadcast_row(const struct tile_step *step, size_t row) {
    const struct row_instruction *in = step->instruction;
    size_t source = 0;
    size_t stride = 1;
    for (int axis = in->rank - 1; axis >= 0; axis--) {
        size_t size = size_of(step->call, in->shape[axis]);
        if (!(in->broadcast >> axis & 1)) {
            source += row % size * stride;
            stride *= size;
        }
        row /= size;
    }
    return source;
}

static size_t source_row(const struct tile_step *step, size_t row) {
    if (step->view[0]->height == 1) return 0;
    if (step->instruction->op == ROW_LOAD) return broadcast_row(step, row);
    /* The ids were checked, but a hostile blob could have the NPU change them meanwhile. */
    return clamp_count(host_view_integer(step->view[1], row), step->view[0]->height - 1);
}

static void load_rows(const struct tile_step *step) {
    const struct resolved_view *view = step->view[0];
    struct block to = step->result;
    bool fills = view->columns == 1;
    size_t column = fills ? 0 : step->column;
    if (fills) to.columns = 1;
    if (step->instruction->op == ROW_LOAD && !step->instruction->broadcast)
        host_view_move(view, step->row, column, to, TO_SLOTS);
    else
        for (size_t row = 0; row < to.rows; row++)
            host_view_move(view, source_row(step, step->row + row), column,
                           one_row(block_row(to, row), to.columns), TO_SLOTS);
    for (size_t row = 0; step->result.columns > to.columns && row < to.rows; row++)
        host_slots_fill(block_row(to, row), step->result.columns, *block_row(to, row));
}

static void count_up(const struct tile_step *step) {
    for (size_t row = 0; row < step->result.rows; row++)
        for (size_t i = 0; i < step->result.columns; i++) {
            int64_t value = step->position + (int64_t)(step->column + i);
            block_row(step->result, row)[i].integer = value < INT32_MAX ? (int32_t)value : INT32_MAX;
        }
}

/* In a ring, a tile's last rows may go round to the first. */
static void store_at(const struct tile_step *step) {
    const struct resolved_view *state = step->view[0];
    size_t row = (step->row + (size_t)step->position) % state->height;
    struct block head = step->a;
    struct block rest = step->a;
    head.rows = smaller(head.rows, state->height - row);
    host_view_move(state, row, step->column, head, FROM_SLOTS);
    rest.rows -= head.rows;
    if (!rest.rows) return;
    rest.slots = block_row(step->a, head.rows);
    host_view_move(state, 0, step->column, rest, FROM_SLOTS);
}

static void store_nibbles(const struct tile_step *step) {
    struct block from = step->a;
    struct block both = {step->spare, 2 * from.rows, from.columns, round_up(from.columns, SLOTS)};
    for (size_t row = 0; row < from.rows; row++) {
        slot *values = block_row(from, row);
        slot *high = block_row(both, 2 * row);
        slot *low = high + both.stride;
        for (size_t i = 0; i < from.columns; i += SLOTS) {
            store_bits(high + i, load_bits(values + i) >> 4);
            store_bits(low + i, (load_bits(values + i) & 15) - 8);
        }
    }
    host_view_move(step->view[0], 2 * step->row, step->column, both, FROM_SLOTS);
}

static void cast_block(struct block to, struct block from, bool from_float, ork_type type) {
    if (to.stride == round_up(to.columns, SLOTS))
        host_slots_cast(to.slots, from.slots, to.rows * to.stride, from_float, type);
    else
        for (size_t row = 0; row < to.rows; row++)
            host_slots_cast(block_row(to, row), block_row(from, row), to.columns, from_float, type);
}

static void execute(const struct tile_step *step, bool from_float) {
    const struct row_instruction *in = step->instruction;
    ork_type type = ORK_F32; /* What the operation leaves in the result. */
    switch ((enum row_op)in->op) {
        ROW_ARITHMETIC_OPS(ROW_OP_CASE) {
            host_row_arithmetic(step);
            break;
        }
    case ROW_STORE: host_view_move(step->view[0], step->row, step->column, step->a, FROM_SLOTS); return;
    case ROW_STORE_AT: store_at(step); return;
    case ROW_STORE_NIBBLES: store_nibbles(step); return;
    case ROW_ARANGE: count_up(step); return;
    case ROW_CAST: cast_block(step->result, step->a, from_float, in->type); return;
    case ROW_LOAD:
    case ROW_GATHER:
        load_rows(step);
        type = step->view[0]->type;
        break;
    case ROW_CONSTANT:
        for (size_t row = 0; row < step->result.rows; row++)
            host_slots_fill(block_row(step->result, row), step->result.columns, (slot){.real = in->value});
        break;
    case ROW_SUM:
        host_row_sum(step);
        if (in->type == ORK_I32) return;
        break;
    case ROW_QUANTISE:
    case ROW_QUANTISE_ROW: host_row_quantise(step); break;
    case ROW_NARROW_ROW: host_row_narrow(step); break;
    case ROW_RMSNORM:
    case ROW_LAYERNORM:
    case ROW_L2NORM: host_row_norm(step); break;
    case ROW_SOFTMAX: host_row_softmax(step); break;
    case ROW_HADAMARD: host_row_hadamard(step); break;
    case ROW_ROPE: host_row_rope(step); break;
    }
    if (type != in->type && !(type_is_float(type) && in->type == ORK_F32))
        cast_block(step->result, step->result, type_is_float(type), in->type);
}

/* Runs the span for up to `width` columns from `column`. */
static void run_columns(const struct instruction_span *span, size_t column, size_t width, slot *spare) {
    const struct row_program *program = span->program;
    slot *registers = span->registers + (program->whole_rows ? column : 0);
    struct block block = {.rows = smaller(program->tile_rows, program->rows - span->row),
                          .stride = program->stride};
    size_t register_slots = program->tile_rows * program->stride;
    struct tile_step step = {.call = program->call,
                             .row = span->row,
                             .column = column,
                             .spare = spare,
                             .overflow = program->overflow};
    for (size_t i = span->first; i < span->end; i++) {
        const struct row_instruction *in = &program->instructions[i];
        const struct decoded_instruction *decoded = &program->decoded[i];
        if (column >= decoded->columns) continue;
        block.columns = smaller(width, decoded->columns - column);
        step.instruction = in;
        step.position = decoded->position;
        step.result = block;
        step.a = block;
        step.b = block;
        /* Fields that an operation does not use have not been checked. */
        step.result.slots = registers + smaller(in->result, program->register_count - 1) * register_slots;
        step.a.slots = registers + smaller(in->a, program->register_count - 1) * register_slots;
        step.b.slots = registers + smaller(in->b, program->register_count - 1) * register_slots;
        for (int v = 0; v < 3; v++) step.view[v] = &program->call->views[in->view[v] % HOST_MAX_VIEWS];
        execute(&step, decoded->from_float);
    }
}

/* An item of a program that needs no whole rows: any one tile. */
static void run_tile(const void *context, size_t item, slot *scratch) {
    const struct row_program *program = context;
    struct instruction_span span = {program, 0, program->count,
                                    item / program->column_tiles * program->tile_rows,
                                    scratch + TILE_SPARE_SLOTS};
    run_columns(&span, item % program->column_tiles * program->tile_columns, program->tile_columns, scratch);
}

static void run_span_tile(const void *context, size_t item, slot *scratch) {
    const struct instruction_span *span = context;
    run_columns(span, item * span->program->tile_columns, span->program->tile_columns, scratch);
}

static size_t instruction_cost(const struct row_program *program, size_t index) {
    const struct row_instruction *in = &program->instructions[index];
    size_t each = row_op_infos[in->op].traits & (ROW_TRANSCENDENTAL | ROW_TWO_PASSES) ? HEAVY_OP_COST : 1;
    if (in->op == ROW_SUM)
        each = program->call->views[in->view[0]].planes *
               (in->flags & ROW_NIBBLES ? NIBBLE_PLANE_COST : MOVE_COST);
    return program->one_thread ? 0 : times(each, program->rows * program->decoded[index].columns);
}

/* Operations on whole rows alternate with spans of the others, which go tile by tile. With a `pool`, those
 * tiles are shared out, and all threads work in the caller's registers. */
static void run_whole_rows(const struct row_program *program, size_t row, slot *scratch,
                           struct host_pool *pool) {
    struct instruction_span span = {program, 0, 0, row, scratch + TILE_SPARE_SLOTS};
    slot *spare_rows = span.registers + program->register_count * program->tile_rows * program->stride;
    for (; span.first < program->count; span.first = span.end) {
        size_t cost = 0;
        for (; span.end < program->count && !needs_whole_rows(program->instructions[span.end].op); span.end++)
            cost += instruction_cost(program, span.end);
        if (span.end == span.first) {
            span.end++;
            run_columns(&span, 0, program->widest, spare_rows);
        } else if (pool) {
            host_pool_run(pool, run_span_tile, &span, program->column_tiles, cost);
        } else {
            for (size_t tile = 0; tile < program->column_tiles; tile++) run_span_tile(&span, tile, scratch);
        }
    }
}

static void run_row_block(const void *context, size_t item, slot *scratch) {
    const struct row_program *program = context;
    run_whole_rows(program, item * program->tile_rows, scratch, NULL);
}

/* Reads each position once, and checks positions and ids. */
static ork_status read_indexes(const struct row_program *program, const struct row_instruction *in,
                               int32_t *position) {
    const struct resolved_view *views = program->call->views;
    *position = 0;
    if (in->op == ROW_ROPE || in->op == ROW_ARANGE || (in->op == ROW_SOFTMAX && in->view[0] != NO_VIEW))
        *position = host_view_integer(&views[in->view[0]], 0);
    if (in->op == ROW_STORE_AT) {
        *position = host_view_integer(&views[in->view[1]], 0);
        size_t positions = in->ring_positions ? in->ring_positions : views[in->view[0]].height;
        return host_need_index(CHECK_POSITION, *position, program->rows, positions);
    }
    for (size_t row = 0; in->op == ROW_GATHER && row < program->rows; row++)
        TRY(host_need_index(CHECK_ID, host_view_integer(&views[in->view[1]], row), 1,
                            views[in->view[0]].height));
    return ORK_OK;
}

static ork_status decode(struct row_program *program) {
    const struct resolved_call *call = program->call;
    bool holds_float[ROW_MAX_REGISTERS] = {0};
    program->widest = 0;
    program->cost = 0;
    program->panelled = false;
    program->one_thread = false;
    for (size_t i = 0; i < call->header->view_count; i++) {
        program->panelled |= call->views[i].panel_rows > 1;
        program->one_thread |= is_written(call, i) && rows_share_bytes(&call->views[i]);
    }
    for (size_t i = 0; i < program->count; i++) {
        const struct row_instruction *in = &program->instructions[i];
        struct decoded_instruction *decoded = &program->decoded[i];
        TRY(read_indexes(program, in, &decoded->position));
        decoded->columns = is_store(in->op) ? call->views[in->view[0]].columns : size_of(call, in->columns);
        decoded->from_float = in->op == ROW_CAST && holds_float[in->a];
        if (!is_store(in->op)) holds_float[in->result] = type_is_float(in->type);
        program->widest = larger(program->widest, decoded->columns);
        program->cost += instruction_cost(program, i);
    }
    return ORK_OK;
}

/* Tiles are whole atoms wide, so no two share a byte. */
static void choose_tiles(struct row_program *program) {
    size_t stride = whole_row_stride(program->widest);
    size_t rows = program->panelled && !program->whole_rows ? PANEL_TILE_ROWS : LINE_ROWS;
    while (rows < MAX_TILE_ROWS && 2 * rows * stride <= TILE_SLOTS) rows *= 2;
    if (program->whole_rows && stride > MAX_BLOCKED_ROW) rows = 1;
    program->tile_rows = smaller(rows, program->rows);
    program->tile_columns =
        smaller(TILE_SLOTS / program->tile_rows, MAX_TILE_COLUMNS) & -(size_t)ATOM_MAX_SLOTS;
    program->column_tiles = pieces(program->widest, program->tile_columns);
    program->stride = program->whole_rows ? stride : smaller(stride, program->tile_columns);
}

ork_status host_rows_run(const struct resolved_call *call, struct host_pool *pool) {
    const struct host_rows *rows = call->arguments;
    _Atomic int64_t overflow = 0;
    struct row_program program; /* Too large to zero for every step. */
    program.call = call;
    program.instructions = instructions_of(rows);
    program.count = rows->instruction_count;
    program.rows = size_of(call, rows->rows);
    program.register_count = rows->register_count;
    program.whole_rows = has_whole_row_operation(rows);
    program.overflow = &overflow;
    TRY(decode(&program));
    choose_tiles(&program);
    host_begin_writing(call);

    size_t row_blocks = pieces(program.rows, program.tile_rows);
    if (!program.whole_rows)
        host_pool_run(pool, run_tile, &program, row_blocks * program.column_tiles, program.cost);
    else if (row_blocks > 1)
        host_pool_run(pool, run_row_block, &program, row_blocks, program.cost);
    else
        run_whole_rows(&program, 0, host_pool_scratch(pool), pool);
    if (overflow)
        return ork_fail(ORK_ERROR_RANGE, "an integer product's sum, %lld, is outside i32's range of %d to %d",
                        (long long)overflow, INT32_MIN, INT32_MAX);
    return ORK_OK;
}
