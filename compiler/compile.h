/* The whole compiler in one call. */
#ifndef ORK_COMPILER_COMPILE_H
#define ORK_COMPILER_COMPILE_H

#include "backend/blob/blob_writer.h"
#include "passes/passes.h"

/* The built-in RK3588 target, all its cores, and every optimisation. */
struct compile_options default_compile_options(void);

/* `program` lies in the graph's pool, and tells what went into the blob. */
bool compile_graph(const struct graph *graph, const struct compile_options *options,
                   const struct blob_sink *sink, struct program *program, struct diag *diag);

/* The same, for a blob that is small enough to hold; its bytes go in the graph's pool too. */
bool compile_to_memory(const struct graph *graph, const struct compile_options *options,
                       struct program *program, void **bytes, size_t *size, struct diag *diag);

#endif
