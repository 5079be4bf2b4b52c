/* One use of everything in <ork/compiler.h> that a source allows, for the programs of test_library.py. */
#ifndef ORK_TESTS_E2E_WHOLE_COMPILE_H
#define ORK_TESTS_E2E_WHOLE_COMPILE_H

#include <ork/compiler.h>
#include <stdbool.h>

struct compile_job {
    /* A path; or "in-memory" for a small text, or "built" for a small graph that is built through calls. */
    const char *source;
    const char *target;
    const char *define;
    const char *calibrate;
    const char *bits;
    const char *input;   /* For the verification. */
    bool writes_texts;   /* The dumps, the source and the listing. */
    bool writes_reports; /* Both reports and the plot. */
    bool verifies;
    void (*in_callback)(void); /* Called from each callback, unless it is NULL. */
};

struct compile_outcome {
    ork_status status; /* Of the first call that failed. */
    uint64_t blob_hash;
    uint64_t text_hash; /* Of the texts and the diagnostics. */
    int diagnostics;
    char message[256];
};

/* From SOURCE [texts] [reports] [verify] [target=FILE] [define=NAME=VALUE] [input=NAME=FILE]. Exits on
 * anything else.
 */
struct compile_job parse_job(int argc, char **argv);

/* It allocates nothing itself. */
struct compile_outcome run_job(const struct compile_job *job);

bool outcomes_are_equal(const struct compile_outcome *a, const struct compile_outcome *b);

#endif
