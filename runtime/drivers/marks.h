/* Tells whether tasks have finished, by marks at the ends of their outputs. That takes three syncs of each
 * written buffer, so it is only for runs that are in doubt. The submit must be repeatable. */
#ifndef ORK_RUNTIME_DRIVERS_MARKS_H
#define ORK_RUNTIME_DRIVERS_MARKS_H

#include "runtime/device.h"

/* Before some of the submit's tasks run. */
ork_status marks_put(ork_device *device, const struct device_submit *submit, struct device_lane tasks);
/* After that. Sets `*is_left` if one of them has not written over its mark. */
ork_status marks_find(ork_device *device, const struct device_submit *submit, struct device_lane tasks,
                      bool *is_left);

#endif
