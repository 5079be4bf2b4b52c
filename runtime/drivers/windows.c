#include "runtime/drivers/windows.h"

#include "runtime/error.h"

#include <errno.h>
#include <fcntl.h>

/* Byte w of the node stands for window w. A process that waits for it holds byte FIRST_GATE + w meanwhile, so
 * that a busy one cannot take the window again and again. Other releases of libork count on these numbers. */
enum { FIRST_GATE = 8, RETRY_NS = 100000 };

/* Several processes may be ahead, each with a long submit or with one that waits out its own timeout. */
enum { DEFAULT_PATIENCE_MS = 10 * DRIVER_DEFAULT_TIMEOUT_MS };

/* Threads get a window in the order of their tickets. */
struct window_turns {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint32_t next_ticket[NPU_MAX_CORES], serving[NPU_MAX_CORES];
};

#define FRESH_TURNS \
    { .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER }

static struct window_turns turns = FRESH_TURNS;

/* The parent's other threads are not in a forked child, and would never leave. */
static void reset_in_child(void) {
    turns = (struct window_turns)FRESH_TURNS;
}

/* Not at the first turn, since this may allocate. */
__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, reset_in_child);
}

static void take_turn(int window) {
    pthread_mutex_lock(&turns.lock);
    uint32_t ticket = turns.next_ticket[window]++;
    while (ticket != turns.serving[window]) pthread_cond_wait(&turns.changed, &turns.lock);
    pthread_mutex_unlock(&turns.lock);
}

/* False only if another process has the byte. Where a sandbox has no locks, there is nothing to wait for. */
static bool set_lock(int fd, int byte, short type) {
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return fcntl(fd, F_OFD_SETLK, &lock) == 0 || errno != EAGAIN;
}

/* Linux's own wait has no time limit, and the holder may have been stopped. */
static bool lock_by(int fd, int byte, int64_t deadline_ns) {
    while (!set_lock(fd, byte, F_WRLCK)) {
        int64_t now = driver_now_ns();
        if (now >= deadline_ns) return false;
        driver_sleep_until(now + RETRY_NS);
    }
    return true;
}

static bool lock_out_other_processes(const struct driver_device *device, int window) {
    int64_t deadline_ns = driver_deadline_ns(&device->base, DEFAULT_PATIENCE_MS);
    bool locked =
        lock_by(device->fd, FIRST_GATE + window, deadline_ns) && lock_by(device->fd, window, deadline_ns);
    set_lock(device->fd, FIRST_GATE + window, F_UNLCK);
    return locked;
}

static void leave(int fd, uint32_t windows) {
    for (int window = 0; windows >> window; window++) {
        if (!(windows >> window & 1)) continue;
        set_lock(fd, window, F_UNLCK);
        pthread_mutex_lock(&turns.lock);
        turns.serving[window]++;
        pthread_cond_broadcast(&turns.changed);
        pthread_mutex_unlock(&turns.lock);
    }
}

static uint32_t windows_of(const struct driver_device *device, const struct device_submit *submit) {
    uint32_t windows = 0;
    for (uint32_t l = 0; l < submit->lane_count && npu_has_windows(device->base.isa); l++)
        if (submit->lanes[l].count) windows |= 1U << submit->lanes[l].tasks->window;
    return windows;
}

ork_status windows_take(const struct driver_device *device, const struct device_submit *submit) {
    uint32_t windows = windows_of(device, submit);
    uint32_t taken = 0;
    for (int window = 0; windows >> window; window++) {
        if (!(windows >> window & 1)) continue;
        take_turn(window);
        taken |= 1U << window;
        if (lock_out_other_processes(device, window)) continue;
        leave(device->fd, taken);
        return ork_fail(ORK_ERROR_TIMEOUT,
                        "another process keeps the NPU's CBUF window %d; let it go on, or end it", window);
    }
    return ORK_OK;
}

void windows_leave(const struct driver_device *device, const struct device_submit *submit) {
    leave(device->fd, windows_of(device, submit));
}
