/* The RK3576 under ork-selftest. */
#ifndef ORK_LAB_SELFTEST_RK3576_CHIP_H
#define ORK_LAB_SELFTEST_RK3576_CHIP_H

#include "lab/selftest/selftest.h"

extern const struct selftest_chip rk3576_selftest_chip;

/* What a board's owner should know of its driver, and of its NPU's clock and supply. */
void rk3576_describe_board(struct selftest *test, const char *root);

#endif
