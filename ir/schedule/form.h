/* A form is a kind of task: all that decides its words, apart from shapes, addresses and a table's contents.
 */
#ifndef ORK_IR_SCHEDULE_FORM_H
#define ORK_IR_SCHEDULE_FORM_H

#include "npu/target.h"

/* What a task does with a second tensor. */
enum form_operation {
    FORM_NO_OPERAND,
    FORM_ADD,
    FORM_SUBTRACT,
    FORM_MULTIPLY,
    FORM_DIVIDE,
    FORM_MIN,
    FORM_MAX
};

/* In the order that a task applies them; the operation with a tensor stands where the table does. */
enum form_feature {
    FORM_BIAS = 1 << 0,       /* An f32 for each filter. */
    FORM_REQUANTISE = 1 << 1, /* An addend and a multiplier for each filter, and narrow integer results. */
    FORM_EARLY_RELU = 1 << 2,
    FORM_TABLE = 1 << 3,
    FORM_SIGNED_TABLE = 1 << 4, /* With FORM_TABLE: its values change sign, and step over 0. */
    FORM_LATE_RELU = 1 << 5,
    FORM_DATA_REUSE = 1 << 6, /* Its input is still in the chip from the task before. */
    FORM_CAP = 1 << 7,        /* With FORM_EARLY_RELU: it has an upper limit too, as ReLU6 has. */
};

/* What a task on feature maps does. */
enum form_spatial {
    FORM_NOT_SPATIAL,
    FORM_DIRECT,
    FORM_IMAGE,
    FORM_TRANSPOSED,
    FORM_DEPTHWISE,
    FORM_MAX_POOL,
    FORM_AVG_POOL,
    FORM_UPSAMPLE,   /* It moves bytes, so its form has int8 whatever the map has. */
    FORM_MAP_PASS,   /* Element-wise. */
    FORM_TABLE_LOAD, /* It loads the table of the task after it, and copies one atom that nothing reads. */
};

/* All bytes, so that two can be compared whole. */
struct form {
    uint8_t convolves;     /* Otherwise it is element-wise. */
    uint8_t input, output; /* ork_type. A product has its weights' as input, with ORK_I4 for int4. */
    uint8_t input_layout, output_layout; /* enum npu_layout */
    uint8_t mode;                        /* enum npu_mode */
    uint8_t operation;                   /* enum form_operation */
    uint8_t features;                    /* enum form_feature */
    uint8_t spatial;                     /* enum form_spatial */
};

/* Stock rocket cannot finish such a task. */
static inline bool form_pools(const struct form *form) {
    return form->spatial == FORM_MAX_POOL || form->spatial == FORM_AVG_POOL;
}

/* Only a join convolves int16: the int4 sums of several slices, with two rows for each of its result's. */
static inline bool form_joins(const struct form *form) {
    return form->convolves && form->input == ORK_I16;
}

struct form_name {
    char text[96];
};

/* "matmul.f16.stream+bias+relu", "matmul.i8.stream.rows-cube", "eltwise.add.i32", "conv.i8+requant+relu" */
struct form_name form_name(const struct form *form);
/* "add", "sub" */
const char *form_operation_name(enum form_operation operation);

#endif
