/* How a command starts, and what it does before a signal ends it. No library uses this. */
#ifndef ORK_BASE_PROCESS_H
#define ORK_BASE_PROCESS_H

/* Beside EXIT_SUCCESS and EXIT_FAILURE. KEEP_GOING is what a step gives that has not ended the command. */
enum { KEEP_GOING = -1, EXIT_USAGE = 2 };

/* Every command calls this first. Afterwards no file can take the place of a closed standard stream, and a
 * write past the file size limit fails as on a full disk. */
void process_start(void);
/* A command's main(): process_start, then `command`. Running out of memory gives a message and status 1. */
int process_run(int (*command)(int argc, char **argv), int argc, char **argv);

/* Removes the file, if it is still there when the process ends, be that by a signal. Returns a copy of the
 * path that lasts until then, or NULL without memory. */
const char *process_remove_at_end(const char *path);

/* Signals such as Ctrl-C wait between these two calls. From the first on, they pause before they act. */
void process_hold_signals(int pause_ms);
void process_release_signals(void);

#endif
