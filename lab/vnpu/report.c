/* Warnings, violations and the totals at exit. */
#include "lab/vnpu/report.h"

#include "lab/vnpu/settings.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_KINDS = 256 }; /* More than there are formats and rules. */

struct vnpu_totals totals;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct warning_kind {
    int rule; /* 0 for a task's. */
    const char *text;
} kinds_seen[MAX_KINDS];
static size_t kind_count;
static size_t warning_count;

/* One write and no stdio buffer, so that lines of several threads stay whole and survive an abort. */
void say(const char *format, ...) {
    char message[2 * REPORT_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "ork-vnpu: %s\n", message);
}

static bool is_first_of_kind(int rule, const char *kind) {
    pthread_mutex_lock(&lock);
    warning_count++;
    size_t i = 0;
    while (i < kind_count && (kinds_seen[i].rule != rule || strcmp(kinds_seen[i].text, kind) != 0)) i++;
    bool first = i == kind_count && i < MAX_KINDS;
    if (first) kinds_seen[kind_count++] = (struct warning_kind){rule, kind};
    pthread_mutex_unlock(&lock);
    return first;
}

static void report_rule(bool fatal, enum kernel_rule rule, const char *format, va_list arguments) {
    if (!fatal && !is_first_of_kind(rule, format)) return;
    char message[REPORT_MESSAGE_BYTES];
    vsnprintf(message, sizeof message, format, arguments);
    say("%s: kernel rule %d: %s", fatal ? "VIOLATION" : "warning", rule, message);
    if (fatal) abort();
}

void violation(enum kernel_rule rule, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report_rule(settings()->strict != STRICT_OFF, rule, format, arguments);
    va_end(arguments);
}

void warn_of(enum kernel_rule rule, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    report_rule(false, rule, format, arguments);
    va_end(arguments);
}

void report_race(enum kernel_rule rule, int core, size_t task, const char *message) {
    violation(rule, "submit %" PRIu64 ", core %d, task %zu: %s", totals.submits - 1, core, task, message);
}

void report_finding(int core, size_t task, const char *rule, const char *text) {
    bool fatal = settings()->strict == STRICT_ALL;
    if (!fatal && !is_first_of_kind(0, rule)) return;
    say("%s: task rule: submit %" PRIu64 ", core %d, task %zu: %s", fatal ? "VIOLATION" : "warning",
        totals.submits - 1, core, task, text);
    if (fatal) abort();
}

/* By hand, since the program's locale may write a decimal comma. */
#define TENTHS(us) (uint64_t)((us)*10 + 0.5) / 10, (uint64_t)((us)*10 + 0.5) % 10

void report_at_exit(struct leaks leaks) {
    if (warning_count > kind_count)
        say("%zu more warnings of the same kinds were not shown", warning_count - kind_count);
    if (settings()->stats)
        say("stats: submits=%" PRIu64 " tasks=%" PRIu64 " macs=%" PRIu64 " bytes_read=%" PRIu64
            " bytes_written=%" PRIu64 " modelled_us=%" PRIu64 ".%" PRIu64 " roofline_us=%" PRIu64 ".%" PRIu64
            " cores=%" PRIu64 " switches=%" PRIu64 " ioctls=%" PRIu64
            " warnings=%zu leaked_buffers=%zu leaked_mappings=%zu leaked_fds=%zu",
            totals.submits, totals.tasks, totals.macs, totals.bytes_read, totals.bytes_written,
            TENTHS(totals.modelled_us), TENTHS(totals.roofline_us), totals.cores, totals.switches,
            totals.ioctls, warning_count, leaks.buffers, leaks.mappings, leaks.fds);
    if (settings()->strict == STRICT_OFF || leaks.buffers + leaks.mappings + leaks.fds == 0) return;
    void (*report)(enum kernel_rule, const char *, ...) =
        settings()->strict == STRICT_ALL ? violation : warn_of;
    report(KERNEL_LIFETIME, "the program leaked %zu buffers, %zu mappings and %zu fds", leaks.buffers,
           leaks.mappings, leaks.fds);
}

void report_after_fork(void) {
    totals = (struct vnpu_totals){0};
    warning_count = kind_count;
}
