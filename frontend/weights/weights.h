/* Weight files: safetensors (sharded too), GGUF, .npy and .npz, mapped and read on demand. */
#ifndef ORK_FRONTEND_WEIGHTS_WEIGHTS_H
#define ORK_FRONTEND_WEIGHTS_WEIGHTS_H

#include "ir/data.h"
#include "ir/diag.h"

struct weight_file;

/* The files that one compile has opened. Starts with only its pool set. */
struct weight_files {
    struct pool *pool;
    VEC(struct weight_file *) open;
    VEC(const char *) paths; /* Every file read, shards too, for a build system's dependencies. */
};

/* Both report a failure at `span` and return NULL. A missing tensor gets the nearest name. */
struct weight_file *weight_file_open(struct weight_files *files, const char *path, struct diag *diag,
                                     struct span span);
const struct tensor_data *weight_file_tensor(struct weight_file *file, const char *name, struct diag *diag,
                                             struct span span);

void weight_files_close(struct weight_files *files);

#endif
