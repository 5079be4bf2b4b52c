/* Hashes that tell subgraphs apart, from the loosest to the strictest. */
#ifndef ORK_GGML_KEYS_H
#define ORK_GGML_KEYS_H

#include "bindings/ggml/npu.h"
#include "bindings/ggml/subgraph.h"

#include <xxhash.h>

/* Of the operations, their sizes and the bound on the rows. The layers of a model share it. */
XXH128_hash_t shape_key(const struct subgraph *subgraph);
/* Also of which weights it has. It is quick, since it reads only those that are not watched. */
XXH128_hash_t identity_key(const struct subgraph *subgraph);
/* Of all that one expert's blob is made from, wherever the weights lie and whatever their names. */
XXH128_hash_t content_key(const struct subgraph *subgraph, int64_t expert, struct npu_machine machine);

#endif
