/* The metadata of a GGUF file. */
#ifndef ORK_FRONTEND_WEIGHTS_GGUF_H
#define ORK_FRONTEND_WEIGHTS_GGUF_H

#include "frontend/weights/weights.h"

enum gguf_kind { GGUF_NUMBER, GGUF_TEXT, GGUF_LIST };

/* A bool is a number. */
struct gguf_value {
    const char *key;
    enum gguf_kind kind;
    double number;
    const char *text;     /* In the file, so with no zero byte at its end. */
    uint64_t length;      /* Of a text or a list. */
    const uint8_t *items; /* A list's, as they lie in the file. */
    uint32_t item_type;
};

struct gguf_metadata {
    VEC(struct gguf_value) values;
};

/* NULL if the file has another format. */
const struct gguf_metadata *gguf_metadata(const struct weight_file *file);
/* NULL if there is no such key. */
const struct gguf_value *gguf_find(const struct gguf_metadata *metadata, const char *key);

/* Whether it is a list whose items are all of that kind. */
bool gguf_is_list_of(const struct gguf_value *value, enum gguf_kind kind);
/* Takes the first item off a copy of such a list of numbers or texts, which must not be empty. */
struct gguf_value gguf_take_item(struct gguf_value *list);

#endif
