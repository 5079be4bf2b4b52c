/* A source taken through the front end, with the messages kept as text. An unsound graph aborts. */
#ifndef ORK_TESTS_UNIT_BUILT_GRAPH_H
#define ORK_TESTS_UNIT_BUILT_GRAPH_H

#include "frontend/lang/frontend.h"

#include <stdlib.h>
#include <string.h>

struct built_graph {
    struct pool pool;
    struct source source;
    struct weight_files files;
    struct graph graph;
    struct diag diag;
    bool accepted;
    char *text;
    size_t text_size;
};

static inline struct built_graph *build_bytes(const char *bytes, size_t size,
                                              struct frontend_options options) {
    struct built_graph *built = calloc(1, sizeof *built);
    if (!built) abort();
    built->source = (struct source){"test.ork", bytes, size};
    built->files.pool = built->graph.pool = &built->pool;
    built->diag.stream = open_memstream(&built->text, &built->text_size);
    built->accepted = frontend_build(&built->source, &options, &built->files, &built->graph, &built->diag);
    if (built->accepted && !graph_verify(&built->graph, &(struct diag){.stream = stderr}, "the front end"))
        abort();
    return built;
}

static inline struct built_graph *build_text(const char *text) {
    return build_bytes(text, strlen(text), (struct frontend_options){0});
}

/* All that has been written to `diag.stream`. */
static inline const char *built_messages(struct built_graph *built) {
    fflush(built->diag.stream);
    return built->text;
}

static inline void built_free(struct built_graph *built) {
    fclose(built->diag.stream);
    weight_files_close(&built->files);
    pool_free(&built->pool);
    free(built->text);
    free(built);
}

#endif
