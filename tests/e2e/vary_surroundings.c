/* vary_surroundings JOB...: compiles in the C locale and the default rounding mode, and then in other
 * surroundings and on two threads at once. The environment must name a locale that has a decimal comma.
 *
 * Prints the status and the number of diagnostics, or else what changed. */
#include "tests/e2e/whole_compile.h"

#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Enough that the two threads' compiles overlap at many different points. */
enum { COMPILES_ON_EACH_THREAD = 3 };

struct surroundings {
    const char *name;
    int rounding;
    bool has_comma;
};

static struct compile_job job;
static struct compile_outcome usual;
static _Thread_local struct surroundings current;

static void fail(const char *what) {
    fprintf(stderr, "%s: %s\n", current.name, what);
    exit(1);
}

/* By their effects, since x86-64 has two rounding modes and fegetround reads only one. */
static void check_surroundings(void) {
    volatile float one = 1;
    volatile float tiny = 0x1p-30F;
    int rounding = FE_TONEAREST;
    if (one + tiny > one)
        rounding = FE_UPWARD;
    else if (-one - tiny < -one)
        rounding = FE_DOWNWARD;
    else if (one - tiny < one)
        rounding = FE_TOWARDZERO;
    if (rounding != current.rounding || fegetround() != rounding)
        fail("the rounding mode is not the caller's");
    char half[8];
    snprintf(half, sizeof half, "%.1f", 0.5);
    if (strcmp(half, current.has_comma ? "0,5" : "0.5") != 0) fail("the locale is not the caller's");
}

static struct compile_outcome compile_in(struct surroundings surroundings) {
    current = surroundings;
    fesetround(surroundings.rounding);
    check_surroundings();
    feclearexcept(FE_ALL_EXCEPT);
    struct compile_outcome outcome = run_job(&job);
    if (fetestexcept(FE_ALL_EXCEPT)) fail("a floating-point flag was raised");
    check_surroundings();
    return outcome;
}

static void check_in(struct surroundings surroundings) {
    struct compile_outcome outcome = compile_in(surroundings);
    if (outcome.blob_hash != usual.blob_hash) fail("the blob changed");
    if (!outcomes_are_equal(&outcome, &usual)) fail("a text or a diagnostic changed");
}

static void check_in_callback(void) {
    fenv_t before;
    fegetenv(&before);
    check_surroundings();
    fesetenv(&before);
}

static void *compile_on_other_thread(void *comma) {
    uselocale(comma);
    for (int i = 0; i < COMPILES_ON_EACH_THREAD; i++)
        check_in((struct surroundings){"a second thread with its own locale", FE_UPWARD, true});
    uselocale(LC_GLOBAL_LOCALE);
    return NULL;
}

int main(int argc, char **argv) {
    job = parse_job(argc, argv);
    job.in_callback = check_in_callback;
    usual = compile_in((struct surroundings){"the default", FE_TONEAREST, false});
    check_in((struct surroundings){"rounding up", FE_UPWARD, false});
    check_in((struct surroundings){"rounding down", FE_DOWNWARD, false});
    check_in((struct surroundings){"rounding toward zero", FE_TOWARDZERO, false});
    /* Where the processor has traps. */
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
    check_in((struct surroundings){"with traps", FE_TONEAREST, false});
    fedisableexcept(FE_ALL_EXCEPT);

    /* The compiler's own threads start in the process's locale. */
    if (!setlocale(LC_ALL, "")) fail("the environment's locale is not installed");
    check_in((struct surroundings){"a decimal comma", FE_TONEAREST, true});
    locale_t comma = duplocale(LC_GLOBAL_LOCALE); /* glibc's newlocale leaks when LOCPATH is set. */
    setlocale(LC_ALL, "C");

    pthread_t other;
    if (pthread_create(&other, NULL, compile_on_other_thread, comma) != 0) fail("no thread could start");
    for (int i = 0; i < COMPILES_ON_EACH_THREAD; i++)
        check_in((struct surroundings){"beside a second thread", FE_DOWNWARD, false});
    pthread_join(other, NULL);
    freelocale(comma);
    printf("%d %d\n", usual.status, usual.diagnostics);
    return 0;
}
