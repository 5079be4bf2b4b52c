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
    /* Sets the members that no setting does, after each reading of a text. */
    void (*complete)(struct target *target);

    /* For the report's advice. */
    const char *cores_warning;                /* A sentence on why the default is not all cores, or NULL. */
    bool driver_is_untried[NPU_DRIVER_COUNT]; /* No open encoder is known to have run on it. */
};

/* The chip of a compile or a target file that names none. */
const struct target_schema *target_default_schema(void);

/* The chip of that name, in any case, or NULL. */
const struct target_schema *target_find_schema(const char *name);

/* NULL past the last. */
const struct target_schema *target_schema_at(size_t index);

#endif
