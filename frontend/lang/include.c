/* `include`: the statements of another source take its place, before anything is expanded. */
#include "base/system.h"
#include "frontend/lang/expand.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_INCLUDE_DEPTH = 32, MAX_INCLUDED_SOURCES = 1024 };

struct included_source {
    struct source source;
    bool is_file;
    bool is_open; /* Its own includes are being read. */
};

struct includer {
    struct expander *ex;
    struct syntax *syntax;
    struct map seen; /* From a text's name, or from a file's device and inode, to its included_source. */
    size_t bytes;    /* Of all sources together. */
    int depth;
};

const char *path_beside(struct pool *pool, const struct source *source, const char *path) {
    const char *slash = strrchr(source->path, '/');
    if (!slash || path[0] == '/') return path;
    return pool_printf(pool, "%.*s/%s", (int)(slash - source->path), source->path, path);
}

/* Two paths to one file give the same entry. It has no text until it is read. */
static struct included_source *file_entry(struct includer *includer, const struct stat *status) {
    struct pool *pool = includer->ex->pool;
    const char *key = pool_printf(pool, "file %ju %ju", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino);
    struct included_source *entry = map_get_name(&includer->seen, key);
    if (entry) return entry;
    entry = POOL_NEW(pool, struct included_source);
    entry->is_file = true;
    map_set_name(pool, &includer->seen, key, entry);
    return entry;
}

static bool literal_path(struct expander *ex, const struct expr *string, const char **path) {
    for (const struct item *item = string->first; item; item = item->next)
        if (item->expr->kind != EXPR_TEXT)
            return FAIL(ex, item->expr->span,
                        "the path of an include cannot contain {...}, because files are included before "
                        "anything is evaluated");
    struct value value;
    return evaluate(ex, string, &value) && to_string(ex, &value, "a path", path) &&
           (**path || FAIL(ex, string->span, "the path of the included file is empty"));
}

/* These two give the source that `name` stands for, and whether this is the first time that it is named. */

static struct included_source *find_text(struct includer *includer, const char *name, bool *is_new) {
    struct expander *ex = includer->ex;
    const char *key = pool_printf(ex->pool, "text %s", name);
    struct included_source *entry = map_get_name(&includer->seen, key);
    *is_new = !entry;
    for (size_t i = 0; !entry && i < ex->options->include_count; i++) {
        if (strcmp(ex->options->includes[i].path, name) != 0) continue;
        entry = POOL_NEW(ex->pool, struct included_source);
        entry->source = ex->options->includes[i];
        map_set_name(ex->pool, &includer->seen, key, entry);
    }
    return entry;
}

static struct included_source *find_file(struct includer *includer, const char *name, struct span span,
                                         bool *is_new) {
    struct expander *ex = includer->ex;
    const char *path = path_beside(ex->pool, span.source, name);
    struct stat status;
    const char *obstacle = NULL;
    if (stat(path, &status) != 0)
        obstacle = system_error(errno);
    else if (!S_ISREG(status.st_mode))
        obstacle = "it is not a regular file";
    if (obstacle) {
        diag_error(ex->diag, span, "cannot include '%s': %s", path, obstacle);
        return NULL;
    }
    struct included_source *entry = file_entry(includer, &status);
    *is_new = !entry->source.path;
    if (!*is_new) return entry;
    if (!source_read(ex->pool, path, &entry->source, ex->diag)) return NULL;
    VEC_PUSH(ex->files->pool, &ex->files->paths, path);
    return entry;
}

static bool parse_source(struct includer *includer, struct included_source *entry,
                         const struct source *source, struct statement **first);

/* `*first` is NULL for a source that was included before. */
static bool read_include(struct includer *includer, const struct included_source *parent,
                         const struct expr *string, struct statement **first) {
    struct expander *ex = includer->ex;
    struct span span = string->span;
    const char *name;
    bool is_new;
    *first = NULL;
    if (!literal_path(ex, string, &name)) return false;
    struct included_source *entry = find_text(includer, name, &is_new);
    if (!entry && !parent->is_file)
        return FAIL_WITH_HINT(ex, span, "give that text to ork_compiler_add_include first",
                              "cannot include '%s': a source in memory cannot include a file", name);
    if (!entry) entry = find_file(includer, name, span, &is_new);
    if (!entry) return false;
    if (entry->is_open) return FAIL(ex, span, "'%s' includes itself", entry->source.path);
    if (!is_new) return true;

    includer->bytes += entry->source.size;
    if (includer->bytes > MAX_SOURCE_BYTES)
        return FAIL(ex, span, "with this file, the source is larger than the limit of %d MiB",
                    MAX_SOURCE_BYTES >> 20);
    if (includer->seen.count > MAX_INCLUDED_SOURCES)
        return FAIL(ex, span, "the program passes the limit of %d files", MAX_INCLUDED_SOURCES);
    if (includer->depth > MAX_INCLUDE_DEPTH)
        return FAIL(ex, span, "includes are nested deeper than the limit of %d", MAX_INCLUDE_DEPTH);
    return parse_source(includer, entry, &entry->source, first);
}

/* Gives a source's statements, with each `include` at its top level replaced. */
static bool parse_source(struct includer *includer, struct included_source *entry,
                         const struct source *source, struct statement **first) {
    if (!parse_program(source, includer->ex->pool, includer->ex->diag, includer->syntax)) return false;
    struct statement *rest = includer->syntax->first;
    struct statement **end = first;
    entry->is_open = true;
    includer->depth++;
    *end = NULL;
    while (rest) {
        struct statement *statement = rest;
        rest = statement->next;
        statement->next = NULL;
        if (statement->kind != STATEMENT_INCLUDE)
            *end = statement;
        else if (!read_include(includer, entry, statement->value, end))
            return false;
        while (*end) end = &(*end)->next;
    }
    includer->depth--;
    entry->is_open = false;
    return true;
}

bool parse_with_includes(struct expander *ex, struct syntax *syntax) {
    struct includer includer = {.ex = ex, .syntax = syntax, .bytes = ex->source->size};
    struct included_source *root = POOL_NEW(ex->pool, struct included_source);
    struct stat status;
    if (ex->options->includes_files && stat(ex->source->path, &status) == 0)
        root = file_entry(&includer, &status);
    root->source = *ex->source;
    struct statement *first;
    if (!parse_source(&includer, root, ex->source, &first)) return false;
    syntax->first = first;
    return true;
}
