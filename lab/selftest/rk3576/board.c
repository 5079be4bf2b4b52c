/* What decides whether an RK3576 is right and quick, beyond the governors and interrupts of any board. */
#include "lab/selftest/rk3576/chip.h"
#include "runtime/device.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Two cores at once are reported to be exact at this clock, or at this supply. */
enum { SAFE_MHZ = 594, SAFE_MILLIVOLTS = 800 };

/* 0 if the machine does not show it. */
static double npu_mhz(const char *root) {
    char folder[PATH_MAX];
    char value[SETTING_BYTES];
    snprintf(folder, sizeof folder, "%s/sys/kernel/debug/clk/clk_rknn_dsu0", root);
    return strtod(read_setting(folder, "clk_rate", value), NULL) / 1e6;
}

/* The same, of the regulator that is named after the NPU. */
static double npu_millivolts(const char *root) {
    char pattern[PATH_MAX];
    char value[SETTING_BYTES];
    snprintf(pattern, sizeof pattern, "%s/sys/class/regulator/*", root);
    glob_t folders;
    if (glob(pattern, 0, NULL, &folders) != 0) return 0;
    double millivolts = 0;
    for (size_t i = 0; i < folders.gl_pathc && millivolts == 0; i++)
        if (strstr(read_setting(folders.gl_pathv[i], "name", value), "npu"))
            millivolts = strtod(read_setting(folders.gl_pathv[i], "microvolts", value), NULL) / 1e3;
    globfree(&folders);
    return millivolts;
}

static void describe_driver(struct selftest *test) {
    const ork_device *device = test->device;
    say(test, "driver: %s chains, %s pooling, %s tables\n", device->starts_each_task ? "no" : "has",
        device->lacks & NPU_NEEDS_PPU ? "no" : "has", device->lacks & NPU_NEEDS_TABLE ? "no" : "has");
    if (strcmp(device->ops->name, "rknpu") == 0)
        say(test,
            "  RISK: no open encoder has been reported on this chip's rknpu; please send this report\n");
}

void rk3576_describe_board(struct selftest *test, const char *root) {
    double mhz = npu_mhz(root);
    double millivolts = npu_millivolts(root);
    if (mhz > 0)
        say(test, "NPU core clock: %.0f MHz\n", mhz);
    else
        say(test, "NPU core clock: unknown; only root can read it, in debugfs\n");
    if (millivolts > 0)
        say(test, "NPU supply: %.0f mV\n", millivolts);
    else
        say(test, "NPU supply: this machine shows no regulator for it\n");
    if (millivolts > 0 && millivolts < SAFE_MILLIVOLTS && (mhz == 0 || mhz > SAFE_MHZ))
        say(test, "  RISK: above %d MHz and under %d mV, two cores at once can give wrong words\n", SAFE_MHZ,
            SAFE_MILLIVOLTS);
    if (test->device) describe_driver(test);
}
