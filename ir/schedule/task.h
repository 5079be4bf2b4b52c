/* One task of the NPU: a form, and tiles of buffers. */
#ifndef ORK_IR_SCHEDULE_TASK_H
#define ORK_IR_SCHEDULE_TASK_H

#include "base/diag.h"
#include "npu/rk3588/registers.h"
#include "npu/target.h"

enum form_operation {
    FORM_NO_OPERAND,
    FORM_ADD,
    FORM_SUBTRACT,
    FORM_MULTIPLY,
    FORM_DIVIDE,
    FORM_MIN,
    FORM_MAX
};

/* In the order that the DPU applies them; the operation with a tensor stands where the table does. */
enum form_feature {
    FORM_BIAS = 1 << 0,       /* An f32 for each channel. */
    FORM_REQUANTISE = 1 << 1, /* An addend and a multiplier for each channel, and int8 results. */
    FORM_EARLY_RELU = 1 << 2,
    FORM_TABLE = 1 << 3,
    FORM_SIGNED_TABLE = 1 << 4, /* With FORM_TABLE: its values change sign, and step over 0. */
    FORM_LATE_RELU = 1 << 5,
    FORM_DATA_REUSE = 1 << 6,
};

/* A kind of task: all that decides its registers, apart from shapes, addresses and table parameters. */
struct form {
    uint8_t is_product;                  /* Otherwise the DPU alone, on cubes. */
    uint8_t input, output;               /* enum rk3588_precision */
    uint8_t input_layout, output_layout; /* enum npu_layout */
    uint8_t mode;                        /* enum npu_mode */
    uint8_t operation;                   /* enum form_operation */
    uint8_t features;                    /* enum form_feature */
};

/* Each half of the table serves this many indexes, TABLE_STEP of them to an entry. */
enum { TABLE_REACH = 16384, TABLE_STEP_BITS = 5, TABLE_STEP = 1 << TABLE_STEP_BITS };

/* On floats: (entry[x * gain + addend] + offset) / 2^shift. On integers: entry[x] / 2^shift. */
struct table {
    const char *name;
    float gain, addend;
    int offset, shift;
    bool changes_sign;
    int16_t entries[2][RK3588_TABLE_ENTRIES];
};

struct buffer;

/* A tile of a buffer. Weights and biases have only the first two members. */
struct tile {
    struct buffer *buffer;
    int64_t offset;
    int64_t panel_rows;
    int64_t row_atoms; /* In a whole row of the buffer. */
};

struct task {
    struct form form;
    int64_t rows, channels, kernels; /* M, K and N; the DPU alone has no channels. */
    int64_t batch, first_row, first_channel, first_kernel;
    struct tile input, weights, bias, operand, output;
    const struct table *table; /* Its own, with FORM_TABLE. */
    int requantise_shift;
    bool reuses_weights;
    bool loads_table;
    bool job_has_table; /* Every task of such a job writes the table's geometry. */
    bool may_start_job;
    struct operation *operation;
    struct span span;
};

#endif
