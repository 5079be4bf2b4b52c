/* How the models on one device share its cores and its host threads. */
#ifndef ORK_RUNTIME_SHARING_H
#define ORK_RUNTIME_SHARING_H

#include "runtime/device.h"
#include "runtime/host/host.h"

/* Checks the mask that a model asks for, and gives the device's in the place of 0. */
ork_status device_read_core_mask(const ork_device *device, uint64_t asked, uint32_t *mask);

/* Gives each lane a core of the mask, as far as those go. The first lane gets the one that the fewest other
 * models start on, until device_leave_cores. */
void device_take_cores(ork_device *device, uint32_t mask, uint8_t lane_cores[NPU_MAX_CORES]);
/* Exchanges the cores that were taken for those of another model. */
void device_follow_cores(ork_device *device, const uint8_t others[NPU_MAX_CORES],
                         uint8_t lane_cores[NPU_MAX_CORES]);
void device_leave_cores(ork_device *device, const uint8_t lane_cores[NPU_MAX_CORES]);

/* A pool for one model. The threads start with the first such pool, and end with the last. */
ork_status device_take_threads(ork_device *device, size_t scratch_bytes, struct host_pool **pool);
void device_leave_threads(ork_device *device, struct host_pool *pool);

#endif
