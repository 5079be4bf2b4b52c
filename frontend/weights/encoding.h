/* How a file stores values: one by one, or in quantised blocks. All are little-endian, at any alignment. */
#ifndef ORK_FRONTEND_WEIGHTS_ENCODING_H
#define ORK_FRONTEND_WEIGHTS_ENCODING_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { MAX_BLOCK_VALUES = 256, MAX_SCALAR_BYTES = 8 };

struct encoding {
    const char *name; /* As safetensors and GGUF spell it. */
    int block_values, block_bytes;
    bool is_integer;
    void (*decode)(const uint8_t *restrict bytes, int64_t blocks, float *restrict values);
    double (*widen)(const uint8_t *bytes); /* Only where a block is one value. */
};

/* NULL for a name that is not supported. */
const struct encoding *scalar_encoding(const char *name);
const struct encoding *block_encoding(const char *name);

static inline bool encoding_is_fp8(const struct encoding *encoding) {
    return !encoding->is_integer && encoding->block_bytes == 1;
}

#define LOAD(type, bytes)                      \
    ({                                         \
        type loaded;                           \
        memcpy(&loaded, bytes, sizeof loaded); \
        loaded;                                \
    })

#endif
