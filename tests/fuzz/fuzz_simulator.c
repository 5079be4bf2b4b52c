/* Input: records of 6 bytes. Each either starts another legal task, or changes a field of the current one.
 * The chain must run without harm, alike on the fastest and the portable code, and stay within what
 * rk3588_task_accesses says. */
#include "tests/unit/sim_rig.h"

#include <stdlib.h>
#include <string.h>

enum { RECORD = 6, MOST_TASKS = 4, MATRIX_KINDS = 12, KINDS = 16, MEMORY = 1 << 16, MOST_CYCLES = 1 << 13 };
enum { TOGGLE_WRITE = RK3588_FIELD_COUNT, SET_ENABLE, FIRST_KIND };

static int16_t table[2 * RK3588_TABLE_ENTRIES];
static uint32_t initial_memory[MEMORY / sizeof(uint32_t)];

/* Mostly small numbers in any float type, with the odd huge one or NaN. */
__attribute__((constructor)) static void make_data(void) {
    for (int i = 0; i < 2 * RK3588_TABLE_ENTRIES; i++) table[i] = (int16_t)(i * i);
    for (uint32_t i = 0; i < MEMORY / sizeof(uint32_t); i++)
        initial_memory[i] = i * 2654435761U & (i % 64 ? 0xbfffbfff : UINT32_MAX);
}

struct world {
    uint8_t *data;
    uint64_t commands[MOST_TASKS][RIG_MOST_WORDS];
    struct rk3588_access accesses[RK3588_STREAM_COUNT];
    int access_count;
};

/* Direct, depthwise, transposed, or upsampling. */
static struct rig_task spatial_task(uint32_t kind, uint32_t sizes) {
    int side = 3 + (int)(sizes & 3), atoms = 1 + (int)(sizes >> 2 & 3);
    if (kind == 3) return rig_upsampling(side, atoms, 2 << (sizes >> 4) % 3);
    bool int8 = sizes & 0x10;
    struct rig_convolution convolution =
        rig_square(int8 ? RK3588_INT8 : RK3588_FP16, side, 3, atoms * (int8 ? 16 : 8), kind == 1 ? 0 : 20);
    convolution.y.padding = convolution.x.padding = 1;
    convolution.y.spread = convolution.x.spread = kind == 2 ? 2 : 0;
    convolution.y.output = convolution.x.output = kind == 2 ? 2 * side : side;
    struct rig_task task = rig_convolution(&convolution);
    if (sizes & 0x20) rig_add_table(&task, table);
    return task;
}

static struct rig_task legal_task(uint32_t kind, uint32_t sizes) {
    if (kind >= MATRIX_KINDS) return spatial_task(kind - MATRIX_KINDS, sizes);
    static const enum rk3588_precision types[][2] = {
        {RK3588_FP16, RK3588_FP16}, {RK3588_INT8, RK3588_INT32}, {RK3588_INT4, RK3588_INT16},
        {RK3588_BF16, RK3588_FP32}, {RK3588_TF32, RK3588_FP32},  {RK3588_INT16, RK3588_INT32}};
    int m = 1 + (int)(sizes & 15), k = 32 << (sizes >> 4 & 1), n = 64;
    struct rig_task task = kind < 6    ? rig_product(types[kind][0], types[kind][1], m, k, n)
                           : kind == 6 ? rig_pooling(2 * m)
                                       : rig_copy(kind < 9    ? RK3588_FP16
                                                  : kind == 9 ? RK3588_INT8
                                                              : RK3588_INT32,
                                                  m, k);
    if (sizes & 0x20) rig_add_operand(&task, kind == 9 ? 0x904202c0 : kind > 9 ? 0x10c203c0 : 0x108202c0);
    if (sizes & 0x40) rig_add_table(&task, table);
    if (sizes & 0x80) {
        task.regs.value[REG_DPU_BS_CFG] = 0x20100;
        task.regs.value[REG_DPU_BN_CFG] = 0x20000;
        rig_set(&task, RDMA_BRDMA_DATA_USE, 1);
        rig_set(&task, RDMA_BS_BASE_ADDR, RIG_BIAS);
    }
    if (kind == 0 && (sizes & 0x100)) {
        const enum rk3588_field modes[] = {CNA_CONV_MODE, DPU_CONV_MODE, RDMA_CONV_MODE};
        for (size_t i = 0; i < 3; i++) rig_set(&task, modes[i], 3);
        rig_set(&task, CORE_DW_EN, 1);
        rig_set(&task, CNA_WEIGHT_KERNELS, 1);
    }
    return task;
}

static size_t read_tasks(const uint8_t *data, size_t size, struct rig_task *tasks) {
    size_t count = 0;
    for (; size >= RECORD; data += RECORD, size -= RECORD) {
        uint32_t what = (data[0] | data[1] << 8) % (FIRST_KIND + KINDS), value;
        memcpy(&value, data + 2, sizeof value);
        if (what >= FIRST_KIND && count < MOST_TASKS) tasks[count++] = legal_task(what - FIRST_KIND, value);
        if (what >= FIRST_KIND || !count) continue;
        struct rig_task *task = &tasks[count - 1];
        if (what == TOGGLE_WRITE)
            task->written[value % RK3588_REGISTER_COUNT] ^= true;
        else if (what == SET_ENABLE)
            task->enable = value;
        else
            rig_set(task, what, value & rk3588_field_max(what));
    }
    return count;
}

/* Commands lie below RIG_FEATURE. Above, each megabyte starts with the same small block, whose ends the
 * sanitizer guards. */
static uint8_t *map(void *user, uint32_t address, uint64_t size, bool write) {
    struct world *world = user;
    if (address < RIG_FEATURE)
        return !write && address + size <= sizeof world->commands ? (uint8_t *)world->commands + address
                                                                  : NULL;
    return address % RIG_FEATURE + size <= MEMORY ? world->data + address % RIG_FEATURE : NULL;
}

static void note_task(void *user, int core, const struct sim_task *task) {
    (void)core;
    struct world *world = user;
    world->access_count = rk3588_task_accesses(task->decoded, world->accesses);
}

static void check_touch(void *user, int core, uint32_t address, uint32_t size, bool write) {
    (void)core;
    const struct world *world = user;
    for (const struct rk3588_access *access = world->accesses; access < world->accesses + world->access_count;
         access++)
        if (write == (access->stream == RK3588_STREAM_OUTPUT) && address >= access->begin &&
            (int64_t)address + size <= access->end)
            return;
    if (write || address >= RIG_FEATURE) abort();
}

static uint8_t *run(const struct rig_task *tasks, size_t count, const struct sim_loops *path) {
    static struct sim_machine *machine;
    static struct world world;
    if (!machine) machine = rk3588_sim_create();
    world.data = malloc(MEMORY);
    if (!machine || !world.data) abort();
    memcpy(world.data, initial_memory, MEMORY);
    struct sim_start starts[MOST_TASKS];
    for (size_t i = 0; i < count; i++)
        starts[i] =
            (struct sim_start){i * sizeof *world.commands, rig_words(&tasks[i], world.commands[i]), 1};
    npu_sim_scramble(machine, 0, 1);
    npu_sim_limit_tasks(machine, MOST_CYCLES);
    npu_sim_use_code_path(machine, path);
    struct sim_result result;
    npu_sim_run(machine, &(struct sim_memory){map, check_touch, &world},
                &(struct sim_job){0, false, starts, count}, 1,
                &(struct sim_observer){NULL, note_task, &world}, &result);
    return world.data;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct rig_task tasks[MOST_TASKS];
    size_t count = read_tasks(data, size, tasks);
    uint8_t *fast = run(tasks, count, npu_sim_code_path(0)),
            *portable = run(tasks, count, &npu_sim_loops_portable);
    if (memcmp(fast, portable, MEMORY) != 0) abort();
    free(fast);
    free(portable);
    return 0;
}
