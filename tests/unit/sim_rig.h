/* A machine with two buffers of memory, and legal tasks to run on it or to break. It shares nothing with the
 * compiler's emitter. */
#ifndef ORK_TESTS_UNIT_SIM_RIG_H
#define ORK_TESTS_UNIT_SIM_RIG_H

#include "npu/rk3588/rules.h"
#include "npu/rk3588/sim/simulator.h"

/* Addresses. The second buffer starts at RIG_FAR, where the first ends. */
enum {
    RIG_COMMANDS = 0x1000,
    RIG_FEATURE = 0x100000,
    RIG_OPERAND = 0x200000,
    RIG_BIAS = 0x300000,
    RIG_OUTPUT = 0x400000,
    RIG_WEIGHTS = 0x1000000,
    RIG_FAR = 0x10000000,
    RIG_END = RIG_FAR + 0x10000,
};
enum { RIG_MOST_FINDINGS = 64, RIG_MOST_WORDS = 1400 };

struct rig_task {
    struct rk3588_regs regs;
    bool written[RK3588_REGISTER_COUNT];
    uint32_t enable;
    const int16_t *table; /* LE, then LO; NULL to load none. */
};

struct rig {
    struct sim_machine *machine;
    uint8_t *memory; /* From address 0. */
    bool pingpong;
    uint32_t next_commands;
    uint64_t random;
    struct sim_result result; /* Of the last run's first job. */
    struct npu_finding findings[RIG_MOST_FINDINGS];
    size_t finding_count;
    uint64_t touched[2]; /* Bytes read and written. */
};

struct rig *rig_create(void);
void rig_destroy(struct rig *rig);

/* Aborts if the value does not fit. A negative one is stored as signed. */
void rig_set(struct rig_task *task, enum rk3588_field field, int64_t value);

/* [M, K] x [K, N] from a cube with rows down at RIG_FEATURE into one at RIG_OUTPUT. */
struct rig_task rig_product(enum rk3588_precision input, enum rk3588_precision output, int m, int k, int n);
/* The DPU alone copies a cube of M x N from RIG_FEATURE to RIG_OUTPUT. */
struct rig_task rig_copy(enum rk3588_precision type, int m, int n);
/* A 2 x 2 maximum, in steps of 2, over `side` x `side` pixels of one fp16 surface. */
struct rig_task rig_pooling(int side);

/* A convolution of a dense cube at RIG_FEATURE, whose sums go to one at RIG_OUTPUT as int32 or fp32. */
struct rig_convolution {
    enum rk3588_precision type;
    int channels; /* Whole atoms. */
    int filters;  /* 0 for a depthwise convolution. */
    struct rig_axis {
        int input, output, size, stride, dilation, padding;
        int spread; /* By DECONV; 0 without it. */
    } y, x;
};

struct rig_task rig_convolution(const struct rig_convolution *convolution);
/* Stride 1 and no padding. */
struct rig_convolution rig_square(enum rk3588_precision type, int side, int size, int channels, int filters);
/* The DPU alone repeats each atom of one surface. */
struct rig_task rig_upsampling(int width, int height, int factor);
/* The DPU alone loads a table, and copies one atom. */
struct rig_task rig_table_load(const int16_t *entries);

/* Adds an operand, a cube at RIG_OPERAND, with this value of EW_CFG. */
void rig_add_operand(struct rig_task *task, uint32_t configuration);
/* Looks values up in a table that spans -16384 to 16384, and loads `entries` first unless they are NULL. */
void rig_add_table(struct rig_task *task, const int16_t *entries);

/* Writes a task's words, with an unlinked trailer, and returns how many. */
size_t rig_words(const struct rig_task *task, uint64_t words[RIG_MOST_WORDS]);
/* Writes a chain into fresh command memory. */
struct sim_start rig_chain(struct rig *rig, const struct rig_task *tasks, size_t count);
/* Runs each start on a core of its own, and collects the findings. */
void rig_run_starts(struct rig *rig, const struct sim_start *starts, size_t count);
/* Runs one chain on core 0. */
void rig_run(struct rig *rig, const struct rig_task *tasks, size_t count);

/* The last run's first finding under a rule, or NULL. */
const struct npu_finding *rig_finding(const struct rig *rig, const char *rule);

/* Elements of a cube of `rows`, and of packed weights, by index from their start. */
size_t rig_cube_index(enum rk3588_precision type, int rows, int row, int channel);
size_t rig_weight_index(enum rk3588_precision type, int channels, int kernel, int channel);
void rig_put(struct rig *rig, uint32_t address, enum rk3588_precision type, size_t index, double value);
double rig_get(const struct rig *rig, uint32_t address, enum rk3588_precision type, size_t index);
/* Integers over their range; floats from -1 to 1. */
void rig_fill(struct rig *rig, uint32_t address, enum rk3588_precision type, size_t count);
uint32_t rig_random(struct rig *rig);

#endif
