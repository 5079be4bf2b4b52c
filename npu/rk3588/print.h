/* Command words as text. */
#ifndef ORK_NPU_RK3588_PRINT_H
#define ORK_NPU_RK3588_PRINT_H

#include "npu/listing.h"
#include "npu/rk3588/task.h"

extern const struct npu_register_map rk3588_register_map;

/* npu_print_words, with that map. */
void rk3588_print_words(FILE *stream, const uint64_t *words, size_t count, const char *indent,
                        const char *(*symbol)(void *user, size_t word_index), void *user);

/* One line that says what a task computes. In summary.c. */
void rk3588_print_summary(FILE *stream, const struct rk3588_task *task, const char *indent);

#endif
