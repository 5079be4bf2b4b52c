/* Makes the plan: chooses each kernel's tiles, mode and cores by asking the cost model, and gives every
 * tensor a buffer. A tiled one is a cube for each tile, unless the chip needs rows. */
#include "base/sets.h"
#include "passes/schedule/tile/spatial/spatial_tiler.h"
#include "passes/schedule/tile/tiler.h"
#include "passes/slices.h"

#include <inttypes.h>

/* Each set keeps the name of its first kernel. */
static void unite(size_t *sets, const struct kernel *a, const struct kernel *b) {
    size_t first = find_set(sets, a->id);
    size_t second = find_set(sets, b->id);
    if (first < second)
        join_sets(sets, first, second);
    else
        join_sets(sets, second, first);
}

static void find_regions_and_chains(struct tiler *tiler) {
    const struct kernels *kernels = tiler->plan->kernels;
    size_t *regions = new_sets(&tiler->scratch, kernels->list.count);
    size_t *chains = new_sets(&tiler->scratch, kernels->list.count);

    VEC_EACH (tensor, &kernels->tensors) {
        if (!tensor->tiled || tensor->kind != TENSOR_MATRIX) continue;
        const struct kernel *writer = tensor->writers.items[0];
        const struct kernel *first_on_npu = kernel_on_npu(writer) ? writer : NULL;
        VEC_EACH (reader, &tensor->readers) {
            if (!kernel_on_npu(reader)) continue;
            if (!first_on_npu) first_on_npu = reader;
            unite(regions, first_on_npu, reader);
            if (writer->stretch == reader->stretch) unite(chains, writer, reader);
        }
    }
    for (size_t id = 0; id < kernels->list.count; id++) {
        tiler->states[id].region = find_set(regions, id);
        tiler->states[id].chain = find_set(chains, id);
    }
}

bool check_buffer_size(const struct compiler *compiler, const struct kernel *kernel,
                       const struct tensor *tensor, int64_t bytes) {
    if (bytes <= (int64_t)compiler->target->max_arena_bytes) return true;
    return REFUSE_SIZE(compiler, kernel->span,
                       "'%s' takes %" PRId64
                       " bytes or more in the NPU's layout, but one buffer holds at most %" PRIu64,
                       tensor->name, bytes, compiler->target->max_arena_bytes);
}

/* Before the search, whose time grows with the size. */
static bool check_size(const struct tiler *tiler, const struct kernel *kernel) {
    const int64_t *limit = tiler->plan->kernels->limit;
    const struct npu_kernel *npu = &kernel->npu;
    const struct tensor *weights =
        kernel->kind == KERNEL_CONVOLUTION ? npu->convolution.parts.items[0] : NULL;
    const struct tensor *tensors[] = {npu->input, npu->output, weights};
    for (size_t i = 0; i < COUNT_OF(tensors) && tensors[i]; i++) {
        int64_t rows =
            saturating_product(size_at(tensors[i]->batches, limit), size_at(tensor_rows(tensors[i]), limit));
        int64_t bytes = saturating_product(rows, tensor_row_bytes(tensors[i]));
        if (!check_buffer_size(tiler->compiler, kernel, tensors[i], bytes)) return false;
    }
    return true;
}

static void fix_slice(struct compiler *compiler, const struct weights *weights, int64_t slice) {
    if (weights->data && !module_slice(compiler->module, weights))
        module_set_slice(compiler->pool, compiler->module, weights, slice);
}

/* No one user of shared weights may choose their slice. Nor may the search choose that of short sums: each
 * slice is rounded, so the results would depend on the cores, the driver and the buckets. A join's weights
 * are made for one number of slices. */
static void fix_unsearched_slice(struct compiler *compiler, const struct convolution *convolution) {
    const struct weights *weights = convolution->weights;
    bool has_short_sums = convolution->wide_sums && convolution->requantises;
    if (!(weights->shared || has_short_sums || convolution->joiner) ||
        module_slice(compiler->module, weights))
        return;
    int64_t slice = shared_slice(compiler, weights);
    if (slice) fix_slice(compiler, weights, slice);
}

static bool choose_tilings(struct tiler *tiler, kernel_list *regions) {
    struct compiler *compiler = tiler->compiler;
    const struct kernels *kernels = tiler->plan->kernels;
    VEC_EACH (kernel, &kernels->list) {
        if (!kernel_on_matrices(kernel)) continue;
        if (!check_size(tiler, kernel)) return false;
        if (kernel->kind == KERNEL_CONVOLUTION) fix_unsearched_slice(compiler, &kernel->npu.convolution);
        tiler->plan->of_kernel[kernel->id] = POOL_NEW(compiler->pool, struct kernel_plan);
        VEC_PUSH(&tiler->scratch, &regions[tiler->states[kernel->id].region], kernel);
    }
    for (size_t id = 0; id < kernels->list.count; id++) {
        if (regions[id].count && !tile_region(tiler, &regions[id])) return false;
        VEC_EACH (kernel, &regions[id])
            if (kernel->kind == KERNEL_CONVOLUTION)
                fix_slice(compiler, kernel->npu.convolution.weights, tiling_of(tiler->plan, kernel)->slice);
    }
    return true;
}

bool count_tasks_of(struct compiler *compiler, const struct kernel *kernel, const struct lane_cost *lanes,
                    int count) {
    for (int lane = 0; lane < count; lane++) compiler->task_count += (int64_t)lanes[lane].tasks;
    if (compiler->task_count <= MAX_TASKS) return true;
    return REFUSE_SIZE(compiler, kernel->span, "the blob would hold more than %d tasks", MAX_TASKS);
}

static bool count_tasks(const struct tiler *tiler) {
    VEC_EACH (kernel, &tiler->plan->kernels->list) {
        if (!kernel_on_matrices(kernel)) continue;
        const struct priced_tiling *option = tiler->states[kernel->id].option;
        if (!count_tasks_of(tiler->compiler, kernel, option->lanes, option->tiling.cores)) return false;
    }
    return true;
}

/* A tiled tensor has one. */
static const struct kernel *first_user_on_npu(const struct tensor *tensor) {
    const struct kernel *user = tensor->writers.items[0];
    for (size_t i = 0; !kernel_on_npu(user); i++) user = tensor->readers.items[i];
    return user;
}

static void lay_out_in_rows(struct buffer *buffer, const struct kernel *user, const struct tiling *tiling) {
    int64_t width = user->npu.output == buffer->tensor ? tiling->filters : tiling->slice;
    buffer->layout = NPU_LAYOUT_ROWS;
    buffer->panel_rows = 1;
    if (tiling->in_strips && width < buffer->tensor->padded_channels) buffer->strip_columns = width;
}

static struct buffer buffer_for(const struct compiler *compiler, const struct plan *plan,
                                const struct tensor *tensor) {
    if (tensor->kind != TENSOR_MATRIX) return spatial_buffer_for(tensor);
    struct buffer buffer = {.tensor = tensor,
                            .layout = NPU_LAYOUT_ROWS,
                            .panel_rows = 1,
                            .padded_rows = size_at(tensor_rows(tensor), plan->kernels->limit),
                            .planes = 1,
                            .planes_per_group = 1};
    if (!tensor->tiled) return buffer;

    const struct kernel *user = first_user_on_npu(tensor);
    const struct tiling *tiling = tiling_of(plan, user);
    buffer.layout = NPU_LAYOUT_CUBE;
    buffer.panel_rows = user->npu.output == tensor ? output_rows_of(&user->npu, tiling->rows) : tiling->rows;
    buffer.padded_rows = round_up(buffer.padded_rows, buffer.panel_rows);
    if (first_layout(compiler, user) == NPU_LAYOUT_ROWS) lay_out_in_rows(&buffer, user, tiling);
    /* With one row, a paired cube is the same as any other. */
    buffer.is_paired = compiler->chip->pairs_int32_sums && tensor->type == ORK_I32 && buffer.panel_rows > 1;
    if (user->kind == KERNEL_CONVOLUTION && user->npu.output == tensor) {
        buffer.planes = output_planes(&user->npu, tiling);
        buffer.planes_per_group =
            min_i64(buffer.planes, divide_up(user->npu.convolution.weights->scale_group, tiling->slice));
    }
    return buffer;
}

static const struct buffer *add_buffer(struct pool *pool, struct plan *plan, struct buffer like) {
    struct buffer *buffer = POOL_NEW(pool, struct buffer);
    *buffer = like;
    buffer->id = plan->buffers.count;
    VEC_PUSH(pool, &plan->buffers, buffer);
    return buffer;
}

static void add_scratch(const struct compiler *compiler, struct plan *plan, const struct kernel *kernel) {
    struct sweeps sweeps;
    plan_sweeps(planned_kernel(compiler, plan, kernel), &sweeps);
    struct buffer scratch = *buffer_of(plan, kernel->npu.output);
    scratch.scratch_of = kernel;
    if (kernel->npu.convolution.joiner) {
        /* A slice's two rows of int16 take the bytes of the result's one of int32. */
        scratch.planes = sweeps.slices;
        scratch.stacks_planes = true;
    }

    struct kernel_plan *own = plan->of_kernel[kernel->id];
    own->scratch_count = sweeps.scratch_count;
    for (int i = 0; i < own->scratch_count; i++) own->scratch[i] = add_buffer(compiler->pool, plan, scratch);
}

static bool fill_plan(struct tiler *tiler) {
    struct plan *plan = tiler->plan;
    size_t count = plan->kernels->list.count;
    find_regions_and_chains(tiler);
    kernel_list *regions = POOL_ARRAY(&tiler->scratch, kernel_list, count);
    if (!choose_tilings(tiler, regions) || !count_tasks(tiler)) return false;
    balance_cores(tiler);
    if (!tile_spatial_kernels(tiler->compiler, plan)) return false;

    VEC_EACH (tensor, &plan->kernels->tensors)
        add_buffer(tiler->compiler->pool, plan, buffer_for(tiler->compiler, plan, tensor));
    for (size_t id = 0; id < count; id++)
        VEC_EACH (kernel, &regions[id]) add_scratch(tiler->compiler, plan, kernel);
    return true;
}

struct plan *tile(struct compiler *compiler, const struct kernels *kernels) {
    struct plan *plan = POOL_NEW(compiler->pool, struct plan);
    plan->kernels = kernels;
    plan->of_kernel = POOL_ARRAY(compiler->pool, struct kernel_plan *, kernels->list.count);

    struct tiler tiler = {.compiler = compiler, .plan = plan};
    tiler.states = POOL_ARRAY(&tiler.scratch, struct tiling_state, kernels->list.count);
    tiler.submit_of = POOL_ARRAY(&tiler.scratch, int, kernels->list.count);
    bool filled = fill_plan(&tiler);
    pool_free(&tiler.scratch);
    return filled ? plan : NULL;
}
