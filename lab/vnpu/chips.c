/* The chips that the virtual kernel can stand in for. */
#include "lab/vnpu/rk3588/chip.h"

const struct vnpu_chip *vnpu_chip(void) {
    return &rk3588_vnpu_chip;
}
