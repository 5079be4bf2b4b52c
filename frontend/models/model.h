/* A model that is being imported. Its reader gathers its keys and opens its tensors, its family's map turns
 * those into settings, and the settings are filled into the family's source. */
#ifndef ORK_FRONTEND_MODELS_MODEL_H
#define ORK_FRONTEND_MODELS_MODEL_H

#include "base/json.h"
#include "base/map.h"
#include "frontend/lang/frontend.h"

enum { MAX_LAYERS = 4096, MAX_HEAD = 4096, MAX_SIZE = 1 << 24, MAX_END_IDS = 64, NO_TOKEN = -1 };

enum model_value_kind { SETTING_NONE, SETTING_NUMBER, SETTING_TEXT, SETTING_LIST };

/* A value in a map. */
struct model_value {
    enum model_value_kind kind;
    double number;
    const char *text;
    VEC(double) list;
    const char *origin; /* The keys that it comes from, as "hidden_size = 64"; or NULL. */
};

struct wanted_tensor {
    const char *name;
    struct model_value shape;
};

struct import {
    const char *path;   /* Of the file that messages blame. */
    const char *folder; /* With a slash at its end; NULL for a GGUF file. */
    const struct frontend_options *options;
    struct weight_files *files;
    struct pool *pool;
    struct diag *diag;
    bool has_failed;

    const char *family; /* What its files are called, without the ending. */
    const char *title;  /* For people. */

    json_t *keys;           /* config.json, or the GGUF keys of the architecture without its name. */
    const char *key_prefix; /* That name and a dot, for messages. */
    struct map read_keys;
    struct weight_file *weights;
    VEC(struct wanted_tensor) wanted_tensors;
    VEC(const char *) ignored_tensors; /* Patterns. */

    struct map settings;
    VEC(const char *) setting_names;
    double bos;       /* NaN if none is named. */
    VEC(double) ends; /* The ids that the files name, whether or not the model has them. */
};

/* Each chooses the family, and gives the import its keys, weights and tokens. */
bool read_gguf_model(struct import *import);
bool read_folder_model(struct import *import);

/* The JSON file `name` of the folder. NULL if there is none, or if it is not valid; then `problem` says why.
 */
json_t *try_folder_json(struct import *import, const char *name, const char **problem);

bool run_map(struct import *import);
/* The family's source, with the settings and -D as the values of its declarations. NULL after an error. */
const char *fill_source(struct import *import);

/* Only an import's first failure is reported. Both are always false. `unsupported` is for a valid model that
 * needs something which is not built. */
bool import_fail(struct import *import, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool import_unsupported(struct import *import, const char *format, ...) __attribute__((format(printf, 2, 3)));
void import_warn(struct import *import, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The last value that -D gives to `name`, or NULL. */
const char *import_define(const struct import *import, const char *name);
/* -D takes a string with or without them. */
const char *without_quotes(struct pool *pool, const char *text);

struct model_value number_setting(double number);
struct model_value text_setting(const char *text);
void import_set(struct import *import, const char *name, struct model_value value);
/* Of the kind SETTING_NONE if it is not set. */
struct model_value import_get(const struct import *import, const char *name);

/* Whether `name` is among the words of `patterns`, in which * stands for any text. */
bool matches_any(const char *patterns, const char *name);

#endif
