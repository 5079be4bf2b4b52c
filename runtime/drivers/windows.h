/* Takes turns at the CBUF windows of a chip whose cores share them. Two jobs that use one window at once
 * spoil each other's results, and rocket may start a job on either core. So all its devices, models and
 * threads in a process go through here, and processes lock bytes of the device's node.
 *
 * No one can wait in a circle: windows are taken in rising order, and are held only from a submit to the end
 * of the wait that follows it at once. Take them before any other lock of a driver's. */
#ifndef ORK_RUNTIME_DRIVERS_WINDOWS_H
#define ORK_RUNTIME_DRIVERS_WINDOWS_H

#include "runtime/drivers/driver.h"

/* Waits for the windows of the submit's lanes. On failure it holds none. For another chip it does nothing. */
ork_status windows_take(const struct driver_device *device, const struct device_submit *submit);
/* From any thread. */
void windows_leave(const struct driver_device *device, const struct device_submit *submit);

#endif
