#include "passes/schedule/fuse/join_rows.h"

/* Well inside the format's limits, with few enough rows in flight to stay in the cache. */
enum { MOST_NODES = 64, MOST_REGISTERS = 8, MOST_VIEWS = 48 };

bool is_plain_load(const struct row_node *node) {
    const struct row_instruction *instruction = &node->instruction;
    return instruction->op == ROW_LOAD && !instruction->broadcast &&
           size_equal(instruction->columns, node->views[0].columns);
}

static bool same_view(struct view a, struct view b) {
    return a.tensor == b.tensor && size_equal(a.columns, b.columns);
}

/* The first node that writes `tensor`, or with `any_use` that uses it at all. */
static const struct row_node *find_user(const row_program *program, const struct tensor *tensor,
                                        bool any_use) {
    VEC_EACH (node, program)
        for (int i = 0; i < ROW_VIEWS; i++)
            if (node->views[i].tensor == tensor && (any_use || row_node_writes(node, i))) return node;
    return NULL;
}

bool row_program_writes(const row_program *program, const struct tensor *tensor) {
    return find_user(program, tensor, false) != NULL;
}

static bool loads_what_is_stored(const struct row_node *load, const struct row_node *store) {
    return is_plain_load(load) && store->instruction.op == ROW_STORE &&
           same_view(store->views[0], load->views[0]);
}

/* `second` may take from `first` only the very row that `first` has just stored. */
static bool can_follow(const row_program *first, const row_program *second) {
    VEC_EACH (node, second) {
        for (int i = 0; i < ROW_VIEWS; i++) {
            if (!node->views[i].tensor) continue;
            const struct row_node *other = find_user(first, node->views[i].tensor, row_node_writes(node, i));
            if (other && !loads_what_is_stored(node, other)) return false;
        }
    }
    return true;
}

/* The node of `joined` that gives what a plain load would, added if need be. */
static const struct row_node *append_load(struct pool *pool, row_program *joined,
                                          const struct row_node *load) {
    ork_type type = load->instruction.type;
    const struct row_node *store = find_user(joined, load->views[0].tensor, false);
    if (store) {
        if (store->a->instruction.type == type) return store->a;
        struct row_node cast = {
            .instruction = {.op = ROW_CAST, .type = type, .columns = load->instruction.columns},
            .a = store->a};
        return row_program_add(pool, joined, cast);
    }
    VEC_EACH (node, joined)
        if (is_plain_load(node) && same_view(node->views[0], load->views[0]) &&
            node->instruction.type == type)
            return node;
    return row_program_add(pool, joined, *load);
}

static bool within_limits(const row_program *program) {
    int views = 0;
    VEC_EACH (node, program)
        for (int i = 0; i < ROW_VIEWS; i++) views += node->views[i].tensor != NULL;
    return program->count <= MOST_NODES && views <= MOST_VIEWS &&
           row_program_registers(program).count <= MOST_REGISTERS;
}

bool join_row_programs(struct pool *pool, row_program *first, const row_program *second) {
    if (!can_follow(first, second)) return false;

    size_t own_count = first->count;
    const struct row_node *replacements[ROW_MAX_INSTRUCTIONS] = {0};
    VEC_EACH (node, second) {
        struct row_node copy = *node;
        if (node->a) copy.a = replacements[node->a->index];
        if (node->b) copy.b = replacements[node->b->index];
        replacements[node->index] =
            is_plain_load(node) ? append_load(pool, first, node) : row_program_add(pool, first, copy);
    }
    if (within_limits(first)) return true;
    first->count = own_count;
    return false;
}
