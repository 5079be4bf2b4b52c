/* The RK3576's simulator. */
#ifndef ORK_NPU_RK3576_SIM_SIMULATOR_H
#define ORK_NPU_RK3576_SIM_SIMULATOR_H

#include "npu/sim/machine.h"

enum { RK3576_SIM_CORES = 2 };

extern const struct npu_simulator rk3576_simulator;

/* NULL without memory. Each task that it shows to an observer is a `struct rk3576_task`. */
struct sim_machine *rk3576_sim_create(void);

#endif
