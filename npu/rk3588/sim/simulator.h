/* The RK3588's simulator, for libork-sim. */
#ifndef ORK_NPU_RK3588_SIM_SIMULATOR_H
#define ORK_NPU_RK3588_SIM_SIMULATOR_H

#include "npu/simulator.h"

extern const struct npu_simulator rk3588_simulator;

#endif
