/* A checkpoint is a file of weights with what lies beside it: a configuration that says how its matrices are
 * quantised, and perhaps an adapter. Both turn several stored tensors into one matrix of floats. */
#ifndef ORK_FRONTEND_WEIGHTS_CHECKPOINT_H
#define ORK_FRONTEND_WEIGHTS_CHECKPOINT_H

#include "base/map.h"
#include "frontend/weights/format.h"

enum scheme_method { SCHEME_NONE, SCHEME_COMPRESSED_TENSORS, SCHEME_FP8, SCHEME_GPTQ, SCHEME_AWQ };

/* The values that share a scale. */
struct scale_block {
    int64_t rows, columns;
};

/* What a configuration says that the tensors' shapes do not. A matrix that it leaves alone has no scales, so
 * its lists of targets and of exceptions are not needed. */
struct scheme {
    enum scheme_method method;
    VEC(struct scale_block) blocks;
    unsigned bit_widths; /* Bit n is set if some matrices have n bits. */
    bool needs_zero_points;
    bool needs_group_indexes;
    bool zeros_are_one_less; /* GPTQ's first format. */
    bool is_by_gptqmodel;
};

struct checkpoint {
    const struct scheme *scheme; /* NULL until it is needed. */
    bool is_model;
    VEC(const char *) names; /* Of a model: its tensors, without those that only go into others. */
    struct map updates;      /* Of a model: its adapter's, by the name of the matrix. */
};

/* checkpoint.c */
/* The entries that seem to hold the scales of matrix `name`: the first for NULL, and then each next one. */
struct entry *next_scales_beside(const struct weight_file *file, const char *name, const struct entry *after);
/* `name` without `ending`; NULL if it has another. */
const char *name_without(struct pool *pool, const char *name, const char *ending);

/* scheme.c. The configuration beside the file comes before `fallback`, which may be NULL. NULL, with a
 * message, for one that cannot be applied. */
const struct scheme *read_scheme(const struct reader *reader, const json_t *fallback);

/* quantised.c. `module` is a matrix's name without ".weight". NULL, with a message, on failure. */
const struct tensor_data *quantised_matrix(const struct reader *reader, const struct scheme *scheme,
                                           const char *module);

/* adapter.c */
struct low_rank_update;
/* Reads the adapter beside the file, if there is one, into the checkpoint's `updates`. */
bool read_adapter(const struct reader *reader);
/* NULL, with a message, if the two do not go together. */
const struct tensor_data *apply_update(const struct reader *reader, const struct low_rank_update *update,
                                       const struct tensor_data *base);

/* adapter_config.c */
struct adapter_config;
/* NULL, with a message, for an adapter that is not a plain LoRA. */
const struct adapter_config *read_adapter_config(const struct reader *reader, const char *path);
/* What multiplies the product of a module's two matrices. */
double adapter_scale(const struct adapter_config *config, const char *module, int64_t rank);
/* Whether a square matrix is stored [in, out]. */
bool adapter_is_transposed(const struct adapter_config *config);

#endif
