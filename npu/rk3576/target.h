/* The RK3576's side of a target file. */
#ifndef ORK_NPU_RK3576_TARGET_H
#define ORK_NPU_RK3576_TARGET_H

#include "npu/target_settings.h"

extern const struct target_schema rk3576_target_schema;

/* The text of rk3576.yaml. */
extern const char rk3576_target_text[];

#endif
