/* Gives a loaded model its inputs, from .npy files or from seeds. */
#ifndef ORK_COMPILER_TENSORS_INPUTS_H
#define ORK_COMPILER_TENSORS_INPUTS_H

#include "base/named_file.h"
#include "frontend/weights/weights.h"

/* Sets the model's dims from the files' shapes (a dim that no file fixes stays at its bound), converts each
 * file to its input's type, and fills the other inputs with seeded values, saying so. `bytes` gets each input
 * as it was set, by input index, in the pool. Seeded floats have variance 1; i8, i4 and ids span their range.
 * Any other i32 input may be a position, so a single one is 0 and several are small. Integers stay within the
 * tables that they reach, and a mask that must be ones and zeros is all ones. */
bool inputs_set(ork_model *model, const struct named_file *files, size_t file_count, struct pool *pool,
                struct diag *diag, void ***bytes);

#endif
