/* What the quantise pass decides: how each product's operands and sums are represented. It is an array by
 * node id, beside the graph. */
#ifndef ORK_IR_SCHEDULE_NUMERICS_H
#define ORK_IR_SCHEDULE_NUMERICS_H

#include "ir/graph/graph.h"
#include "ir/schedule/epilogue.h"
#include "ir/schedule/globals.h"
#include "ir/schedule/map_plan.h"

/* How a value is made ready for the NPU. */
struct input_encoding {
    ork_type type;
    int row_levels;   /* A float row is quantised at run time, to this many levels each side of 0; or 0. */
    bool nibbles;     /* An int8 row goes in as two int4 rows. */
    bool meets_int4;  /* It is f16 for int4 weights, whose tasks lay it out otherwise than those of f16 do. */
    bool scales_rows; /* A row that would overflow f16 is divided by a power of two at run time. */
};

struct product_numerics {
    struct input_encoding input;
    ork_type sums;                 /* What the NPU writes. */
    bool direct;                   /* That is the result itself, rather than sums that the host finishes. */
    bool scales_right;             /* So are the rows of a MATMUL's right side. */
    bool may_shorten;              /* A bucket of many rows takes short sums in place of `sums`. */
    const struct weights *weights; /* Of a LINEAR. */
    const struct storage *bias;    /* If the NPU adds it. */
};

/* A product with its bias, activation and `quantize`, all in one task. */
struct requantisation {
    const struct node *product;
    const struct node *activation; /* Or NULL. */
    struct epilogue epilogue;
    int shift;
    const struct storage *records; /* An addend and a multiplier for each filter. */
};

/* Each pointer is NULL for a node that it does not apply to. */
struct numerics {
    const struct weights *packings[2];           /* Of a weight, by right_is_kn. */
    const struct product_numerics *product;      /* Of a LINEAR or a MATMUL. */
    const struct weights *embeddings;            /* Of an EMBED that takes its rows from packed weights. */
    const struct requantisation *requantisation; /* Of a QUANTIZE. */
    const struct node *absorbed_into;            /* The QUANTIZE whose requantisation computes this node. */
    const struct map_plan *map;                  /* Of a node that the NPU computes on feature maps. */
    const char *off_map_reason;                  /* Why it does not, though the node's operand is in one. */
    bool scales_queries; /* Of an ATTENTION, in its versions on the NPU, as `scales_rows` does. */
};

/* An `annotate` for graph_print, whose `user` is the array. */
void annotate_numerics(const void *numerics, const struct node *node, FILE *stream);

#endif
