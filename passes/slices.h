/* A convolution adds up its channels a slice at a time. These say which slices the chip has room for, in the
 * modes that the options allow. */
#ifndef ORK_PASSES_SLICES_H
#define ORK_PASSES_SLICES_H

#include "passes/compiler.h"

bool mode_is_allowed(const struct compiler *compiler, ork_type type, enum npu_mode mode);

/* The longest slice that tiles of this height leave room for; 0 if there is none. */
int64_t longest_slice_in_mode(const struct compiler *compiler, const struct weights *weights,
                              enum npu_mode mode, int64_t rows);

/* The length of each of at least `count` slices, none of which crosses from one scale group to the next. */
int64_t even_slice(const struct weights *weights, int64_t count);

/* The shortest tile whose convolution can take a tensor in its epilogue. */
int64_t operand_height(const struct compiler *compiler);

bool fits_one_slice(const struct compiler *compiler, const struct weights *weights);

/* Whether a product of this K can leave whole sums: in one slice, or by adding each slice to the last. */
bool can_finish_sums(const struct compiler *compiler, ork_type type, struct blob_size channels);

/* Whether each task of a product with these weights reads one strip of rows, and writes one. All products of
 * an input then need the same slice, which `shared_slice` gives. */
static inline bool needs_strips(const struct compiler *compiler, const struct weights *weights) {
    return compiler->chip->floats_need_strips && type_is_float(weights->type);
}

/* A weight is packed once, so one that several products use takes a slice that suits them all; 0 if none
 * fits. */
int64_t shared_slice(const struct compiler *compiler, const struct weights *weights);

#endif
