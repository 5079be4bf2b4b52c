/* Descriptors of the virtual kernel's folders. Needs no lock. */
#ifndef ORK_LAB_VNPU_FOLDER_H
#define ORK_LAB_VNPU_FOLDER_H

#include "lab/vnpu/nodes.h"

/* Returns a descriptor, or a negated errno. */
int folder_open(const struct vnpu_node *folder, int flags);

/* NULL unless the descriptor is one of those. */
const struct vnpu_node *folder_of(int fd);

/* As node_at, for a path that may be relative to a descriptor of one of our folders, or of /dev. */
struct vnpu_node *node_from(int folder, const char *path);

#endif
