/* The RK3588's side of a target file. */
#ifndef ORK_NPU_RK3588_TARGET_H
#define ORK_NPU_RK3588_TARGET_H

#include "npu/target_settings.h"

extern const struct target_schema rk3588_target_schema;

/* The text of rk3588.yaml. */
extern const char rk3588_target_text[];

#endif
