/* A thread that sits in a blocking submit while the caller runs host steps. */
#ifndef ORK_RUNTIME_WORKER_H
#define ORK_RUNTIME_WORKER_H

#include "runtime/device.h"

struct worker;

ork_status worker_create(ork_device *device, struct worker **worker);
/* NULL is allowed. */
void worker_destroy(struct worker *worker);

void worker_start(struct worker *worker, const struct device_submit *submit);
/* Waits for the submit, and makes its error the calling thread's. */
ork_status worker_finish(struct worker *worker, struct device_failure *failure);

#endif
