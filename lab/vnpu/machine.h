/* The simulated chip under the virtual kernel. Under the kernel's lock. */
#ifndef ORK_LAB_VNPU_MACHINE_H
#define ORK_LAB_VNPU_MACHINE_H

#include "lab/vnpu/submission.h"

/* Does nothing if the chip is on. False without memory. */
bool machine_power_up(void);
void machine_power_down(void);

/* Runs a submission's jobs at once, on distinct cores. It reports what their tasks break, and gives each task
 * to submission_add_task. */
void machine_run(struct submission *submission, const struct sim_job *jobs, size_t count,
                 struct sim_result *results);

#endif
