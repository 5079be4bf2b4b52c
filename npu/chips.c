/* The chips that have a built-in target, by name. */
#include "base/numbers.h"
#include "npu/rk3588/target.h"

#include <strings.h>

static const struct target_schema *const schemas[] = {&rk3588_target_schema};

const struct target_schema *target_default_schema(void) {
    return &rk3588_target_schema;
}

const struct target_schema *target_find_schema(const char *name) {
    for (size_t i = 0; i < COUNT_OF(schemas); i++)
        if (strcasecmp(name, schemas[i]->name) == 0) return schemas[i];
    return NULL;
}

const char *target_refusal(const char *name) {
    if (strcasecmp(name, "rk3576") != 0) return NULL;
    return "the RK3576 is not supported yet: its registers differ; the only target is rk3588";
}
