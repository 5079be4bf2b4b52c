/* Helpers for the devices of both drivers. */
#include "runtime/drivers/driver.h"

#include "runtime/error.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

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

size_t driver_read_text(const char *path, char text[DRIVER_TEXT_BYTES]) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, DRIVER_TEXT_BYTES - 1);
    if (fd >= 0) close(fd);
    if (length < 0) length = 0;
    text[length] = '\0';
    return length;
}

static bool needs_table(const struct device_submit *submit) {
    for (const struct device_lane *lane = submit->lanes; lane < submit->lanes + submit->lane_count; lane++)
        for (uint32_t t = 0; t < lane->count; t++)
            if (lane->tasks[t].needs_table) return true;
    return false;
}

ork_status driver_check_tasks(const ork_device *device, const struct device_submit *submits, size_t count) {
    for (const struct device_submit *submit = submits; submit < submits + count; submit++) {
        const struct npu_isa *isa = device_submit_isa(submit);
        if (isa != device->isa)
            return ork_fail(ORK_ERROR_BLOB, "the tasks are for the %s, and this board's chip is the %s",
                            isa->name, device->chip);
        if ((device->lacks & NPU_NEEDS_TABLE) && needs_table(submit))
            return ork_fail(ORK_ERROR_DEVICE, "this %s cannot run a task that uses the NPU's table or copy",
                            device->ops->name);
    }
    return ORK_OK;
}

bool driver_map(int fd, uint64_t offset, struct device_buffer *buffer) {
    int flags = MAP_SHARED | (buffer->in_place ? MAP_FIXED : 0);
    void *cpu = mmap(buffer->cpu, buffer->size, PROT_READ | PROT_WRITE, flags, fd, (off_t)offset);
    buffer->cpu = cpu == MAP_FAILED ? NULL : cpu;
    return buffer->cpu != NULL;
}

int64_t driver_deadline_ns(const ork_device *device, uint32_t default_ms) {
    uint32_t timeout_ms = device->options.timeout_ms;
    return driver_now_ns() + (timeout_ms ? timeout_ms : default_ms) * INT64_C(1000000);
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
