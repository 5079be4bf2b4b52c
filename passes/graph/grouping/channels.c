/* A slice of channels is only an address, and so is a concatenation whose parts can be written side by side.
 * Where one cannot, the DPU copies it. The same goes for the two maps of a pair. */
#include "passes/graph/grouping/grouper.h"

/* Each part is checked against all before it. */
enum { MOST_PARTS = 4096 };

/* What writes the channels of a map. A kernel runs at the time of its node's id. */
struct writing {
    int64_t reach; /* With the channels that the chip adds, which it spoils. */
    size_t earliest, latest;
};

struct channel_planner {
    struct grouper *grouper;
    struct writing *writings; /* By node id. */
    bool *is_inner;           /* By node id: a concatenation that is only a part of another. */
    bool keeps_order;         /* Kernels are lowered in the order of their nodes. */
};

bool keeps_pixels(const struct node *node) {
    if (node->op != OP_RESHAPE) return false;
    const struct shape *from = &node->operands[OPERAND_X]->shape;
    return from->rank == MAP_RANK && node->shape.rank == MAP_RANK &&
           extent_equal(from->axes[MAP_BATCH], node->shape.axes[MAP_BATCH]) &&
           extent_equal(from->axes[MAP_CHANNELS], node->shape.axes[MAP_CHANNELS]);
}

static bool joins_channels(const struct node *node) {
    return node->op == OP_CONCAT && node->shape.rank == MAP_RANK && node->along.axis == MAP_CHANNELS;
}

struct channel_planner *begin_channels(struct grouper *grouper) {
    const struct graph *graph = grouper->compiler->graph;
    struct channel_planner *planner = POOL_NEW(&grouper->scratch, struct channel_planner);
    *planner = (struct channel_planner){.grouper = grouper,
                                        .writings =
                                            POOL_ARRAY(&grouper->scratch, struct writing, graph->nodes.count),
                                        .is_inner = POOL_ARRAY(&grouper->scratch, bool, graph->nodes.count),
                                        .keeps_order = true};
    VEC_EACH (node, &graph->nodes) {
        /* What a store's position is computed from goes first. */
        planner->keeps_order &= node->op != OP_STORE;
        for (int i = OPERAND_X; i <= OPERAND_Y && joins_channels(node); i++) {
            const struct node *operand = node->operands[i];
            planner->is_inner[operand->id] =
                joins_channels(operand) && grouper->compiler->uses[operand->id] == 1;
        }
    }
    return planner;
}

static struct map_plan *plan_of(const struct channel_planner *planner, const struct node *node) {
    return planner->grouper->plans[node->id];
}

/* The computed or joined map whose channels the node's are. */
static struct map_place source_of(const struct channel_planner *planner, const struct node *node) {
    const struct map_plan *plan = plan_of(planner, node);
    return plan && plan->role == MAP_RANGE ? plan->place : (struct map_place){.node = node};
}

static bool is_whole_atoms(const struct node *node, int64_t channels) {
    return channels % channels_in_atom(node->type) == 0;
}

static const char not_whole_atoms[] = "its channels do not part at a whole atom of 16 bytes";

static const char *plan_slice(struct channel_planner *planner, const struct node *node) {
    const struct node *whole = node->operands[OPERAND_X];
    int64_t end = node->along.start + map_channels(node);
    /* A reader takes whole atoms, and a neighbour's infinity times a weight of 0 would be NaN. */
    if (!is_whole_atoms(node, node->along.start) ||
        !(is_whole_atoms(node, end) || end == map_channels(whole)))
        return not_whole_atoms;
    struct map_place place = source_of(planner, whole);
    place.first += node->along.start;
    add_plan(planner->grouper, node, (struct map_plan){.role = MAP_RANGE, .place = place});
    return NULL;
}

static bool plan_copy(struct channel_planner *planner, const struct node *map, int64_t channels,
                      struct planned_work *copy) {
    struct spatial_request request = plain_core(map).request;
    request.shape.input.channels = channels;
    request.shape.output.channels = channels;
    request.output = request.input;
    return plan_work(planner->grouper, &request, copy);
}

/* Channels that lie together both in their own map and in a concatenation. */
struct joined_part {
    struct map_place from;
    int64_t first, channels;
    struct planned_work copy; /* For where its map cannot be written in the concatenation. */
    struct writing writing;
};

struct concatenation {
    const struct node *node;
    VEC(struct joined_part) parts;
    VEC(const struct node *) inner;
    int64_t channels; /* Of the parts so far, with their fillers. */
};

static void add_part(struct channel_planner *planner, struct concatenation *all, const struct node *node) {
    int64_t first = all->channels;
    all->channels += map_channels(node);
    /* A writer fills the rest of its last atom anyway. */
    if (node->op == OP_PAD && node->pad.is_filler) {
        VEC_PUSH(&planner->grouper->scratch, &all->inner, node);
        node = node->operands[OPERAND_X];
    }
    struct joined_part part = {
        .from = source_of(planner, node), .first = first, .channels = map_channels(node)};
    struct joined_part *last = all->parts.count ? &all->parts.items[all->parts.count - 1] : NULL;
    if (last && last->from.node == part.from.node && last->from.first + last->channels == part.from.first) {
        last->channels += part.channels;
        return;
    }
    VEC_PUSH(&planner->grouper->scratch, &all->parts, part);
}

static struct concatenation list_parts(struct channel_planner *planner, const struct node *concat) {
    struct pool *scratch = &planner->grouper->scratch;
    struct concatenation all = {.node = concat};
    VEC(const struct node *) waiting = {0};
    VEC_PUSH(scratch, &waiting, concat);
    while (waiting.count) {
        const struct node *node = waiting.items[--waiting.count];
        if (node != concat && !planner->is_inner[node->id]) {
            add_part(planner, &all, node);
            continue;
        }
        if (node != concat) VEC_PUSH(scratch, &all.inner, node);
        VEC_PUSH(scratch, &waiting, node->operands[OPERAND_Y]);
        VEC_PUSH(scratch, &waiting, node->operands[OPERAND_X]);
    }
    return all;
}

/* Whether no earlier part's added channels land on this one after it is written. */
static bool stays_unspoilt(const struct channel_planner *planner, const struct concatenation *all,
                           size_t index, struct writing writing) {
    const struct joined_part *part = &all->parts.items[index];
    for (const struct joined_part *earlier = all->parts.items; earlier < part; earlier++) {
        bool spills = earlier->first + earlier->writing.reach > part->first;
        if (spills && (!planner->keeps_order || earlier->writing.latest >= writing.earliest)) return false;
    }
    return true;
}

/* A map can be written in a concatenation or a pair if that has all of it, and it is in no other. */
static bool can_reside(const struct channel_planner *planner, const struct node *source, int64_t channels) {
    const struct map_plan *plan = plan_of(planner, source);
    return lies_in_map(plan) && plan->place.node == source && map_channels(source) == channels;
}

static bool reside(struct channel_planner *planner, const struct node *source, struct map_place place) {
    struct map_plan *plan = plan_of(planner, source);
    const struct spatial_group *group = plan->group;
    if (group && form_pools(&group->last.work->form) && !group->without_ppu.work) {
        if (!plan_copy(planner, source, map_channels(source), &plan->copy)) return false;
        struct writing *writing = &planner->writings[source->id];
        writing->reach = max_i64(writing->reach, plan->copy.work->output_reach);
    }
    plan->place = place;
    return true;
}

static bool make_resident(struct channel_planner *planner, struct concatenation *all, size_t index) {
    struct joined_part *part = &all->parts.items[index];
    const struct node *source = part->from.node;
    if (!can_reside(planner, source, part->channels) ||
        !stays_unspoilt(planner, all, index, planner->writings[source->id]) ||
        !reside(planner, source, (struct map_place){.node = all->node, .first = part->first}))
        return false;
    part->writing = planner->writings[source->id];
    return true;
}

/* Each of the two maps is written in the pair if it can be. What kernels of the group itself make is left to
 * the lowering. */
static void plan_pair(struct channel_planner *planner, const struct node *node,
                      const struct spatial_group *group) {
    int64_t side = group->last.work->input_reach;
    const struct node *maps[] = {group->first.work ? NULL : group->input,
                                 group->spread_count ? NULL : group->operand};
    for (int i = 0; i < 2; i++) {
        const struct node *source = maps[i] ? source_of(planner, maps[i]).node : NULL;
        if (!source || !can_reside(planner, source, map_channels(node))) continue;
        bool spoils_operand = i == 0 && planner->writings[source->id].reach > side;
        if (!spoils_operand) reside(planner, source, (struct map_place){node, i * side, .is_in_pair = true});
    }
}

static void add_writing(struct writing *whole, const struct joined_part *part) {
    whole->reach = max_i64(whole->reach, part->first + part->writing.reach);
    if (part->writing.earliest < whole->earliest) whole->earliest = part->writing.earliest;
    if (part->writing.latest > whole->latest) whole->latest = part->writing.latest;
}

static void join_parts(struct channel_planner *planner, struct concatenation *all) {
    const struct node *node = all->node;
    struct map_plan *plan =
        add_plan(planner->grouper, node, (struct map_plan){.role = MAP_JOINED, .place = {.node = node}});
    planner->writings[node->id].earliest = node->id;
    for (size_t i = 0; i < all->parts.count; i++) {
        struct joined_part *part = &all->parts.items[i];
        if (!make_resident(planner, all, i)) {
            part->writing = (struct writing){part->copy.work->output_reach, node->id, node->id};
            VEC_PUSH(planner->grouper->compiler->pool, &plan->copies,
                     (struct channel_copy){part->from, part->first, part->copy});
        }
        add_writing(&planner->writings[node->id], part);
    }
}

static const char *plan_concat(struct channel_planner *planner, const struct node *node) {
    struct concatenation all = list_parts(planner, node);
    bool has_map = false;
    VEC_EACH (part, &all.parts) has_map |= lies_in_map(plan_of(planner, part.from.node));
    if (!has_map) return NULL;
    if (all.parts.count > MOST_PARTS) return "it has too many parts";
    for (struct joined_part *part = all.parts.items; part < all.parts.items + all.parts.count; part++) {
        if (!is_whole_atoms(node, part->first)) return not_whole_atoms;
        if (!plan_copy(planner, node, part->channels, &part->copy)) return planner->grouper->refusal;
    }

    VEC_EACH (inner, &all.inner) add_plan(planner->grouper, inner, (struct map_plan){.role = MAP_ABSORBED});
    if (all.parts.count == 1)
        add_plan(planner->grouper, node,
                 (struct map_plan){.role = MAP_RANGE, .place = all.parts.items[0].from});
    else
        join_parts(planner, &all);
    return NULL;
}

const char *plan_channels(struct channel_planner *planner, const struct node *node) {
    const struct map_plan *plan = plan_of(planner, node);
    if (plan && plan->group) {
        const struct spatial_work *other = plan->group->without_ppu.work;
        int64_t reach = max_i64(plan->group->last.work->output_reach, other ? other->output_reach : 0);
        planner->writings[node->id] = (struct writing){reach, node->id, node->id};
        if (plan->group->last.work->reads_pair) plan_pair(planner, node, plan->group);
    }
    if (joins_channels(node)) return planner->is_inner[node->id] ? NULL : plan_concat(planner, node);
    if (keeps_pixels(node) && lies_in_map(plan_of(planner, node->operands[OPERAND_X])))
        add_plan(
            planner->grouper, node,
            (struct map_plan){.role = MAP_RANGE, .place = source_of(planner, node->operands[OPERAND_X])});
    if (node->op != OP_SLICE && node->op != OP_CONCAT) return NULL;
    if (!lies_in_map(plan_of(planner, node->operands[OPERAND_X]))) return NULL;
    if (node->along.axis != MAP_CHANNELS) return "the NPU slices and joins feature maps only by channels";
    return plan_slice(planner, node);
}

/* Whether the channels that the chip adds to the group's input are some that it writes. */
static bool reads_own_place(const struct channel_planner *planner, const struct map_plan *plan) {
    const struct spatial_group *group = plan->group;
    const struct spatial_work *work = group->last.work;
    struct map_place from = source_of(planner, group->input);
    const struct map_plan *source = plan_of(planner, from.node);
    if (group->first.work || work->reads_pair || !lies_in_map(source)) return false;
    if (source->place.node != plan->place.node || source->place.is_in_pair != plan->place.is_in_pair)
        return false;
    int64_t first = source->place.first + from.first;
    return first < plan->place.first && first + work->input_reach > plan->place.first;
}

/* A concatenation comes after its parts, so its own place is final when theirs is looked at. */
static void find_outermost_places(const struct channel_planner *planner) {
    const struct graph *graph = planner->grouper->compiler->graph;
    for (size_t id = graph->nodes.count; id-- > 0;) {
        struct map_plan *plan = planner->grouper->plans[id];
        if (!plan || plan->role == MAP_RANGE || !plan->place.node || plan->place.node->id == id) continue;
        if (plan->place.is_in_pair) continue;
        struct map_place outer = plan_of(planner, plan->place.node)->place;
        outer.first += plan->place.first;
        plan->place = outer;
    }
}

bool finish_channels(struct channel_planner *planner) {
    find_outermost_places(planner);
    struct grouper *grouper = planner->grouper;
    VEC_EACH (node, &grouper->compiler->graph->nodes) {
        struct map_plan *plan = plan_of(planner, node);
        if (!plan || !plan->group) continue;
        plan->writes_apart = reads_own_place(planner, plan);
        if (!plan->writes_apart && !plan->group->last.work->reads_pair) continue;
        grouper->span = node->span;
        if (!plan_copy(planner, node, map_channels(node), &plan->copy))
            return DIAG_FAIL(grouper->compiler->diag, node->span, "the NPU cannot copy this feature map: %s",
                             grouper->refusal);
    }
    return true;
}
