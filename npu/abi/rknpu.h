/* The requests of Rockchip's rknpu kernel driver, as of 0.9.8. With the newer members 0 they suit 0.8.x too.
 */
#ifndef ORK_NPU_ABI_RKNPU_H
#define ORK_NPU_ABI_RKNPU_H

#include <stddef.h>
#include <stdint.h>
#include <sys/ioctl.h>

enum rknpu_operation {
    RKNPU_GET_HW_VERSION = 0,
    RKNPU_GET_DRIVER_VERSION = 1, /* major * 10000 + minor * 100 + patch */
    RKNPU_GET_CLOCK = 2,
    RKNPU_GET_VOLTAGE = 4,
    RKNPU_RESET = 6,
    RKNPU_CLEAR_TRAFFIC = 13,
    RKNPU_GET_DATA_WRITTEN = 14,
    RKNPU_GET_DATA_READ = 15,
    RKNPU_GET_WEIGHTS_READ = 16,
    RKNPU_GET_TOTAL_TRAFFIC = 17,
    RKNPU_GET_IOMMU = 18,
    RKNPU_SET_NICE = 19,
    RKNPU_GET_TOTAL_SRAM = 22,
    RKNPU_GET_FREE_SRAM = 23,
    RKNPU_GET_DOMAIN = 24,
    RKNPU_SET_DOMAIN = 25,
};

enum rknpu_memory_flag {
    RKNPU_MEM_SCATTERED = 0x001,
    RKNPU_MEM_CACHEABLE = 0x002,
    RKNPU_MEM_KERNEL_MAPPING = 0x008, /* A task array without it crashes the kernel. */
    RKNPU_MEM_ZEROED = 0x020,
    RKNPU_MEM_TRY_NBUF = 0x200,        /* On a chip that has it, this on-chip memory is a part of CBUF. */
    RKNPU_MEM_TIGHT_ADDRESSES = 0x400, /* The NPU range is not rounded up to a power of two. */
};

enum { RKNPU_SYNC_TO_DEVICE = 1, RKNPU_SYNC_FROM_DEVICE = 2 };

enum rknpu_submit_flag {
    RKNPU_JOB_PC = 0x01,
    RKNPU_JOB_NONBLOCK = 0x02,
    RKNPU_JOB_PINGPONG = 0x04,
    RKNPU_JOB_FENCE_IN = 0x08,
    RKNPU_JOB_FENCE_OUT = 0x10,
};

/* Each block has a pair of interrupt bits, one for each register group. */
enum { RKNPU_INTERRUPT_DPU = 0x300, RKNPU_INTERRUPT_PPU = 0xc00, RKNPU_INTERRUPT_ALL = 0x1ffff };

enum {
    RKNPU_MAX_CHAIN = 4095, /* Tasks from one start. */
    RKNPU_SLOTS = 5,
    RKNPU_DOMAINS = 16,
    RKNPU_VERSION = 908,
    RKNPU_FIRST_VERSION_WITH_DOMAINS = 906,
    /* On one patched kernel, jobs that started sooner after a switch of domain sometimes never ran. */
    RKNPU_SWITCH_PAUSE_US = 1000,
};

struct rknpu_action {
    uint32_t operation, value;
};

struct rknpu_mem_create {
    uint32_t handle, flags;
    uint64_t size, object, address, sram_size;
    int32_t domain;
    uint32_t core_mask;
};

struct rknpu_mem_map {
    uint32_t handle, reserved;
    uint64_t offset;
};

struct rknpu_mem_destroy {
    uint32_t handle, reserved;
    uint64_t object;
};

struct rknpu_mem_sync {
    uint32_t flags, reserved;
    uint64_t object, offset, size;
};

/* An entry of the task array. The kernel reads only the first and the last of a chain. */
struct rknpu_task {
    uint32_t flags, operation_index, enable;
    uint32_t interrupt_mask, interrupt_clear, interrupt_status;
    uint32_t body_words, body_offset; /* Without the trailer. */
    uint64_t address;
};

struct rknpu_slot {
    uint32_t start, count;
};

struct rknpu_submit {
    uint32_t flags, timeout_ms;
    uint32_t task_start, task_count; /* They select nothing on this chip, but the count must not be 0. */
    uint32_t tasks_done;
    int32_t priority;
    uint64_t task_object;
    uint32_t domain, reserved;
    uint64_t task_base_address;
    int64_t elapsed_ns;
    uint32_t core_mask; /* 0 asks for any one core. */
    int32_t fence_fd;
    struct rknpu_slot slots[RKNPU_SLOTS]; /* Core i reads slot i; in a job for three cores, slot i + 2. */
};

#define RKNPU_ACTION _IOWR('d', 0x40, struct rknpu_action)
#define RKNPU_SUBMIT _IOWR('d', 0x41, struct rknpu_submit)
#define RKNPU_MEM_CREATE _IOWR('d', 0x42, struct rknpu_mem_create)
#define RKNPU_MEM_MAP _IOWR('d', 0x43, struct rknpu_mem_map)
#define RKNPU_MEM_DESTROY _IOWR('d', 0x44, struct rknpu_mem_destroy)
#define RKNPU_MEM_SYNC _IOWR('d', 0x45, struct rknpu_mem_sync)

/* A request's number holds its struct's size. */
_Static_assert(RKNPU_ACTION == 0xc0086440, "struct rknpu_action");
_Static_assert(RKNPU_SUBMIT == 0xc0686441, "struct rknpu_submit");
_Static_assert(RKNPU_MEM_CREATE == 0xc0306442, "struct rknpu_mem_create");
_Static_assert(RKNPU_MEM_MAP == 0xc0106443, "struct rknpu_mem_map");
_Static_assert(RKNPU_MEM_DESTROY == 0xc0106444, "struct rknpu_mem_destroy");
_Static_assert(RKNPU_MEM_SYNC == 0xc0206445, "struct rknpu_mem_sync");
_Static_assert(sizeof(struct rknpu_task) == 40 && offsetof(struct rknpu_task, body_words) == 24, "task");
_Static_assert(offsetof(struct rknpu_submit, task_object) == 24, "submit");
_Static_assert(offsetof(struct rknpu_submit, core_mask) == 56, "submit");

#endif
