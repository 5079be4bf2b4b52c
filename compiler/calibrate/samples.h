/* The inputs on which a graph is calibrated: arrays from a file, or windows of a text. */
#ifndef ORK_COMPILER_CALIBRATE_SAMPLES_H
#define ORK_COMPILER_CALIBRATE_SAMPLES_H

#include "frontend/weights/weights.h"
#include "ir/graph/graph.h"

/* The most rows that any product is given in all, which for a text is its tokens. */
enum { MOST_CALIBRATION_ROWS = 16384 };

struct sample_input {
    const char *name;
    const struct tensor_data *data; /* NULL for zeros. */
    int64_t stride;                 /* Elements from one sample to the next. */
};

/* All of them have the same dims. */
struct samples {
    VEC(struct sample_input) inputs;
    int64_t available; /* In the inputs' data. */
    int64_t count;     /* How many of those are used; they are spread evenly. */
    int64_t rows;      /* A window's tokens, or the most that one sample gives a product. */
    int64_t dims[MAX_DIMS];
    bool is_text;
    int token_dim; /* Of a text: the dim that counts a window's tokens, or NO_DIM. */
};

/* Opens arrays through `files`. False, with a message, if the file does not suit the graph. */
bool samples_read(const char *path, const struct graph *graph, struct weight_files *files,
                  struct samples *samples, struct diag *diag);

/* Fewer of them, with at most about `rows` rows, but at least one sample. A text's window may be cut short.
 */
struct samples samples_subset(const struct samples *samples, int64_t rows);

/* Writes sample `index` of an INPUT node, as floats or as int32s by its type. */
void samples_fill(const struct samples *samples, const struct node *input, int64_t index, void *elements);

/* The two kinds of file, for samples_read. They do not set `count`, and only a text sets `rows`. */
bool read_array_samples(const char *path, const struct graph *graph, struct weight_files *files,
                        struct samples *samples, struct diag *diag);
bool read_text_samples(const char *path, const struct graph *graph, struct pool *pool,
                       struct samples *samples, struct diag *diag);

/* The graph that runs on these samples, in `pool`. Its nodes have the ids of the given graph's. */
const struct graph *graph_for_samples(struct pool *pool, const struct graph *graph,
                                      const struct samples *samples);

#endif
