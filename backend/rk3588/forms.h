/* The forms' names, and the evidence for each. A form is recorded if a program known from a board has its
 * register values; any other is derived, and combines recorded features in a new way. */
#ifndef ORK_BACKEND_RK3588_FORMS_H
#define ORK_BACKEND_RK3588_FORMS_H

#include "ir/schedule/task.h"

struct recorded_form {
    struct form form;
    const char *trace;
    int task; /* Counted through the trace's jobs. */
};

extern const struct recorded_form recorded_forms[];
extern const size_t recorded_form_count;

/* NULL for a derived form. */
const struct recorded_form *form_record(const struct form *form);

struct form_name {
    char text[96];
};

/* "matmul.f16.stream+bias+relu", "matmul.i8.stream.rows-cube", "eltwise.add.i32" */
struct form_name form_name(const struct form *form);

#endif
