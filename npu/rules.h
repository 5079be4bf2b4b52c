/* The rules that keep a task inside what others have seen work. The chip itself checks nothing. */
#ifndef ORK_NPU_RULES_H
#define ORK_NPU_RULES_H

#include "npu/task.h"

struct npu_finding {
    size_t task;          /* Counted within the job. */
    const char *rule;     /* A short, stable name. */
    enum npu_field field; /* NPU_FIELD_COUNT if no single field is at fault. */
    char message[256];
};

struct npu_rule_context {
    bool pingpong;
    /* Optional: whether all of [begin, end) is mapped. */
    bool (*is_mapped)(void *user, int64_t begin, int64_t end);
    void (*report)(void *user, const struct npu_finding *finding);
    void *user;
};

/* Checks the tasks of one job, in the order that one core runs them. Returns how many findings it reported.
 */
size_t npu_check_job(const struct npu_task *tasks, size_t count, const struct npu_rule_context *context);

#endif
