/* Moving tensors between .npy files, seeds and the bytes that the C interface takes. */
#ifndef ORK_TOOLS_SUPPORT_TENSOR_IO_H
#define ORK_TOOLS_SUPPORT_TENSOR_IO_H

#include "frontend/weights/weights.h"

/* A "NAME=FILE.npy" argument. */
struct named_file {
    const char *name, *path;
};

bool named_file_parse(struct pool *pool, const char *argument, struct named_file *parsed);

struct input_request {
    const struct named_file *files;
    size_t file_count;
    /* By input index: the rows of the smallest table that it holds ids of, or 0. NULL takes them from the
     * blob, which shows only those ids that are used just as they are given. */
    const int32_t *table_rows;
};

/* Sets the model's dims from the files' shapes (a dim that no file fixes stays at its bound), converts each
 * file to its input's type, and fills the other inputs with seeded values, saying so. `bytes` gets each input
 * as it was set, by input index, in the pool. Seeded floats have variance 1; i8, i4 and ids span their range.
 * Any other i32 input may be a position, so a single one is 0 and several are small. */
bool inputs_set(ork_model *model, const struct input_request *request, struct pool *pool, struct diag *diag,
                void ***bytes);

/* Element `index` of dense bytes of that type. */
double element_at(ork_type type, const void *bytes, size_t index);

/* bf16 is written as float32, and i4 as int8. */
void npy_write(FILE *stream, const ork_tensor_info *info, const void *bytes);

#endif
