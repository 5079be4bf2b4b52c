/* The public calls that are the same for every device. */
#include "runtime/device.h"

#include "runtime/error.h"

#include <string.h>
#include <unistd.h>

/* The struct as first released. Later versions only add members. */
#define FIRST_OPTIONS_SIZE (offsetof(ork_device_options, host_cpus) + sizeof(uint64_t))

enum { LARGEST_OPTIONS_SIZE = 4096 };

static ork_status copy_options(const ork_device_options *given, ork_device_options *options) {
    if (given->size < FIRST_OPTIONS_SIZE || given->size > LARGEST_OPTIONS_SIZE)
        return ork_fail(ORK_ERROR_ARGUMENT, "the options' size is %zu; set it to sizeof(ork_device_options)",
                        given->size);
    for (size_t i = sizeof *options; i < given->size; i++)
        if (((const uint8_t *)given)[i] != 0)
            return ork_fail(ORK_ERROR_ARGUMENT,
                            "the options set a member that libork %s lacks; update libork", ork_version());
    memcpy(options, given, given->size < sizeof *options ? given->size : sizeof *options);
    return ORK_OK;
}

ork_status ork_read_options(const ork_device_options *given, ork_device_options *options) {
    *options = (ork_device_options){0};
    if (given) TRY(copy_options(given, options));
    options->size = sizeof *options;
    if ((unsigned)options->driver > ORK_DRIVER_ROCKET)
        return ork_fail(ORK_ERROR_ARGUMENT, "driver %d is none of ORK_DRIVER_AUTO, _RKNPU and _ROCKET",
                        (int)options->driver);
    if (options->core_mask > DEVICE_ALL_CORES)
        return ork_fail(ORK_ERROR_ARGUMENT,
                        "core mask %#x names a core past the chip's %d; the largest is %#x",
                        options->core_mask, NPU_MAX_CORES, DEVICE_ALL_CORES);
    if (options->flags & ~(uint64_t)ORK_DEVICE_ROCKET_POOLS)
        return ork_fail(ORK_ERROR_ARGUMENT, "the options set a flag that libork %s lacks; update libork",
                        ork_version());
    return ORK_OK;
}

ork_status ork_device_name(const ork_device *device, const char **name) {
    if (!device || !name) return ork_fail(ORK_ERROR_ARGUMENT, "ork_device_name was given NULL");
    *name = device->ops->name;
    return ORK_OK;
}

ork_status ork_device_chip(const ork_device *device, const char **chip) {
    if (!device || !chip) return ork_fail(ORK_ERROR_ARGUMENT, "ork_device_chip was given NULL");
    *chip = device->chip;
    return ORK_OK;
}

ork_status device_cores_on_chip(uint32_t mask, const struct npu_isa *isa, uint32_t *cores) {
    *cores = mask & npu_all_cores(isa);
    if (*cores) return ORK_OK;
    return ork_fail(ORK_ERROR_ARGUMENT, "core mask %#x names none of the %s's %u cores", mask, isa->name,
                    isa->cores);
}

static bool is_inherited(const ork_device *device) {
    return device->owner && device->owner != getpid();
}

ork_status device_check_owner(const ork_device *device) {
    if (!is_inherited(device)) return ORK_OK;
    return ork_fail(ORK_ERROR_ARGUMENT,
                    "the device was opened before a fork, and only the parent may use it; "
                    "open a device and load the model in this process");
}

ork_status ork_device_close(ork_device *device) {
    if (!device || is_inherited(device)) return ORK_OK;
    int models = device->models;
    if (models > 0)
        return ork_fail(ORK_ERROR_ARGUMENT, "the device still has %d model%s; call ork_model_free first",
                        models, models == 1 ? "" : "s");
    device->ops->close(device);
    return ORK_OK;
}
