/* The chips that the virtual kernel can stand in for. */
#include "base/numbers.h"
#include "lab/vnpu/rk3576/chip.h"
#include "lab/vnpu/rk3588/chip.h"

const struct vnpu_chip *vnpu_chip_at(size_t index) {
    static const struct vnpu_chip *const chips[] = {&rk3588_vnpu_chip, &rk3576_vnpu_chip};
    return index < COUNT_OF(chips) ? chips[index] : NULL;
}
