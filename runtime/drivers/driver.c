/* Helpers for the devices of both drivers. */
#include "runtime/drivers/driver.h"

#include "runtime/error.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

ork_status driver_fail(const ork_device *device, const char *request) {
    if (errno == ENOMEM)
        return ork_fail(ORK_ERROR_NO_MEMORY, "%s: %s found the kernel out of memory; free some and try again",
                        device->ops->name, request);
    return ork_fail(ORK_ERROR_DEVICE, "%s: %s failed: %m; the kernel's log (dmesg) may say why",
                    device->ops->name, request);
}

ork_status driver_out_of_host_memory(void) {
    return ork_fail(ORK_ERROR_NO_MEMORY, "out of memory; free some and try again");
}

ork_status driver_check_chip(const ork_device *device) {
    if (device->isa) return ORK_OK;
    return ork_fail(
        ORK_ERROR_BLOB,
        "this board's chip is the %s, and libork drives only the %s; use such a board, or the simulator",
        device->chip, npu_default_isa()->name);
}

bool driver_map(int fd, uint64_t offset, struct device_buffer *buffer) {
    int flags = MAP_SHARED | (buffer->in_place ? MAP_FIXED : 0);
    void *cpu = mmap(buffer->cpu, buffer->size, PROT_READ | PROT_WRITE, flags, fd, (off_t)offset);
    buffer->cpu = cpu == MAP_FAILED ? NULL : cpu;
    return buffer->cpu != NULL;
}

int64_t driver_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

void driver_sleep_until(int64_t end_ns) {
    struct timespec end = {.tv_sec = end_ns / 1000000000, .tv_nsec = end_ns % 1000000000};
    while (driver_now_ns() < end_ns) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL);
}
