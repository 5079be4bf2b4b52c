/* Lets a submit run beside its caller on any driver. */
#include "runtime/queue.h"

#include <stdio.h>
#include <string.h>

static void wait_for_caller(void *job) {
    struct device_queue *queue = job;
    queue->failure = (struct device_failure){0};
    queue->status = queue->device->ops->wait(queue->device, queue->in_flight, &queue->failure);
    if (queue->status != ORK_OK) snprintf(queue->message, sizeof queue->message, "%s", ork_error_message());
}

ork_status queue_open(struct device_queue *queue, ork_device *device) {
    queue->device = device;
    if (device->ops->submit) return ORK_OK;
    /* The host's pool reports a wrong mask of CPUs. */
    int error = handoff_start(&queue->handoff, wait_for_caller, device->options.host_cpus);
    if (!error) return ORK_OK;
    return ork_fail(ORK_ERROR_NO_MEMORY, "cannot start the model's submitting thread: %s", strerror(error));
}

void queue_close(struct device_queue *queue) {
    handoff_stop(&queue->handoff);
}

ork_status queue_submit(struct device_queue *queue, const struct device_submit *submit,
                        struct device_failure *failure) {
    ork_device *device = queue->device;
    queue->in_flight = submit;
    if (device->ops->submit) return device->ops->submit(device, submit, failure);
    handoff_give(&queue->handoff, queue);
    return ORK_OK;
}

ork_status queue_wait(struct device_queue *queue, struct device_failure *failure) {
    ork_device *device = queue->device;
    if (device->ops->submit) return device->ops->wait(device, queue->in_flight, failure);
    handoff_wait(&queue->handoff);
    *failure = queue->failure;
    return queue->status == ORK_OK ? ORK_OK : ork_fail(queue->status, "%s", queue->message);
}
