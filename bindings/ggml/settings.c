#include "bindings/ggml/settings.h"

#include "bindings/ggml/log.h"

struct settings settings;

static bool read_choice(const char *name, const char *usual, const char *other, bool *is_other) {
    const char *text = secure_getenv(name);
    *is_other = text && strcmp(text, other) == 0;
    if (*is_other || !text || !*text || strcmp(text, usual) == 0) return true;
    LOG_ERROR("%s is '%s', but it must be %s or %s\n", name, text, usual, other);
    return false;
}

static bool read_count(const char *name, int64_t *count) {
    const char *text = secure_getenv(name);
    if (!text || !*text) return true;
    char *end;
    *count = strtoll(text, &end, 10);
    if (!*end && *count >= 1 && *count <= INT32_MAX) return true;
    LOG_ERROR("%s is '%s', but it must be a whole number from 1 to %d\n", name, text, INT32_MAX);
    return false;
}

bool settings_read(void) {
    bool keeps_f16;
    bool are_good = read_choice("GGML_ORK_DEVICE", "npu", "sim", &settings.simulates);
    are_good &= read_choice("GGML_ORK_WEIGHTS", "i8", "f16", &keeps_f16);
    are_good &= read_count("GGML_ORK_MIN_ROWS", &settings.min_rows);
    are_good &= read_count("GGML_ORK_MEMORY", &settings.memory_mib);
    settings.weight_type = keeps_f16 ? ORK_F16 : ORK_I8;
    return are_good;
}
