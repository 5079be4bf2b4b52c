/* Reads a target file as a stream of YAML events, so that only the nesting of known sections is ever
 * followed. */
#include "npu/target.h"

#include "base/spelling.h"
#include "npu/target_settings.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

enum { MAX_FILE_BYTES = 64 << 10, TAB_WIDTH = 8, MAX_WORD = 48, MAX_PATH = 2 * MAX_WORD };

struct reader {
    const char *path;
    const struct target_schema *schema;
    struct target *target;
    char *error;
    size_t error_size;
    yaml_parser_t parser;
    bool has_tabs;
    /* The current event; `word` is a scalar's text. */
    yaml_event_type_t type;
    size_t line;
    char word[MAX_WORD];
    size_t set_on[MAX_SETTINGS]; /* The line that gave each setting, or 0. */
};

__attribute__((format(printf, 3, 4))) static bool fail(struct reader *reader, size_t line, const char *format,
                                                       ...) {
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    snprintf(reader->error, reader->error_size, "%s:%zu: %s", reader->path, line, message);
    return false;
}

static bool starts_with(const char *text, size_t size, const char *prefix) {
    return size >= strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

static const char *describe_stray(const char *text, size_t size) {
    static const char *const curly[] = {"\u2018", "\u2019", "\u201c", "\u201d", "\u201e",
                                        "\x91",   "\x92",   "\x93",   "\x94"};
    for (size_t i = 0; i < sizeof curly / sizeof curly[0]; i++)
        if (starts_with(text, size, curly[i])) return "a curly quote; use a straight one, or none";
    if (starts_with(text, size, "\u00a0")) return "a no-break space; use a plain space";
    if ((unsigned char)*text < 0x80) return "a control character; is this a text file?";
    return "a character that is not ASCII; those may only stand in comments";
}

/* Gives libyaml plain ASCII with the same lines: no byte-order mark, comments or tabs, which YAML forbids in
 * indentation. `plain` has room for TAB_WIDTH bytes for each one of `text`, and a terminator. */
static bool make_plain(struct reader *reader, const char *text, size_t size, char *plain) {
    if (starts_with(text, size, "\xff\xfe") || starts_with(text, size, "\xfe\xff") ||
        (size >= 2 && !text[0] != !text[1]))
        return fail(reader, 1, "the file is in UTF-16; save it as UTF-8");
    size_t line = 1, column = 0;
    bool in_comment = false;
    for (size_t i = starts_with(text, size, "\ufeff") ? strlen("\ufeff") : 0; i < size; i++) {
        unsigned char c = (unsigned char)text[i];
        if (c == '\r' && i + 1 < size && text[i + 1] == '\n') continue;
        if (c == '\r' || c == '\n') {
            *plain++ = '\n';
            line++;
            column = 0;
            in_comment = false;
        } else if (in_comment || (c == '#' && (column == 0 || plain[-1] == ' '))) {
            in_comment = true;
        } else if (c == '\t') {
            reader->has_tabs = true;
            do *plain++ = ' ';
            while (++column % TAB_WIDTH);
        } else if (c < ' ' || c > '~') {
            return fail(reader, line, "%s", describe_stray(text + i, size - i));
        } else {
            *plain++ = (char)c;
            column++;
        }
    }
    *plain = '\0';
    return true;
}

static bool advance(struct reader *reader) {
    yaml_event_t event;
    if (!yaml_parser_parse(&reader->parser, &event))
        return fail(reader, reader->parser.problem_mark.line + 1, "not valid YAML: %s%s",
                    reader->parser.problem ? reader->parser.problem : "out of memory",
                    reader->has_tabs ? "; are tabs and spaces mixed in the indentation?" : "");
    reader->type = event.type;
    reader->line = event.start_mark.line + 1;
    size_t length = event.type == YAML_SCALAR_EVENT ? event.data.scalar.length : 0;
    /* A quoted scalar's escapes can give any byte, and the word may be shown in a message. */
    for (size_t i = 0; i < length && i < MAX_WORD - 1; i++) {
        unsigned char c = event.data.scalar.value[i];
        reader->word[i] = c < ' ' || c > '~' ? '?' : (char)c;
    }
    reader->word[length < MAX_WORD ? length : MAX_WORD - 1] = '\0';
    yaml_event_delete(&event);
    if (length >= MAX_WORD)
        return fail(reader, reader->line, "'%s...' is too long for a name or a value", reader->word);
    if (reader->type == YAML_ALIAS_EVENT)
        return fail(reader, reader->line, "aliases are not supported in a target file; write the value out");
    if (reader->type == YAML_SEQUENCE_START_EVENT)
        return fail(reader, reader->line, "no setting takes a list");
    return true;
}

/* The nearest of all settings and sections is the one whose last key is nearest, this section's first. */
static bool fail_unknown(struct reader *reader, const char *section, const char *path) {
    const char *nearest = "";
    size_t nearest_length = 0, least = SIZE_MAX;
    for (size_t i = 0; i < reader->schema->setting_count; i++) {
        const char *known = reader->schema->settings[i].path;
        for (size_t start = 0, length = 0; start < strlen(known); start += length + 1) {
            length = strcspn(known + start, ".");
            bool elsewhere = start != strlen(section) || strncmp(known, section, start) != 0;
            size_t distance =
                2 * edit_distance(reader->word, (int)strlen(reader->word), known + start, (int)length) +
                3 * elsewhere;
            if (distance >= least) continue;
            least = distance;
            nearest = known;
            nearest_length = start + length;
        }
    }
    return fail(reader, reader->line, "unknown setting '%s'; the nearest is '%.*s'", path,
                (int)nearest_length, nearest);
}

static bool read_number(struct reader *reader, const struct setting *setting, double *value) {
    char digits[MAX_WORD], *end = digits;
    for (const char *c = reader->word; *c; c++)
        if (*c != '_') *end++ = *c;
    *end = '\0';
    *value = strtod(digits, &end);
    if (end == digits || *end)
        return fail(reader, reader->line, "%s must be a number, not '%s'", setting->path, reader->word);
    if (setting->kind == SETTING_FORMAT && *value > TARGET_FORMAT)
        return fail(reader, reader->line, "format %s needs a newer orkc; this one reads format %d",
                    reader->word, TARGET_FORMAT);
    bool inside = *value >= setting->min && *value <= setting->max;
    if (!inside && setting->min == setting->max)
        return fail(reader, reader->line, "%s cannot be %s: the %s's encoder needs %.10g", setting->path,
                    reader->word, reader->schema->title, setting->min);
    if (!inside)
        return fail(reader, reader->line, "%s cannot be %s: it must be from %.10g to %.10g", setting->path,
                    reader->word, setting->min, setting->max);
    if (setting->step && *value != (double)(uint64_t)*value)
        return fail(reader, reader->line, "%s must be a whole number, not %s", setting->path, reader->word);
    if (setting->step && (uint64_t)*value % (uint64_t)setting->step)
        return fail(reader, reader->line, "%s must be a multiple of %d, not %s", setting->path, setting->step,
                    reader->word);
    return true;
}

static bool read_flag(struct reader *reader, const struct setting *setting, bool *flag) {
    static const char *const spellings[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < sizeof spellings / sizeof spellings[0]; i++) {
        if (strcasecmp(reader->word, spellings[i]) != 0) continue;
        *flag = i % 2;
        return true;
    }
    return fail(reader, reader->line, "%s must be true or false, not '%s'", setting->path, reader->word);
}

static bool read_name(struct reader *reader) {
    const char *refusal = target_refusal(reader->word);
    if (refusal) return fail(reader, reader->line, "%s", refusal);
    if (strcasecmp(reader->word, reader->schema->name) != 0)
        return fail(reader, reader->line, "name is the chip to encode for, and must be %s, not '%s'",
                    reader->schema->name, reader->word);
    snprintf(reader->target->name, sizeof reader->target->name, "%s", reader->schema->name);
    return true;
}

static bool read_setting(struct reader *reader, size_t index) {
    const struct setting *setting = &reader->schema->settings[index];
    size_t line = reader->line;
    if (reader->set_on[index])
        return fail(reader, line, "%s is set twice; the first time is on line %zu", setting->path,
                    reader->set_on[index]);
    reader->set_on[index] = line;
    if (!advance(reader)) return false;
    if (reader->type != YAML_SCALAR_EVENT)
        return fail(reader, line, "%s takes one value, not a section", setting->path);
    if (!reader->word[0]) return fail(reader, line, "%s has no value", setting->path);

    void *member = (char *)reader->target + setting->offset;
    if (setting->kind == SETTING_NAME) return read_name(reader);
    if (setting->kind == SETTING_FLAG) return read_flag(reader, setting, member);
    double value;
    if (!read_number(reader, setting, &value)) return false;
    if (setting->kind == SETTING_INT) *(int *)member = (int)value;
    if (setting->kind == SETTING_BYTES) *(uint64_t *)member = (uint64_t)value;
    if (setting->kind == SETTING_REAL) *(double *)member = value;
    return true;
}

/* The setting at `path`, or else the first one in the section at `path`, or else
 * reader->schema->setting_count. */
static size_t find_setting(const struct reader *reader, const char *path) {
    size_t index = 0, length = strlen(path);
    for (; index < reader->schema->setting_count; index++) {
        const char *known = reader->schema->settings[index].path;
        if (strncmp(known, path, length) == 0 && (known[length] == '\0' || known[length] == '.')) break;
    }
    return index;
}

/* Reads to the end of a mapping. `section` is empty or ends in a dot. */
static bool read_section(struct reader *reader, const char *section) {
    size_t opened_on[MAX_SETTINGS] = {0}; /* For each section within, under its first setting. */
    while (advance(reader)) {
        if (reader->type == YAML_MAPPING_END_EVENT) return true;
        size_t line = reader->line;
        if (reader->type != YAML_SCALAR_EVENT) return fail(reader, line, "expected the name of a setting");
        char path[MAX_PATH], inner[MAX_PATH + 1];
        snprintf(path, sizeof path, "%s%s", section, reader->word);
        size_t index = find_setting(reader, path);
        if (index == reader->schema->setting_count) return fail_unknown(reader, section, path);
        if (strcmp(reader->schema->settings[index].path, path) == 0) {
            if (!read_setting(reader, index)) return false;
            continue;
        }
        if (opened_on[index])
            return fail(reader, line, "%s is given twice; the first time is on line %zu", path,
                        opened_on[index]);
        opened_on[index] = line;
        if (!advance(reader)) return false;
        if (reader->type == YAML_SCALAR_EVENT && !reader->word[0]) continue;
        if (reader->type != YAML_MAPPING_START_EVENT)
            return fail(reader, line, "%s is a section, with settings such as %s", path,
                        reader->schema->settings[index].path);
        snprintf(inner, sizeof inner, "%s.", path);
        if (!read_section(reader, inner)) return false;
    }
    return false;
}

static bool read_document(struct reader *reader) {
    do {
        if (!advance(reader)) return false;
    } while (reader->type == YAML_STREAM_START_EVENT || reader->type == YAML_DOCUMENT_START_EVENT);
    if (reader->type != YAML_MAPPING_START_EVENT)
        return fail(reader, reader->line, "expected settings, starting with 'format: %d'", TARGET_FORMAT);
    if (!read_section(reader, "")) return false;
    do {
        if (!advance(reader)) return false;
    } while (reader->type == YAML_DOCUMENT_END_EVENT);
    if (reader->type != YAML_STREAM_END_EVENT)
        return fail(reader, reader->line, "a target file holds one YAML document");
    return reader->set_on[find_setting(reader, "format")] ||
           fail(reader, 1, "format is missing; add 'format: %d'", TARGET_FORMAT);
}

/* The later of the lines that set two members of the target. */
static size_t line_of(const struct reader *reader, const void *first, const void *second) {
    size_t line = 1;
    for (size_t i = 0; i < reader->schema->setting_count; i++) {
        const void *member = (char *)reader->target + reader->schema->settings[i].offset;
        if ((member == first || member == second) && reader->set_on[i] > line) line = reader->set_on[i];
    }
    return line;
}

/* Settings that are each possible, but not together. */
static bool check_combinations(struct reader *reader) {
    const struct target *target = reader->target;
    if (target->min_operand_rows > target->max_rows)
        return fail(reader, line_of(reader, &target->min_operand_rows, &target->max_rows),
                    "limits.min_operand_rows (%d) is above limits.max_rows (%d)", target->min_operand_rows,
                    target->max_rows);
    for (int code = 0; code < TYPE_COUNT; code++) {
        const struct target_type *type = &target->types[code];
        const bool *stream = &type->modes[NPU_MODE_STREAM].allowed,
                   *batch = &type->modes[NPU_MODE_BATCH].allowed;
        if (type->macs_per_cycle && !*stream && !*batch)
            return fail(reader, line_of(reader, stream, batch),
                        "this leaves a type no mode; allow stream or batch");
    }
    return true;
}

static bool read_text(struct reader *reader, const char *text, size_t size) {
    if (size > MAX_FILE_BYTES)
        return fail(reader, 1, "a target file may have at most %d KiB", MAX_FILE_BYTES >> 10);
    char *plain = malloc(size * TAB_WIDTH + 1);
    if (!plain || !yaml_parser_initialize(&reader->parser)) {
        free(plain);
        return fail(reader, 1, "out of memory");
    }
    bool good = make_plain(reader, text, size, plain);
    if (good) {
        yaml_parser_set_input_string(&reader->parser, (const unsigned char *)plain, strlen(plain));
        good = read_document(reader) && check_combinations(reader);
    }
    yaml_parser_delete(&reader->parser);
    free(plain);
    return good;
}

static bool load_built_in(const struct target_schema *schema, struct target *target, char *error,
                          size_t error_size) {
    memset(target, 0, sizeof *target);
    struct reader reader = {
        .path = schema->name, .schema = schema, .target = target, .error = error, .error_size = error_size};
    if (!read_text(&reader, schema->text, strlen(schema->text))) return false;
    for (size_t i = 0; i < schema->setting_count; i++)
        if (!reader.set_on[i]) return fail(&reader, 1, "%s is missing", schema->settings[i].path);
    return true;
}

bool target_parse(const char *path, const char *text, size_t size, struct target *target, char *error,
                  size_t error_size) {
    const struct target_schema *schema = target_default_schema();
    struct reader reader = {
        .path = path, .schema = schema, .target = target, .error = error, .error_size = error_size};
    return load_built_in(schema, target, error, error_size) && read_text(&reader, text, size);
}

bool target_load(const char *name, struct target *target, char *error, size_t error_size) {
    const struct target_schema *schema = target_find_schema(name);
    if (schema) return load_built_in(schema, target, error, error_size);
    if (target_refusal(name)) {
        snprintf(error, error_size, "%s", target_refusal(name));
        return false;
    }
    FILE *file = fopen(name, "rb");
    char *text = file ? malloc(MAX_FILE_BYTES + 1) : NULL;
    size_t size = text ? fread(text, 1, MAX_FILE_BYTES + 1, file) : 0;
    bool good = text && !ferror(file);
    if (good)
        good = target_parse(name, text, size, target, error, error_size);
    else
        snprintf(error, error_size, "%s: %s; a target is %s or a YAML file", name, strerror(errno),
                 target_default_schema()->name);
    if (file) fclose(file);
    free(text);
    return good;
}
