/* Finds the big cores. */
#include "runtime/host/pool.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* An RK3588's big cores differ from each other by up to 7% in clock, and its little ones reach 80% of theirs.
 */
enum { MAX_CPUS = 64, BIG_PERCENT = 87 };

/* 0 if the file cannot be read. */
static uint64_t read_speed(const char *folder, int cpu, const char *file) {
    char path[256];
    char text[16] = {0};
    snprintf(path, sizeof path, "%s/cpu%d/%s", folder, cpu, file);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return 0;
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    return length > 0 ? strtoull(text, NULL, 10) : 0;
}

static uint64_t fastest_by(const char *folder, const char *file, uint64_t allowed) {
    uint64_t speeds[MAX_CPUS] = {0};
    uint64_t best = 0;
    uint64_t fastest = 0;
    for (int cpu = 0; cpu < MAX_CPUS; cpu++) {
        if (allowed >> cpu & 1) speeds[cpu] = read_speed(folder, cpu, file);
        if (speeds[cpu] > best) best = speeds[cpu];
    }
    for (int cpu = 0; cpu < MAX_CPUS; cpu++)
        if (speeds[cpu] * 100 >= best * BIG_PERCENT) fastest |= (uint64_t)1 << cpu;
    return fastest & allowed;
}

uint64_t host_big_cpus(const char *folder, uint64_t allowed) {
    uint64_t big = fastest_by(folder, "cpu_capacity", allowed);
    return big != allowed ? big : fastest_by(folder, "cpufreq/cpuinfo_max_freq", allowed);
}
