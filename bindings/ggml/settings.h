/* The backend's settings. llama.cpp passes no options to a backend, so they are environment variables. */
#ifndef ORK_GGML_SETTINGS_H
#define ORK_GGML_SETTINGS_H

#include <ork/runtime.h>
#include <stdbool.h>

struct settings {
    bool simulates;       /* GGML_ORK_DEVICE */
    ork_type weight_type; /* GGML_ORK_WEIGHTS */
    int64_t min_rows;     /* GGML_ORK_MIN_ROWS, or 0 if the cost model decides. */
    int64_t memory_mib;   /* GGML_ORK_MEMORY, or 0 if the machine's RAM decides. */
};

extern struct settings settings;

/* Logs each bad value, and returns false if there was one. */
bool settings_read(void);

#endif
