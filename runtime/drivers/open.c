/* Finds the NPU's node. No driver request is sent before the node's name is known, because the same numbers
 * mean something else to every DRM driver. */
#include "runtime/drivers/driver.h"
#include "runtime/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <xf86drm.h>

#define MISC_NODE "/dev/rknpu"

enum { NODES_IN_FAMILY = 64, NAME_BYTES = 32, PATH_BYTES = 64 };

/* In order of preference: there is a report of rknpu jobs running only through the card node. */
static const struct node_family {
    ork_driver driver;
    const char *folder, *class, *prefix;
    int first;
} families[] = {
    {ORK_DRIVER_RKNPU, "dri", "drm", "card", 0},
    {ORK_DRIVER_RKNPU, "dri", "drm", "renderD", 128},
    {ORK_DRIVER_ROCKET, "accel", "accel", "accel", 0},
};

static const char *const driver_names[] = {
    [ORK_DRIVER_AUTO] = "rknpu or rocket", [ORK_DRIVER_RKNPU] = "rknpu", [ORK_DRIVER_ROCKET] = "rocket"};

struct device_node {
    int fd;
    ork_driver driver; /* ORK_DRIVER_AUTO for any other. */
    int major, minor;
    char name[NAME_BYTES];
    char path[PATH_MAX];
};

/* Returns 0, or the errno of the open or of the request for the driver's name. */
static int open_node(const char *path, struct device_node *node) {
    *node = (struct device_node){.fd = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY)};
    if (node->fd < 0) return errno;
    snprintf(node->path, sizeof node->path, "%s", path);
    struct drm_version version = {.name_len = sizeof node->name - 1, .name = node->name};
    if (drmIoctl(node->fd, DRM_IOCTL_VERSION, &version) < 0) {
        int error = errno;
        close(node->fd);
        return error;
    }
    node->major = version.version_major;
    node->minor = version.version_minor;
    for (ork_driver driver = ORK_DRIVER_RKNPU; driver <= ORK_DRIVER_ROCKET; driver++)
        if (strcmp(node->name, driver_names[driver]) == 0) node->driver = driver;
    return 0;
}

static bool is_absence(int error) {
    return error == ENOENT || error == ENODEV || error == ENXIO || error == ENOTDIR;
}

static ork_status refuse_node(const char *path, int error) {
    errno = error;
    if (error == EACCES || error == EPERM)
        return ork_fail(
            ORK_ERROR_PERMISSION,
            "no permission to open %s; join the group that owns it (see `ls -l %s`; usually `sudo "
            "usermod -aG video,render $USER`) and log in again",
            path, path);
    if (is_absence(error) || error == ENOTTY || error == EISDIR)
        return ork_fail(ORK_ERROR_NO_DEVICE, "%s is no NPU: %m; name no node, and it is searched for", path);
    return ork_fail(error == ENOMEM ? ORK_ERROR_NO_MEMORY : ORK_ERROR_DEVICE,
                    "cannot open %s and ask its driver's name: %m; the kernel's log (dmesg) may say why",
                    path);
}

static ork_status refuse_misc_flavour(void) {
    return ork_fail(ORK_ERROR_NO_DEVICE,
                    MISC_NODE " is the misc flavour of rknpu, which libork does not drive; "
                              "use a kernel built with CONFIG_ROCKCHIP_RKNPU_DRM_GEM");
}

static ork_status open_given_node(const ork_device_options *options, struct device_node *node) {
    if (strcmp(options->path, MISC_NODE) == 0) return refuse_misc_flavour();
    int error = open_node(options->path, node);
    if (error) return refuse_node(options->path, error);
    if (node->driver != ORK_DRIVER_AUTO &&
        (options->driver == ORK_DRIVER_AUTO || options->driver == node->driver))
        return ORK_OK;
    close(node->fd);
    return ork_fail(ORK_ERROR_NO_DEVICE,
                    "%s belongs to the driver '%s', not %s; name no node, and it is searched for",
                    options->path, node->name, driver_names[options->driver]);
}

ork_status driver_open_again(const struct driver_device *device, int *fd) {
    ork_device_options options = {.driver = device->base.options.driver, .path = device->path};
    struct device_node node = {.fd = -1};
    TRY(open_given_node(&options, &node));
    *fd = node.fd;
    return ORK_OK;
}

/* Whether sysfs shows a node that we cannot open to be a display's or a GPU's. */
static bool is_foreign(const struct node_family *family, int number) {
    char path[PATH_BYTES], text[DRIVER_TEXT_BYTES];
    snprintf(path, sizeof path, "/sys/class/%s/%s%d/device/uevent", family->class, family->prefix, number);
    driver_read_text(path, text);
    return strstr(text, "DRIVER=") && !strcasestr(text, "DRIVER=rknpu") && !strstr(text, "DRIVER=rocket");
}

/* ORK_ERROR_NO_DEVICE if the family has no NPU; another error if a node that may be one cannot be used. */
static ork_status search_family(const struct node_family *family, struct device_node *node) {
    ork_status status = ORK_ERROR_NO_DEVICE;
    for (int number = family->first; number < family->first + NODES_IN_FAMILY; number++) {
        char path[PATH_BYTES];
        snprintf(path, sizeof path, "/dev/%s/%s%d", family->folder, family->prefix, number);
        int error = open_node(path, node);
        if (!error && node->driver == family->driver) return ORK_OK;
        if (!error)
            close(node->fd);
        else if (status == ORK_ERROR_NO_DEVICE && !is_absence(error) && !is_foreign(family, number))
            status = refuse_node(path, error);
    }
    return status;
}

static ork_status search(ork_driver wanted, struct device_node *node) {
    ork_status worst = ORK_ERROR_NO_DEVICE;
    for (size_t i = 0; i < sizeof families / sizeof *families; i++) {
        if (wanted != ORK_DRIVER_AUTO && wanted != families[i].driver) continue;
        ork_status status = search_family(&families[i], node);
        if (status == ORK_OK) return ORK_OK;
        if (status != ORK_ERROR_NO_DEVICE) worst = status;
    }
    if (worst != ORK_ERROR_NO_DEVICE) return worst;
    if (wanted != ORK_DRIVER_ROCKET && access(MISC_NODE, F_OK) == 0) return refuse_misc_flavour();
    return ork_fail(
        ORK_ERROR_NO_DEVICE,
        "no NPU: no node in /dev/dri or /dev/accel belongs to %s. On a board, load the driver "
        "(rknpu in Rockchip's kernels, rocket from Linux 6.18) and pass its node into any container; "
        "elsewhere, use the simulator",
        driver_names[wanted]);
}

static ork_status create_device(const struct device_node *node, const ork_device_options *options,
                                struct driver_device **device) {
    struct driver_device common = {.base = {.options = *options, .owner = getpid(), .pins_buffers = true},
                                   .fd = node->fd,
                                   .major = node->major,
                                   .minor = node->minor};
    common.base.options.driver = node->driver;
    common.base.options.path = NULL;
    memcpy(common.path, node->path, sizeof common.path);
    driver_identify_chip(&common);

    const struct npu_isa *isa = common.base.isa;
    if (isa && isa->cores < NPU_MAX_CORES)
        TRY(device_cores_on_chip(options->core_mask ? options->core_mask : DEVICE_ALL_CORES, isa,
                                 &common.base.options.core_mask));
    return node->driver == ORK_DRIVER_RKNPU ? rknpu_create(&common, device) : rocket_create(&common, device);
}

ork_status ork_device_open(const ork_device_options *options, ork_device **device) {
    if (!device) return ork_fail(ORK_ERROR_ARGUMENT, "ork_device_open was given NULL for the device");
    *device = NULL;
    ork_device_options whole;
    TRY(ork_read_options(options, &whole));
    struct device_node node = {.fd = -1};
    TRY(whole.path ? open_given_node(&whole, &node) : search(whole.driver, &node));

    struct driver_device *opened = NULL;
    ork_status status = create_device(&node, &whole, &opened);
    if (!opened) {
        close(node.fd);
        return status;
    }
    opened->base.chip = opened->chip;
    pthread_mutex_init(&opened->base.sharing.lock, NULL);
    *device = &opened->base;
    return ORK_OK;
}
