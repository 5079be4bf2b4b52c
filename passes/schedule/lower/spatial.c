/* Kernels on feature maps, and the host's passes that bring values into them. */
#include "ir/schedule/host_reasons.h"
#include "passes/schedule/lower/conversion.h"

static const struct map_plan *plan_of(const struct lowering *lowering, const struct node *node) {
    return lowering->compiler->numerics[node->id].map;
}

/* The source has no name for the transposes and casts that bring a value to the NPU. */
static const char *source_label(const struct node *node) {
    for (int steps = 0; steps < MOST_CONVERTED_NODES && !node->name; steps++) {
        if (node->op != OP_TRANSPOSE && node->op != OP_RESHAPE && node->op != OP_CAST) break;
        node = node->operands[OPERAND_X];
    }
    return node_label(node);
}

/* Its padding grows as kernels reach further. */
static struct tensor *new_map(struct lowering *lowering, const struct node *node, ork_type type) {
    struct tensor *map =
        tiled_tensor(lowering, type, shape_span(&node->shape, 0, MAP_HEIGHT), size_constant(map_height(node)),
                     shape_columns(&node->shape), channels_in_atom(type));
    map->name = source_label(node);
    map->kind = TENSOR_FEATURE_MAP;
    map->width = size_constant(map_width(node));
    map->domain = SPATIAL_DOMAIN;
    return map;
}

static struct tensor *new_image(struct lowering *lowering, const struct node *node) {
    struct tensor *image = new_map(lowering, node, node->type);
    image->kind = TENSOR_PACKED_IMAGE;
    image->tiled = false;
    image->padded_channels = map_channels(node);
    return image;
}

static struct map_range all_of(struct tensor *map) {
    return (struct map_range){map, 0, map->channels.factor};
}

static struct channel_range reaching(struct map_range range, int64_t reach) {
    if (!range.tensor) return (struct channel_range){0};
    if (range.tensor->tiled)
        range.tensor->padded_channels = max_i64(range.tensor->padded_channels, range.first + reach);
    return (struct channel_range){range.tensor, range.first, range.count, reach};
}

static struct kernel *add_spatial_kernel(struct lowering *lowering, const struct planned_work *planned,
                                         const char *what, struct map_range input, struct map_range operand,
                                         struct map_range output) {
    const struct spatial_work *work = planned->work;
    struct kernel *kernel = add_kernel(lowering, KERNEL_SPATIAL, what, NULL);
    kernel->spatial = (struct spatial_kernel){.work = work,
                                              .input = reaching(input, work->input_reach),
                                              .operand = reaching(operand, work->operand_reach),
                                              .output = reaching(output, work->output_reach)};
    if (planned->weights) kernel->spatial.weights = opaque_tensor(lowering, planned->weights, "weights");
    if (planned->records) kernel->spatial.records = opaque_tensor(lowering, planned->records, "records");
    return kernel;
}

static void add_copy(struct lowering *lowering, const struct planned_work *copy, struct map_range from,
                     struct map_range to) {
    add_spatial_kernel(lowering, copy, "copy", from, (struct map_range){0}, to);
}

/* A row program can join the one that computes the value, but is quick only with whole atoms. */
static void copy_in(struct lowering *lowering, const struct node *node, struct tensor *to) {
    struct purpose purpose = {
        .what = "copy in", .reason = "the NPU reads only feature maps of its own", .prepares = true};
    if (awaits_conversion(lowering, node) || map_channels(node) % channels_in_atom(node->type)) {
        write_value(lowering, node, whole_view(to), purpose);
        return;
    }
    add_row_copy(lowering, matrix_view(lowering, node), whole_view(to), purpose.what, purpose.reason);
    mark_as_preparation(lowering->kernels->list.items[lowering->kernels->list.count - 1]);
}

static struct map_range range_of(struct lowering *lowering, const struct node *node) {
    struct lowered_value *value = &lowering->values[node->id];
    if (!value->map.tensor) {
        value->map = all_of(new_map(lowering, node, node->type));
        copy_in(lowering, node, value->map.tensor);
    }
    return value->map;
}

static struct map_range input_of(struct lowering *lowering, const struct node *node,
                                 const struct spatial_shape *shape) {
    struct lowered_value *value = &lowering->values[node->id];
    if (shape->type != node->type) {
        struct tensor *floats = new_map(lowering, node, shape->type);
        write_dequantised(lowering, node, whole_view(floats));
        return all_of(floats);
    }
    if (!shape->from_image) return range_of(lowering, node);
    if (!value->image) {
        value->image = new_image(lowering, node);
        copy_in(lowering, node, value->image);
    }
    return all_of(value->image);
}

/* The place of the input, or else of the operand, in the pair that the node's group reads. */
static struct map_range side_of_pair(struct lowering *lowering, const struct node *node, bool is_operand) {
    struct lowered_value *value = &lowering->values[node->id];
    int64_t side = plan_of(lowering, node)->group->last.work->input_reach;
    if (!value->pair) {
        value->pair = new_map(lowering, node, node->type);
        value->pair->name = "pair";
        value->pair->channels = size_constant(2 * side);
        value->pair->padded_channels = 2 * side;
    }
    return (struct map_range){value->pair, is_operand ? side : 0, map_channels(node)};
}

static struct map_range bring_to_pair(struct lowering *lowering, const struct node *node,
                                      struct map_range range, bool is_operand) {
    struct map_range side = side_of_pair(lowering, node, is_operand);
    if (range.tensor != side.tensor || range.first != side.first)
        add_copy(lowering, &plan_of(lowering, node)->copy, range, side);
    return side;
}

/* Where a computed or joined value is written. */
static struct map_range place_of(struct lowering *lowering, const struct node *node) {
    struct map_place place = plan_of(lowering, node)->place;
    if (place.is_in_pair)
        return (struct map_range){side_of_pair(lowering, place.node, false).tensor, place.first,
                                  map_channels(node)};
    struct lowered_value *whole = &lowering->values[place.node->id];
    if (!whole->map.tensor) whole->map = all_of(new_map(lowering, place.node, place.node->type));
    return (struct map_range){whole->map.tensor, place.first, map_channels(node)};
}

/* The host's walk through a range, which its table follows by channels. */
static struct conversion_part part_of_range(struct map_range range, const struct node *node) {
    int64_t pixels = count_for_each_batch(&node->shape) / range.count;
    int64_t channels = range.tensor->channels.factor;
    return (struct conversion_part){.source = whole_view(range.tensor),
                                    .batch_stride = pixels * channels,
                                    .start = {[WALK_FROM] = range.first},
                                    .axes = {{range.count, {1, 1}}, {pixels, {channels, range.count}}},
                                    .rank = 2};
}

static void set_range(struct lowering *lowering, const struct node *node, struct map_range range) {
    struct lowered_value *value = &lowering->values[node->id];
    value->map = range;
    if (range.count == range.tensor->channels.factor)
        value->view = whole_view(range.tensor);
    else
        set_conversion(lowering, node, part_of_range(range, node));
}

/* The host finishes a result that the NPU leaves in another type. */
static void set_unfinished(struct lowering *lowering, const struct node *node, struct map_range range,
                           const struct spatial_work *work) {
    struct conversion_part part = part_of_range(range, node);
    if (work->sum_scales) {
        part.axes[0].stride[WALK_TABLE] = 1;
        part.entries = range.count;
        part.factors = work->sum_scales;
        part.addends = work->sum_offsets;
    }
    set_conversion(lowering, node, part);
}

/* Its purposes are the group's nodes from `first` to `end - 1`. */
static void name_kernel(struct lowering *lowering, struct kernel *kernel, const struct spatial_group *group,
                        size_t first, size_t end) {
    if (first == end) return;
    kernel->purposes.count = 0;
    kernel->span = group->nodes.items[first]->span;
    for (size_t i = first; i < end; i++) {
        const struct node *node = group->nodes.items[i];
        VEC_PUSH(lowering->pool, &kernel->purposes,
                 (struct purpose){node, op_infos[node->op].name, NULL, false});
    }
}

static struct map_range operand_of(struct lowering *lowering, const struct spatial_group *group) {
    if (!group->operand) return (struct map_range){0};
    struct map_range operand = range_of(lowering, group->operand);
    for (const struct planned_work *spread = group->spreads; spread < group->spreads + group->spread_count;
         spread++) {
        struct tensor *larger = new_map(lowering, group->operand, group->operand->type);
        larger->height = size_constant(spread->work->shape.output.height);
        larger->width = size_constant(spread->work->shape.output.width);
        add_spatial_kernel(lowering, spread, "repeat", operand, (struct map_range){0}, all_of(larger));
        operand = all_of(larger);
    }
    return operand;
}

static void lower_intervals(struct lowering *lowering, const struct node *node,
                            const struct spatial_group *group, struct map_range input) {
    struct rows_builder builder = {.lowering = lowering};
    struct row_node *sum = row_constant(&builder, group->lowest, shape_columns(&node->shape));
    for (size_t i = 0; i < group->intervals.count; i++) {
        const struct result_interval *interval = &group->intervals.items[i];
        struct tensor *map = new_map(lowering, node, ORK_I8);
        struct kernel *kernel = add_spatial_kernel(lowering, &interval->planned, "interval", input,
                                                   (struct map_range){0}, all_of(map));
        name_kernel(lowering, kernel, group, 0, group->nodes.count);

        struct quantisation levels = {.scale = interval->step, .zero_point = INT8_MIN};
        struct row_node *part =
            row_dequantise(&builder, row_load_view(&builder, whole_view(map), ORK_I8), levels, ORK_F32);
        sum = row_apply(&builder, ROW_ADD, i + 1 < group->intervals.count ? ORK_F32 : node->type, part, sum);
    }
    row_store(&builder, sum, result_view(lowering));
    add_rows(&builder, shape_rows(&node->shape), "dequantise", NO_FLOATS_FROM_INT8);
}

static void lower_group(struct lowering *lowering, const struct node *node,
                        const struct spatial_group *group) {
    const struct planned_work *last = &group->last;
    if (lowering->compiler->avoids_ppu && form_pools(&last->work->form)) last = &group->without_ppu;
    const struct spatial_work *first = group->first.work;
    size_t earlier_kernels = lowering->kernels->list.count;
    struct map_range input = input_of(lowering, group->input, &(first ? first : last->work)->shape);
    /* The report names the host's pass by the node that reads its result. */
    for (size_t i = earlier_kernels; i < lowering->kernels->list.count && group->nodes.count; i++) {
        struct purpose *purpose = lowering->kernels->list.items[i]->purposes.items;
        if (purpose->prepares) purpose->node = group->nodes.items[0];
    }
    if (group->intervals.count) {
        lower_intervals(lowering, node, group, input);
        return;
    }
    struct map_range operand = operand_of(lowering, group);
    bool reads_pair = last->work->reads_pair;

    if (first) {
        struct map_range between = reads_pair ? side_of_pair(lowering, node, false)
                                              : all_of(new_map(lowering, node, result_type_of(first)));
        struct kernel *kernel =
            add_spatial_kernel(lowering, &group->first, "gate", input, (struct map_range){0}, between);
        name_kernel(lowering, kernel, group, 0, group->nodes_of_first);
        input = between;
    }
    if (reads_pair) {
        input = bring_to_pair(lowering, node, input, false);
        operand = bring_to_pair(lowering, node, operand, true);
    }

    const struct map_plan *plan = plan_of(lowering, node);
    struct map_range output = group->is_unfinished || plan->writes_apart
                                  ? all_of(new_map(lowering, node, result_type_of(last->work)))
                                  : place_of(lowering, node);
    struct kernel *kernel = add_spatial_kernel(lowering, last, "copy", input, operand, output);
    name_kernel(lowering, kernel, group, group->nodes_of_first, group->nodes.count);
    if (plan->writes_apart) add_copy(lowering, &plan->copy, output, place_of(lowering, node));
    if (group->is_unfinished)
        set_unfinished(lowering, node, output, last->work);
    else
        set_range(lowering, node, place_of(lowering, node));
}

static struct map_range part_of(struct map_range whole, int64_t first, int64_t count) {
    return (struct map_range){whole.tensor, whole.first + first, count};
}

static void lower_join(struct lowering *lowering, const struct node *node, const struct map_plan *plan) {
    struct map_range whole = place_of(lowering, node);
    VEC_EACH (copy, &plan->copies) {
        int64_t count = copy.planned.work->shape.input.channels;
        struct map_range from = part_of(range_of(lowering, copy.from.node), copy.from.first, count);
        add_copy(lowering, &copy.planned, from, part_of(whole, copy.first, count));
    }
    set_range(lowering, node, whole);
}

void lower_on_maps(struct lowering *lowering, const struct node *node) {
    const struct map_plan *plan = plan_of(lowering, node);
    if (plan->role == MAP_COMPUTED) lower_group(lowering, node, plan->group);
    if (plan->role == MAP_JOINED) lower_join(lowering, node, plan);
    if (plan->role == MAP_RANGE)
        set_range(lowering, node,
                  part_of(range_of(lowering, plan->place.node), plan->place.first, map_channels(node)));
}

static struct pooling_axis pooling_axis_of(const struct node *node, int axis, struct window_axis window) {
    return (struct pooling_axis){.inputs = (uint32_t)node->operands[OPERAND_X]->shape.axes[axis].factor,
                                 .outputs = (uint32_t)node->shape.axes[axis].factor,
                                 .size = window.size,
                                 .stride = window.stride,
                                 .dilation = window.dilation,
                                 .pad_before = window.pad_before};
}

static void pool_on_host(struct lowering *lowering, const struct node *node) {
    const struct window *window = &node->spatial.window;
    struct host_pooling pooling = {.batches = size_of_extent(node->shape.axes[0]),
                                   .y = pooling_axis_of(node, MAP_HEIGHT, window->y),
                                   .x = pooling_axis_of(node, MAP_WIDTH, window->x)};
    if (node->op == OP_AVG_POOL) {
        const struct quantisation *input = &node->operands[OPERAND_X]->quantisation;
        pooling.kind = POOLING_AVERAGE;
        pooling.scale = (float)((input->scale != 0 ? input->scale : 1) / (double)window_taps(window));
        pooling.zero_point = input->zero_point;
    }
    struct view from = matrix_view(lowering, node->operands[OPERAND_X]);
    add_transfer(lowering, ROUTINE_POOLING, from, result_view(lowering), op_infos[node->op].name,
                 lowering->placements[node->id].reason)
        ->host.pooling = pooling;
}

static void upsample_on_host(struct lowering *lowering, const struct node *node) {
    const struct node *input = node->operands[OPERAND_X];
    struct blob_size channels = shape_columns(&node->shape);
    struct host_copy copy = {.rank = 5,
                             .shape = {shape_span(&input->shape, 0, MAP_WIDTH),
                                       size_constant(node->upsample.y), size_constant(map_width(input)),
                                       size_constant(node->upsample.x), channels}};
    copy.to = dense_walk((int)copy.rank, copy.shape);
    copy.from = (struct host_walk){.stride = {size_scaled(channels, map_width(input)), size_constant(0),
                                              channels, size_constant(0), size_constant(1)}};
    struct view from = flat_view(lowering, input);
    add_transfer(lowering, ROUTINE_COPY, from, result_view(lowering), op_infos[node->op].name,
                 lowering->placements[node->id].reason)
        ->host.copy = copy;
}

void lower_spatial_on_host(struct lowering *lowering, const struct node *node) {
    if (node->op == OP_UPSAMPLE)
        upsample_on_host(lowering, node);
    else
        pool_on_host(lowering, node);

    /* A concatenation or a pair counts on it as the PPU would have written it. */
    const struct map_plan *plan = plan_of(lowering, node);
    if (!plan || !plan->copy.work) return;
    struct map_range own = range_of(lowering, node);
    lowering->values[node->id].map = place_of(lowering, node);
    add_copy(lowering, &plan->copy, own, lowering->values[node->id].map);
}
