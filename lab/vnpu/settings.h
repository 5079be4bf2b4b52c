/* The ORK_VNPU variables, read once. */
#ifndef ORK_LAB_VNPU_SETTINGS_H
#define ORK_LAB_VNPU_SETTINGS_H

#include "lab/vnpu/chip.h"
#include "npu/target.h"

enum strictness {
    STRICT_OFF,
    STRICT_KERNEL, /* A broken rule of the kernel's contract ends the program. */
    STRICT_ALL,    /* So do a broken rule for tasks, and a leak. */
};

/* The words of ORK_VNPU_FAULT. */
#define VNPU_FAULTS(X) /* id, word, largest value or 0 if it takes none */ \
    X(IOCTL, "ioctl", UINT32_MAX)                                          \
    X(ERRNO, "errno", 133)                                                 \
    X(ALLOC, "alloc", UINT32_MAX)                                          \
    X(FULL, "full", UINT32_MAX)                                            \
    X(MMAP, "mmap", UINT32_MAX)                                            \
    X(TIMEOUT, "timeout", UINT32_MAX)                                      \
    X(HANG, "hang", UINT32_MAX)                                            \
    X(RESET, "reset", UINT32_MAX)                                          \
    X(STUCK, "stuck", UINT32_MAX)                                          \
    X(INTERRUPT, "interrupt", UINT32_MAX)                                  \
    X(SIGNAL, "signal", 0)                                                 \
    X(ABSENT, "absent", 0)                                                 \
    X(DENIED, "denied", 0)                                                 \
    X(MISC, "misc", 0)                                                     \
    X(OLD, "old", 0)                                                       \
    X(VERSION_0_9_6, "0.9.6", 0)                                           \
    X(LARGEST, "largest", 4096)                                            \
    X(CACHED, "cached", 4096)                                              \
    X(TAKEN, "taken", 4096)                                                \
    X(RAM, "ram", 1 << 20)                                                 \
    X(SWAP, "swap", 1 << 20)                                               \
    X(NO_ZERO, "no-zero", 0)                                               \
    X(NO_IOMMU, "no-iommu", 0)                                             \
    X(NO_DOMAINS, "no-domains", 0)                                         \
    X(SLOW_SWITCH, "slow-switch", 0)                                       \
    X(SLOW_SUBMIT, "slow-submit", 0)                                       \
    X(BUSY, "busy", 0)                                                     \
    X(TWO_CORES, "two-cores", 0)                                           \
    X(PPU_PATCH, "ppu-patch", 0)                                           \
    X(NO_PARAM, "no-param", 0)                                             \
    X(USERSPACE, "userspace", 99)                                          \
    X(CHIP, "chip", 9999)                                                  \
    X(NODE, "node", 15)                                                    \
    X(POOL, "pool", 4096)                                                  \
    X(SEED, "seed", UINT32_MAX)

#define VNPU_FAULT_ENUM(id, word, largest) FAULT_##id,
enum fault { VNPU_FAULTS(VNPU_FAULT_ENUM) FAULT_COUNT };

struct vnpu_settings {
    bool enabled, stats;
    const struct vnpu_chip *chip;
    enum npu_driver driver;
    enum strictness strict;
    char *record; /* An absolute path, or NULL. */
    bool has[FAULT_COUNT];
    uint32_t value[FAULT_COUNT];
};

/* Ends the program with status 2 if a variable makes no sense. */
const struct vnpu_settings *settings(void);

static inline const struct vnpu_chip *vnpu_chip(void) {
    return settings()->chip;
}

static inline bool is_rocket(void) {
    return settings()->driver == NPU_DRIVER_ROCKET;
}

static inline bool has_fault(enum fault fault) {
    return settings()->has[fault];
}

static inline uint32_t fault_value(enum fault fault, uint32_t otherwise) {
    return has_fault(fault) ? settings()->value[fault] : otherwise;
}

static inline int core_count(void) {
    return has_fault(FAULT_TWO_CORES) ? 2 : vnpu_chip()->cores;
}

/* For the words whose values are in MiB. */
static inline uint64_t fault_bytes(enum fault fault, uint64_t otherwise) {
    return has_fault(fault) ? (uint64_t)settings()->value[fault] << 20 : otherwise;
}

/* The rest need the kernel's lock. Counts one more event of a kind, and says whether it is the one to fail.
 */
bool fault_is_due(enum fault fault);

/* The same sequence in every run with the same seed. */
uint32_t random_below(uint32_t limit);

#endif
