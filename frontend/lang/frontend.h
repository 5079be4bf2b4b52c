/* From source text to a checked graph. */
#ifndef ORK_FRONTEND_LANG_FRONTEND_H
#define ORK_FRONTEND_LANG_FRONTEND_H

#include "frontend/weights/weights.h"
#include "ir/graph/graph.h"

/* The consts, types and dims that a define may name. */
struct settable_names {
    const char *const *names;
    size_t count;
};

struct frontend_options {
    const char *const *defines; /* "NAME=VALUE" */
    size_t define_count;
    const char *weights_path; /* Replaces the path of the `weights` statement, or NULL. */
    /* Texts in memory. An `include` that names one's path exactly takes it, and opens no file. */
    const struct source *includes;
    size_t include_count;
    /* Whether any other `include` reads a file. Messages quote what is included, so a source that came from
     * memory, perhaps from a stranger, may not. */
    bool includes_files;
    struct settable_names *settable; /* Gets the source's, in the graph's pool; or NULL. */
};

/* Reads a file into the pool. */
bool source_read(struct pool *pool, const char *path, struct source *source, struct diag *diag);

/* `graph` has only its pool set. Its weights read from `files`, which the caller closes afterwards, even on
 * failure. */
bool frontend_build(const struct source *source, const struct frontend_options *options,
                    struct weight_files *files, struct graph *graph, struct diag *diag);

#endif
