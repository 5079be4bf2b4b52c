/* The weights that calibration is about: quantised ones that multiply rows of floats. */
#ifndef ORK_COMPILER_CALIBRATE_PRODUCT_WEIGHTS_H
#define ORK_COMPILER_CALIBRATE_PRODUCT_WEIGHTS_H

#include "ir/graph/graph.h"

struct product_weight {
    struct node *node;
    struct node *product; /* The first LINEAR that reads it. */
    int product_count;
    bool has_other_reader; /* Such as the `embed` of a tied table. */
    bool is_projection;    /* A language model's output projection. */
    double loss; /* For --bits: what the outputs lose if it is i4, on a scale common to all weights. */
};

struct product_weights {
    VEC(struct product_weight *) all;
    struct product_weight **by_id; /* By the id of the weight's node; NULL for any other. */
};

/* With `floats`, it finds the weights of a float type instead. */
struct product_weights find_product_weights(struct pool *pool, const struct graph *graph, bool floats);

/* NULL unless the node is a LINEAR that has one of them. */
struct product_weight *weight_of_product(const struct product_weights *weights, const struct node *node);

/* Whether --bits counts it in the average, and whether it also chooses its type. */
bool weight_is_counted(const struct product_weight *weight);
bool weight_is_chosen(const struct product_weight *weight);
/* Whether it can be rounded to suit the rows of its one product. */
bool weight_takes_calibration(const struct product_weight *weight);

/* In a graph that embeds tokens, the product from which the output "logits" comes; otherwise NULL. */
const struct node *find_output_projection(const struct graph *graph);

#endif
