/* A broken rule, and what a chip's rule checker is given. The rules themselves are in each chip's folder. */
#ifndef ORK_NPU_FINDING_H
#define ORK_NPU_FINDING_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Every chip has these rules, and the simulators' common code reports under them. */
#define NPU_RULE_ADDRESSES "addresses"
#define NPU_RULE_CHAIN "chain"
#define NPU_RULE_CORE_CONFLICT "core-conflict"

enum npu_effect {
    NPU_RISKY,   /* The task runs as its registers say, but a board may not agree. */
    NPU_HANGS,   /* A board is known, or certain, not to finish it. */
    NPU_UNKNOWN, /* Nobody knows what it computes. */
};

struct npu_finding {
    size_t task;               /* Counted within the job. */
    const char *rule;          /* A short, stable name. */
    const char *block, *field; /* NULL if no single field or register is at fault. */
    enum npu_effect effect;
    char message[256];
};

/* "BLOCK.FIELD: message [rule]", without the task. */
void npu_finding_text(const struct npu_finding *finding, char *text, size_t size);

struct npu_rule_context {
    bool pingpong;
    /* Optional: whether all of [begin, end) is mapped. */
    bool (*is_mapped)(void *user, int64_t begin, int64_t end);
    /* Optional, for the rules about values: the bytes of [begin, end), or NULL if they are not at hand. */
    const uint8_t *(*read)(void *user, int64_t begin, int64_t end);
    void (*report)(void *user, const struct npu_finding *finding); /* May be NULL. */
    void *user;
};

/* Writes the finding's message, and hands it to the context. */
void npu_report(const struct npu_rule_context *context, struct npu_finding *finding, const char *format,
                va_list arguments) __attribute__((format(printf, 3, 0)));

#endif
