#include "ir/schedule/plan.h"

int64_t buffer_bytes(const struct plan *plan, const struct buffer *buffer) {
    int64_t matrices =
        saturating_product(buffer->planes, size_at(buffer->tensor->batches, plan->kernels->limit));
    int64_t rows = saturating_product(matrices, buffer->padded_rows);
    return saturating_product(rows, tensor_row_bytes(buffer->tensor)) + buffer->spare_bytes;
}

/* A product with a cache that reads or writes the tensor, or NULL. */
static const struct npu_kernel *cache_product_of(const struct tensor *tensor) {
    const kernel_list *users = tensor->npu_readers ? &tensor->readers : &tensor->writers;
    VEC_EACH (user, users)
        if (kernel_on_matrices(user)) return user->npu.convolution.cache.block_rows ? &user->npu : NULL;
    return NULL;
}

int64_t buffer_bytes_at(const struct plan *plan, const struct buffer *buffer, int64_t position) {
    const struct tensor *tensor = buffer->tensor;
    const int64_t *limit = plan->kernels->limit;
    int64_t bytes = buffer_bytes(plan, buffer);
    const struct npu_kernel *product = cache_product_of(tensor);
    if (!product || (tensor == product->input && product->convolution.cache.shares_input)) return bytes;

    const struct cache_batches *cache = &product->convolution.cache;
    int64_t blocks = size_at(product->output->batches, limit) / cache->heads;
    int64_t queries = size_at(tensor_rows(product->output), limit) / cache->rows_of_query;
    int64_t end = min_i64(divide_up(position + queries, cache->block_rows), blocks);
    int64_t first = tensor->storage ? position / cache->block_rows : 0;
    return bytes / blocks * max_i64(end - first, 1);
}

int64_t strip_width_at(int64_t columns, int64_t strip_columns, int64_t column) {
    if (!strip_columns) return columns;
    int64_t strip_start = column / strip_columns * strip_columns;
    return min_i64(strip_columns, columns - strip_start);
}

bool buffers_lie_alike(const struct buffer *a, const struct buffer *b) {
    const struct tensor *first = a->tensor;
    const struct tensor *second = b->tensor;
    if (first->type != second->type || first->padded_channels != second->padded_channels) return false;
    if (a->stacks_planes != b->stacks_planes || a->is_paired != b->is_paired) return false;
    return size_equal(first->batches, second->batches) && a->panel_rows == b->panel_rows &&
           a->padded_rows == b->padded_rows && a->strip_columns == b->strip_columns && a->planes == b->planes;
}

bool tilings_deal_alike(const struct tiling *a, const struct tiling *b) {
    return a->split == b->split && a->cores == b->cores && a->first_core == b->first_core &&
           a->rows == b->rows && memcmp(a->lane_ends, b->lane_ends, sizeof a->lane_ends) == 0;
}

int64_t output_planes(const struct npu_kernel *npu, const struct tiling *tiling) {
    if (!npu->convolution.wide_sums || tiling->npu_adds_wide_sums || npu->convolution.joiner) return 1;
    return weights_slice_count(npu->convolution.weights, tiling->slice);
}

int plan_accesses(const struct plan *plan, const struct kernel *kernel,
                  struct access accesses[MAX_ACCESSES]) {
    int count = kernel_accesses(kernel, accesses);
    if (!kernel_on_npu(kernel)) return count;

    const struct kernel_plan *own = plan->of_kernel[kernel->id];
    struct access output = accesses[--count];
    for (int i = 0; i < own->scratch_count; i++)
        accesses[count++] = (struct access){own->scratch[i]->id, true};
    accesses[count++] = output;
    return count;
}

const char *split_name(enum split split) {
    static const char *const names[SPLIT_COUNT] = {[SPLIT_NONE] = "none",
                                                   [SPLIT_ROWS] = "M",
                                                   [SPLIT_COLUMNS] = "N",
                                                   [SPLIT_SLICES] = "K",
                                                   [SPLIT_ALL] = "MKN"};
    return names[split];
}
