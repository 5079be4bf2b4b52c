#include "backend/chips.h"

#include "backend/rk3576/chip.h"
#include "backend/rk3588/chip.h"

static const struct chip *const chips[] = {&rk3588_chip, &rk3576_chip};

const struct chip *find_chip(const char *name) {
    for (size_t i = 0; i < COUNT_OF(chips); i++)
        if (strcmp(name, chips[i]->name) == 0) return chips[i];
    return NULL;
}
