/* What the devices for the two drivers share. */
#ifndef ORK_RUNTIME_DRIVERS_DRIVER_H
#define ORK_RUNTIME_DRIVERS_DRIVER_H

#include "runtime/device.h"

#include <limits.h>

enum { DRIVER_PAGE = 4096, DRIVER_DEFAULT_TIMEOUT_MS = 6000, DRIVER_CHIP_BYTES = 32 };

#define DRIVER_WINDOW_BYTES (UINT64_C(1) << 32)

/* The first member of both devices. */
struct driver_device {
    ork_device base;
    int fd;
    char chip[DRIVER_CHIP_BYTES];
    char path[PATH_MAX]; /* Of the node. */
};

/* Each fills in what is its own of a new device, and leaves the rest to ork_device_open. */
ork_status rknpu_create(int fd, struct driver_device **device);
ork_status rocket_create(int fd, struct driver_device **device);

/* Opens the device's node once more. */
ork_status driver_open_again(const struct driver_device *device, int *fd);

/* Fails with the text and the status that suit errno, after the named request failed. */
ork_status driver_fail(const ork_device *device, const char *request);
ork_status driver_out_of_host_memory(void);

/* Refuses a chip whose instruction set libork does not know. */
ork_status driver_check_chip(const ork_device *device);

/* Sets `buffer->cpu`, or returns false with errno set. A buffer that is in place goes where that already
 * points. */
bool driver_map(int fd, uint64_t offset, struct device_buffer *buffer);

int64_t driver_now_ns(void);
/* Returns at once if that time has passed. */
void driver_sleep_until(int64_t end_ns);

#endif
