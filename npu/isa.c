/* The chips that the runtime drives. */
#include "npu/isa.h"

#include "base/numbers.h"
#include "npu/rk3576/isa.h"
#include "npu/rk3588/isa.h"

#include <string.h>

static const struct npu_isa *const isas[] = {&rk3588_isa, &rk3576_isa};

_Static_assert(COUNT_OF(isas) == NPU_CHIP_COUNT, "all chips are counted");

const struct npu_isa *npu_find_isa(const char *chip) {
    for (size_t i = 0; i < COUNT_OF(isas); i++)
        if (strcmp(chip, isas[i]->name) == 0) return isas[i];
    return NULL;
}

const struct npu_isa *npu_find_processor_isa(const char *processor) {
    for (size_t i = 0; i < COUNT_OF(isas); i++)
        if (strncmp(processor, isas[i]->family, strlen(isas[i]->family)) == 0) return isas[i];
    return NULL;
}

const struct npu_isa *npu_find_rocket_isa(uint64_t number) {
    for (size_t i = 0; i < COUNT_OF(isas); i++)
        if (isas[i]->rocket.number == number) return isas[i];
    return NULL;
}

const struct npu_isa *npu_default_isa(void) {
    return &rk3588_isa;
}
