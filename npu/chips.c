/* The chips that have a built-in target, by name. */
#include "base/numbers.h"
#include "npu/rk3576/target.h"
#include "npu/rk3588/target.h"

#include <strings.h>

static const struct target_schema *const schemas[] = {&rk3588_target_schema, &rk3576_target_schema};

const struct target_schema *target_default_schema(void) {
    return &rk3588_target_schema;
}

const struct target_schema *target_schema_at(size_t index) {
    return index < COUNT_OF(schemas) ? schemas[index] : NULL;
}

const struct target_schema *target_find_schema(const char *name) {
    for (size_t i = 0; i < COUNT_OF(schemas); i++)
        if (strcasecmp(name, schemas[i]->name) == 0) return schemas[i];
    return NULL;
}
