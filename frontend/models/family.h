/* The files under families/, which are built into the compiler. */
#ifndef ORK_FRONTEND_MODELS_FAMILY_H
#define ORK_FRONTEND_MODELS_FAMILY_H

#include "frontend/models/model.h"

struct family_file {
    const char *name; /* Its path below families/. */
    const char *text;
};

extern const struct family_file family_files[];
extern const size_t family_file_count;

/* Sets the import's family to the one whose map answers to `type`, which is config.json's model_type or
 * GGUF's general.architecture. `class_name` may be NULL. */
bool choose_family(struct import *import, const char *type, const char *class_name);

/* The family's ".ork" or ".map" file, with the text of each file that it includes in place. NULL, with a
 * message, if one is missing. */
const char *family_text(struct import *import, const char *ending);

#endif
