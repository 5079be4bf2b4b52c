/* Moving tensors between .npy files, seeds and the bytes that the C interface takes. */
#ifndef ORK_TOOLS_SUPPORT_TENSOR_IO_H
#define ORK_TOOLS_SUPPORT_TENSOR_IO_H

#include "frontend/weights/weights.h"

/* A "NAME=FILE.npy" argument. */
struct named_file {
    const char *name, *path;
};

bool named_file_parse(struct pool *pool, const char *argument, struct named_file *parsed);

/* Sets the model's dims from the files' shapes (a dim that no file fixes stays at its bound), converts each
 * file to its input's type, and fills the other inputs with seeded values, saying so. `bytes` gets each input
 * as it was set, by input index, in the pool. Seeded floats have variance 1; i8 and i4 span their range; i32
 * inputs are ids or positions, so a single one is 0 and several are small. */
bool inputs_set(ork_model *model, const struct named_file *given, size_t count, struct pool *pool,
                struct diag *diag, void ***bytes);

/* Element `index` of dense bytes of that type. */
double element_at(ork_type type, const void *bytes, size_t index);

/* bf16 is written as float32, and i4 as int8. */
void npy_write(FILE *stream, const ork_tensor_info *info, const void *bytes);

#endif
