/* Where SPLIT_ALL cuts its line. The line is made of blocks, each a row of the output for one tile of rows
 * and one plane. A lane fetches the input of every block that it touches, so one that touches more gets fewer
 * columns. Lengths here count column units. */
#include "passes/schedule/tasks/walk.h"
#include "passes/schedule/tile/options.h"

#include <math.h>

struct line_of_blocks {
    int64_t length, block;
    int64_t fetch; /* The length that takes as long as fetching one block's input. */
    /* A lane's length in a split by columns. MACs are counted, while the time of a fetch is only fitted, so
     * no lane gets more of them than that. */
    int64_t longest;
};

static double busy_us(const struct target *target, struct task_work work) {
    struct lane_cost cost = {0};
    cost_add_task(target, &work, &cost);
    return cost.us - cost.overhead_us;
}

int64_t products_that_share_fetches(const struct kernel *kernel) {
    return kernel->npu.convolution.wide_sums ? (int64_t)kernel->npu.input->npu_readers : 1;
}

static int64_t fetch_length(const struct tiled_kernel *tiled) {
    const struct target *target = tiled->compiler->target;
    const struct tiling *tiling = tiled->tiling;
    ork_type type = tiled->kernel->npu.convolution.weights->type;
    int64_t row_bytes = packed_bytes(type, tiling->slice);
    int64_t unit = column_unit(tiled);
    struct task_work fetch = {.type = type,
                              .feature_bytes =
                                  tiling->rows * packed_bytes(tiled->kernel->npu.input->type, tiling->slice)};
    struct task_work one_unit = {
        .type = type, .macs = tiling->rows * tiling->slice * unit, .weight_bytes = unit * row_bytes};
    double length = busy_us(target, fetch) / busy_us(target, one_unit);
    return llround(fmin(length / (double)products_that_share_fetches(tiled->kernel), INT32_MAX));
}

/* How far a lane gets from `start` in the time of `budget`. */
static int64_t reach(const struct line_of_blocks *line, int64_t start, int64_t budget) {
    int64_t end = start;
    while (end < line->length && budget > line->fetch) {
        int64_t taken = min_i64(budget - line->fetch, line->block - end % line->block);
        budget -= line->fetch + taken;
        end += taken;
    }
    return min_i64(end, start + line->longest);
}

static bool suffices(const struct line_of_blocks *line, int lanes, int64_t budget) {
    int64_t end = 0;
    for (int lane = 0; lane < lanes; lane++) end = reach(line, end, budget);
    return end == line->length;
}

void even_out_lanes(const struct tiled_kernel *tiled, struct tiling *tiling) {
    int64_t unit = column_unit(tiled);
    struct line_of_blocks line = {.length = split_pieces(tiled, SPLIT_ALL),
                                  .block = split_pieces(tiled, SPLIT_COLUMNS),
                                  .fetch = fetch_length(tiled)};
    line.longest = line.length / line.block * divide_up(line.block, tiling->cores);
    int64_t too_little = 0;
    int64_t enough = line.length + line.length / line.block * line.fetch;
    while (enough - too_little > 1) {
        int64_t middle = too_little + (enough - too_little) / 2;
        if (suffices(&line, tiling->cores, middle))
            enough = middle;
        else
            too_little = middle;
    }

    tiling->cores = 0;
    for (int64_t end = 0; end < line.length; tiling->cores++) {
        end = reach(&line, end, enough);
        tiling->lane_ends[tiling->cores] = end * unit;
    }
}
