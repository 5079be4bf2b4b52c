/* The metadata of a GGUF file. */
#ifndef ORK_FRONTEND_WEIGHTS_GGUF_H
#define ORK_FRONTEND_WEIGHTS_GGUF_H

#include "frontend/weights/weights.h"

enum gguf_kind { GGUF_NUMBER, GGUF_TEXT, GGUF_LIST };

/* A bool is a number. Of a list, only the length is kept. */
struct gguf_value {
    const char *key;
    enum gguf_kind kind;
    double number;
    const char *text; /* In the file, so with no zero byte at its end. */
    uint64_t length;  /* Of a text or a list. */
};

struct gguf_metadata {
    VEC(struct gguf_value) values;
};

/* NULL if the file has another format. */
const struct gguf_metadata *gguf_metadata(const struct weight_file *file);
/* NULL if there is no such key. */
const struct gguf_value *gguf_find(const struct gguf_metadata *metadata, const char *key);

#endif
