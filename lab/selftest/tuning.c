/* The settings of a board that decide its speed. docs/boards.md says how to change them. */
#include "lab/selftest/selftest.h"

#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_BIG_CPU = 4 }; /* On each of these chips. */

/* A kind of clock, and its files in each folder that matches `folders`. */
static const struct clock_files {
    const char *part, *folders, *governor, *current, *highest;
    double units_in_mhz;
} clocks[] = {
    {"CPU", "/sys/devices/system/cpu/cpufreq/policy*", "scaling_governor", "scaling_cur_freq",
     "cpuinfo_max_freq", 1e3},
    {"NPU", "/sys/class/devfreq/*.npu", "governor", "cur_freq", "max_freq", 1e6},
    {"DRAM", "/sys/class/devfreq/dmc", "governor", "cur_freq", "max_freq", 1e6},
};

const char *read_setting(const char *folder, const char *name, char value[SETTING_BYTES]) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file || !fgets(value, SETTING_BYTES, file)) snprintf(value, SETTING_BYTES, "unknown");
    if (file) fclose(file);
    value[strcspn(value, "\n")] = '\0';
    return value;
}

static void describe_clock(struct selftest *test, const struct clock_files *clock, char *folder) {
    char value[SETTING_BYTES], governor[SETTING_BYTES];
    double current = strtod(read_setting(folder, clock->current, value), NULL) / clock->units_in_mhz;
    double highest = strtod(read_setting(folder, clock->highest, value), NULL) / clock->units_in_mhz;
    read_setting(folder, clock->governor, governor);
    say(test, "%s clock (%s): %.0f of %.0f MHz, governor %s\n", clock->part, basename(folder), current,
        highest, governor);
    if (strcmp(governor, "performance") != 0)
        say(test, "  SLOW: this governor lowers the clock between bursts of work; set it to performance\n");
    else if (current < highest)
        say(test, "  SLOW: the clock is under its highest; the board may be too hot, or its clock capped\n");
}

static void describe_clocks(struct selftest *test, const char *root, const struct clock_files *clock) {
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s%s", root, clock->folders);
    glob_t folders;
    if (glob(pattern, 0, NULL, &folders) != 0) {
        say(test, "%s clock: this machine shows no governor for it\n", clock->part);
        return;
    }
    for (size_t i = 0; i < folders.gl_pathc; i++) describe_clock(test, clock, folders.gl_pathv[i]);
    globfree(&folders);
}

static void describe_interrupt(struct selftest *test, const char *root, long number) {
    char folder[PATH_MAX], cpus[SETTING_BYTES];
    snprintf(folder, sizeof folder, "%s/proc/irq/%ld", root, number);
    say(test, "NPU interrupt %ld: affinity to CPUs %s\n", number,
        read_setting(folder, "smp_affinity_list", cpus));
    /* The interrupt controller delivers to the first of them. */
    char *end;
    if (strtol(cpus, &end, 10) < FIRST_BIG_CPU && end != cpus)
        say(test, "  SLOW: a little core handles it; give it to one of CPUs 4 to 7\n");
}

static void describe_interrupts(struct selftest *test, const char *root) {
    char path[PATH_MAX], *line = NULL;
    size_t capacity = 0, found = 0;
    snprintf(path, sizeof path, "%s/proc/interrupts", root);
    FILE *table = fopen(path, "re");
    while (table && getline(&line, &capacity, table) > 0) {
        if (!strstr(line, ".npu")) continue;
        describe_interrupt(test, root, strtol(line, NULL, 10));
        found++;
    }
    if (!found) say(test, "NPU interrupts: this machine lists none, so their affinity is unknown\n");
    if (table) fclose(table);
    free(line);
}

void describe_tuning(struct selftest *test, const char *root) {
    for (size_t i = 0; i < COUNT_OF(clocks); i++) describe_clocks(test, root, &clocks[i]);
    describe_interrupts(test, root);
}
