/* For the files that draw the plot. */
#ifndef ORK_BACKEND_INSPECT_PLOT_H
#define ORK_BACKEND_INSPECT_PLOT_H

#include "backend/inspect/inspection.h"
#include "backend/inspect/profile.h"

/* In pixels. A letter's width is a mean, a little on the high side. */
enum { PLOT_WIDTH = 1400, PLOT_LEFT = 130, PLOT_RIGHT = 30, LETTER_WIDTH = 7, LINE_HEIGHT = 14 };

#define HOST_COLOUR "#f0b860"
#define MAC_COLOUR "#7fb2e5"
#define MEMORY_COLOUR "#8fd0a8"
#define OVERHEAD_COLOUR "#d9d9d9"
#define SYNC_COLOUR "#e08585"
#define BUFFER_COLOUR "#c9b6e4"

struct period {
    double from_us, to_us;
};

/* A kernel that runs, and when. The kernels of a submit divide its time. */
struct timed_kernel {
    const struct kernel *kernel;
    struct label label;
    struct period period;
    bool is_chosen; /* It is of the layer that was asked for, or none was. */
};

struct plot {
    FILE *stream;
    struct pool *pool;
    const struct inspection *inspection;
    struct profile profile;
    struct timed_kernel *kernels; /* By kernel id; all zeros for one that does not run. */
    struct period shown;
};

struct box {
    struct period period;
    double y, height;
    const char *colour;
    bool is_faint;
    const char *title;            /* For a pointer that rests on it. */
    const char *caption, *detail; /* Written in it, as far as they fit; each may be NULL. */
};

static inline bool plot_shows(const struct plot *plot, struct period period) {
    return period.to_us > period.from_us && period.to_us > plot->shown.from_us &&
           period.from_us < plot->shown.to_us;
}

double plot_x(const struct plot *plot, double us);
void draw_text(const struct plot *plot, double x, double y, const char *anchor, const char *text);
/* As much of it as lies in the time that is shown. */
void draw_box(const struct plot *plot, const struct box *box);

void time_kernels(struct plot *plot);
int tracks_height(const struct plot *plot);
/* The host's, the NPU's and each core's, from `y` down. */
void draw_tracks(const struct plot *plot, int y);

#endif
