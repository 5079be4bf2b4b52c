/* Activations as look-up tables for the DPU. */
#ifndef ORK_BACKEND_RK3588_TABLES_H
#define ORK_BACKEND_RK3588_TABLES_H

#include "backend/common/int8_tables.h"

bool rk3588_plan_activation(struct chip_context *context, const struct node *node, struct range input,
                            struct stage *stage);

#endif
