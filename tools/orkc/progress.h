/* A bar on a terminal, which appears only once a compile has proved slow. */
#ifndef ORK_TOOLS_ORKC_PROGRESS_H
#define ORK_TOOLS_ORKC_PROGRESS_H

#include <stdbool.h>

/* Starts zeroed. */
struct progress_bar {
    double next_draw; /* Seconds. */
    bool shown;
};

/* For blob_sink; `bar` is a struct progress_bar. A fraction of 1 clears it. */
void show_progress(void *bar, double fraction);

#endif
