/* The shape buckets: the sizes that get a schedule of their own. A run takes the smallest that holds its
 * dims. */
#include "passes/schedule/schedule_passes.h"

#include <stdlib.h>

/* A bound is below 2^31, and each size is at least twice the one before. */
enum { MAX_SIZES = 40 };
/* Below this many rows a product waits for its weights whatever the rows, so the sizes can be further apart.
 */
enum { FEW_ROWS = 16 };

/* The limits for one dim, rising. */
struct bucket_sizes {
    int64_t sizes[MAX_SIZES];
    int count;
};

static struct bucket_sizes sizes_up_to(int64_t bound) {
    struct bucket_sizes all = {0};
    for (int64_t size = 1; size < bound; size *= size < FEW_ROWS ? 4 : 2) all.sizes[all.count++] = size;
    all.sizes[all.count++] = bound;
    return all;
}

/* Drops every other size, keeping the bound, and keeping 1 until last. */
static struct bucket_sizes thinned(const struct bucket_sizes *all) {
    struct bucket_sizes kept = {0};
    for (int i = 0; i < all->count; i++) {
        int below_bound = all->count - 1 - i;
        if (below_bound % 2 == 0 || (i == 0 && all->count > 2)) kept.sizes[kept.count++] = all->sizes[i];
    }
    return kept;
}

static int64_t combinations(const struct bucket_sizes dims[MAX_DIMS]) {
    int64_t count = 1;
    for (int dim = 0; dim < MAX_DIMS; dim++) count *= dims[dim].count;
    return count;
}

static double volume(const struct shape_bucket *bucket) {
    double product = 1;
    for (int dim = 0; dim < MAX_DIMS; dim++) product *= (double)bucket->limit[dim];
    return product;
}

static int compare_buckets(const void *left, const void *right) {
    const struct shape_bucket *a = left;
    const struct shape_bucket *b = right;
    if (volume(a) != volume(b)) return volume(a) < volume(b) ? -1 : 1;
    for (int dim = 0; dim < MAX_DIMS; dim++)
        if (a->limit[dim] != b->limit[dim]) return compare_i64(a->limit[dim], b->limit[dim]);
    return 0;
}

void sort_buckets(bucket_list *buckets) {
    qsort(buckets->items, buckets->count, sizeof *buckets->items, compare_buckets);
}

struct shape_bucket split_bucket(const struct graph *graph, struct shape_bucket *bucket, int dim,
                                 int64_t limit) {
    struct shape_bucket smaller = *bucket;
    smaller.limit[dim] = limit;
    graph_cap_dims(graph, smaller.limit);
    bucket->least[dim] = limit + 1;
    return smaller;
}

bucket_list choose_buckets(struct pool *pool, const struct graph *graph) {
    struct bucket_sizes dims[MAX_DIMS];
    for (int dim = 0; dim < MAX_DIMS; dim++)
        dims[dim] = sizes_up_to(dim < graph->dim_count ? graph->dims[dim].bound : 1);
    while (combinations(dims) > BLOB_MAX_SCHEDULES) {
        int longest = 0;
        for (int dim = 1; dim < MAX_DIMS; dim++)
            if (dims[dim].count > dims[longest].count) longest = dim;
        dims[longest] = thinned(&dims[longest]);
    }

    bucket_list buckets = {0};
    buckets.count = (size_t)combinations(dims);
    VEC_RESERVE(pool, &buckets, buckets.count);
    for (size_t index = 0; index < buckets.count; index++) {
        buckets.items[index].cut = NULL;
        size_t rest = index;
        for (int dim = 0; dim < MAX_DIMS; dim++) {
            size_t size = rest % dims[dim].count;
            buckets.items[index].limit[dim] = dims[dim].sizes[size];
            buckets.items[index].least[dim] = size ? dims[dim].sizes[size - 1] + 1 : 1;
            rest /= dims[dim].count;
        }
        graph_cap_dims(graph, buckets.items[index].limit);
    }
    sort_buckets(&buckets);
    return buckets;
}
