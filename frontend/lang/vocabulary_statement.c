/* The `vocabulary` statement. */
#include "frontend/lang/expand.h"
#include "frontend/vocabulary/vocabulary.h"

#include <unistd.h>

/* With --weights, a source that was saved from a model still compiles after that model has moved. */
static const char *vocabulary_of_replacement(struct expander *ex, const char *missing, struct span span) {
    const char *path = ex->options->weights_path;
    struct diag silent = {0};
    if (vocabulary_survey(ex->files, path, INT32_MAX, &silent).is_usable) return path;
    diag_warning(ex->diag, span, "the blob will have no vocabulary: '%s' is missing, and '%s' has none",
                 missing, path);
    return NULL;
}

bool declare_vocabulary(struct expander *ex, const struct statement *statement) {
    struct value value;
    const char *path;
    if (!evaluate(ex, statement->value, &value) || !to_string(ex, &value, "a vocabulary's path", &path))
        return false;
    if (ex->graph->vocabulary.size) return FAIL(ex, value.span, "the program has a vocabulary already");
    if (!*path) return FAIL(ex, value.span, "the path of the vocabulary is empty");
    path = path_beside(ex->pool, statement->span.source, path);
    if (ex->options->weights_path && access(path, F_OK) != 0)
        path = vocabulary_of_replacement(ex, path, value.span);
    struct vocabulary_request request = {.path = path, .span = value.span};
    return !path || vocabulary_read(ex->pool, ex->files, request, &ex->graph->vocabulary, ex->diag);
}
