#include "ir/schedule/cache_work.h"

/* The sum of 1 + key / block, over the keys before `end`. */
static int64_t blocks_up_to(int64_t end, int64_t block) {
    int64_t whole = end / block;
    return block * whole * (whole + 1) / 2 + end % block * (whole + 1);
}

int64_t blocks_runs(const struct blocks_size *size) {
    int64_t first = max_i64(0, min_i64(size->position, size->keys - size->queries));
    int64_t blocks = blocks_up_to(first + size->queries, size->block) - blocks_up_to(first, size->block);
    return size->heads * size->group * blocks;
}

struct host_work shares_work(const struct blocks_size *size) {
    int64_t rows = size->heads * size->group * size->queries;
    int64_t runs = blocks_runs(size);
    int64_t scores = rows * min_i64(size->keys, max_i64(0, size->position) + (size->queries + 1) / 2);
    struct host_work work = {.units = {[UNIT_SHARE_RUN] = (double)runs}, .pieces = runs};
    work.units[size->sums == ORK_F16 && !size->softcap ? UNIT_SHARE : UNIT_WIDE_SHARE] = (double)scores;
    if (size->softcap) work.units[UNIT_SILU] = (double)scores; /* A tanh takes as long. */
    work.units[UNIT_COPY_BYTE] = (double)(runs * size->block - scores);
    work.bytes[NPU_LAYOUT_ROWS] = scores * type_bytes(size->sums) + runs * size->block * type_bytes(ORK_F16);
    return work;
}

struct host_work merge_work(const struct blocks_size *size) {
    int64_t results = size->heads * size->group * size->queries * size->head;
    int64_t parts = blocks_runs(size) * size->head;
    struct host_work work = {.units = {[UNIT_MERGE] = (double)parts, [UNIT_MERGE_RESULT] = (double)results},
                             .pieces = size->heads * size->queries};
    work.bytes[NPU_LAYOUT_ROWS] = parts * type_bytes(size->sums) + results * type_bytes(size->result);
    return work;
}

/* A value goes to a cache line of its own, which it shares with the same channel of the next rows. */
static struct host_work append_work(const struct plan *plan, const struct host_kernel *host) {
    struct cache_layout layout = host->append.layout;
    int64_t rows = size_at(host->views[APPEND_ROWS].rows, plan->kernels->limit);
    int64_t columns = size_at(host->views[APPEND_ROWS].columns, plan->kernels->limit);
    bool scatters = layout.role == CACHE_OF_VALUES;
    int64_t touched_rows = scatters ? round_up(rows, PACKED_CHANNEL_GROUP) : rows;
    struct host_work work = {.pieces = columns / layout.head};
    work.units[scatters ? UNIT_APPEND_VALUES : UNIT_APPEND_KEYS] = (double)(rows * columns);
    work.bytes[NPU_LAYOUT_ROWS] = (rows + touched_rows) * columns * type_bytes(ORK_F16);
    return work;
}

struct host_work cache_work_of(const struct plan *plan, const struct host_kernel *host, int64_t position) {
    if (host->routine == ROUTINE_APPEND) return append_work(plan, host);
    const struct host_blocks *blocks = &host->blocks;
    struct blocks_size size = {.heads = blocks->heads,
                               .group = blocks->group,
                               .queries = size_at(blocks->queries, plan->kernels->limit),
                               .head = blocks->layout.head,
                               .block = cache_block_rows(blocks->layout),
                               .keys = blocks->keys,
                               .position = position,
                               .sums = host->views[BLOCKS_SUMS].tensor->type,
                               .result = host->views[host->written_view].tensor->type,
                               .softcap = blocks->softcap != 0};
    return host->routine == ROUTINE_SHARES ? shares_work(&size) : merge_work(&size);
}
