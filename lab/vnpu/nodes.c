/* The made-up device nodes and sysfs files. */
#include "lab/vnpu/nodes.h"

#include "lab/vnpu/report.h"
#include "lab/vnpu/settings.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>

enum { MAX_NODES = 112, DRM_MAJOR = 226, ACCEL_MAJOR = 261, MISC_MAJOR = 10, FIRST_RENDER_MINOR = 128 };

static const char *const device_paths[] = {"/dev/dri", "/dev/accel", "/dev/rknpu"};

static struct vnpu_node nodes[MAX_NODES];
static struct vnpu_node absent;
static size_t node_count;

static struct vnpu_node *add_node(enum node_kind kind, const char *path, const char *text) {
    struct vnpu_node *node = &nodes[node_count++];
    node->kind = kind;
    snprintf(node->path, sizeof node->path, "%s", path);
    node->text_size = snprintf(node->text, sizeof node->text, "%s", text);
    return node;
}

static void add_device(const char *prefix, unsigned minor, const char *driver, enum node_kind kind) {
    bool accel = strcmp(prefix, "accel") == 0;
    char path[NODE_PATH_BYTES];
    char text[NODE_TEXT_BYTES];
    snprintf(path, sizeof path, "/dev/%s/%s%u", accel ? "accel" : "dri", prefix, minor);
    add_node(kind, path, driver)->device = makedev(accel ? ACCEL_MAJOR : DRM_MAJOR, minor);
    snprintf(path, sizeof path, "/sys/class/%s/%s%u/device/uevent", accel ? "accel" : "drm", prefix, minor);
    snprintf(text, sizeof text, "DRIVER=%s\n", driver);
    add_node(NODE_TEXT, path, text);
}

static void add_drm_device(unsigned number, const char *driver, enum node_kind kind) {
    add_device("card", number, driver, kind);
    add_device("renderD", FIRST_RENDER_MINOR + number, driver, kind);
}

static void add_chip_name(const char *path) {
    struct vnpu_node *node = add_node(NODE_TEXT, path, "");
    char name[16];
    if (has_fault(FAULT_CHIP))
        snprintf(name, sizeof name, "rk%u", fault_value(FAULT_CHIP, 0));
    else
        snprintf(name, sizeof name, "%s", vnpu_chip()->name);
    node->text_size =
        1 + snprintf(node->text, sizeof node->text, "ork,virtual-board%crockchip,%s", '\0', name);
}

/* As on most boards, the display comes first, and rknpu is card1. */
static void add_nodes(void) {
    add_chip_name("/proc/device-tree/compatible");
    add_chip_name("/sys/firmware/devicetree/base/compatible");
    add_node(NODE_FOLDER, "/dev/dri", "");
    bool present = !has_fault(FAULT_ABSENT) && !has_fault(FAULT_MISC);
    if (has_fault(FAULT_MISC)) add_node(NODE_DECOY, "/dev/rknpu", "")->device = makedev(MISC_MAJOR, 120);
    if (present && settings()->driver == NPU_DRIVER_RKNPU) {
        unsigned number = fault_value(FAULT_NODE, 1);
        for (unsigned i = 0; i < number; i++) add_drm_device(i, i ? "rknpu2" : "rockchip", NODE_DECOY);
        add_drm_device(number, "rknpu", NODE_NPU);
        return;
    }
    add_drm_device(0, "rockchip", NODE_DECOY);
    if (!present) return;
    unsigned number = fault_value(FAULT_NODE, 0);
    add_node(NODE_FOLDER, "/dev/accel", "");
    for (unsigned i = 0; i < number; i++) add_device("accel", i, "rocketry", NODE_DECOY);
    add_device("accel", number, "rocket", NODE_NPU);
}

/* Drops doubled and final slashes, and "." parts. False if the path is too long to be one of ours. */
static bool tidy(const char *path, char tidied[NODE_PATH_BYTES]) {
    size_t length = 0;
    for (; *path; path++) {
        if (path[0] == '/' && (path[1] == '/' || !path[1])) continue;
        if (path[0] == '/' && path[1] == '.' && (path[2] == '/' || !path[2])) {
            path++;
            continue;
        }
        if (length == NODE_PATH_BYTES - 1) return false;
        tidied[length++] = *path;
    }
    tidied[length] = '\0';
    return true;
}

static bool is_within(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || !path[length]);
}

struct vnpu_node *node_at(const char *path) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static atomic_flag hinted = ATOMIC_FLAG_INIT;
    char tidied[NODE_PATH_BYTES] = "";
    if (!path || path[0] != '/' || !tidy(path, tidied)) return NULL;
    bool hidden = false;
    for (size_t i = 0; i < sizeof device_paths / sizeof *device_paths; i++)
        hidden |= is_within(tidied, device_paths[i]);
    if (!hidden && !is_within(tidied, "/sys") && !is_within(tidied, "/proc/device-tree")) return NULL;
    if (!settings()->enabled) {
        if (hidden && !atomic_flag_test_and_set(&hinted))
            say("doing nothing; set ORK_VNPU to rknpu or rocket");
        return NULL;
    }
    pthread_once(&once, add_nodes);
    for (size_t i = 0; i < node_count; i++)
        if (strcmp(nodes[i].path, tidied) == 0) return &nodes[i];
    return hidden ? &absent : NULL;
}

const struct vnpu_node *node_in_folder(const struct vnpu_node *folder, size_t *position) {
    while (*position < node_count) {
        const struct vnpu_node *node = &nodes[(*position)++];
        if (node != folder && is_within(node->path, folder->path)) return node;
    }
    return NULL;
}

ino_t node_inode(const struct vnpu_node *node) {
    return UINT32_MAX - (node - nodes);
}
