/* The names of chips in targets. */
#ifndef ORK_NPU_TARGET_NAME_H
#define ORK_NPU_TARGET_NAME_H

#include "npu/target_settings.h"

/* The chip that a file's `name` chooses, wherever that stands. It is the default one if there is no such key,
 * or if anything is wrong with it, which reading the file will then report. NULL without memory. */
const struct target_schema *target_named_schema(const char *text, size_t size);

/* Whether it looks like a Rockchip part, such as rk3568 or RV1106, rather than a file. */
bool target_is_chip_name(const char *name);

struct chip_list {
    char text[64];
};

/* "rk3588 or rk3576" */
struct chip_list target_list_chips(void);

#endif
