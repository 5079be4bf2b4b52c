/* The vocabulary in a GGUF file's metadata. */
#ifndef GENERATE_VOCABULARY_H
#define GENERATE_VOCABULARY_H

#include "support.h"

enum { ABSENT = -1 };

/* As GGUF numbers them. */
enum token_type {
    TOKEN_NORMAL = 1,
    TOKEN_UNKNOWN,
    TOKEN_CONTROL,
    TOKEN_USER_DEFINED,
    TOKEN_UNUSED,
    TOKEN_BYTE,
};

/* Texts, and a hash table from each to its place. */
struct text_list {
    struct text *items;
    size_t count;
    int32_t *slots;
    size_t slot_count;
};

/* Every text points into the mapped file. */
struct vocabulary {
    struct text file;
    struct text model, pre_tokenizer;
    struct text_list pieces, merges;
    struct text scores, types;    /* Four bytes a piece, or empty. */
    int32_t bos, unknown;         /* Ids, or ABSENT. */
    int32_t adds_bos, adds_space; /* 0, 1 or ABSENT. */
};

void vocabulary_read(struct vocabulary *vocabulary, const char *path);
void vocabulary_free(struct vocabulary *vocabulary);

/* The first place of `text`, or ABSENT. */
int32_t text_list_find(const struct text_list *list, struct text text);

enum token_type token_type(const struct vocabulary *vocabulary, int32_t id);
float token_score(const struct vocabulary *vocabulary, int32_t id);

#endif
