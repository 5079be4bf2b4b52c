#include "runtime/host/rows_pass.h"

#include "runtime/host/loops.h"

INLINE size_t rows_of(const struct row_tile *tile) {
    return smaller(tile->program->tile_rows, tile->program->rows - tile->row);
}

/* Fields that an operation does not use have not been checked, so any index gives some register or view. */
INLINE struct block register_block(const struct row_tile *tile, size_t index) {
    const struct row_program *program = tile->program;
    size_t first = smaller(index, program->register_count - 1) * program->tile_rows * program->stride;
    return (struct block){tile->registers + first, rows_of(tile), tile->columns, program->stride};
}

INLINE const struct resolved_view *view_of(const struct row_tile *tile, const struct row_instruction *in,
                                           int index) {
    return &tile->program->call->views[in->view[index] % HOST_MAX_VIEWS];
}

struct tile_step host_row_step(const struct row_tile *tile, int instruction) {
    const struct row_program *program = tile->program;
    const struct row_instruction *in = &program->instructions[instruction];
    size_t register_slots = program->register_count * program->tile_rows * program->stride;
    return (struct tile_step){.instruction = in,
                              .view = {view_of(tile, in, 0), view_of(tile, in, 1), view_of(tile, in, 2)},
                              .call = program->call,
                              .row = tile->row,
                              .column = tile->column,
                              .result = register_block(tile, in->result),
                              .a = register_block(tile, in->a),
                              .b = register_block(tile, in->b),
                              .position = program->decoded[instruction].position,
                              .from_float = program->decoded[instruction].from_float,
                              .spare =
                                  needs_whole_rows(in->op) ? tile->registers + register_slots : tile->scratch,
                              .overflow = program->overflow};
}

static void interpret_tiles(const struct row_tile *tile, int instruction) {
    const struct row_program *program = tile->program;
    size_t width =
        needs_whole_rows(program->instructions[instruction].op) ? tile->columns : program->tile_columns;
    struct row_tile part = *tile;
    for (size_t done = 0; done < tile->columns; done += width) {
        part.column = tile->column + done;
        part.columns = smaller(width, tile->columns - done);
        part.registers = tile->registers + done;
        struct tile_step step = host_row_step(&part, instruction);
        host_row_interpret(&step);
    }
}

INLINE void interpret(const struct row_tile *tile, int instruction) {
    if (instruction != NO_INSTRUCTION) interpret_tiles(tile, instruction);
}

/* So many rows, each as one piece of memory. */
static bool holds_rows(struct view_band band, size_t rows, size_t columns) {
    return band.atom_bytes == ATOM_BYTES && band.rows >= rows && band.columns >= columns;
}

/* What a load gives: in its view if that holds just those floats, and otherwise in its register. */
static struct block loaded(const struct row_tile *tile, int load) {
    const struct row_instruction *in = &tile->program->instructions[load];
    const struct resolved_view *view = view_of(tile, in, 0);
    struct block block = register_block(tile, in->result);
    bool repeats = view->height == 1;
    if (view->type == ORK_F32 && in->type == ORK_F32 && view->columns > 1 && (repeats || !in->broadcast)) {
        struct view_band band = host_view_band(view, repeats ? 0 : tile->row, tile->column);
        if (holds_rows(band, repeats ? 1 : block.rows, block.columns))
            return (struct block){(slot *)band.memory, block.rows, block.columns,
                                  repeats ? 0 : band.row_bytes / sizeof(slot)};
    }
    interpret(tile, load);
    return block;
}

/* A factor for each row, from a constant or a load of one column; ones for NO_INSTRUCTION. */
static void read_factors(const struct row_tile *tile, int load, float factors[MAX_TILE_ROWS]) {
    size_t rows = rows_of(tile);
    const struct row_instruction *in = load == NO_INSTRUCTION ? NULL : &tile->program->instructions[load];
    if (!in || (in->op == ROW_CONSTANT && in->type == ORK_F32)) {
        for (size_t row = 0; row < rows; row++) factors[row] = in ? in->value : 1;
        return;
    }
    const struct resolved_view *view = view_of(tile, in, 0);
    struct block from = register_block(tile, in->result);
    if (in->op == ROW_LOAD && in->type == ORK_F32 && view->type == ORK_F32 && !view->panel_rows &&
        !in->broadcast) {
        from = (struct block){(slot *)view->base + tile->row, rows, 1, 1};
    } else {
        struct row_tile first_column = *tile;
        first_column.columns = 1;
        interpret(&first_column, load);
    }
    for (size_t row = 0; row < rows; row++) factors[row] = block_row(from, row)->real;
}

/* Where a loop puts its result. */
struct loop_target {
    struct sink sink;
    struct sink_strips strips;
};

/* Queries go to the NPU in a strip for each key head, so RoPE can write those. The others need one strip. */
static struct sink_strips strips_for(const struct row_tile *tile, const struct row_pass *pass,
                                     const struct resolved_view *view) {
    size_t columns = strip_columns_of(view);
    if (pass->loop != LOOP_ROPE || !columns || view->row_atoms % view->strip_atoms ||
        view->columns % columns || columns % tile->program->instructions[pass->main].count)
        return (struct sink_strips){tile->columns, 0};
    return (struct sink_strips){columns,
                                view->strip_atoms * view->padded_batches * view->padded_rows * ATOM_BYTES};
}

/* Points the target at the view that the pass stores to, if a loop can write that where it lies. */
static bool aim_at_view(const struct row_tile *tile, const struct row_pass *pass,
                        struct loop_target *target) {
    if (pass->store == NO_INSTRUCTION) return false;
    const struct row_program *program = tile->program;
    const struct row_instruction *store = &program->instructions[pass->store];
    const struct resolved_view *view = view_of(tile, store, 0);
    if (view->type != ORK_F32 && view->type != ORK_F16) return false;
    size_t row = tile->row;
    if (store->op == ROW_STORE_AT)
        row = (row + (size_t)program->decoded[pass->store].position) % view->height;
    struct sink_strips strips = strips_for(tile, pass, view);
    struct view_band band = host_view_band(view, row, tile->column);
    if (!holds_rows(band, rows_of(tile), strips.columns)) return false;

    enum sink_kind kind = target->sink.kind;
    if (pass->cast != NO_INSTRUCTION && program->instructions[pass->cast].type == ORK_F16)
        kind = SINK_ROUNDED;
    if (view->type == ORK_F16) kind = SINK_F16;
    *target = (struct loop_target){{band.memory, band.row_bytes, kind}, strips};
    return true;
}

/* The register that a multiplication reads beside the result of instruction `known`. */
static struct block other_operand(const struct row_tile *tile, int multiply, int known) {
    const struct row_instruction *code = tile->program->instructions;
    return register_block(tile, code[multiply].a == code[known].result ? code[multiply].b : code[multiply].a);
}

static struct tile_step main_step(const struct row_tile *tile, const struct row_pass *pass) {
    struct tile_step step = host_row_step(tile, pass->main);
    if (pass->load == NO_INSTRUCTION || pass->loop == LOOP_DEQUANTISE || pass->loop == LOOP_SCALE)
        return step;
    bool is_a = step.instruction->a == tile->program->instructions[pass->load].result;
    *(is_a ? &step.a : &step.b) = loaded(tile, pass->load);
    return step;
}

static bool run_loop(const struct row_tile *tile, const struct row_pass *pass,
                     const struct loop_target *target) {
    struct sink to = target->sink;
    struct tile_step step = main_step(tile, pass);
    float factors[MAX_TILE_ROWS];
    switch (pass->loop) {
    case LOOP_NONE: return false;
    case LOOP_DEQUANTISE:
        read_factors(tile, pass->load, factors);
        return host_loop_dequantise(to, &step, factors);
    case LOOP_SCALE:
        read_factors(tile, pass->load, factors);
        host_loop_scale(to, other_operand(tile, pass->main, pass->load), factors);
        break;
    case LOOP_CONVERT:
        read_factors(tile, NO_INSTRUCTION, factors);
        host_loop_scale(to, step.a, factors);
        break;
    case LOOP_COMBINE: host_loop_combine(to, &step); break;
    case LOOP_ACTIVATE: {
        struct block gate = {0};
        if (pass->multiply != NO_INSTRUCTION) gate = other_operand(tile, pass->multiply, pass->main);
        host_loop_activate(to, &step, gate);
        break;
    }
    case LOOP_NORM: return host_loop_norm(to, &step);
    case LOOP_ROPE: return host_loop_rope(to, target->strips, &step);
    case LOOP_SOFTMAX: host_loop_softmax(to, &step); break;
    case LOOP_HADAMARD: host_row_hadamard(&step); break;
    case LOOP_QUANTISE: {
        struct tile_step store = host_row_step(tile, pass->store);
        return host_loop_quantise(&step, &store);
    }
    }
    return true;
}

void host_row_pass(const struct row_tile *tile, const struct row_pass *pass) {
    int last = pass->multiply != NO_INSTRUCTION ? pass->multiply : pass->main;
    const struct row_instruction *in = &tile->program->instructions[last];
    enum sink_kind kind = in->type == ORK_F16 ? SINK_ROUNDED : SINK_F32;
    struct loop_target to = {sink_of(register_block(tile, in->result), kind), {tile->columns, 0}};
    bool stores = pass->loop == LOOP_QUANTISE || aim_at_view(tile, pass, &to);
    if (pass->loop != LOOP_NONE && tile->columns % LINE_SLOTS == 0 && run_loop(tile, pass, &to)) {
        if (stores) return;
    } else {
        interpret(tile, pass->load);
        interpret(tile, pass->main);
        interpret(tile, pass->multiply);
    }
    interpret(tile, pass->cast);
    interpret(tile, pass->store);
}
