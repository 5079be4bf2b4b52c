/* Large arrays that need not stay in memory. */
#ifndef ORK_COMPILER_CALIBRATE_STORAGE_H
#define ORK_COMPILER_CALIBRATE_STORAGE_H

#include "base/diag.h"

/* Zeroed bytes that last as long as the pool. Unless they are few, they are a mapped file with no name. NULL,
 * with a message, if the disk has no room. */
void *disk_array(struct pool *pool, int64_t bytes, struct diag *diag);

/* Takes such an array out of the process's memory until it is next read. It keeps its contents. */
void disk_array_put_away(void *array, int64_t bytes);

#endif
