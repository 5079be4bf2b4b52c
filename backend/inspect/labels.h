/* What the report and the plot call a kernel: the weights that it belongs with, and its kind of work. */
#ifndef ORK_BACKEND_INSPECT_LABELS_H
#define ORK_BACKEND_INSPECT_LABELS_H

#include "ir/schedule/kernels.h"

/* "after " and "model.layers.3.mlp.up_proj" */
struct label {
    const char *relation; /* "before ", "after ", or "" for that product or attention itself. */
    const char *name;
    const struct node *node; /* The one that has the name. */
};

/* Whether the node multiplies by the taps of a depthwise convolution that the host computes. The convolution
 * is its origin. */
bool multiplies_taps(const struct node *node);

/* By node id: the label of the latest product, convolution, embedding or attention that leads to the node.
 * Its `node` is NULL if there is none. */
const struct label *label_nodes(struct pool *pool, const struct graph *graph);
struct label label_kernel(struct pool *pool, const struct label *node_labels, const struct kernel *kernel);
const char *label_text(struct pool *pool, struct label label);

/* A name's parts lie between dots. This has a star for each part that is a number: "model.layers.*.mlp". */
const char *name_pattern(struct pool *pool, const char *name);
/* Whether `parts` is one or more whole parts of the name, as "3" and "layers.3.mlp" may be. */
bool name_has_parts(const char *name, const char *parts);

/* A kernel that does several kinds of work counts as the earliest here. */
enum work_kind {
    WORK_CONVOLUTIONS,
    WORK_POOLS,
    WORK_PRODUCTS,
    WORK_PACKING,
    WORK_ATTENTION,
    WORK_SOFTMAX,
    WORK_ACTIVATIONS,
    WORK_ROPE,
    WORK_NORMS,
    WORK_ROTATIONS,
    WORK_ELEMENTWISE,
    WORK_SUMS,
    WORK_QUANTISING,
    WORK_COPIES,
    /* The rest are no kernel's. */
    WORK_SUBMITS,
    WORK_SWITCHES,
    WORK_SYNCS,
    WORK_SHARING,
    WORK_IDLE,
    WORK_KIND_COUNT
};

enum { KERNEL_WORK_KINDS = WORK_SUBMITS };

const char *work_kind_name(enum work_kind kind);
enum work_kind kind_of_kernel(const struct kernel *kernel);
/* The one that gives the kernel its kind. */
const struct purpose *main_purpose(const struct kernel *kernel);

#endif
