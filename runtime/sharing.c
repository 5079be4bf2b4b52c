#include "runtime/sharing.h"

#include "runtime/error.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

ork_status device_read_core_mask(const ork_device *device, uint64_t asked, uint32_t *mask) {
    uint32_t allowed = device->options.core_mask ? device->options.core_mask : DEVICE_ALL_CORES;
    *mask = asked ? (uint32_t)asked : allowed;
    if (!(asked & ~(uint64_t)allowed)) return ORK_OK;
    return ork_fail(ORK_ERROR_ARGUMENT,
                    "the model's core mask %#" PRIx64 " names a core outside the device's, %#x", asked,
                    allowed);
}

void device_take_cores(ork_device *device, uint32_t mask, uint8_t lane_cores[NPU_MAX_CORES]) {
    struct device_sharing *sharing = &device->sharing;
    pthread_mutex_lock(&sharing->lock);
    int core = __builtin_ctz(mask);
    for (int other = core + 1; other < NPU_MAX_CORES; other++)
        if ((mask >> other & 1) && sharing->first_lanes[other] < sharing->first_lanes[core]) core = other;
    sharing->first_lanes[core]++;
    pthread_mutex_unlock(&sharing->lock);

    for (int lane = 0; lane < NPU_MAX_CORES; core = (core + 1) % NPU_MAX_CORES)
        if (mask >> core & 1) lane_cores[lane++] = (uint8_t)core;
}

void device_follow_cores(ork_device *device, const uint8_t others[NPU_MAX_CORES],
                         uint8_t lane_cores[NPU_MAX_CORES]) {
    pthread_mutex_lock(&device->sharing.lock);
    device->sharing.first_lanes[lane_cores[0]]--;
    device->sharing.first_lanes[others[0]]++;
    pthread_mutex_unlock(&device->sharing.lock);
    memcpy(lane_cores, others, NPU_MAX_CORES);
}

void device_leave_cores(ork_device *device, const uint8_t lane_cores[NPU_MAX_CORES]) {
    pthread_mutex_lock(&device->sharing.lock);
    device->sharing.first_lanes[lane_cores[0]]--;
    pthread_mutex_unlock(&device->sharing.lock);
}

/* With the lock held. */
static void end_unused_threads(struct device_sharing *sharing) {
    if (sharing->thread_users) return;
    host_pool_destroy(sharing->threads);
    sharing->threads = NULL;
}

ork_status device_take_threads(ork_device *device, size_t scratch_bytes, struct host_pool **pool) {
    struct device_sharing *sharing = &device->sharing;
    ork_status status = ORK_OK;
    pthread_mutex_lock(&sharing->lock);
    /* A forked child has none of its parent's threads. */
    if (!sharing->threads || sharing->process != getpid()) {
        sharing->process = getpid();
        sharing->thread_users = 0;
        status =
            host_pool_create(device->options.host_threads, device->options.host_cpus, 0, &sharing->threads);
    }
    if (status == ORK_OK) status = host_pool_share(sharing->threads, scratch_bytes, pool);
    if (status == ORK_OK) sharing->thread_users++;
    end_unused_threads(sharing);
    pthread_mutex_unlock(&sharing->lock);
    return status;
}

void device_leave_threads(ork_device *device, struct host_pool *pool) {
    host_pool_destroy(pool);
    pthread_mutex_lock(&device->sharing.lock);
    device->sharing.thread_users--;
    end_unused_threads(&device->sharing);
    pthread_mutex_unlock(&device->sharing.lock);
}
