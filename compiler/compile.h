/* The whole compiler in one call. */
#ifndef ORK_COMPILER_COMPILE_H
#define ORK_COMPILER_COMPILE_H

#include "backend/blob/blob_writer.h"
#include "passes/passes.h"
#include "runtime/blob.h"

/* The default target, all its cores, and every optimisation. */
struct compile_options default_compile_options(void);

/* `module` lies in the graph's pool, and tells what went into the blob. */
bool compile_graph(const struct graph *graph, const struct compile_options *options,
                   const struct blob_sink *sink, struct module *module, struct diag *diag);

/* The same, for a blob that is small enough to hold; its bytes go in the graph's pool too. */
bool compile_to_memory(const struct graph *graph, const struct compile_options *options,
                       struct module *module, void **bytes, size_t *size, struct diag *diag);

/* Gives the sink a file with no name, which lasts as long as the pool. If `on_disk`, that is in /tmp where
 * the system allows; otherwise it is in memory. */
bool open_nameless_sink(struct pool *pool, bool on_disk, struct blob_sink *sink, struct diag *diag);

/* All of the file, whatever its offset is. */
struct blob_source blob_in_file(int fd);

#endif
