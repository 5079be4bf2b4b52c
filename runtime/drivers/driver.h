/* What the devices for the two drivers share. */
#ifndef ORK_RUNTIME_DRIVERS_DRIVER_H
#define ORK_RUNTIME_DRIVERS_DRIVER_H

#include "runtime/device.h"

#include <limits.h>

enum {
    DRIVER_PAGE = 4096,
    DRIVER_DEFAULT_TIMEOUT_MS = 6000,
    DRIVER_CHIP_BYTES = 32,
    DRIVER_TEXT_BYTES = 1024
};

#define DRIVER_WINDOW_BYTES (UINT64_C(1) << 32)

/* The first member of both devices. */
struct driver_device {
    ork_device base;
    int fd;
    int major, minor; /* The driver's version, as DRM gives it. */
    char chip[DRIVER_CHIP_BYTES];
    char path[PATH_MAX]; /* Of the node. */
};

/* Each makes a device from a copy of `common`, which has the node, the chip and the options, and adds what is
 * its own. It leaves the rest to ork_device_open. */
ork_status rknpu_create(const struct driver_device *common, struct driver_device **device);
ork_status rocket_create(const struct driver_device *common, struct driver_device **device);

/* These two are in identify.c. The first sets `chip` and `base.isa`. */
void driver_identify_chip(struct driver_device *device);
/* Sets what the device lacks, and whether it has chains. It refuses a version that loses output. */
ork_status rocket_identify_series(struct driver_device *device, bool *polls);

/* Reads the start of a file, ends it with NUL, and returns its length: 0 if it cannot be read. */
size_t driver_read_text(const char *path, char text[DRIVER_TEXT_BYTES]);

/* Opens the device's node once more. */
ork_status driver_open_again(const struct driver_device *device, int *fd);

/* Fails with the text and the status that suit errno, after the named request failed. */
ork_status driver_fail(const ork_device *device, const char *request);
ork_status driver_out_of_host_memory(void);

/* Refuses tasks for another chip, and those that need a table if the device cannot keep one. */
ork_status driver_check_tasks(const ork_device *device, const struct device_submit *submits, size_t count);

/* Sets `buffer->cpu`, or returns false with errno set. A buffer that is in place goes where that already
 * points. */
bool driver_map(int fd, uint64_t offset, struct device_buffer *buffer);

/* When the device's timeout ends, if it starts now. */
int64_t driver_deadline_ns(const ork_device *device, uint32_t default_ms);
int64_t driver_now_ns(void);
/* Returns at once if that time has passed. */
void driver_sleep_until(int64_t end_ns);

#endif
