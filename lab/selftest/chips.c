/* The chips that ork-selftest has cases for. */
#include "lab/selftest/rk3588/cases.h"

const struct selftest_chip *selftest_default_chip(void) {
    return &rk3588_selftest_chip;
}
