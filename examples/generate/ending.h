/* Ending the program closes the NPU. On the rocket driver, that corrupts the kernel during a job or just
 * after one, so Ctrl-C must wait for the run, and every way out must pause first. */
#ifndef GENERATE_ENDING_H
#define GENERATE_ENDING_H

#include <ork/runtime.h>

/* Call it once the device is open. It does nothing for the other devices. */
void ending_guard(const ork_device *device);

/* ork_run, with signals held back until it returns. */
ork_status ending_safe_run(ork_model *model);

/* Before any exit that skips ork_device_close. */
void ending_pause(void);

#endif
