/* The paths that the virtual kernel puts in place of the machine's own. Needs no lock. */
#ifndef ORK_LAB_VNPU_NODES_H
#define ORK_LAB_VNPU_NODES_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

enum node_kind { NODE_ABSENT, NODE_FOLDER, NODE_TEXT, NODE_NPU, NODE_DECOY };

enum { NODE_PATH_BYTES = 64, NODE_TEXT_BYTES = 64 };

struct vnpu_node {
    enum node_kind kind;
    bool name_was_read; /* Under the kernel's lock. */
    char path[NODE_PATH_BYTES];
    char text[NODE_TEXT_BYTES]; /* A file's contents, or a device's driver. */
    size_t text_size;
    dev_t device;
};

/* NULL for a path that is left to the machine. */
struct vnpu_node *node_at(const char *path);

/* The next node of a folder, or NULL. Start with `*position` 0. */
const struct vnpu_node *node_in_folder(const struct vnpu_node *folder, size_t *position);

ino_t node_inode(const struct vnpu_node *node);

static inline bool node_is_device(const struct vnpu_node *node) {
    return node->kind == NODE_NPU || node->kind == NODE_DECOY;
}

#endif
