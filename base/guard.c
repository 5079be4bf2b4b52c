#include "base/guard.h"

#include "base/pool.h"

#include <fenv.h>
#include <locale.h>

struct thread_settings {
    locale_t locale;
    fenv_t floating_point;
};

static _Thread_local const struct thread_settings *callers_settings;

static struct thread_settings current_settings(void) {
    struct thread_settings settings = {.locale = uselocale((locale_t)0)};
    fegetenv(&settings.floating_point);
    return settings;
}

static void apply_settings(const struct thread_settings *settings) {
    uselocale(settings->locale);
    fesetenv(&settings->floating_point);
}

/* Rounding to nearest, subnormals kept, and no traps. */
static void use_default_floating_point(void) {
#ifdef __aarch64__
    /* FE_DFL_ENV would keep the bits that flush half floats to zero and change their format. */
    fesetenv(&(fenv_t){0});
#else
    fesetenv(FE_DFL_ENV);
#endif
}

bool guard_run(void (*function)(void *argument), void *argument) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) return false;
    const struct thread_settings *outer = callers_settings;
    struct thread_settings found = current_settings();
    callers_settings = &found;
    uselocale(plain);
    use_default_floating_point();
    bool had_memory = pool_try(function, argument);
    apply_settings(&found);
    callers_settings = outer;
    freelocale(plain);
    return had_memory;
}

void guard_call_back(void (*function)(void *argument), void *argument) {
    struct thread_settings own = current_settings();
    if (callers_settings) apply_settings(callers_settings);
    function(argument);
    apply_settings(&own);
}
