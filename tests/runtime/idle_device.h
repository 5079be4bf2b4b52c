/* A device that runs nothing. It notes what it is asked to do, and fails on request. */
#ifndef ORK_TESTS_RUNTIME_IDLE_DEVICE_H
#define ORK_TESTS_RUNTIME_IDLE_DEVICE_H

#include "runtime/device.h"

struct idle_device {
    ork_device base;
    struct device_ops own_ops;
    _Atomic int buffers, prepared, calls;
    uint32_t next_address;
    int failing_call; /* Counted from 1, over the calls that can fail; 0 for none. */
    /* Optional: stands in for the NPU. */
    ork_status (*on_run)(struct idle_device *device, const struct device_submit *submit,
                         struct device_failure *failure);
    void *user;
    bool logging;
    char log[1024]; /* As in "clean 0+512 run invalidate 0+1024 ". */
};

/* Closing it frees nothing. */
void idle_device_init(struct idle_device *device, bool ranged_sync);
/* Gives it a `submit`, as rocket has. The log then says "submit" for that, and still "run" for the wait. */
void idle_device_stop_blocking(struct idle_device *device);

#endif
