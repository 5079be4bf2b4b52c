/* The chips that have a simulator. */
#include "npu/simulator.h"

#include "base/numbers.h"
#include "npu/rk3576/sim/simulator.h"
#include "npu/rk3588/sim/simulator.h"

#include <string.h>

static const struct npu_simulator *const simulators[] = {&rk3588_simulator, &rk3576_simulator};

const struct npu_simulator *npu_find_simulator(const char *chip) {
    for (size_t i = 0; i < COUNT_OF(simulators); i++)
        if (strcmp(chip, simulators[i]->chip) == 0) return simulators[i];
    return NULL;
}
