/* trace.yaml and its files, into a struct trace. */
#include "lab/trace/trace.h"

#include "base/numbers.h"
#include "lab/trace/chip.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <yaml.h>

/* Each is far above what a recording holds, and bounds the time and memory that a hostile trace can take. */
enum {
    MOST_TEXT_BYTES = 64 << 20,
    MOST_DEPTH = 16,           /* The format itself nests five deep. */
    MOST_ITEMS = 1 << 19,      /* Of all lists together. */
    MOST_BUFFERS = 1 << 14,    /* Each is compared with all those before it. */
    MOST_TASK_WORDS = 1 << 17, /* What the fetcher's 16-bit count of pairs can ask for. */
};
/* The NPU's addresses have 32 bits. */
#define WINDOW (UINT64_C(1) << 32)

struct trace_reader {
    struct trace *trace;
    int folder;
    yaml_document_t document;
    char *message;
    bool failed, from_rocket;
    size_t items;
    uint64_t expected_bytes;
};

/* Keeps the first failure. What is read after one is harmless, and ignored. */
__attribute__((format(printf, 3, 4))) static void fail(struct trace_reader *reader, const yaml_mark_t *mark,
                                                       const char *format, ...) {
    if (reader->failed) return;
    reader->failed = true;
    int used = mark ? snprintf(reader->message, TRACE_MESSAGE_SIZE, "trace.yaml:%zu: ", mark->line + 1) : 0;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reader->message + used, TRACE_MESSAGE_SIZE - used, format, arguments);
    va_end(arguments);
}

static void *allocate(struct trace_reader *reader, size_t count, size_t size) {
    void *memory = reader->failed ? NULL : calloc(MAX(count, 1), size);
    if (!memory) fail(reader, NULL, "out of memory");
    return memory;
}

/* Reads a file of at most `most` bytes into `*bytes`, which is allocated if it is NULL. Returns its size. */
static size_t read_file(struct trace_reader *reader, const yaml_mark_t *mark, const char *path, uint64_t most,
                        uint8_t **bytes) {
    if (path[0] == '/') fail(reader, mark, "%s: a path must be relative to the trace's folder", path);
    if (reader->failed) return 0;
    struct stat status = {0};
    int fd = openat(reader->folder, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) != 0)
        fail(reader, mark, "%s: %s", path, strerror(errno));
    else if (!S_ISREG(status.st_mode))
        fail(reader, mark, "%s is not a regular file", path);
    else if ((uint64_t)status.st_size > most)
        fail(reader, mark, "%s has %jd bytes, and there is room for %" PRIu64, path, (intmax_t)status.st_size,
             most);
    size_t size = status.st_size;
    size_t done = 0;
    if (!*bytes) *bytes = allocate(reader, size, 1);
    while (!reader->failed && done < size) {
        ssize_t got = read(fd, *bytes + done, size - done);
        if (got > 0)
            done += got;
        else if (got == 0 || errno != EINTR)
            fail(reader, mark, "%s: %s", path, got ? strerror(errno) : "it shrank while it was read");
    }
    if (fd >= 0) close(fd);
    return done;
}

static const char *scalar(const yaml_node_t *node) {
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

static const yaml_node_t *member(struct trace_reader *reader, const yaml_node_t *map, const char *key,
                                 bool required) {
    if (map->type != YAML_MAPPING_NODE)
        fail(reader, &map->start_mark, "a mapping with '%s' is expected here", key);
    if (reader->failed) return NULL;
    for (const yaml_node_pair_t *pair = map->data.mapping.pairs.start; pair < map->data.mapping.pairs.top;
         pair++) {
        const char *name = scalar(yaml_document_get_node(&reader->document, pair->key));
        if (name && strcmp(name, key) == 0) return yaml_document_get_node(&reader->document, pair->value);
    }
    if (required) fail(reader, &map->start_mark, "'%s' is missing", key);
    return NULL;
}

/* A misspelt or repeated key would silently change what is run or compared. */
static void allow_keys(struct trace_reader *reader, const yaml_node_t *map, const char *const *keys) {
    if (map->type != YAML_MAPPING_NODE) return;
    bool takes_notes = map == yaml_document_get_root_node(&reader->document);
    uint32_t seen = 0;
    for (const yaml_node_pair_t *pair = map->data.mapping.pairs.start; pair < map->data.mapping.pairs.top;
         pair++) {
        const yaml_node_t *node = yaml_document_get_node(&reader->document, pair->key);
        const char *name = scalar(node) ? scalar(node) : "";
        const char *const *key = keys;
        while (*key && strcmp(*key, name) != 0) key++;
        if (!*key && takes_notes && scalar(yaml_document_get_node(&reader->document, pair->value))) continue;
        if (!*key) fail(reader, &node->start_mark, "'%.40s' is not a known key here", name);
        if (seen >> (key - keys) & 1) fail(reader, &node->start_mark, "'%.40s' is given twice", name);
        seen |= 1U << (key - keys);
    }
}

/* A NULL `fallback` makes the key required. */
static const char *text(struct trace_reader *reader, const yaml_node_t *map, const char *key,
                        const char *fallback) {
    const yaml_node_t *node = member(reader, map, key, !fallback);
    if (node && !scalar(node)) fail(reader, &node->start_mark, "'%s' must be a single value", key);
    if (reader->failed) return "";
    return node ? scalar(node) : fallback;
}

static char *copy_text(struct trace_reader *reader, const char *from) {
    size_t length = strnlen(from, TRACE_MESSAGE_SIZE);
    char *copy = allocate(reader, length + 1, 1);
    for (size_t i = 0; copy && i < length; i++)
        copy[i] = (char)((unsigned char)from[i] < ' ' ? ' ' : from[i]);
    return copy;
}

static uint64_t number(struct trace_reader *reader, const yaml_node_t *map, const char *key,
                       const char *fallback, uint64_t most) {
    const char *digits = text(reader, map, key, fallback);
    char *end;
    uint64_t value = strtoull(digits, &end, strncmp(digits, "0x", 2) == 0 ? 16 : 10);
    if (*digits < '0' || *digits > '9' || *end || value > most)
        fail(reader, &map->start_mark, "'%s' is '%.40s', and must be a whole number up to %" PRIu64, key,
             digits, most);
    return reader->failed ? 0 : value;
}

static double tolerance(struct trace_reader *reader, const yaml_node_t *map, const char *key) {
    const char *digits = text(reader, map, key, "0");
    char *end;
    double value = strtod(digits, &end);
    if (end == digits || *end || !isfinite(value) || value < 0)
        fail(reader, &map->start_mark, "'%s' is '%.40s', and must be a finite number from 0 up", key, digits);
    return value;
}

static bool flag(struct trace_reader *reader, const yaml_node_t *map, const char *key, const char *fallback) {
    const char *word = text(reader, map, key, fallback);
    if (strcasecmp(word, "true") != 0 && strcasecmp(word, "false") != 0)
        fail(reader, &map->start_mark, "'%s' is '%.40s', and must be true or false", key, word);
    return strcasecmp(word, "true") == 0;
}

struct trace_list {
    const yaml_node_item_t *items;
    size_t count;
};

/* Aliases can repeat a list, so the limit is on all items together. */
static struct trace_list list(struct trace_reader *reader, const yaml_node_t *map, const char *key,
                              bool required) {
    const yaml_node_t *node = member(reader, map, key, required);
    if (!node || (!required && scalar(node) && !*scalar(node))) return (struct trace_list){0};
    if (node->type != YAML_SEQUENCE_NODE) {
        fail(reader, &node->start_mark, "'%s' must be a list", key);
        return (struct trace_list){0};
    }
    struct trace_list found = {node->data.sequence.items.start,
                               node->data.sequence.items.top - node->data.sequence.items.start};
    reader->items += found.count;
    if (required && !found.count) fail(reader, &node->start_mark, "'%s' is empty", key);
    if (reader->items > MOST_ITEMS)
        fail(reader, &node->start_mark, "the trace lists more than %d items", MOST_ITEMS);
    return found;
}

static const yaml_node_t *item(struct trace_reader *reader, struct trace_list from, size_t index) {
    return yaml_document_get_node(&reader->document, from.items[index]);
}

static void read_buffer(struct trace_reader *reader, const yaml_node_t *node, struct trace_buffer *buffer) {
    allow_keys(reader, node, (const char *const[]){"name", "iova", "size", "file", "fill", NULL});
    buffer->name = copy_text(reader, text(reader, node, "name", NULL));
    buffer->address = (uint32_t)number(reader, node, "iova", NULL, WINDOW - 1);
    size_t size = number(reader, node, "size", NULL, WINDOW - buffer->address);
    int fill = (int)number(reader, node, "fill", "0", UINT8_MAX);
    const char *file = text(reader, node, "file", "");
    buffer->size = roundup(size, NPU_ATOM_BYTES);
    if (buffer->address % NPU_ATOM_BYTES || !size)
        fail(reader, &node->start_mark, "a buffer needs a size, and an address that is a multiple of 16");
    for (const struct trace_buffer *other = reader->trace->buffers; other < buffer && !reader->failed;
         other++) {
        if (strcmp(other->name, buffer->name) == 0)
            fail(reader, &node->start_mark, "two buffers are named '%s'", buffer->name);
        if (other->address < buffer->address + buffer->size && buffer->address < other->address + other->size)
            fail(reader, &node->start_mark, "'%s' overlaps '%s'", buffer->name, other->name);
    }
    buffer->bytes = allocate(reader, buffer->size, 1);
    size_t filled = *file ? read_file(reader, &node->start_mark, file, size, &buffer->bytes) : 0;
    if (fill && !reader->failed) memset(buffer->bytes + filled, fill, buffer->size - filled);
}

static void read_task(struct trace_reader *reader, const yaml_node_t *node, struct trace_task *task) {
    allow_keys(reader, node, (const char *const[]){"regcmd", "words", NULL});
    task->address = (uint32_t)number(reader, node, "regcmd", NULL, WINDOW - 1);
    task->word_count = (uint32_t)number(reader, node, "words", NULL, MOST_TASK_WORDS);
    if (reader->failed) return;
    const struct trace_buffer *buffer =
        trace_buffer_at(reader->trace, task->address, task->word_count * sizeof(uint64_t));
    if (!buffer || task->address % sizeof(uint64_t))
        fail(reader, &node->start_mark, "no buffer holds %" PRIu32 " whole words at 0x%08" PRIx32,
             task->word_count, task->address);
    else
        task->words = (const void *)(buffer->bytes + (task->address - buffer->address));
}

static void read_job(struct trace_reader *reader, const yaml_node_t *node, struct trace_job *job) {
    allow_keys(reader, node, (const char *const[]){"core", "chained", "pingpong", "tasks", NULL});
    job->core = (int)number(reader, node, "core", "0", reader->trace->chip->core_count - 1);
    job->chained = flag(reader, node, "chained", "false");
    /* Where the mainline driver starts each task, nothing is fetched ahead. */
    bool started_singly = reader->from_rocket && !job->chained;
    job->pingpong = flag(reader, node, "pingpong", started_singly ? "false" : "true");
    struct trace_list tasks = list(reader, node, "tasks", true);
    job->tasks = allocate(reader, tasks.count, sizeof *job->tasks);
    for (; !reader->failed && job->task_count < tasks.count; job->task_count++)
        read_task(reader, item(reader, tasks, job->task_count), &job->tasks[job->task_count]);
}

static ork_type element_type(struct trace_reader *reader, const yaml_mark_t *mark, const char *name) {
    static const ork_type types[] = {ORK_I8, ORK_I16, ORK_I32, ORK_F16, ORK_BF16, ORK_F32};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strcmp(type_name(types[i]), name) == 0) return types[i];
    fail(reader, mark, "the type '%.40s' is none of i8, i16, i32, f16, bf16 and f32", name);
    return ORK_I8;
}

static void read_expectation(struct trace_reader *reader, const yaml_node_t *node,
                             struct trace_expectation *expected) {
    const yaml_mark_t *mark = &node->start_mark;
    allow_keys(reader, node,
               (const char *const[]){"buffer", "file", "type", "offset", "atol", "rtol", "mask", NULL});
    const char *name = text(reader, node, "buffer", NULL);
    const char *type = text(reader, node, "type", NULL);
    for (size_t i = 0; i < reader->trace->buffer_count; i++)
        if (strcmp(reader->trace->buffers[i].name, name) == 0) expected->buffer = &reader->trace->buffers[i];
    expected->type = element_type(reader, mark, type);
    if (!expected->buffer) fail(reader, mark, "no buffer is named '%.40s'", name);
    if (!expected->buffer || reader->failed) return;
    expected->offset = number(reader, node, "offset", "0", expected->buffer->size);
    expected->atol = tolerance(reader, node, "atol");
    expected->rtol = tolerance(reader, node, "rtol");
    const char *file = text(reader, node, "file", NULL);
    const char *mask = text(reader, node, "mask", "");
    uint64_t room = MIN(expected->buffer->size - expected->offset, WINDOW - reader->expected_bytes);
    size_t size = read_file(reader, mark, file, room, &expected->bytes);
    size_t element = type_bytes(expected->type);
    reader->expected_bytes += size;
    expected->count = size / element;
    if (size % element || !size)
        fail(reader, mark, "%s has %zu bytes, which are not one or more %s values", file, size, type);
    if (*mask && read_file(reader, mark, mask, expected->count, &expected->mask) != expected->count)
        fail(reader, mark, "%s must have one byte for each of %zu elements", mask, expected->count);
}

static int by_address(const void *left, const void *right) {
    const struct trace_buffer *a = left;
    const struct trace_buffer *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

static void read_root(struct trace_reader *reader, const yaml_node_t *root) {
    struct trace *trace = reader->trace;
    uint64_t format = number(reader, root, "format", NULL, UINT32_MAX);
    if (format != 1)
        fail(reader, &root->start_mark, "this is format %" PRIu64 ", and only format 1 is known", format);
    trace->what = copy_text(reader, text(reader, root, "what", ""));
    trace->may_be_from_first_release =
        strcmp(text(reader, root, "source", ""), "recorded by libork 0.1.0") == 0;
    allow_keys(reader, root,
               (const char *const[]){"format", "chip", "driver", "buffers", "jobs", "expect", NULL});
    const char *chip = text(reader, root, "chip", trace_default_chip()->name);
    trace->chip = trace_find_chip(chip);
    if (!trace->chip) {
        fail(reader, &root->start_mark, "'chip' is '%.40s', and no chip of that name is known", chip);
        return;
    }
    const char *driver = text(reader, root, "driver", "rknpu");
    reader->from_rocket = strcmp(driver, "rocket") == 0;
    if (!reader->from_rocket && strcmp(driver, "rknpu") != 0)
        fail(reader, &root->start_mark, "'driver' is '%.40s', and must be rknpu or rocket", driver);
    struct trace_list buffers = list(reader, root, "buffers", true);
    struct trace_list jobs = list(reader, root, "jobs", true);
    struct trace_list expectations = list(reader, root, "expect", false);
    if (buffers.count > MOST_BUFFERS)
        fail(reader, &root->start_mark, "the trace has more than %d buffers", MOST_BUFFERS);
    trace->buffers = allocate(reader, buffers.count, sizeof *trace->buffers);
    trace->jobs = allocate(reader, jobs.count, sizeof *trace->jobs);
    trace->expectations = allocate(reader, expectations.count, sizeof *trace->expectations);
    for (size_t i = 0; !reader->failed && i < buffers.count; i++) {
        read_buffer(reader, item(reader, buffers, i), &trace->buffers[i]);
        trace->buffer_count++;
    }
    if (!reader->failed) qsort(trace->buffers, trace->buffer_count, sizeof *trace->buffers, by_address);
    for (size_t i = 0; !reader->failed && i < jobs.count; i++) {
        read_job(reader, item(reader, jobs, i), &trace->jobs[i]);
        trace->job_count++;
    }
    for (size_t i = 0; !reader->failed && i < expectations.count; i++) {
        read_expectation(reader, item(reader, expectations, i), &trace->expectations[i]);
        trace->expectation_count++;
    }
}

static bool has_anchor(const yaml_event_t *event) {
    switch (event->type) {
    case YAML_SCALAR_EVENT: return event->data.scalar.anchor != NULL;
    case YAML_SEQUENCE_START_EVENT: return event->data.sequence_start.anchor != NULL;
    case YAML_MAPPING_START_EVENT: return event->data.mapping_start.anchor != NULL;
    default: return false;
    }
}

/* libyaml's loader takes quadratic time over deep nesting and over many anchors, so its parser's events are
 * counted first. */
static void check_shape(struct trace_reader *reader, yaml_parser_t *parser) {
    int depth = 0;
    int anchors = 0;
    for (yaml_event_type_t type = YAML_NO_EVENT; type != YAML_STREAM_END_EVENT && !reader->failed;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event)) {
            fail(reader, &parser->problem_mark, "%s", parser->problem ? parser->problem : "out of memory");
            return;
        }
        type = event.type;
        if (type == YAML_SEQUENCE_START_EVENT || type == YAML_MAPPING_START_EVENT) depth++;
        if (type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT) depth--;
        if (has_anchor(&event)) anchors++;
        if (depth > MOST_DEPTH) fail(reader, &event.start_mark, "it nests more than %d deep", MOST_DEPTH);
        if (anchors > MOST_BUFFERS)
            fail(reader, &event.start_mark, "it has more than %d anchors", MOST_BUFFERS);
        yaml_event_delete(&event);
    }
}

static void read_document(struct trace_reader *reader, yaml_parser_t *parser) {
    if (!yaml_parser_load(parser, &reader->document)) {
        fail(reader, &parser->problem_mark, "%s", parser->problem ? parser->problem : "out of memory");
        return;
    }
    const yaml_node_t *root = yaml_document_get_root_node(&reader->document);
    if (root)
        read_root(reader, root);
    else
        fail(reader, NULL, "trace.yaml is empty");
    yaml_document_delete(&reader->document);
}

static void parse(struct trace_reader *reader, const uint8_t *bytes, size_t size,
                  void (*pass)(struct trace_reader *, yaml_parser_t *)) {
    yaml_parser_t parser;
    if (!reader->failed && !yaml_parser_initialize(&parser)) fail(reader, NULL, "out of memory");
    if (reader->failed) return;
    yaml_parser_set_input_string(&parser, bytes, size);
    pass(reader, &parser);
    yaml_parser_delete(&parser);
}

bool trace_load(const char *folder, struct trace *trace, char message[TRACE_MESSAGE_SIZE]) {
    *trace = (struct trace){0};
    struct trace_reader reader = {
        .trace = trace, .folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC), .message = message};
    if (reader.folder < 0) {
        fail(&reader, NULL, "%s; a trace is a folder with a trace.yaml", strerror(errno));
        return false;
    }
    uint8_t *bytes = NULL;
    size_t size = read_file(&reader, NULL, "trace.yaml", MOST_TEXT_BYTES, &bytes);
    parse(&reader, bytes, size, check_shape);
    parse(&reader, bytes, size, read_document);
    free(bytes);
    close(reader.folder);
    if (reader.failed) trace_free(trace);
    return !reader.failed;
}

void trace_free(struct trace *trace) {
    for (size_t i = 0; i < trace->buffer_count; i++) {
        free(trace->buffers[i].name);
        free(trace->buffers[i].bytes);
    }
    for (size_t i = 0; i < trace->job_count; i++) free(trace->jobs[i].tasks);
    for (size_t i = 0; i < trace->expectation_count; i++) {
        free(trace->expectations[i].bytes);
        free(trace->expectations[i].mask);
    }
    free(trace->what);
    free(trace->buffers);
    free(trace->jobs);
    free(trace->expectations);
    *trace = (struct trace){0};
}
