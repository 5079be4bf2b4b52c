/* The RK3588's simulator. */
#ifndef ORK_NPU_RK3588_SIM_SIMULATOR_H
#define ORK_NPU_RK3588_SIM_SIMULATOR_H

#include "npu/sim/machine.h"

extern const struct npu_simulator rk3588_simulator;

/* NULL without memory. */
struct sim_machine *rk3588_sim_create(void);

#endif
