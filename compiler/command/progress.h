/* A bar on a terminal, which appears only once a compile has proved slow. */
#ifndef ORK_COMPILER_COMMAND_PROGRESS_H
#define ORK_COMPILER_COMMAND_PROGRESS_H

#include <stdbool.h>

/* Starts zeroed. */
struct progress_bar {
    double next_draw; /* Seconds. */
    bool shown;
};

/* A fraction of 1 clears it. */
void show_progress(struct progress_bar *progress, const char *label, double fraction);

#endif
