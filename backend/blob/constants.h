/* The constant arenas' contents: weights quantised and packed, and tensors in their declared types. They are
 * made a piece at a time, on every CPU, and written straight to their places in the file. */
#ifndef ORK_BACKEND_BLOB_CONSTANTS_H
#define ORK_BACKEND_BLOB_CONSTANTS_H

#include "ir/schedule/module.h"

struct blob_sink {
    int fd;           /* Readable and seekable. */
    const char *name; /* For messages. */
    /* Optional; called now and then with a fraction from 0 to 1. */
    void (*progress)(void *user, double fraction);
    void *user;
};

/* 0, or the errno. */
int sink_write(const struct blob_sink *sink, int64_t position, const void *bytes, size_t size);

/* `positions` has each constant arena's place in the file, by arena index. */
bool write_constants(const struct module *module, const int64_t *positions, const struct blob_sink *sink,
                     struct diag *diag);

#endif
