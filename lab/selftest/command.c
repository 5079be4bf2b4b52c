#include "lab/selftest/command.h"

#include "lab/device_choice.h"
#include "npu/sim/machine.h"
#include "runtime/device.h"

#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/utsname.h>

static int is_virtual_kernel(struct dl_phdr_info *library, size_t size, void *user) {
    (void)size, (void)user;
    return strstr(library->dlpi_name, "libork-vnpu") != NULL;
}

static void say_file(struct selftest *test, const char *label, const char *path) {
    char line[128] = "";
    FILE *file = fopen(path, "re");
    if (!file) return;
    if (fgets(line, sizeof line, file)) say(test, "%s: %.*s\n", label, (int)strcspn(line, "\n"), line);
    fclose(file);
}

bool runs_on_rocket(const struct selftest *test) {
    return strcmp(test->device->ops->name, "rocket") == 0;
}

static void describe_machine(struct selftest *test, const struct selftest_chip *chip, bool simulated) {
    struct utsname system;
    say(test, "ork-selftest %s\n", ORK_VERSION);
    if (uname(&system) == 0) say(test, "system: %s %s %s\n", system.sysname, system.release, system.machine);
    say_file(test, "board", "/proc/device-tree/model");
    describe_tuning(test, "");
    say(test, "device: %s, %s, %d cores\n", test->device->ops->name, chip->name, test->cores);
    if (chip->describe_board) chip->describe_board(test, "");
    if (simulated)
        say(test, "This device is a simulator: the results and the times below say nothing about a board.\n");
    say(test, "\n");
}

/* The report grows as the cases run, so that a hang leaves all of it behind. */
static bool run_with_report(struct selftest *test, const struct selftest_chip *chip, const char *path) {
    test->report = fopen(path, "we");
    if (!test->report) {
        fprintf(stderr, "ork-selftest: cannot write %s: %s\n", path, strerror(errno));
        return false;
    }
    bool simulated = strcmp(test->device->ops->name, "sim") == 0 || dl_iterate_phdr(is_virtual_kernel, NULL);
    test->durable = !simulated;
    describe_machine(test, chip, simulated);
    chip->run_cases(test);
    if (test->stopped)
        say(test, "\nStopped, since the device failed. Reboot before you use the NPU again.\n");
    if (test->rounded) say(test, "\n%zu cases differ from the simulator within rounding.\n", test->rounded);
    if (test->skipped) say(test, "\n%zu cases were skipped.\n", test->skipped);
    say(test, "\n%zu passed, %zu failed%s\n", test->passed, test->failed,
        simulated ? ", on a simulator" : "");
    bool written = !ferror(test->report);
    if (fclose(test->report) != 0 || !written) {
        fprintf(stderr, "ork-selftest: cannot write all of %s\n", path);
        return false;
    }
    fflush(stdout);
    fprintf(stderr, "ork-selftest: the report is in %s\n", path);
    if (!test->passed && !test->failed && !test->skipped)
        fprintf(stderr, "ork-selftest: no case's name holds '%s'; see --list\n", test->only);
    return (test->passed || test->skipped) && !test->failed;
}

/* The option chooses for a list and on the simulator. Elsewhere it can only agree with the device. */
static const struct selftest_chip *choose_chip(const struct selftest *test) {
    const ork_device *device = test->device;
    const struct selftest_chip *wanted = selftest_find_chip(test->chip);
    if (!device || device->takes_any_chip) return wanted;
    const struct selftest_chip *found = selftest_find_chip(device->chip);
    if (!found)
        fprintf(stderr, "ork-selftest: this NPU is an %s, which has no cases\n", device->chip);
    else if (test->chip && found != wanted)
        fprintf(stderr, "ork-selftest: this NPU is an %s; to try the %s's cases, add --device sim\n",
                device->chip, wanted->name);
    else
        return found;
    return NULL;
}

static bool run_chip(struct selftest *test, const struct selftest_chip *chip, const char *report) {
    char error[256];
    if (!target_load(chip->name, &test->target, error, sizeof error)) {
        fprintf(stderr, "ork-selftest: %s\n", error);
        return false;
    }
    test->cores = test->target.cores;
    if (test->lists) {
        chip->run_cases(test);
        return true;
    }
    uint32_t mask = test->device->options.core_mask & ((1U << test->cores) - 1);
    if (mask) test->cores = __builtin_popcount(mask);
    test->machine = npu_find_simulator(chip->name)->create();
    if (!test->machine) fputs("ork-selftest: no memory for the simulator\n", stderr);
    bool passed = test->machine && run_with_report(test, chip, report);
    npu_sim_destroy(test->machine);
    return passed;
}

bool selftest_run(struct selftest *test, const char *device, const char *report) {
    if (!test->lists && device_choice_open(device, &test->device) != ORK_OK) {
        fprintf(stderr, "ork-selftest: %s\n", ork_error_message());
        return false;
    }
    const struct selftest_chip *chip = choose_chip(test);
    bool passed = chip && run_chip(test, chip, report);
    if (test->device) ork_device_close(test->device);
    return passed;
}
