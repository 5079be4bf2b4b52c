/* A "NAME=FILE.npy" argument. */
#ifndef ORK_BASE_NAMED_FILE_H
#define ORK_BASE_NAMED_FILE_H

#include "base/pool.h"

struct named_file {
    const char *name;
    const char *path;
};

/* False unless both parts are there. The path points into `argument`. */
bool named_file_parse(struct pool *pool, const char *argument, struct named_file *parsed);

#endif
