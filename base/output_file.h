/* An output that appears whole or not at all: a failure, a full disk or a signal leaves an old file as it
 * was. */
#ifndef ORK_BASE_OUTPUT_FILE_H
#define ORK_BASE_OUTPUT_FILE_H

#include "base/diag.h"

struct output_file {
    FILE *stream; /* Seekable and readable, whatever the path is. */
    const char *path, *temporary;
    char *destination;
};

/* The same text for all spellings of one regular file, or of one that does not exist yet; otherwise NULL. */
const char *output_identity(struct pool *pool, const char *path);
bool output_would_replace(const char *path, const char *other);

/* A symbolic link is written through. A pipe or a device gets the bytes on commit, and is never replaced.
 * "-" is standard output. With a NULL path the bytes go nowhere. */
bool output_open(struct output_file *file, const char *path, struct diag *diag);
/* Reports any write error on the stream. Closes the file either way. */
bool output_commit(struct output_file *file, struct diag *diag);
/* Safe on a zeroed or an already closed file. */
void output_discard(struct output_file *file);

/* Flushes standard output; false, with a message, if any of it was lost. */
bool output_finish_stdout(struct diag *diag);

#endif
