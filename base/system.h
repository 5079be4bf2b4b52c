/* The system's files and errors, made safe for an unwinding. */
#ifndef ORK_BASE_SYSTEM_H
#define ORK_BASE_SYSTEM_H

#include "base/pool.h"

#include <stdio.h>

/* Both close it when the pool is freed. */
void pool_own_descriptor(struct pool *pool, int fd);
void pool_own_stream(struct pool *pool, FILE *stream);

/* What an errno means, for a message. ENOMEM is no fault of the input's, and unwinds instead. */
const char *system_error(int error);

#endif
