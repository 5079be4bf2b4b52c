/* What ork-selftest does: describes the machine, runs the cases and writes the report. */
#ifndef ORK_LAB_SELFTEST_COMMAND_H
#define ORK_LAB_SELFTEST_COMMAND_H

#include "lab/selftest/selftest.h"

/* `test` has only its options set, and `device` is one of DEVICE_CHOICES. Its chip, if any, has cases. True
 * if some case ran and none failed. */
bool selftest_run(struct selftest *test, const char *device, const char *report);

#endif
