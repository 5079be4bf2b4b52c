/* Matrix products: what one task has room for, and its form. */
#include "backend/common/table.h"
#include "backend/rk3576/chip.h"
#include "backend/rk3576/requantise.h"
#include "backend/rk3576/task_form.h"
#include "npu/rk3576/limits.h"

enum { BLANK_RECORD_BYTES = RK3576_MOST_FILTERS * FILTER_RECORD_BYTES };

static enum rk3576_kind kind_of(ork_type weights, bool requantises) {
    if (weights == ORK_I4) return RK3576_W4;
    if (weights == ORK_I8) return requantises ? RK3576_CONV : RK3576_INT32;
    return RK3576_FLOAT;
}

/* Each row is a pixel. They lie down, but for w4, whose form has them across. */
static struct rk3576_form product_form(enum rk3576_kind kind, int64_t rows, int64_t channels,
                                       int64_t filters) {
    int64_t width = kind == RK3576_W4 ? rows : 1;
    struct rk3576_axis one_pixel = {.size = 1, .stride = 1};
    return (struct rk3576_form){.kind = kind,
                                .input = {width, rows / width, channels},
                                .output = {width, rows / width, filters},
                                .y = one_pixel,
                                .x = one_pixel,
                                .input_surface = rows,
                                .output_surface = rows,
                                .converter = {.scale = 1}};
}

/* The target keeps a slice short enough that no group of weights stalls. */
int64_t rk3576_most_filters(const struct target *target, const struct weights *weights, enum npu_mode mode,
                            int64_t rows, int64_t slice) {
    (void)mode;
    /* int32 differs from conv only in its writer, so it keeps to conv's limits. */
    enum rk3576_kind kind = kind_of(weights->type, true);
    struct rk3576_form form = product_form(kind, rows, slice, 0);
    if (rk3576_line_entries(&form) * form.input.height > RK3576_FEATURE_ENTRIES) return 0;
    if (kind == RK3576_W4 && !rk3576_w4_takes_rows(rows)) return 0;

    int64_t filters = target->types[weights->type].max_filters;
    if (kind == RK3576_CONV) filters = min_i64(filters, RK3576_MOST_CONV_WEIGHT_BYTES / slice);
    int64_t unit = weights_filter_unit(weights);
    return filters / unit * unit;
}

/* Records for the widest task, then its shifts, and then the bytes that a float product needs mapped. */
const void *rk3576_make_blank_records(struct pool *pool, int64_t *bytes) {
    *bytes = BLANK_RECORD_BYTES + RK3576_SHIFT_BYTES + RK3576_BYTES_AFTER_FLOAT_RECORDS;
    struct filter_record *records = pool_array(pool, *bytes, 1);
    for (int filter = 0; filter < RK3576_MOST_FILTERS; filter++)
        records[filter / FILTERS_IN_RECORD].multipliers[filter % FILTERS_IN_RECORD] = RK3576_IDLE_MULTIPLIER;
    rk3576_write_shifts((uint8_t *)records + BLANK_RECORD_BYTES, RK3576_IDLE_SHIFT,
                        RK3576_IDLE_NEGATIVE_SHIFT);
    return records;
}

void rk3576_fill_product(const struct task *task, struct rk3576_filled *filled) {
    const struct convolution *convolution = &task->kernel->npu.convolution;
    enum rk3576_kind kind = kind_of(task->form.input, convolution->requantises);
    filled->form = product_form(kind, task->rows, task->channels, task->filters);
    filled->form.bf16 = task->form.input == ORK_BF16;
    filled->form.lookup = rk3576_lookup_in(task->table, TABLE_STEP_BITS);
    if (task->table) filled->form.converter.shift = ((const struct dpu_table *)task->table->encoding)->shift;

    /* The shifts follow all of the records. */
    int64_t record_bytes = convolution->weights->padded_filters * FILTER_RECORD_BYTES;
    filled->places[RK3576_STREAM_INPUT] = task->input;
    filled->places[RK3576_STREAM_WEIGHTS] = task->weights;
    filled->places[RK3576_STREAM_RECORDS] = task->bias;
    filled->places[RK3576_STREAM_SHIFTS] = (struct tile){
        .buffer = task->bias.buffer, .offset = convolution->requantises ? record_bytes : BLANK_RECORD_BYTES};
    filled->places[RK3576_STREAM_OUTPUT] = task->output;
}
