/* Weight files: safetensors (sharded too), GGUF, .npy and .npz, mapped and read on demand. */
#ifndef ORK_FRONTEND_WEIGHTS_WEIGHTS_H
#define ORK_FRONTEND_WEIGHTS_WEIGHTS_H

#include "base/diag.h"
#include "base/json.h"
#include "ir/graph/data.h"

struct weight_file;

/* A weight that a program takes from a file. */
struct weight_use {
    const struct weight_file *file;
    const struct tensor_data *data;
    ork_type type; /* As it is declared. */
    struct span span;
};

/* The files that one compile has opened. Starts with only its pool set. */
struct weight_files {
    struct pool *pool;
    VEC(struct weight_file *) open;
    VEC(const char *) paths; /* Every file read, shards too, for a build system's dependencies. */
    VEC(struct weight_use) uses;
};

/* Both report a failure at `span` and return NULL. A missing tensor gets the nearest name. `path` may be a
 * Hugging Face folder, or its config.json, which opens the folder as a model. Opening a path again gives the
 * same file. */
struct weight_file *weight_file_open(struct weight_files *files, const char *path, struct diag *diag,
                                     struct span span);
const struct tensor_data *weight_file_tensor(struct weight_file *file, const char *name, struct diag *diag,
                                             struct span span);

/* A file that is in memory already; `bytes` must outlast it. */
struct weight_file *weight_file_from_bytes(struct weight_files *files, const char *path, const void *bytes,
                                           size_t size, struct diag *diag, struct span span);

/* Takes the file as a whole model's weights. From then on a quantised matrix is a float tensor `X.weight`,
 * its scales and the like are no longer listed, and an adapter that lies beside the file is applied.
 * `quantization_config` is the model's, or NULL. False, with a message, for what cannot be applied. */
bool weight_file_as_model(struct weight_file *file, const json_t *quantization_config, struct diag *diag);

/* What a source should call the file to get the same tensors. For a folder, a file inside it. */
const char *weight_file_path(const struct weight_file *file);

/* The tensors' names, sorted. A .npy file has one, which is empty. */
size_t weight_file_count(const struct weight_file *file);
const char *weight_file_name(const struct weight_file *file, size_t index);
bool weight_file_has(const struct weight_file *file, const char *name);

/* One value of a tensor from weight_file_tensor, without the rounding of `read`. */
double weight_tensor_element(const struct tensor_data *data, int64_t index);

/* Text from a file, cut short and without control characters, so that a message can hold it. */
const char *printable(struct pool *pool, const char *text);

/* Notes a weight's declaration, and warns if its file looks like an unfinished download. */
void weight_files_note_use(struct weight_files *files, struct weight_use use, struct diag *diag);
/* After the last of those. Says if scales or an adapter were left out, if weights are quantised a second
 * time, and if they will take several times their size in the files. */
void weight_files_report_uses(const struct weight_files *files, struct diag *diag);

/* False, with a message, if one of them has been written to since it was opened. */
bool weight_files_are_unchanged(const struct weight_files *files, struct diag *diag);

void weight_files_close(struct weight_files *files);

#endif
