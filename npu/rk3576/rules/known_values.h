/* The register values whose effect is known. They are stated apart from the encoder's, so that each checks
 * the other. */
#ifndef ORK_NPU_RK3576_RULES_KNOWN_VALUES_H
#define ORK_NPU_RK3576_RULES_KNOWN_VALUES_H

#include "npu/rk3576/geometry.h"

struct rk3576_known_values {
    struct rk3576_regs fixed;
    struct rk3576_regs variable; /* The bits that may differ from `fixed`. */
};

void rk3576_find_known_values(enum rk3576_kind kind, bool looks_up, struct rk3576_known_values *known);

#endif
