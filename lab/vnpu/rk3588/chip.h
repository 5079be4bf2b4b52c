/* The RK3588 under the virtual kernel. */
#ifndef ORK_LAB_VNPU_RK3588_CHIP_H
#define ORK_LAB_VNPU_RK3588_CHIP_H

#include "lab/vnpu/chip.h"

extern const struct vnpu_chip rk3588_vnpu_chip;

struct fetched_task rk3588_vnpu_check_task(const uint64_t *words, struct sim_start fetch);

#endif
