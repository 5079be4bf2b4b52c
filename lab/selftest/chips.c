/* The chips that ork-selftest has cases for. */
#include "lab/selftest/rk3576/chip.h"
#include "lab/selftest/rk3588/cases.h"

#include <strings.h>

const struct selftest_chip *selftest_find_chip(const char *name) {
    static const struct selftest_chip *const chips[] = {&rk3588_selftest_chip, &rk3576_selftest_chip};
    for (size_t i = 0; i < COUNT_OF(chips); i++)
        if (!name || strcasecmp(name, chips[i]->name) == 0) return chips[i];
    return NULL;
}
