/* Writes a model's output as a NumPy file. */
#ifndef ORK_LAB_RUN_NPY_WRITER_H
#define ORK_LAB_RUN_NPY_WRITER_H

#include <ork/runtime.h>
#include <stdio.h>

/* bf16 is written as float32, and i4 as int8. */
void npy_write(FILE *stream, const ork_tensor_info *info, const void *bytes);

#endif
