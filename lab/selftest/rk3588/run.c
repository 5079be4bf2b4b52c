/* Names a case, and runs it. */
#include "lab/selftest/rk3588/cases.h"

#include <inttypes.h>

enum { NAME_SIZE = 192 };

static void name_case(const char *group, const struct test_case *item, char name[NAME_SIZE]) {
    static const char *const sequels[] = {
        [SEQUEL_NONE] = "", [SEQUEL_ADD] = ", then an add", [SEQUEL_PRODUCT] = ", then a product"};
    int used =
        snprintf(name, NAME_SIZE, "%s %s %" PRId64 "x", group, form_name(&item->form).text, item->rows);
    if (item->form.convolves) used += snprintf(name + used, NAME_SIZE - used, "%" PRId64 "x", item->channels);
    used += snprintf(name + used, NAME_SIZE - used, "%" PRId64 "%s", item->filters, sequels[item->sequel]);
    if (item->joined_slices)
        used += snprintf(name + used, NAME_SIZE - used, ", of %" PRId64 " slices", item->joined_slices);
    if (item->tasks > 1) used += snprintf(name + used, NAME_SIZE - used, ", %d times", item->tasks);
    if (item->cores > 1) snprintf(name + used, NAME_SIZE - used, ", on %d cores", item->cores);
}

double rk3588_run_case(struct selftest *test, const char *group, const struct test_case *item, int rounds) {
    char name[NAME_SIZE];
    name_case(group, item, name);
    if (!announce(test, name)) return 0;
    struct trace trace;
    bool built = rk3588_build_case(&test->target, item, &trace);
    return run_built_case(test, name, built ? &trace : NULL, rounds);
}
