/* An epilogue is the chain of element-wise stages that a kernel on the NPU applies before it writes. */
#ifndef ORK_IR_SCHEDULE_EPILOGUE_H
#define ORK_IR_SCHEDULE_EPILOGUE_H

#include "base/diag.h"
#include "ir/schedule/form.h"

/* An activation that the NPU looks up. */
struct table {
    const char *name;
    uint8_t features;     /* The form features that a task needs to use it. */
    const void *encoding; /* Only the chip that made it reads this. */
};

enum stage_kind {
    STAGE_RELU,
    STAGE_OPERAND, /* x op operand, or operand op x if `reversed`. */
    STAGE_TABLE,
    STAGE_GATE, /* x * table(x) */
};

struct stage {
    enum stage_kind kind;
    enum form_operation operation;
    bool reversed;
    const struct tensor *operand;
    const struct table *table;
    struct span span;
};

/* A longer chain goes on in a kernel of its own. That costs no more tasks, only another buffer. */
enum { MAX_STAGES = 8 };

struct epilogue {
    struct stage stages[MAX_STAGES];
    int count;
};

/* Of the first stage that has one, or NULL. */
static inline const struct table *epilogue_table(const struct epilogue *epilogue) {
    for (int i = 0; i < epilogue->count; i++)
        if (epilogue->stages[i].table) return epilogue->stages[i].table;
    return NULL;
}

/* "relu", "add t3", "reversed sub t3", "table(tanh)" */
void stage_print(const struct stage *stage, FILE *stream);

#endif
