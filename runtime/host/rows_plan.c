#include "runtime/host/rows_plan.h"

enum { MANY_USERS = -2 };

struct row_planner {
    const struct row_instruction *code;
    const bool *fills;
    int count;
    struct row_value {
        int16_t a, b; /* The instructions that set its operands. */
        int16_t user; /* NO_INSTRUCTION, the only one, or MANY_USERS. */
        bool taken, masked;
    } values[ROW_MAX_INSTRUCTIONS];
};

static void add_use(struct row_planner *planner, int value, int user) {
    if (value == NO_INSTRUCTION) return;
    planner->values[value].user = planner->values[value].user == NO_INSTRUCTION ? user : MANY_USERS;
}

static void find_users(struct row_planner *planner) {
    int16_t setters[UINT8_MAX + 1]; /* A valid program reads no register before it is set. */
    for (int i = 0; i < planner->count; i++) {
        const struct row_instruction *in = &planner->code[i];
        const struct row_op_info *info = &row_op_infos[in->op];
        struct row_value *value = &planner->values[i];
        *value = (struct row_value){.a = NO_INSTRUCTION, .b = NO_INSTRUCTION, .user = NO_INSTRUCTION};
        if (info->registers >= 1) value->a = setters[in->a];
        if (info->registers == 2) value->b = setters[in->b];
        add_use(planner, value->a, i);
        add_use(planner, value->b, i);
        if (!(info->traits & ROW_STORES)) setters[in->result] = i;
    }
}

static bool is_op(const struct row_planner *planner, int index, enum row_op op) {
    return index >= 0 && index < planner->count && planner->code[index].op == op;
}

static bool gives_f32_or_f16(const struct row_instruction *in) {
    return in->type == ORK_F32 || in->type == ORK_F16;
}

/* Marks what only the last causal softmax needs, and returns that. */
static int find_masked(struct row_planner *planner) {
    int softmax = NO_INSTRUCTION;
    for (int i = planner->count - 1; i >= 0; i--) {
        const struct row_instruction *in = &planner->code[i];
        int user = planner->values[i].user;
        if (softmax == NO_INSTRUCTION && in->op == ROW_SOFTMAX && in->view[0] != NO_VIEW) softmax = i;
        if (user < 0 || row_op_infos[in->op].traits & ROW_TWO_PASSES || !gives_f32_or_f16(in)) continue;
        planner->values[i].masked = user == softmax || planner->values[user].masked;
    }
    return softmax;
}

static bool feeds(const struct row_planner *planner, int index, int user) {
    return index >= 0 && index < planner->count && planner->values[index].user == user;
}

/* Instruction `index` has one value for a whole row, and only the multiplication after it uses that. */
static bool is_row_factor(const struct row_planner *planner, int index) {
    if (!feeds(planner, index, index + 1) || !is_op(planner, index + 1, ROW_MULTIPLY)) return false;
    return gives_f32_or_f16(&planner->code[index + 1]) &&
           (is_op(planner, index, ROW_CONSTANT) || planner->fills[index]);
}

static enum row_loop loop_of(const struct row_planner *planner, int index) {
    const struct row_instruction *in = &planner->code[index];
    if (in->op == ROW_QUANTISE_ROW) {
        int user = planner->values[index].user;
        bool stored = is_op(planner, user, ROW_STORE) || is_op(planner, user, ROW_STORE_NIBBLES);
        return in->type == ORK_I8 && stored ? LOOP_QUANTISE : LOOP_NONE;
    }
    if (!gives_f32_or_f16(in)) return LOOP_NONE;
    switch (in->op) {
    case ROW_SUM: return LOOP_DEQUANTISE;
    case ROW_MULTIPLY: return is_row_factor(planner, index - 1) ? LOOP_SCALE : LOOP_COMBINE;
    case ROW_ADD: return LOOP_COMBINE;
    case ROW_CAST:
        return gives_f32_or_f16(&planner->code[planner->values[index].a]) ? LOOP_CONVERT : LOOP_NONE;
    case ROW_SILU:
    case ROW_GELU_TANH: return LOOP_ACTIVATE;
    case ROW_RMSNORM:
    case ROW_LAYERNORM:
    case ROW_L2NORM: return LOOP_NORM;
    case ROW_ROPE: return LOOP_ROPE;
    case ROW_SOFTMAX: return LOOP_SOFTMAX;
    case ROW_HADAMARD: return in->type == ORK_F32 ? LOOP_HADAMARD : LOOP_NONE;
    default: return LOOP_NONE;
    }
}

/* An activation can wait for the multiplication that is its only user, if nothing touches its operand's
 * register meanwhile. That is sure if it works in place. */
static bool is_gate(const struct row_planner *planner, int activation, int multiply) {
    const struct row_instruction *in = &planner->code[activation];
    return loop_of(planner, activation) == LOOP_ACTIVATE && feeds(planner, activation, multiply) &&
           (in->result == in->a || activation + 1 == multiply);
}

static struct row_pass pass_of(enum row_loop loop, int index) {
    return (struct row_pass){loop,           NO_INSTRUCTION, index, NO_INSTRUCTION,
                             NO_INSTRUCTION, NO_INSTRUCTION, false};
}

/* The pass that computes instruction `last`, with what it can take on from before that. */
static struct row_pass pass_ending_at(const struct row_planner *planner, int last) {
    struct row_pass pass = pass_of(loop_of(planner, last), last);
    pass.masked = planner->values[last].masked;
    const struct row_value *value = &planner->values[last];
    int earlier = NO_INSTRUCTION;
    if (pass.loop == LOOP_SCALE) {
        pass.load = last - 1;
        if (is_op(planner, last - 2, ROW_SUM) && feeds(planner, last - 2, last) &&
            planner->code[last - 2].type == ORK_F32)
            earlier = last - 2;
    } else if (pass.loop == LOOP_COMBINE && is_op(planner, last, ROW_MULTIPLY)) {
        if (is_gate(planner, value->b, last)) earlier = value->b;
        if (is_gate(planner, value->a, last)) earlier = value->a;
    }
    if (earlier != NO_INSTRUCTION) {
        pass.loop = loop_of(planner, earlier);
        pass.main = earlier;
        pass.multiply = last;
    } else if (pass.loop != LOOP_NONE && is_op(planner, last - 1, ROW_LOAD) &&
               feeds(planner, last - 1, last)) {
        pass.load = last - 1;
    }
    return pass;
}

static bool takes_stores(enum row_loop loop) {
    return loop != LOOP_NONE && loop != LOOP_HADAMARD;
}

/* The store that is the only user of instruction `index`, if that one's loop can take it on. No program reads
 * a view that it writes, so a store may come early. */
static int store_of(const struct row_planner *planner, int index) {
    int user = planner->values[index].user;
    if (user < 0 || !(row_op_infos[planner->code[user].op].traits & ROW_STORES)) return NO_INSTRUCTION;
    return takes_stores(loop_of(planner, index)) ? user : NO_INSTRUCTION;
}

/* The same for a cast on the way to a store. It may come early if it works in place. */
static int cast_of(const struct row_planner *planner, int index) {
    int user = planner->values[index].user;
    enum row_loop loop = loop_of(planner, index);
    if (user < 0 || !takes_stores(loop) || loop == LOOP_CONVERT || loop_of(planner, user) != LOOP_CONVERT)
        return NO_INSTRUCTION;
    bool may_move = planner->code[user].result == planner->code[user].a || user == index + 1;
    return may_move && store_of(planner, user) != NO_INSTRUCTION ? user : NO_INSTRUCTION;
}

/* An earlier pass takes this store or cast on. */
static bool is_hoisted(const struct row_planner *planner, int index) {
    int operand = planner->values[index].a;
    return operand != NO_INSTRUCTION &&
           (store_of(planner, operand) == index || cast_of(planner, operand) == index);
}

void host_rows_plan(const struct row_instruction *code, const bool *fills, size_t count,
                    struct row_plan *plan) {
    struct row_planner planner; /* Too large to zero for every step. */
    planner.code = code;
    planner.fills = fills;
    planner.count = (int)count;
    find_users(&planner);
    plan->softmax = find_masked(&planner);

    /* Backwards, since a pass runs in the place of its last instruction before any cast and store. */
    size_t first = count;
    for (int i = planner.count - 1; i >= 0; i--) {
        if (planner.values[i].taken || is_hoisted(&planner, i)) continue;
        struct row_pass *pass = &plan->passes[--first];
        *pass = pass_ending_at(&planner, i);
        pass->cast = cast_of(&planner, i);
        pass->store = store_of(&planner, pass->cast != NO_INSTRUCTION ? pass->cast : i);
        planner.values[pass->main].taken = true;
        if (pass->load != NO_INSTRUCTION) planner.values[pass->load].taken = true;
    }
    plan->count = count - first;
    for (size_t i = 0; i < plan->count; i++) plan->passes[i] = plan->passes[first + i];
}
