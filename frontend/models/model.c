/* An import's messages and settings. */
#include "frontend/models/model.h"

#include <fnmatch.h>
#include <string.h>

bool import_fail(struct import *import, const char *format, ...) {
    if (import->has_failed) return false;
    import->has_failed = true;
    va_list arguments;
    va_start(arguments, format);
    diag_error(import->diag, NO_SPAN, "'%s': %s", import->path,
               pool_vprintf(import->pool, format, arguments));
    va_end(arguments);
    return false;
}

bool import_unsupported(struct import *import, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    import_fail(import, "%s is not supported",
                printable(import->pool, pool_vprintf(import->pool, format, arguments)));
    va_end(arguments);
    return false;
}

void import_warn(struct import *import, const char *format, ...) {
    if (import->has_failed) return;
    va_list arguments;
    va_start(arguments, format);
    diag_warning(import->diag, NO_SPAN, "'%s': %s", import->path,
                 pool_vprintf(import->pool, format, arguments));
    va_end(arguments);
}

const char *import_define(const struct import *import, const char *name) {
    size_t length = strlen(name);
    for (size_t i = import->options->define_count; i-- > 0;) {
        const char *define = import->options->defines[i];
        if (strncmp(define, name, length) == 0 && define[length] == '=') return define + length + 1;
    }
    return NULL;
}

const char *without_quotes(struct pool *pool, const char *text) {
    size_t length = strlen(text);
    bool is_quoted = length >= 2 && text[0] == '"' && text[length - 1] == '"';
    return is_quoted ? pool_printf(pool, "%.*s", (int)length - 2, text + 1) : text;
}

struct model_value number_setting(double number) {
    return (struct model_value){.kind = SETTING_NUMBER, .number = number, .text = ""};
}

struct model_value text_setting(const char *text) {
    return (struct model_value){.kind = SETTING_TEXT, .text = text};
}

void import_set(struct import *import, const char *name, struct model_value value) {
    struct model_value *setting = map_get_name(&import->settings, name);
    if (!setting) {
        setting = POOL_NEW(import->pool, struct model_value);
        map_set_name(import->pool, &import->settings, name, setting);
        VEC_PUSH(import->pool, &import->setting_names, name);
    }
    *setting = value;
}

struct model_value import_get(const struct import *import, const char *name) {
    const struct model_value *setting = map_get_name(&import->settings, name);
    return setting ? *setting : (struct model_value){.text = ""};
}

bool matches_any(const char *patterns, const char *name) {
    enum { LONGEST_PATTERN = 127 };
    while (*patterns) {
        char pattern[LONGEST_PATTERN + 1];
        size_t length = strcspn(patterns, " ");
        snprintf(pattern, sizeof pattern, "%.*s", (int)length, patterns);
        if (fnmatch(pattern, name, 0) == 0) return true;
        patterns += length + (patterns[length] == ' ');
    }
    return false;
}
