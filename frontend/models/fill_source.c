/* Puts a model's settings into its family's source, for the compiler and for a person to edit. */
#include "frontend/lang/syntax.h"
#include "frontend/lang/text.h"
#include "frontend/models/family.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

struct filler {
    struct import *import;
    struct pool *pool;
    VEC(char) text;
    struct map filled; /* The names whose first declaration has been passed. */
};

/* The lines whose value can be replaced. The name of the setting lies between the two parts; where there is
 * no second part, the first is the name. */
static const struct {
    const char *before, *after;
} declarations[] = {
    {"const ", " = "}, {"type ", " = "}, {"dim ", " <= "}, {"meta \"", "\" = "}, {"weights ", ""}};

static void put_bytes(struct filler *filler, const char *bytes, size_t length) {
    VEC_RESERVE(filler->pool, &filler->text, filler->text.count + length + 1);
    memcpy(filler->text.items + filler->text.count, bytes, length);
    filler->text.count += length;
    filler->text.items[filler->text.count] = '\0';
}

static void put(struct filler *filler, const char *text) {
    put_bytes(filler, text, strlen(text));
}

static bool source_can_hold(const char *text) {
    return !strchr(text, '\r') && text_is_utf8(text, strlen(text));
}

static void put_string(struct filler *filler, const char *text) {
    if (!source_can_hold(text))
        import_fail(filler->import,
                    "a source cannot hold '%s', which is not UTF-8 or has a carriage return; rename it",
                    printable(filler->pool, text));
    put(filler, "\"");
    for (; *text; text++) {
        if (strchr("\"\\{}\n", *text)) put(filler, "\\");
        put_bytes(filler, *text == '\n' ? "n" : text, 1);
    }
    put(filler, "\"");
}

/* The shortest text that gives the same f32, so that a GGUF file's 9.99999974e-06 reads 1e-05. */
static const char *float_text(struct pool *pool, double value) {
    float narrow = (float)value;
    if (narrow > -1e9f && narrow < 1e9f && narrow == (float)(int32_t)narrow)
        return pool_printf(pool, "%d", (int32_t)narrow);
    enum { DIGITS_OF_ANY_F32 = 9 };
    for (int digits = 1;; digits++) {
        const char *text = pool_printf(pool, "%.*g", digits, narrow);
        if (digits == DIGITS_OF_ANY_F32 || strtof(text, NULL) == narrow) return text;
    }
}

static void put_setting(struct filler *filler, const struct model_value *setting) {
    enum { NUMBERS_ON_A_LINE = 8 };
    if (setting->kind == SETTING_TEXT) {
        put_string(filler, setting->text);
    } else if (setting->kind == SETTING_NUMBER) {
        put(filler, float_text(filler->pool, setting->number));
    } else {
        put(filler, "[");
        for (size_t i = 0; i < setting->list.count; i++) {
            if (i > 0) put(filler, ",");
            put(filler, i % NUMBERS_ON_A_LINE == 0 ? "\n  " : " ");
            put(filler, float_text(filler->pool, setting->list.items[i]));
        }
        put(filler, setting->list.count ? "\n]" : "]");
    }
}

/* What -D gives for `name` becomes its default, so that the saved text means what this compile did. A value
 * that does not parse is left out; -D still applies it, and so reports what is wrong in its own place. */
static bool put_define(struct filler *filler, const char *name, bool is_string) {
    const char *value = import_define(filler->import, name);
    if (!value || !source_can_hold(value)) return false;
    if (is_string) {
        put_string(filler, without_quotes(filler->pool, value));
        return true;
    }
    struct source source = {name, value, strlen(value)};
    if (strchr(value, '#') || !parse_expression(&source, 0, filler->pool, &(struct diag){0})) return false;
    put(filler, value);
    return true;
}

/* NULL if the line declares nothing. Otherwise `value` is where its value starts. */
static const char *declared_name(struct pool *pool, const char *line, const char **value) {
    for (size_t i = 0; i < COUNT_OF(declarations); i++) {
        const char *before = declarations[i].before;
        const char *after = declarations[i].after;
        if (strncmp(line, before, strlen(before)) != 0) continue;
        const char *name = line + strlen(before);
        const char *end = strstr(name, after);
        if (!end) return NULL;
        *value = end + strlen(after);
        return *after ? pool_printf(pool, "%.*s", (int)(end - name), name)
                      : pool_printf(pool, "%.*s", (int)strlen(before) - 1, before);
    }
    return NULL;
}

static void put_line(struct filler *filler, const char *line) {
    const char *value;
    const char *name = declared_name(filler->pool, line, &value);
    if (!name || map_get_name(&filler->filled, name)) {
        put(filler, line);
    } else {
        map_set_name(filler->pool, &filler->filled, name, filler);
        struct model_value setting = import_get(filler->import, name);
        put_bytes(filler, line, (size_t)(value - line));
        if (!put_define(filler, name, *value == '"')) {
            if (setting.kind)
                put_setting(filler, &setting);
            else
                put(filler, value);
        }
    }
    put(filler, "\n");
    /* Not every model has a vocabulary, so a family's source has no line for it. */
    struct model_value vocabulary = import_get(filler->import, "vocabulary");
    if (!name || strcmp(name, "weights") != 0 || !vocabulary.kind) return;
    put(filler, "vocabulary ");
    put_string(filler, vocabulary.text);
    put(filler, "\n");
}

const char *fill_source(struct import *import) {
    struct filler filler = {.import = import, .pool = import->pool};
    const char *line = family_text(import, ".ork");
    if (!line) return NULL;
    bool follows_blank = true;
    while (*line) {
        size_t length = strcspn(line, "\n");
        if (length || !follows_blank) put_line(&filler, pool_printf(import->pool, "%.*s", (int)length, line));
        follows_blank = length == 0;
        line += length + (line[length] == '\n');
    }
    /* Otherwise a misspelt name in a map would lose its key without a word. */
    VEC_EACH (name, &import->setting_names)
        if (isupper((unsigned char)*name) && !map_get_name(&filler.filled, name))
            import_fail(import, "%s.map sets %s, which %s.ork does not declare", import->family, name,
                        import->family);
    return import->has_failed ? NULL : filler.text.items;
}
