/* What the emitters of the register blocks share. */
#ifndef ORK_BACKEND_RK3588_EMITTER_H
#define ORK_BACKEND_RK3588_EMITTER_H

#include "backend/rk3588/table.h"
#include "ir/schedule/steps.h"

struct emitter {
    const struct target *target;
    const struct task *task;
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

/* CNA and CORE. */
void rk3588_emit_convolution(struct emitter *emitter);
/* DPU and DPU_RDMA. */
void rk3588_emit_output_stage(struct emitter *emitter);

/* Of the DPU's arithmetic, in emit_stages.c. */
void rk3588_emit_stages(struct emitter *emitter);

/* Each setting of a field reads as one line. */
#define SET(field, value) rk3588_emit_field(emitter, field, value)
#define SET_SIGNED(field, value) rk3588_emit_signed_field(emitter, field, value)
#define SET_ADDRESS(field, tile, extra_bytes) rk3588_emit_address(emitter, field, tile, extra_bytes)

/* Of a task that has one. */
static inline const struct rk3588_table *table_of(const struct emitter *emitter) {
    return emitter->task->table->encoding;
}

enum { FULL_BURST = 15 };

#endif
