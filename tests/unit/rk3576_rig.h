/* A simulated RK3576 with one buffer of memory, and legal tasks to run on it or to break. The tasks come from
 * the encoder of form.h, which test_rk3576_traces.c compares with recorded programs. */
#ifndef ORK_TESTS_UNIT_RK3576_RIG_H
#define ORK_TESTS_UNIT_RK3576_RIG_H

#include "npu/rk3576/form.h"
#include "npu/rk3576/rules.h"
#include "npu/rk3576/sim/simulator.h"

/* Addresses. Nothing is mapped below the first. */
enum {
    BENCH_COMMANDS = 0x1000,
    BENCH_INPUT = 0x100000,
    BENCH_RECORDS = 0x200000,
    BENCH_SHIFTS = 0x300000,
    BENCH_UNUSED = 0x400000,
    BENCH_OUTPUT = 0x500000,
    BENCH_WEIGHTS = 0x800000,
    BENCH_END = 0x2000000,
};
enum {
    BENCH_SPARE_WORDS = 8,
    BENCH_MOST_WORDS = RK3576_MOST_WORDS + BENCH_SPARE_WORDS + NPU_TRAILER_WORDS + 1
};
enum { BENCH_MOST_FINDINGS = 16, BENCH_MOST_TASKS = 8 };

/* H x W x K to N. The first padding is above and left, and the second the most that may be read below and
 * right. */
struct bench_layer {
    enum rk3576_kind kind;
    int height, width, channels, filters;
    int filter_height, filter_width, stride_down, stride_across;
    int pad_before, pad_after;
};

/* A completed form with dense cubes at the addresses above. A size or a stride of 0 stands for 1. */
struct rk3576_form bench_form(struct bench_layer layer);

struct bench_task {
    uint64_t words[BENCH_MOST_WORDS];
    uint32_t count; /* Without the ending. */
    uint32_t enable;
    bool starts_blocks; /* Otherwise it ends with the trailer. */
};

/* Aborts if the form cannot be encoded. */
struct bench_task bench_encode(struct rk3576_form form);
uint32_t bench_get(const struct bench_task *task, enum rk3576_register reg);
/* Both change each word that writes the register. */
void bench_put(struct bench_task *task, enum rk3576_register reg, uint32_t value);
void bench_set(struct bench_task *task, enum rk3576_field field, int64_t value);
/* Writes the task with its ending, and returns its length. */
uint32_t bench_words(const struct bench_task *task, uint64_t *words, uint32_t next_address,
                     uint32_t next_words);

struct bench {
    struct sim_machine *machine;
    uint8_t *memory; /* From address 0. Every record's multipliers start as 1, and all else as 0. */
    uint32_t next_commands;
    uint64_t random;
    struct sim_result results[RK3576_SIM_CORES];
    struct npu_finding findings[BENCH_MOST_FINDINGS];
    size_t finding_count;
    uint64_t touched[2]; /* The bytes of data that core 0 read and wrote. */
    bool needs_address_zero;
};

/* For cmocka's set-up and tear-down. */
int bench_create(void **state);
int bench_destroy(void **state);

uint32_t bench_random(struct bench *bench);

/* Writes tasks into fresh command memory, as one chain. */
struct sim_start bench_chain(struct bench *bench, const struct bench_task *tasks, size_t count);
/* These collect the findings anew. The last two run one job on core 0. */
void bench_run_jobs(struct bench *bench, const struct sim_job *jobs, size_t count);
void bench_run_chain(struct bench *bench, const struct bench_task *tasks, size_t count);
void bench_run_each(struct bench *bench, const struct bench_task *tasks, size_t count);
/* Gives a task to the checker alone, as the back end does. */
void bench_check(struct bench *bench, const struct bench_task *task);

/* The last run's first finding under a rule, or NULL. */
const struct npu_finding *bench_finding(const struct bench *bench, const char *rule);

#endif
