/* A model's NPU queue: one submit in flight while the caller runs host steps. Where the driver can only
 * block, a hand-off thread does the waiting. A submit that is waited for at once needs only device_run. */
#ifndef ORK_RUNTIME_QUEUE_H
#define ORK_RUNTIME_QUEUE_H

#include "base/handoff.h"
#include "runtime/device.h"
#include "runtime/error.h"

/* Starts zeroed, and must not move once it is open. */
struct device_queue {
    ork_device *device; /* NULL until it is open. */
    const struct device_submit *in_flight;
    struct handoff handoff;
    /* How the wait that was handed off ended. */
    ork_status status;
    struct device_failure failure;
    char message[ERROR_MESSAGE_BYTES];
};

ork_status queue_open(struct device_queue *queue, ork_device *device);
/* Also if it was never opened. */
void queue_close(struct device_queue *queue);

ork_status queue_submit(struct device_queue *queue, const struct device_submit *submit,
                        struct device_failure *failure);
/* Follows each successful queue_submit, and makes its error the calling thread's. */
ork_status queue_wait(struct device_queue *queue, struct device_failure *failure);

#endif
