/* The hand-off thread. */
#include "base/handoff.h"

#include <fenv.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

static void wait_for(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0) continue; /* A signal came. */
}

static bool do_waiting_job(struct handoff *handoff) {
    void *job = atomic_exchange(&handoff->waiting, NULL);
    if (job) handoff->work(job);
    return job != NULL;
}

static void *serve(void *argument) {
    struct handoff *handoff = argument;
    fesetenv(FE_DFL_ENV);
    while (!handoff->stopping) {
        wait_for(&handoff->wake);
        if (do_waiting_job(handoff)) sem_post(&handoff->done);
    }
    return NULL;
}

/* A mask without a usable CPU leaves the thread as it is. */
static void hold_to_cpus(pthread_t thread, uint64_t allowed) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (size_t cpu = 0; cpu < sizeof allowed * CHAR_BIT; cpu++)
        if (allowed >> cpu & 1) CPU_SET(cpu, &cpus);
    pthread_setaffinity_np(thread, sizeof cpus, &cpus);
}

static void clear(struct handoff *handoff) {
    sem_destroy(&handoff->wake);
    sem_destroy(&handoff->done);
    *handoff = (struct handoff){0};
}

int handoff_start(struct handoff *handoff, void (*work)(void *job), uint64_t cpus) {
    if (handoff->started) return 0;
    handoff->work = work;
    handoff->process = getpid();
    sem_init(&handoff->wake, 0, 0);
    sem_init(&handoff->done, 0, 0);

    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int error = pthread_create(&handoff->thread, NULL, serve, handoff);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (error) {
        clear(handoff);
        return error;
    }
    if (cpus) hold_to_cpus(handoff->thread, cpus);
    handoff->started = true;
    return 0;
}

void handoff_stop(struct handoff *handoff) {
    if (!handoff->started) return;
    handoff->stopping = true;
    sem_post(&handoff->wake);
    if (handoff->process == getpid()) pthread_join(handoff->thread, NULL);
    clear(handoff);
}

void handoff_give(struct handoff *handoff, void *job) {
    handoff->waiting = job;
    sem_post(&handoff->wake);
}

void handoff_wait(struct handoff *handoff) {
    if (!do_waiting_job(handoff)) wait_for(&handoff->done);
}
