/* What the emitters of the register blocks share. */
#ifndef ORK_BACKEND_RK3588_EMITTER_H
#define ORK_BACKEND_RK3588_EMITTER_H

#include "backend/rk3588/arithmetic.h"
#include "backend/rk3588/table.h"
#include "ir/schedule/steps.h"

struct emitter {
    const struct target *target;
    const struct task *task;
    struct rk3588_arithmetic arithmetic;
    struct rk3588_regs regs;
    const struct buffer *buffer_of[RK3588_REGISTER_COUNT]; /* For the registers that hold addresses. */
    /* The first value that did not fit, so that the emitters need not check each one. */
    bool overflowed;
    enum rk3588_field overflowed_field;
    int64_t overflowed_value;
};

void rk3588_emit_field(struct emitter *emitter, enum rk3588_field field, int64_t value);
void rk3588_emit_signed_field(struct emitter *emitter, enum rk3588_field field, int64_t value);
void rk3588_emit_address(struct emitter *emitter, enum rk3588_field field, const struct tile *tile,
                         int64_t extra_bytes);

struct cna_sizes {
    struct map_size input, output; /* With the channels that the chip adds. */
    int64_t real_channels;         /* Of the input. */
    int64_t filters, filter_bytes;
    int64_t data_entries, data_banks;
};

/* CNA and CORE: what every convolution sets alike, all of a product or a join, and all of a spatial task. */
void rk3588_emit_cna(struct emitter *emitter, const struct cna_sizes *sizes);
void rk3588_emit_product(struct emitter *emitter);
void rk3588_emit_window(struct emitter *emitter);
/* PPU and PPU_RDMA. */
void rk3588_emit_pool(struct emitter *emitter);
/* DPU and DPU_RDMA. */
void rk3588_emit_output_stage(struct emitter *emitter);

/* Of the DPU's arithmetic, in emit_stages.c. */
void rk3588_emit_stages(struct emitter *emitter);

/* Each setting of a field reads as one line. */
#define SET(field, value) rk3588_emit_field(emitter, field, value)
#define SET_SIGNED(field, value) rk3588_emit_signed_field(emitter, field, value)
#define SET_ADDRESS(field, tile, extra_bytes) rk3588_emit_address(emitter, field, tile, extra_bytes)

/* Of a task that has one. */
static inline const struct dpu_table *table_of(const struct emitter *emitter) {
    return emitter->task->table->encoding;
}

static inline bool is_depthwise(const struct emitter *emitter) {
    return emitter->task->form.spatial == FORM_DEPTHWISE;
}

/* The pixels that a writer skips after each line of a column tile. */
static inline int64_t line_notch(const struct spatial_tile *tile) {
    return tile->output.rows.count > 1 ? tile->work->shape.output.width - tile->output.columns.count : 0;
}

enum { FULL_BURST = 15, DEPTHWISE_MODE = 3 };

#endif
