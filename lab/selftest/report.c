/* The lines of the report. */
#include "lab/selftest/selftest.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

void say(struct selftest *test, const char *format, ...) {
    FILE *const streams[] = {stdout, test->report};
    for (size_t i = 0; i < COUNT_OF(streams) && streams[i]; i++) {
        va_list arguments;
        va_start(arguments, format);
        vfprintf(streams[i], format, arguments);
        va_end(arguments);
    }
}

bool announce(struct selftest *test, const char *name) {
    if (test->stopped || (test->only && !strstr(name, test->only))) return false;
    if (test->caution && !test->lists) say(test, "\n%s", test->caution);
    test->caution = NULL;
    say(test, "%s%s", name, test->lists ? "\n" : ": ");
    if (test->lists) return false;
    fflush(stdout);
    fflush(test->report);
    /* A hung board may need a power cycle. */
    if (test->durable) fdatasync(fileno(test->report));
    return true;
}

void conclude_skipped(struct selftest *test, const char *reason) {
    say(test, "skipped: %s\n", reason);
    test->skipped++;
}

double conclude_timing(struct selftest *test, ork_status status, double us) {
    if (status == ORK_OK)
        say(test, "ok, %.1f us\n", us);
    else
        say(test, "FAILED: %s\n", ork_error_message());
    ++*(status == ORK_OK ? &test->passed : &test->failed);
    return status == ORK_OK ? us : NAN;
}

void say_figure(struct selftest *test, const char *setting, double measured, double assumed) {
    if (isfinite(measured)) say(test, "  %-34s %10.3f   the target has %g\n", setting, measured, assumed);
}
