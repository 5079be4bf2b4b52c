/* The constants of the DPU's stages: what a `struct spatial_work` has as its arithmetic. */
#ifndef ORK_BACKEND_RK3588_ARITHMETIC_H
#define ORK_BACKEND_RK3588_ARITHMETIC_H

#include "backend/common/scaling.h"

/* In the order that the DPU applies them. Floats use only the cap. */
struct rk3588_arithmetic {
    /* A convolution or a pool pads with it. On the DPU alone, BS subtracts it. */
    int input_zero;
    struct fixed_point input; /* BS. Behind a convolution each filter has its own multiplier. */
    struct fixed_point index; /* BN, before a table. */
    uint32_t cap;             /* BN, with FORM_CAP: an int32, or the bits of an fp32. */
    int operand_zero;
    struct fixed_point operand;
    struct fixed_point output;
    int output_zero;
};

static inline struct rk3588_arithmetic identity_arithmetic(void) {
    return (struct rk3588_arithmetic){.input = {1, 0}, .index = {1, 0}, .operand = {1, 0}, .output = {1, 0}};
}

#endif
