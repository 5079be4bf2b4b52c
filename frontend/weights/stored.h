/* A tensor as it lies in a file. */
#ifndef ORK_FRONTEND_WEIGHTS_STORED_H
#define ORK_FRONTEND_WEIGHTS_STORED_H

#include "frontend/weights/encoding.h"
#include "ir/graph/data.h"

/* Small enough that no size in bytes overflows. */
#define MAX_STORED_VALUES ((int64_t)1 << 48)

struct stored_tensor {
    struct tensor_data data;
    const struct encoding *encoding;
    const uint8_t *bytes;
    struct weight_file *file;       /* That holds them: for an index, the shard. */
    bool big_endian, fortran_order; /* Only with a scalar encoding. */
    /* Why it cannot be read, as the rest of a sentence that starts with its name. An error only if it is
     * asked for, since files hold tensors that a program has no use for. */
    const char *refusal;
};

/* Appends an axis. Too many axes or values are a refusal. */
void stored_add_axis(struct stored_tensor *tensor, uint64_t size);

/* `encoding` is what `type_name` stands for; NULL is a refusal. Comes after the axes. */
void stored_set_encoding(struct stored_tensor *tensor, const struct encoding *encoding, const char *type_name,
                         struct pool *pool);

/* In bytes, of a tensor without a refusal. */
uint64_t stored_size(const struct stored_tensor *tensor);

/* Of a tensor that is a stored_tensor. */
static inline const struct encoding *stored_encoding(const struct tensor_data *data) {
    return ((const struct stored_tensor *)data)->encoding;
}

#endif
