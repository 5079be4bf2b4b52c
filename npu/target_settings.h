/* The settings of a target file: where each is stored, and which values a chip allows. */
#ifndef ORK_NPU_TARGET_SETTINGS_H
#define ORK_NPU_TARGET_SETTINGS_H

#include "npu/target.h"

enum setting_kind { SETTING_FORMAT, SETTING_NAME, SETTING_FLAG, SETTING_INT, SETTING_BYTES, SETTING_REAL };

struct setting {
    const char *path; /* Its keys, joined by dots. */
    enum setting_kind kind;
    int step;      /* A whole number must be a multiple of this. */
    size_t offset; /* In struct target. */
    double min, max;
};

enum { TARGET_FORMAT = 1, MAX_SETTINGS = 128 };

/* What the reader needs to know of a chip. */
struct target_schema {
    const char *name;  /* As --target and the setting `name` give it. */
    const char *title; /* As messages give it. */
    const char *text;  /* The built-in target, which has every setting. */
    const struct setting *settings;
    size_t setting_count;
};

/* The chip that a target file describes. */
const struct target_schema *target_default_schema(void);

/* The chip of that name, in any case, or NULL. */
const struct target_schema *target_find_schema(const char *name);

/* Why there is no schema for a chip that exists, or NULL for any other name. */
const char *target_refusal(const char *name);

#endif
