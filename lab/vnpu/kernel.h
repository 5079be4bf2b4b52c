/* The virtual kernel's system calls. Each takes one lock, so requests of several threads run in turn. Each
 * returns what the real call would, or a negated errno. */
#ifndef ORK_LAB_VNPU_KERNEL_H
#define ORK_LAB_VNPU_KERNEL_H

#include "lab/vnpu/nodes.h"

#include <stdint.h>

/* Whether a descriptor is one of ours. Takes no lock, and keeps errno. */
bool kernel_owns(int fd);

int kernel_open(struct vnpu_node *node, int flags);
int kernel_ioctl(int fd, uint32_t request, void *argument);
int kernel_mmap(void **address, size_t size, int protection, int flags, int fd, off_t offset);
off_t kernel_lseek(int fd, int whence);

/* NULL for an exported buffer. */
const struct vnpu_node *kernel_node_of(int fd);

/* After a close: ends each file that has lost its last descriptor. */
void kernel_collect(void);

#endif
