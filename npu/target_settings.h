/* The settings of a target file: where each is stored, and what the RK3588's encoder can honour. */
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

extern const struct setting target_settings[];
extern const size_t target_setting_count;

/* The text of npu/rk3588/rk3588.yaml. */
extern const char target_rk3588_text[];

#endif
