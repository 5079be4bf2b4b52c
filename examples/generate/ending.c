/* Signal and exit handlers that wait for the NPU. */
#include "ending.h"

#include <poll.h>
#include <signal.h>
#include <string.h>

enum { PAUSE_MS = 50 }; /* As long as libork waits before it closes a rocket device. */

static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};

static volatile sig_atomic_t guarded;

void ending_pause(void) {
    if (guarded) poll(NULL, 0, PAUSE_MS);
}

static void pause_and_end(int number) {
    ending_pause();
    signal(number, SIG_DFL);
    raise(number);
}

void ending_guard(const ork_device *device) {
    const char *driver = "";
    ork_device_name(device, &driver);
    guarded = strcmp(driver, "rocket") == 0;
    for (size_t i = 0; guarded && i < sizeof endings / sizeof *endings; i++)
        if (signal(endings[i], pause_and_end) == SIG_IGN) signal(endings[i], SIG_IGN);
}

ork_status ending_safe_run(ork_model *model) {
    sigset_t held;
    sigset_t before;
    sigemptyset(&held);
    for (size_t i = 0; guarded && i < sizeof endings / sizeof *endings; i++) sigaddset(&held, endings[i]);
    sigprocmask(SIG_BLOCK, &held, &before);
    ork_status status = ork_run(model);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return status;
}
