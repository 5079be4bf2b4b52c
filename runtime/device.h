/* What the loader and the executor need from rknpu, rocket or the simulator. */
#ifndef ORK_RUNTIME_DEVICE_H
#define ORK_RUNTIME_DEVICE_H

#include "npu/isa.h"

#include <ork/runtime.h>
#include <pthread.h>
#include <sys/types.h>

/* Any device takes the first number of address domains, and one with `lanes_apart` the second. */
enum { DEVICE_MAX_DOMAINS = 16, DEVICE_MAX_SPACES = DEVICE_MAX_DOMAINS * NPU_MAX_CORES };
enum { DEVICE_ALL_CORES = (1 << NPU_MAX_CORES) - 1 };

/* Memory that both the CPU (through its cache) and the NPU see. Its contents start undefined. */
struct device_buffer {
    uint8_t *cpu;
    size_t size;
    uint32_t domain;
    uint32_t address; /* In its address domain. Page-aligned; 0 is valid. */
    uint32_t handle;
    uint64_t object;
    bool in_place; /* It is from `allocate_in_place`. */
};

/* Each buffer that some tasks touch is in just one list: `written`, if any of them writes it. */
struct device_reach {
    struct device_buffer *const *read, *const *written;
    uint32_t read_count, written_count;
};

struct device_task {
    uint32_t offset;     /* In the command buffer; a multiple of 16. */
    uint32_t word_count; /* With the trailer. The word after an odd count is 0. */
    uint32_t enable;
    uint32_t cycles;     /* Modelled, to keep a job inside a driver's time limit. */
    bool may_start_job;  /* Neither it nor a later task needs CBUF contents or a table from before it. */
    bool may_be_skipped; /* A run may leave it out with all after it, and yet run the task before. */
    /* NULL, or the part of its submit's buffers that serves all tasks between two that may be skipped. */
    const struct device_reach *reach;
    /* The driver starts it by itself, and leaves its ending as it is. Such tasks that follow each other stay
     * in one job, up to one that may start a job, on any device that does not lack NPU_NEEDS_TABLE. */
    bool unchained;
    bool needs_table; /* It has NPU_NEEDS_TABLE. */
    uint8_t window;   /* Its lane's CBUF window, on a chip that has them, even if it uses none itself. */
};

struct device_lane {
    const struct device_task *tasks;
    uint32_t count;
};

/* Lanes are independent of each other. All buffers lie in the domain of the commands. The arrays outlive the
 * submit. */
struct device_submit {
    struct device_buffer *commands;
    struct device_lane lanes[NPU_MAX_CORES];
    uint32_t lane_count;
    /* To run only the start of a prepared lane, a copy of the submit moves the rest of its count here. */
    uint32_t skipped[NPU_MAX_CORES];
    bool pingpong;
    bool repeatable;    /* No task reads what any writes, so each may run again. */
    uint32_t core_mask; /* Some of the device's cores; 0 for all of them. */
    /* Each buffer that the tasks touch is in just one list: `written`, if any task writes it. */
    struct device_buffer *const *read, *const *written;
    uint32_t read_count, written_count;
    void *prepared;            /* The device's own. */
    const struct npu_isa *isa; /* Of the tasks. NULL stands for the default one. */
};

/* Where a failed submit stopped, as far as the driver tells. */
struct device_failure {
    uint32_t lane, task;
    bool exact; /* False: at that task or a later one, or in another lane. */
    /* If not 0, either that very task hung, or any task of this many lanes after its own. */
    uint32_t later_lanes;
};

/* Every call may come from several threads at once, for different buffers and submits. */
struct device_ops {
    const char *name;
    /* Makes the address domains below `count` usable; domain 0 always is. NULL if all are. */
    ork_status (*open_domains)(ork_device *device, uint32_t count);
    ork_status (*allocate)(ork_device *device, uint32_t domain, size_t size, struct device_buffer *buffer);
    /* With `lanes_apart`. The buffer takes the place of these pages of the caller's mapping. The caller
     * unmaps them with the rest, after `release`. */
    ork_status (*allocate_in_place)(ork_device *device, uint32_t domain, void *pages, size_t size,
                                    struct device_buffer *buffer);
    void (*release)(ork_device *device, struct device_buffer *buffer);
    /* After the CPU writes, and before it reads. Without `ranged_sync` they act on the whole buffer. */
    ork_status (*to_device)(ork_device *device, struct device_buffer *buffer, size_t offset, size_t size);
    ork_status (*from_device)(ork_device *device, struct device_buffer *buffer, size_t offset, size_t size);
    /* At load time, for all the submits of a model in one domain at once. Writes the trailers; the caller
     * then syncs the commands. */
    ork_status (*prepare)(ork_device *device, struct device_submit *submits, size_t count);
    /* Undoes a successful prepare. */
    void (*forget)(ork_device *device, struct device_submit *submits, size_t count);
    /* Queues the tasks, and returns while the NPU works. It is NULL if the driver can only block; `wait` then
     * sends the tasks too. Neither allocates. */
    ork_status (*submit)(ork_device *device, const struct device_submit *submit,
                         struct device_failure *failure);
    /* Optional, between `submit` and `wait`, which must follow even if this fails. If only the start of the
     * tasks is queued, it waits for that, queues more, and sets `*went_on`. So one thread can feed several.
     */
    ork_status (*advance)(ork_device *device, const struct device_submit *submit, bool *went_on,
                          struct device_failure *failure);
    /* Follows each successful `submit` once, from any thread, and returns when the tasks have finished. */
    ork_status (*wait)(ork_device *device, const struct device_submit *submit,
                       struct device_failure *failure);
    /* After a failure, waits until the NPU has left the buffers. NULL if `wait` always does so itself. */
    ork_status (*settle)(ork_device *device);
    /* Frees the device itself too. */
    void (*close)(ork_device *device);
};

/* What sharing.h keeps for a device. Starts zeroed, but for the lock. */
struct device_sharing {
    pthread_mutex_t lock; /* Only loading and freeing take it. */
    int first_lanes[NPU_MAX_CORES];
    struct host_pool *threads;
    int thread_users;
    pid_t process; /* The one that has the threads. */
};

/* The first member of each device's own struct. */
struct ork_device {
    const struct device_ops *ops;
    ork_device_options options; /* Whole, whatever the caller's version; `path` is NULL. */
    const char *chip;           /* Its name, even if libork cannot drive it. */
    const struct npu_isa *isa;  /* NULL in that case, and then `prepare` fails. */
    bool ranged_sync;           /* So the CPU may use one part of a buffer while the NPU uses another. */
    bool lanes_apart;           /* A domain runs one lane at a time, but domains run side by side. */
    pid_t owner;                /* The only process that may use it; 0 if any may. */
    _Atomic int models;
    bool pins_buffers;     /* They stay in RAM, so swap is no room for them. */
    bool takes_any_chip;   /* It runs each blob on a chip of that blob's kind. `chip` is only the default. */
    bool starts_each_task; /* It has no chains. */
    uint32_t lacks;        /* Some of enum npu_need. */
    struct device_sharing sharing;
};

/* Never 0. */
static inline uint32_t device_cores_for(const ork_device *device, const struct device_submit *submit) {
    if (submit->core_mask) return submit->core_mask;
    return device->options.core_mask ? device->options.core_mask : DEVICE_ALL_CORES;
}

static inline const struct npu_isa *device_submit_isa(const struct device_submit *submit) {
    return submit->isa ? submit->isa : npu_default_isa();
}

/* Drops the cores that the chip does not have, and refuses a mask that has no others. */
ork_status device_cores_on_chip(uint32_t mask, const struct npu_isa *isa, uint32_t *cores);

/* Refuses a forked child: there, rknpu's buffers are not mapped, and rocket's are still the parent's. */
ork_status device_check_owner(const ork_device *device);

/* Submits and waits, on the calling thread alone. */
static inline ork_status device_run(ork_device *device, const struct device_submit *submit,
                                    struct device_failure *failure) {
    ork_status status = device->ops->submit ? device->ops->submit(device, submit, failure) : ORK_OK;
    return status == ORK_OK ? device->ops->wait(device, submit, failure) : status;
}

/* How many of the lane's tasks from `first` on are all unchained, or all not. */
static inline uint32_t device_run_of_like_tasks(const struct device_lane *lane, uint32_t first) {
    uint32_t end = first + 1;
    while (end < lane->count && lane->tasks[end].unchained == lane->tasks[first].unchained) end++;
    return end - first;
}

static inline uint64_t *device_trailer(const struct device_buffer *commands, const struct device_task *task) {
    return (uint64_t *)(commands->cpu + task->offset) + task->word_count - NPU_TRAILER_WORDS;
}

/* Ends each task that is not unchained. If `linked`, those that follow each other form a chain. */
static inline void device_write_trailers(const struct device_buffer *commands,
                                         const struct device_task *tasks, uint32_t count, bool linked) {
    for (uint32_t i = 0; i < count; i++) {
        if (tasks[i].unchained) continue;
        bool links = linked && i + 1 < count && !tasks[i + 1].unchained;
        uint32_t next_address = links ? commands->address + tasks[i + 1].offset : 0;
        uint32_t next_words = links ? tasks[i + 1].word_count : 0;
        npu_write_trailer(device_trailer(commands, &tasks[i]), tasks[i].enable, next_address, next_words);
    }
}

/* Checks a caller's options, which may be NULL or of another version, and widens them. A core mask or a
 * timeout of 0 stays 0, for the device to choose.
 * Exported for libork-sim; not part of the public interface. */
ORK_API ork_status ork_read_options(const ork_device_options *given, ork_device_options *options);

#endif
