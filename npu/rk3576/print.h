/* Command words as text. */
#ifndef ORK_NPU_RK3576_PRINT_H
#define ORK_NPU_RK3576_PRINT_H

#include "npu/listing.h"
#include "npu/rk3576/task.h"

extern const struct npu_register_map rk3576_register_map;

/* Lists words that may lack an ending. `struct chip` has this as `print_words`. */
void rk3576_print_words(FILE *stream, const uint64_t *words, size_t count, const char *indent,
                        const char *(*symbol)(void *user, size_t word_index), void *user);

/* One line that says what a task computes. Sizes are height x width x channels. */
void rk3576_print_summary(FILE *stream, const struct rk3576_task *task, const char *indent);

#endif
