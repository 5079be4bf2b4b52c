/* Tells which chip an open node drives, and which series of patches a rocket driver has. */
#include "npu/abi/rocket.h"
#include "runtime/drivers/driver.h"
#include "runtime/error.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <xf86drm.h>

#define VENDOR "rockchip,"
#define ROCKET_PARAMETERS "/sys/module/rocket/parameters/"

/* The board's list ends with its processor. Containers often hide that list. */
static const char *processor_of_board(char text[DRIVER_TEXT_BYTES]) {
    size_t length = driver_read_text("/proc/device-tree/compatible", text);
    const char *processor = NULL;
    for (const char *entry = text; entry < text + length; entry += strlen(entry) + 1)
        if (strncmp(entry, VENDOR, strlen(VENDOR)) == 0) processor = entry + strlen(VENDOR);
    return processor;
}

/* sysfs repeats the NPU's own entry of the device tree, such as "rockchip,rk3588-rknpu". */
static const char *processor_of_npu(char text[DRIVER_TEXT_BYTES]) {
    glob_t found;
    if (glob("/sys/bus/platform/devices/*.npu/modalias", 0, NULL, &found) != 0) return NULL;
    driver_read_text(found.gl_pathv[0], text);
    globfree(&found);
    char *entry = strstr(text, VENDOR);
    char *end = entry ? strchr(entry, '-') : NULL;
    if (!end) return NULL;
    *end = '\0';
    return entry + strlen(VENDOR);
}

/* Only a rocket without a version may be asked: to the others, this request's number means a cache sync. */
static const struct npu_isa *ask_rocket(const struct driver_device *device) {
    struct rocket_get_param request = {.parameter = ROCKET_PARAM_CHIP};
    if (device->base.options.driver != ORK_DRIVER_ROCKET || device->major || device->minor ||
        drmIoctl(device->fd, ROCKET_GET_PARAM, &request) < 0)
        return npu_default_isa();
    return npu_find_rocket_isa(request.value);
}

void driver_identify_chip(struct driver_device *device) {
    char text[DRIVER_TEXT_BYTES];
    const char *processor = processor_of_board(text);
    if (!processor) processor = processor_of_npu(text);
    const struct npu_isa *isa = processor ? npu_find_processor_isa(processor) : ask_rocket(device);
    if (!processor) processor = "unknown chip";
    snprintf(device->chip, sizeof device->chip, "%.31s", isa ? isa->name : processor);
    device->base.isa = isa;
}

/* The first character of a module's parameter; NUL if it has none of that name. */
static char parameter_start(const char *path) {
    char text[DRIVER_TEXT_BYTES];
    driver_read_text(path, text);
    return text[0];
}

ork_status rocket_identify_series(struct driver_device *device, bool *polls) {
    ork_device *base = &device->base;
    *polls = false;
    base->starts_each_task = true;
    base->lacks = NPU_NEEDS_PPU | NPU_NEEDS_TABLE;
    if (!base->isa || !base->isa->rocket.has_polling_series) {
        if (base->options.flags & ORK_DEVICE_ROCKET_POOLS) base->lacks = NPU_NEEDS_TABLE;
        return ORK_OK;
    }

    /* That series ends its wait for a task's last writes after this time. Its first patches had no version,
     * and from 1.6 on the time is 0, for no limit, unless someone sets it. */
    bool cuts_writes_short = parameter_start(ROCKET_PARAMETERS "dpu_grace_us") > '0';
    bool is_old = device->major == 1 && device->minor < ROCKET_FIRST_SOUND_MINOR;
    if (is_old || cuts_writes_short)
        return ork_fail(
            ORK_ERROR_DEVICE,
            "rocket %d.%d can end a job on the %s before its output is written, and hang the board; "
            "use version 1.%d or later of rocket-userspace's patches, with dpu_grace_us at 0",
            device->major, device->minor, device->chip, ROCKET_FIRST_SOUND_MINOR);
    if (device->major == 0) return ORK_OK;

    *polls = true;
    base->starts_each_task = parameter_start(ROCKET_PARAMETERS "rocket_batch_submit") == '0';
    /* A job waits for one kind of block, and its sentinel needs the DPU. So only a chain can pool. */
    base->lacks = base->starts_each_task ? NPU_NEEDS_PPU : 0;
    return ORK_OK;
}
