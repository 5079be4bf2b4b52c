/* Turns a subgraph into a graph of ours, and compiles it. The blob has one input, and one dim for its rows.
 */
#ifndef ORK_GGML_TRANSLATE_H
#define ORK_GGML_TRANSLATE_H

#include "bindings/ggml/npu.h"
#include "bindings/ggml/subgraph.h"

#include <ork/compiler.h>

#define ROWS_DIM "rows"
#define INPUT_NAME "x"

struct name {
    char text[16];
};

/* Of a member's output. */
struct name result_name(int member);

/* The most rows that the blob takes in one run. */
int64_t translate_row_bound(const struct subgraph *subgraph);

/* Compiles one expert's weights. The blob lasts until `*compiler` is freed, which is needed after a failure
 * too. */
ork_status translate_and_compile(const struct subgraph *subgraph, int64_t expert, struct npu_machine machine,
                                 ork_compiler **compiler, const void **blob, size_t *bytes);

#endif
