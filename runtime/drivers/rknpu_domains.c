#include "runtime/drivers/rknpu_domains.h"

#include "npu/abi/rknpu.h"
#include "runtime/error.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <xf86drm.h>

enum {
    /* Stands for a domain that no other thread may share, and for an active one that is not known. */
    NO_DOMAIN = RKNPU_DOMAINS,
    /* Another process may switch between a probe's two requests. */
    PROBE_TRIES = 3,
    /* A driver waits 6 s for a domain's users, so a quicker refusal has another cause. */
    REFUSED_AT_ONCE_NS = 1000000000,
};

struct domain_turns {
    pthread_mutex_t lock; /* Guards all but the last member. */
    pthread_cond_t changed;
    /* Threads enter in the order of their tickets, so that a busy domain cannot starve another. */
    uint64_t next_ticket, serving;
    uint32_t active; /* As far as this process knows. */
    int users;
    bool has_been_used;
    _Atomic int64_t switched_ns;
};

#define FRESH_TURNS \
    { .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER }

static struct domain_turns turns = FRESH_TURNS;

/* The parent's other threads are not in a forked child, and would never leave. */
static void reset_in_child(void) {
    turns = (struct domain_turns)FRESH_TURNS;
}

static void watch_forks(void) {
    pthread_atfork(NULL, NULL, reset_in_child);
}

/* Returns with the lock held. */
static void take_turn(uint32_t domain) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&turns.lock);
    uint64_t ticket = turns.next_ticket++;
    while (ticket != turns.serving || (turns.users && (domain != turns.active || domain == NO_DOMAIN)))
        pthread_cond_wait(&turns.changed, &turns.lock);
    turns.serving++;
    turns.users++;
    pthread_cond_broadcast(&turns.changed);
}

/* Returns 0 or an errno. */
static int act(int fd, enum rknpu_operation operation, uint32_t *value) {
    struct rknpu_action action = {.operation = operation, .value = *value};
    int error = drmIoctl(fd, RKNPU_ACTION, &action) < 0 ? errno : 0;
    *value = action.value;
    return error;
}

/* With the lock held. The switch is a request of its own, so that a pause can follow it. */
static int switch_to(int fd, uint32_t domain) {
    uint32_t value = domain;
    int error = act(fd, RKNPU_SET_DOMAIN, &value);
    turns.active = error ? NO_DOMAIN : domain;
    turns.switched_ns = driver_now_ns();
    return error;
}

int rknpu_enter_domain(int fd, uint32_t domain) {
    take_turn(domain);
    int error = domain == turns.active ? 0 : switch_to(fd, domain);
    pthread_mutex_unlock(&turns.lock);
    return error;
}

void rknpu_leave_domain(void) {
    pthread_mutex_lock(&turns.lock);
    /* The process's first request has switched if an earlier process left another domain active. */
    if (!turns.has_been_used) turns.switched_ns = driver_now_ns();
    turns.has_been_used = true;
    turns.users--;
    pthread_cond_broadcast(&turns.changed);
    pthread_mutex_unlock(&turns.lock);
}

void rknpu_pause_after_switch(void) {
    driver_sleep_until(turns.switched_ns + RKNPU_SWITCH_PAUSE_US * INT64_C(1000));
}

ork_status rknpu_failed_switch(uint32_t domain, int error) {
    errno = error;
    return ork_fail(error == ENOMEM ? ORK_ERROR_NO_MEMORY : ORK_ERROR_DEVICE,
                    "rknpu: cannot switch to address domain %u (%m). Another process may be keeping the NPU "
                    "busy in another domain; if none is, reboot",
                    domain);
}

/* With the lock held. A driver without domains ignores the id, or does not know the request. */
static int read_back_domain_1(int fd, bool *has_domains) {
    for (int attempt = 0; attempt < PROBE_TRIES && !*has_domains; attempt++) {
        int64_t began = driver_now_ns();
        uint32_t active = 0;
        int error = switch_to(fd, 1);
        if (!error) error = act(fd, RKNPU_GET_DOMAIN, &active);
        if (error == EINVAL && driver_now_ns() - began < REFUSED_AT_ONCE_NS) break;
        if (error) return error;
        *has_domains = active == 1;
    }
    return 0;
}

static int probe(int fd, bool *has_domains) {
    take_turn(NO_DOMAIN);
    uint32_t before = turns.active;
    int error = read_back_domain_1(fd, has_domains);
    /* Or the next request in domain 0 would try to switch back, which such a driver may refuse. */
    if (!*has_domains) turns.active = before;
    pthread_mutex_unlock(&turns.lock);
    rknpu_leave_domain();
    return error;
}

static ork_status refuse_domains(uint32_t count, const char *reason) {
    return ork_fail(
        ORK_ERROR_NO_MEMORY,
        "rknpu: this model takes %u address domains, and the driver has only one, because %s. It "
        "would run on rknpu 0.9.6 or later with the IOMMU on and CONFIG_NO_GKI set, or on rocket. "
        "This driver runs only models that fit 4 GiB, for which orkc says nothing of domains",
        count, reason);
}

ork_status rknpu_check_domains(int fd, uint32_t version, uint32_t count) {
    if (version < RKNPU_FIRST_VERSION_WITH_DOMAINS) return refuse_domains(count, "it is older than 0.9.6");
    uint32_t has_iommu = 0;
    bool has_domains = false;
    int error = act(fd, RKNPU_GET_IOMMU, &has_iommu);
    if (!error && !has_iommu) return refuse_domains(count, "the NPU's IOMMU is off");
    if (!error) error = probe(fd, &has_domains);
    if (error) return rknpu_failed_switch(1, error);
    return has_domains ? ORK_OK : refuse_domains(count, "it was built without them");
}
