/* Reads a target file as a stream of YAML events, so that only the nesting of known sections is ever
 * followed. */
#include "npu/target.h"

#include "base/numbers.h"
#include "base/spelling.h"
#include "npu/target_name.h"
#include "npu/target_refused.h"
#include "npu/target_settings.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

/* Over ten times the built-in target, which has every setting. */
enum { MAX_FILE_BYTES = 64 << 10 };
/* Room for the longest setting with all its keys joined by dots, and for that after a section's name. */
enum { MAX_WORD = 48, MAX_PATH = 2 * MAX_WORD };
/* A suggestion from another section must be nearer by two edits to win over one from this section. */
enum { COST_OF_AN_EDIT = 2, COST_OF_ANOTHER_SECTION = 3 };

/* One file, and how reading it went. */
struct target_file {
    const char *path;
    const struct target_schema
        *built_in; /* The chip whose own text this is, which has every setting; or NULL. */
    bool has_tabs;
    bool out_of_memory;
    char *error;
    size_t error_size;
};

/* One pass of libyaml over a text. */
struct target_reader {
    struct target_file *file;
    const struct target_schema *schema;
    struct target *target;
    yaml_parser_t parser;
    /* The current event; `word` is a scalar's text. */
    yaml_event_type_t type;
    size_t line;
    char word[MAX_WORD];
    size_t set_on[MAX_SETTINGS]; /* The line that gave each setting, or 0. */
};

static bool fail_file(struct target_file *file, size_t line, const char *message) {
    snprintf(file->error, file->error_size, "%s:%zu: %s", file->path, line, message);
    return false;
}

static bool fail_memory(struct target_file *file) {
    file->out_of_memory = true;
    return fail_file(file, 1, "out of memory");
}

__attribute__((format(printf, 3, 4))) static bool fail(struct target_reader *reader, size_t line,
                                                       const char *format, ...) {
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return fail_file(reader->file, line, message);
}

static bool fail_in_parser(struct target_reader *reader) {
    const yaml_parser_t *parser = &reader->parser;
    if (!parser->problem) return fail_memory(reader->file);
    const char *hint = reader->file->has_tabs ? "; are tabs and spaces mixed in the indentation?" : "";
    return fail(reader, parser->problem_mark.line + 1, "not valid YAML: %s%s", parser->problem, hint);
}

/* A scalar can hold any byte, and the word may be shown in a message. */
static void keep_word(struct target_reader *reader, const unsigned char *text, size_t length) {
    if (length >= MAX_WORD) length = MAX_WORD - 1;
    for (size_t i = 0; i < length; i++) {
        bool printable = text[i] >= ' ' && text[i] <= '~';
        reader->word[i] = (char)(printable ? text[i] : '?');
    }
    reader->word[length] = '\0';
}

static bool advance(struct target_reader *reader) {
    yaml_event_t event;
    if (!yaml_parser_parse(&reader->parser, &event)) return fail_in_parser(reader);
    reader->type = event.type;
    reader->line = event.start_mark.line + 1;
    size_t length = event.type == YAML_SCALAR_EVENT ? event.data.scalar.length : 0;
    keep_word(reader, length ? event.data.scalar.value : NULL, length);
    yaml_event_delete(&event);
    if (length >= MAX_WORD)
        return fail(reader, reader->line, "'%s...' is too long for a name or a value", reader->word);
    if (reader->type == YAML_ALIAS_EVENT)
        return fail(reader, reader->line, "aliases are not supported in a target file; write the value out");
    if (reader->type == YAML_SEQUENCE_START_EVENT)
        return fail(reader, reader->line, "no setting takes a list");
    return true;
}

/* The setting at `path`, or else the first one in the section at `path`, or else schema->setting_count. */
static size_t find_setting(const struct target_schema *schema, const char *path) {
    size_t length = strlen(path);
    size_t index = 0;
    for (; index < schema->setting_count; index++) {
        const char *known = schema->settings[index].path;
        if (strncmp(known, path, length) == 0 && (known[length] == '\0' || known[length] == '.')) break;
    }
    return index;
}

/* A chip that has a setting or a section at `path`, or NULL. */
static const struct target_schema *schema_with(const char *path) {
    for (size_t i = 0; target_schema_at(i); i++)
        if (find_setting(target_schema_at(i), path) < target_schema_at(i)->setting_count)
            return target_schema_at(i);
    return NULL;
}

/* The nearest of all settings and sections is the one whose last key is nearest, this section's first. */
static bool fail_unknown(struct target_reader *reader, const char *section, const char *path) {
    const struct target_schema *other = schema_with(path);
    if (other)
        return fail(reader, reader->line, "the %s has no setting '%s'; that is for a file with 'name: %s'",
                    reader->schema->title, path, other->name);
    const char *nearest = "";
    size_t nearest_length = 0;
    int least = INT_MAX;
    for (size_t i = 0; i < reader->schema->setting_count; i++) {
        const char *known = reader->schema->settings[i].path;
        size_t start = 0;
        while (start < strlen(known)) {
            size_t length = strcspn(known + start, ".");
            int edits = edit_distance(reader->word, (int)strlen(reader->word), known + start, (int)length);
            bool elsewhere = start != strlen(section) || strncmp(known, section, start) != 0;
            int cost = COST_OF_AN_EDIT * edits + (elsewhere ? COST_OF_ANOTHER_SECTION : 0);
            if (cost < least) {
                least = cost;
                nearest = known;
                nearest_length = start + length;
            }
            start += length + 1;
        }
    }
    return fail(reader, reader->line, "unknown setting '%s'; the nearest is '%.*s'", path,
                (int)nearest_length, nearest);
}

static bool read_number(struct target_reader *reader, const struct setting *setting, double *value) {
    char digits[MAX_WORD];
    char *end = digits;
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

static bool read_flag(struct target_reader *reader, const struct setting *setting, bool *flag) {
    static const char *const spellings[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        if (strcasecmp(reader->word, spellings[i]) != 0) continue;
        *flag = i % 2;
        return true;
    }
    return fail(reader, reader->line, "%s must be true or false, not '%s'", setting->path, reader->word);
}

static bool read_name(struct target_reader *reader) {
    if (target_find_schema(reader->word) != reader->schema)
        return fail(reader, reader->line, "name is the chip to encode for, and must be %s, not '%s'",
                    target_list_chips().text, reader->word);
    snprintf(reader->target->name, sizeof reader->target->name, "%s", reader->schema->name);
    return true;
}

static bool read_setting(struct target_reader *reader, size_t index) {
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

/* Reads to the end of a mapping. `section` is empty or ends in a dot. */
static bool read_section(struct target_reader *reader, const char *section) {
    size_t opened_on[MAX_SETTINGS] = {0}; /* For each section within, under its first setting. */
    while (advance(reader)) {
        if (reader->type == YAML_MAPPING_END_EVENT) return true;
        size_t line = reader->line;
        if (reader->type != YAML_SCALAR_EVENT) return fail(reader, line, "expected the name of a setting");
        char path[MAX_PATH];
        snprintf(path, sizeof path, "%s%s", section, reader->word);
        size_t index = find_setting(reader->schema, path);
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
        char inner[MAX_PATH + 1];
        snprintf(inner, sizeof inner, "%s.", path);
        if (!read_section(reader, inner)) return false;
    }
    return false;
}

static bool read_document(struct target_reader *reader) {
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
    if (!reader->set_on[find_setting(reader->schema, "format")])
        return fail(reader, 1, "format is missing; add 'format: %d'", TARGET_FORMAT);
    return true;
}

/* The later of the lines that set two members of the target. */
static size_t line_of(const struct target_reader *reader, const void *first, const void *second) {
    size_t line = 1;
    for (size_t i = 0; i < reader->schema->setting_count; i++) {
        const void *member = (char *)reader->target + reader->schema->settings[i].offset;
        if ((member == first || member == second) && reader->set_on[i] > line) line = reader->set_on[i];
    }
    return line;
}

/* Settings that are each possible, but not together. */
static bool check_combinations(struct target_reader *reader) {
    const struct target *target = reader->target;
    if (target->min_operand_rows > target->max_rows)
        return fail(reader, line_of(reader, &target->min_operand_rows, &target->max_rows),
                    "limits.min_operand_rows (%d) is above limits.max_rows (%d)", target->min_operand_rows,
                    target->max_rows);
    for (int code = 0; code < TYPE_COUNT; code++) {
        const struct target_type *type = &target->types[code];
        const bool *stream = &type->modes[NPU_MODE_STREAM].allowed;
        const bool *batch = &type->modes[NPU_MODE_BATCH].allowed;
        if (type->macs_per_cycle && !*stream && !*batch)
            return fail(reader, line_of(reader, stream, batch),
                        "this leaves a type no mode; allow stream or batch");
    }
    return true;
}

static bool check_complete(struct target_reader *reader) {
    for (size_t i = 0; i < reader->schema->setting_count; i++)
        if (!reader->set_on[i]) return fail(reader, 1, "%s is missing", reader->schema->settings[i].path);
    return true;
}

static bool load_built_in(const struct target_schema *schema, struct target *target, char *error,
                          size_t error_size);

/* Finds the text's chip, and gives `target` the values that the text starts from. NULL without memory. */
static const struct target_schema *load_defaults(struct target_file *file, const char *text, size_t size,
                                                 struct target *target) {
    memset(target, 0, sizeof *target);
    if (file->built_in) return file->built_in;
    const struct target_schema *schema = target_named_schema(text, size);
    /* A built-in target is valid, so only a lack of memory can stop it. */
    return schema && load_built_in(schema, target, file->error, file->error_size) ? schema : NULL;
}

/* Changes `target` only if the whole text is good. */
static bool read_yaml(struct target_file *file, const char *text, size_t size, struct target *target) {
    struct target changed;
    const struct target_schema *schema = load_defaults(file, text, size, &changed);
    struct target_reader reader = {.file = file, .schema = schema, .target = &changed};
    if (!schema || !yaml_parser_initialize(&reader.parser)) return fail_memory(file);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, size);
    bool good = read_document(&reader);
    if (good) schema->complete(&changed);
    good = good && check_combinations(&reader);
    if (good && file->built_in) good = check_complete(&reader);
    yaml_parser_delete(&reader.parser);
    if (good) memcpy(target, &changed, sizeof changed);
    return good;
}

static bool read_refused(struct target_file *file, const char *text, size_t size, struct target *target) {
    char *ascii = target_text_as_ascii(text, size);
    if (!ascii) return fail_memory(file);
    file->has_tabs = memchr(text, '\t', size) != NULL;
    bool good = read_yaml(file, ascii, strlen(ascii), target);
    free(ascii);
    if (good || file->out_of_memory) return good;
    size_t line;
    const char *stray = target_text_stray(text, size, &line);
    if (stray) fail_file(file, line, stray);
    return false;
}

static bool read_text(struct target_file *file, const char *text, size_t size, struct target *target) {
    if (size > MAX_FILE_BYTES) {
        snprintf(file->error, file->error_size, "%s:1: a target file may have at most %d KiB", file->path,
                 MAX_FILE_BYTES >> 10);
        return false;
    }
    if (read_yaml(file, text, size, target)) return true;
    return !file->out_of_memory && read_refused(file, text, size, target);
}

static bool read_and_set_errno(struct target_file *file, const char *text, size_t size,
                               struct target *target) {
    if (read_text(file, text, size, target)) return true;
    errno = file->out_of_memory ? ENOMEM : EINVAL;
    return false;
}

static bool load_built_in(const struct target_schema *schema, struct target *target, char *error,
                          size_t error_size) {
    struct target_file file = {
        .path = schema->name, .built_in = schema, .error = error, .error_size = error_size};
    return read_and_set_errno(&file, schema->text, strlen(schema->text), target);
}

bool target_parse(const char *path, const char *text, size_t size, struct target *target, char *error,
                  size_t error_size) {
    struct target_file file = {.path = path, .error = error, .error_size = error_size};
    return read_and_set_errno(&file, text, size, target);
}

/* Reads one byte more than a target may have, to tell a file that is too long. Returns 0 or an errno value.
 */
static int read_file(const char *path, char *text, size_t *size) {
    FILE *stream = fopen(path, "rbe");
    if (!stream) return errno;
    *size = fread(text, 1, MAX_FILE_BYTES + 1, stream);
    int problem = ferror(stream) ? errno : 0;
    fclose(stream);
    return problem;
}

static bool load_file(const char *path, struct target *target, char *error, size_t error_size) {
    char *text = malloc(MAX_FILE_BYTES + 1);
    size_t size = 0;
    int problem = text ? read_file(path, text, &size) : ENOMEM;
    if (problem == ENOMEM)
        snprintf(error, error_size, "%s: out of memory", path);
    else if (problem == ENOENT && target_is_chip_name(path))
        snprintf(error, error_size, "the chip %s is not supported; the target must be %s", path,
                 target_list_chips().text);
    else if (problem)
        snprintf(error, error_size, "%s: %s; a target is a YAML file, or %s", path, strerror(problem),
                 target_list_chips().text);
    else if (!target_parse(path, text, size, target, error, error_size))
        problem = errno;
    free(text);
    errno = problem;
    return problem == 0;
}

const char *npu_driver_name(enum npu_driver driver) {
    return driver == NPU_DRIVER_ROCKET ? "rocket" : "rknpu";
}

bool target_load(const char *name, struct target *target, char *error, size_t error_size) {
    const struct target_schema *schema = target_find_schema(name);
    if (schema) return load_built_in(schema, target, error, error_size);
    return load_file(name, target, error, error_size);
}
