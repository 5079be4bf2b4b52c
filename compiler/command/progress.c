#include "compiler/command/progress.h"

#include <stdio.h>
#include <time.h>

void show_progress(struct progress_bar *progress, const char *label, double fraction) {
    enum { CELLS = 40 };
    /* In seconds: a shorter wait goes unnoticed, and the eye follows no more redrawing. */
    const double first_delay = 0.3;
    const double redraw_delay = 0.1;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    double now = (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
    if (fraction >= 1) {
        if (progress->shown) fputs("\r\033[K", stderr);
        *progress = (struct progress_bar){0};
        return;
    }
    if (progress->next_draw == 0) progress->next_draw = now + first_delay;
    if (now < progress->next_draw) return;
    progress->next_draw = now + redraw_delay;
    progress->shown = true;
    char cells[CELLS + 1] = "";
    for (int i = 0; i < CELLS; i++) cells[i] = i < fraction * CELLS ? '#' : '-';
    fprintf(stderr, "\r%s [%s] %3.0f%%", label, cells, 100 * fraction);
}
