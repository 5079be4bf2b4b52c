/* Turns a GGUF file or a Hugging Face folder into source text. */
#ifndef ORK_FRONTEND_MODELS_IMPORT_H
#define ORK_FRONTEND_MODELS_IMPORT_H

#include "frontend/lang/frontend.h"

/* Whether `path` is a model rather than a source. */
bool import_recognises(const char *path);

/* `source` is then compiled like any other, with the same `options`. */
bool import_model(const char *path, const struct frontend_options *options, struct weight_files *files,
                  struct source *source, struct diag *diag);

#endif
