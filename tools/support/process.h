/* How a command starts, and what it does before a signal ends it. */
#ifndef ORK_TOOLS_SUPPORT_PROCESS_H
#define ORK_TOOLS_SUPPORT_PROCESS_H

#include <ork/runtime.h>

/* Every command calls this first. Afterwards no file can take the place of a closed standard stream, and a
 * write past the file size limit fails as on a full disk. */
void process_start(void);
/* A command's main(): process_start, and then `command`. Running out of memory gives a message and status 1.
 */
int process_run(int (*command)(int argc, char **argv), int argc, char **argv);

/* Removes the file, if it is still there when the process ends, be that by a signal. Returns a copy of the
 * path that lasts until then, or NULL without memory. */
const char *process_remove_at_end(const char *path);

/* Ending the process closes the device, and on rocket that corrupts the kernel during a job or just after
 * one. So on that driver signals such as Ctrl-C wait between these two calls, and pause before they act. */
void process_begin_jobs(const ork_device *device);
void process_end_jobs(void);

#endif
