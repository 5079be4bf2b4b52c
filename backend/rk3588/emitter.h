/* What the emitters of the register blocks share. */
#ifndef ORK_BACKEND_RK3588_EMITTER_H
#define ORK_BACKEND_RK3588_EMITTER_H

#include "ir/schedule/task.h"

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

void emit_field(struct emitter *emitter, enum rk3588_field field, int64_t value);
void emit_signed_field(struct emitter *emitter, enum rk3588_field field, int64_t value);
void emit_address(struct emitter *emitter, enum rk3588_field field, const struct tile *tile,
                  int64_t extra_bytes);

/* CNA and CORE. */
void emit_product(struct emitter *emitter);
/* DPU and DPU_RDMA. */
void emit_output_stage(struct emitter *emitter);

/* Of the DPU's arithmetic, in emit_stages.c. */
void emit_stages(struct emitter *emitter);

/* Each setting of a field reads as one line. */
#define SET(field, value) emit_field(emitter, field, value)
#define SET_SIGNED(field, value) emit_signed_field(emitter, field, value)

enum { FULL_BURST = 15 };

#endif
