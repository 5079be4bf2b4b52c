/* From source text to a checked graph. */
#ifndef ORK_FRONTEND_LANG_FRONTEND_H
#define ORK_FRONTEND_LANG_FRONTEND_H

#include "frontend/weights/weights.h"
#include "ir/graph/graph.h"

struct frontend_options {
    const char *const *defines; /* "NAME=VALUE" */
    size_t define_count;
    const char *weights_path; /* Replaces the path of the `weights` statement, or NULL. */
};

/* Reads a file into the pool. */
bool source_read(struct pool *pool, const char *path, struct source *source, struct diag *diag);

/* `graph` has only its pool set. Its weights read from `files`, which the caller closes afterwards, even on
 * failure. */
bool frontend_build(const struct source *source, const struct frontend_options *options,
                    struct weight_files *files, struct graph *graph, struct diag *diag);

#endif
