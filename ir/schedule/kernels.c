#include "ir/schedule/kernels.h"

#include "ir/schedule/channel_users.h"

struct access_list {
    struct access *items;
    int count;
};

static void add_access(struct access_list *list, const struct tensor *tensor, bool writes) {
    if (tensor) list->items[list->count++] = (struct access){tensor->id, writes};
}

static void add_npu_accesses(struct access_list *list, const struct npu_kernel *npu) {
    add_access(list, npu->input, false);
    VEC_EACH (part, &npu->convolution.parts) add_access(list, part, false);
    add_access(list, npu->convolution.bias, false);
    add_access(list, npu->convolution.blank_records, false);
    add_access(list, npu->convolution.joiner, false);
    for (int i = 0; i < npu->epilogue.count; i++) add_access(list, npu->epilogue.stages[i].operand, false);
    add_access(list, npu->output, true);
}

static void add_spatial_accesses(struct access_list *list, const struct spatial_kernel *spatial) {
    add_access(list, spatial->input.tensor, false);
    add_access(list, spatial->weights, false);
    add_access(list, spatial->records, false);
    add_access(list, spatial->stacked.weights, false);
    add_access(list, spatial->stacked.records, false);
    add_access(list, spatial->operand.tensor, false);
    add_access(list, spatial->output.tensor, true);
}

static void add_host_accesses(struct access_list *list, const struct host_kernel *host) {
    for (int i = 0; i < host->view_count; i++)
        add_access(list, host->views[i].tensor, routine_writes_view(host, i));
    VEC_EACH (node, &host->program)
        for (int i = 0; i < ROW_VIEWS; i++) add_access(list, node->views[i].tensor, row_node_writes(node, i));
}

int kernel_accesses(const struct kernel *kernel, struct access accesses[MAX_ACCESSES]) {
    struct access_list list = {accesses, 0};
    if (kernel->guard) add_access(&list, kernel->guard->position, false);
    if (kernel->kind == KERNEL_SPATIAL)
        add_spatial_accesses(&list, &kernel->spatial);
    else if (kernel_on_npu(kernel))
        add_npu_accesses(&list, &kernel->npu);
    else
        add_host_accesses(&list, &kernel->host);
    return list.count;
}

struct linker {
    struct pool *pool;
    struct kernels *kernels;
    size_t *old_readers;             /* By tensor: how many of its readers came before its last write. */
    const struct kernel **needed_by; /* By kernel: the last one that listed it as a dependency. */
    struct pool *scratch;
    struct channel_users *map_writers, *map_readers; /* By tensor. */
    kernel_list nearby;
};

static void add_dependency(struct linker *linker, struct kernel *kernel, const struct kernel *earlier) {
    if (earlier == kernel || linker->needed_by[earlier->id] == kernel) return;
    linker->needed_by[earlier->id] = kernel;
    VEC_PUSH(linker->pool, &kernel->dependencies, earlier);
}

/* A packed cache is written again only by a later piece of its one store, whose rows no earlier query sees.
 * The host leaves such rows alone, but the NPU reads whole blocks. */
static bool may_overtake(const struct tensor *written, const struct kernel *reader) {
    return written->storage && written->storage->kind == ARENA_CACHE && !kernel_on_npu(reader);
}

/* Any use follows the last write. A write follows the reads since then too, as a state is written in place.
 */
static void follow_whole_tensor(struct linker *linker, struct kernel *kernel, struct access access) {
    const struct tensor *tensor = linker->kernels->tensors.items[access.id];
    if (tensor->writers.count)
        add_dependency(linker, kernel, tensor->writers.items[tensor->writers.count - 1]);
    if (!access.writes) return;
    for (size_t i = linker->old_readers[access.id]; i < tensor->readers.count; i++)
        if (!may_overtake(tensor, tensor->readers.items[i]))
            add_dependency(linker, kernel, tensor->readers.items[i]);
    linker->old_readers[access.id] = tensor->readers.count;
}

/* Spatial kernels are ordered only where their channels meet. A routine counts as using them all. */
static void follow_channels(struct linker *linker, struct kernel *kernel, const struct tensor *tensor,
                            const struct channel_users *users) {
    find_channel_users(linker->scratch, users, tensor, kernel, &linker->nearby);
    VEC_EACH (user, &linker->nearby) {
        bool has_ranges = user->kind == KERNEL_SPATIAL && kernel->kind == KERNEL_SPATIAL;
        if (!has_ranges || spatial_kernels_meet(&user->spatial, &kernel->spatial, tensor))
            add_dependency(linker, kernel, user);
    }
}

static void link_access(struct linker *linker, struct kernel *kernel, struct access access) {
    struct tensor *tensor = linker->kernels->tensors.items[access.id];
    if (tensor->kind == TENSOR_FEATURE_MAP) {
        struct channel_users *writers = &linker->map_writers[access.id];
        struct channel_users *readers = &linker->map_readers[access.id];
        follow_channels(linker, kernel, tensor, writers);
        if (access.writes) follow_channels(linker, kernel, tensor, readers);
        add_channel_user(linker->scratch, access.writes ? writers : readers, tensor, kernel);
    } else {
        follow_whole_tensor(linker, kernel, access);
    }
    if (access.writes) {
        VEC_PUSH(linker->pool, &tensor->writers, kernel);
    } else {
        VEC_PUSH(linker->pool, &tensor->readers, kernel);
        tensor->npu_readers += kernel_on_npu(kernel);
    }
}

static void number_kernels(struct kernels *kernels) {
    size_t stretch = 0;
    for (size_t id = 0; id < kernels->list.count; id++) {
        struct kernel *kernel = kernels->list.items[id];
        const struct kernel *before = kernels->list.items[id ? id - 1 : 0];
        if (kernel_queue(kernel) != kernel_queue(before) || kernel->piece != before->piece) stretch++;
        kernel->id = id;
        kernel->stretch = stretch;
    }
}

static void drop_unused_tensors(struct kernels *kernels) {
    size_t kept = 0;
    VEC_EACH (tensor, &kernels->tensors) {
        if (!tensor->readers.count && !tensor->writers.count) continue;
        tensor->id = kept;
        kernels->tensors.items[kept++] = tensor;
    }
    kernels->tensors.count = kept;
}

void kernels_link(struct pool *pool, struct kernels *kernels) {
    number_kernels(kernels);
    VEC_EACH (tensor, &kernels->tensors) {
        tensor->readers.count = 0;
        tensor->writers.count = 0;
        tensor->npu_readers = 0;
    }

    struct pool scratch = {0};
    size_t tensors = kernels->tensors.count;
    struct linker linker = {.pool = pool,
                            .kernels = kernels,
                            .old_readers = POOL_ARRAY(&scratch, size_t, tensors),
                            .needed_by = POOL_ARRAY(&scratch, const struct kernel *, kernels->list.count),
                            .scratch = &scratch,
                            .map_writers = POOL_ARRAY(&scratch, struct channel_users, tensors),
                            .map_readers = POOL_ARRAY(&scratch, struct channel_users, tensors)};
    VEC_EACH (kernel, &kernels->list) {
        kernel->dependencies.count = 0;
        if (kernel->after) add_dependency(&linker, kernel, kernel->after);
        struct access accesses[MAX_ACCESSES];
        int count = kernel_accesses(kernel, accesses);
        for (int i = 0; i < count; i++) link_access(&linker, kernel, accesses[i]);
    }
    pool_free(&scratch);
    drop_unused_tensors(kernels);
}

const char *kernel_text(struct pool *pool, const struct kernel *kernel) {
    const char *text = "";
    VEC_EACH (purpose, &kernel->purposes)
        text = pool_printf(pool, "%s%s%s", text, *text ? ", " : "", purpose.what);
    return text;
}

const char *kernel_name(const struct kernel *kernel) {
    const char *name = "";
    VEC_EACH (purpose, &kernel->purposes)
        if (purpose.node->name && !purpose.prepares) name = purpose.node->name;
    return name;
}
