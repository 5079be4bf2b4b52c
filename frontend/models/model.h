/* A Llama-like decoder, as either kind of model file describes it. */
#ifndef ORK_FRONTEND_MODELS_MODEL_H
#define ORK_FRONTEND_MODELS_MODEL_H

#include "frontend/lang/frontend.h"

enum { MAX_LAYERS = 4096, MAX_HEAD = 4096, MAX_SIZE = 1 << 24, MAX_END_IDS = 64, NO_TOKEN = -1 };

struct architecture {
    const char *name;       /* In GGUF, and as config.json's model_type. */
    const char *title;      /* For people. */
    const char *class_name; /* In config.json's architectures. */
    bool norms_heads;       /* Each head of Q and K is normalised before it is rotated. */
    bool gguf_pairs_adjacent;
};

enum layer_part {
    PART_ATTENTION_NORM,
    PART_Q,
    PART_K,
    PART_V,
    PART_OUT,
    PART_Q_NORM,
    PART_K_NORM,
    PART_FEED_NORM,
    PART_GATE,
    PART_UP,
    PART_DOWN,
    PART_COUNT
};

/* Without their ending, ".weight" or ".bias". A part of layer i is "{layers}.{i}.{part}". */
struct tensor_names {
    const char *embeddings, *final_norm, *output, *layers;
    const char *parts[PART_COUNT];
};

struct model {
    const struct architecture *architecture;
    struct weight_file *weights;
    struct tensor_names names;
    int64_t layers, width, feed_width, heads, kv_heads, head, vocabulary;
    double epsilon;
    bool biased[PART_COUNT];
    struct {
        double base;
        bool adjacent;
        /* What divides each pair's frequency: a tensor, a list, or neither. */
        const char *factor_tensor;
        const double *factors;
    } rope;
    int64_t bos;
    VEC(int64_t) eos;
};

/* A model being read, and where to report what is wrong with it. */
struct import {
    const char *path; /* Of the file that messages blame. */
    const struct frontend_options *options;
    struct weight_files *files;
    struct pool *pool;
    struct diag *diag;
    struct model model;
};

bool describe_gguf(struct import *import);
bool describe_folder(struct import *import);

/* Both are always false. `unsupported` is for a valid model that needs something which is not built. */
bool import_fail(const struct import *import, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool import_unsupported(const struct import *import, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

bool import_set_architecture(struct import *import, const char *name);
/* `value` is the setting `key`: NaN if it is missing or no number. */
bool import_size(const struct import *import, const char *key, double value, int64_t most, int64_t *size);
bool import_positive(const struct import *import, const char *key, double value, double *number);
/* Gives NO_TOKEN for a value that is no id of the model. */
int64_t model_token(const struct model *model, double value);
void import_add_eos(struct import *import, double value);
bool import_has_tensor(const struct import *import, const char *stem, const char *ending);
/* The name of a tensor that the source will not read, or NULL. */
const char *import_unused_tensor(const struct import *import);

/* The last value that -D gives to `name`, or NULL. */
const char *import_define(const struct import *import, const char *name);

/* NULL, with a message, on failure. */
const char *write_source(const struct import *import, const char *weights_path);

#endif
