#include "tests/runtime/idle_device.h"

#include "runtime/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE = 4096 };

static ork_status note_call(ork_device *base, const char *format, size_t offset, size_t size) {
    struct idle_device *device = (struct idle_device *)base;
    if (++device->calls == device->failing_call) return ork_fail(ORK_ERROR_DEVICE, "failed on request");
    if (device->logging) {
        size_t used = strlen(device->log);
        snprintf(device->log + used, sizeof device->log - used, format, offset, size);
    }
    return ORK_OK;
}

static ork_status allocate(ork_device *base, uint32_t domain, size_t size, struct device_buffer *buffer) {
    struct idle_device *device = (struct idle_device *)base;
    TRY(note_call(base, "", 0, 0));
    *buffer = (struct device_buffer){
        .cpu = malloc(size), .size = size, .domain = domain, .address = device->next_address};
    if (!buffer->cpu) return ork_fail(ORK_ERROR_NO_MEMORY, "no memory for a buffer");
    memset(buffer->cpu, 0xa5, size);
    device->next_address += (size + PAGE - 1) / PAGE * PAGE;
    device->buffers++;
    return ORK_OK;
}

static void release(ork_device *base, struct device_buffer *buffer) {
    ((struct idle_device *)base)->buffers--;
    free(buffer->cpu);
}

static ork_status to_device(ork_device *base, struct device_buffer *buffer, size_t offset, size_t size) {
    if (offset + size > buffer->size) abort();
    return note_call(base, "clean %zu+%zu ", offset, size);
}

static ork_status from_device(ork_device *base, struct device_buffer *buffer, size_t offset, size_t size) {
    if (offset + size > buffer->size) abort();
    return note_call(base, "invalidate %zu+%zu ", offset, size);
}

static ork_status prepare(ork_device *base, struct device_submit *submits, size_t count) {
    TRY(note_call(base, "", 0, 0));
    for (size_t i = 0; i < count; i++)
        for (uint32_t lane = 0; lane < submits[i].lane_count; lane++)
            device_write_trailers(submits[i].commands, submits[i].lanes[lane].tasks,
                                  submits[i].lanes[lane].count, true);
    ((struct idle_device *)base)->prepared++;
    return ORK_OK;
}

static void forget(ork_device *base, struct device_submit *submits, size_t count) {
    (void)submits, (void)count;
    ((struct idle_device *)base)->prepared--;
}

static ork_status run(ork_device *base, const struct device_submit *submit, struct device_failure *failure) {
    struct idle_device *device = (struct idle_device *)base;
    TRY(note_call(base, "run ", 0, 0));
    return device->on_run ? device->on_run(device, submit, failure) : ORK_OK;
}

static void close_device(ork_device *base) {
    (void)base;
}

void idle_device_init(struct idle_device *device, bool ranged_sync) {
    static const struct device_ops ops = {.name = "idle",
                                          .allocate = allocate,
                                          .release = release,
                                          .to_device = to_device,
                                          .from_device = from_device,
                                          .prepare = prepare,
                                          .forget = forget,
                                          .wait = run,
                                          .close = close_device};
    const struct npu_isa *isa = npu_default_isa();
    *device =
        (struct idle_device){.base = {.ops = &ops, .chip = isa->name, .isa = isa, .ranged_sync = ranged_sync},
                             .next_address = 0x80000000};
}

static ork_status note_submit(ork_device *base, const struct device_submit *submit,
                              struct device_failure *failure) {
    (void)submit, (void)failure;
    return note_call(base, "submit ", 0, 0);
}

void idle_device_stop_blocking(struct idle_device *device) {
    device->own_ops = *device->base.ops;
    device->own_ops.submit = note_submit;
    device->base.ops = &device->own_ops;
}
