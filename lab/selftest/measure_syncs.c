/* The cost model's constants for cleaning the CPU's cache, through the device's driver. */
#include "lab/selftest/selftest.h"
#include "lab/trace/on_device.h"
#include "runtime/device.h"

#include <math.h>
#include <string.h>

enum { ROUNDS = 5, SMALL = 4096, LARGE = 16 << 20 };

static double time_sync_us(struct selftest *test, size_t size) {
    char name[64];
    snprintf(name, sizeof name, "measure cleaning the cache over %zu bytes", size);
    if (!announce(test, name)) return NAN;
    ork_device *device = test->device;
    struct device_buffer buffer = {0};
    ork_status status = device->ops->allocate(device, 0, size, &buffer);
    double best_us = INFINITY;
    for (int round = 0; round < ROUNDS && status == ORK_OK; round++) {
        memset(buffer.cpu, round, size);
        double began = now_us();
        status = device->ops->to_device(device, &buffer, 0, size);
        best_us = fmin(best_us, now_us() - began);
    }
    best_us = conclude_timing(test, status, best_us);
    if (buffer.cpu) device->ops->release(device, &buffer);
    return best_us;
}

void measure_syncs(struct selftest *test) {
    say_figure(test, "sync_us", time_sync_us(test, SMALL), test->target.costs.sync_us);
    say_figure(test, "sync_gbps", LARGE / 1e3 / time_sync_us(test, LARGE), test->target.costs.sync_gbps);
}
