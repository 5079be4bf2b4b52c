#include "npu/rk3588/sim/standby.h"

#include <fenv.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

static bool finish_waiting_job(struct sim_standby *standby) {
    struct sim_runner *runner = atomic_exchange(&standby->waiting, NULL);
    if (runner) rk3588_sim_runner_advance(runner, UINT64_MAX);
    return runner != NULL;
}

static void *stand_by(void *argument) {
    struct sim_standby *standby = argument;
    fesetenv(FE_DFL_ENV);
    while (!standby->stopping)
        if (sem_wait(&standby->wake) == 0 && finish_waiting_job(standby)) sem_post(&standby->done);
    return NULL;
}

bool sim_standby_start(struct sim_standby *standby) {
    if (standby->started) return true;
    sem_init(&standby->wake, 0, 0);
    sem_init(&standby->done, 0, 0);
    standby->process = getpid();
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    standby->started = pthread_create(&standby->thread, NULL, stand_by, standby) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return standby->started;
}

void sim_standby_stop(struct sim_standby *standby) {
    if (!standby->started) return;
    standby->stopping = true;
    sem_post(&standby->wake);
    if (standby->process == getpid()) pthread_join(standby->thread, NULL);
    sem_destroy(&standby->wake);
    sem_destroy(&standby->done);
    *standby = (struct sim_standby){0};
}

void sim_standby_give(struct sim_standby *standby, struct sim_runner *runner) {
    standby->waiting = runner;
    sem_post(&standby->wake);
}

void sim_standby_wait(struct sim_standby *standby) {
    if (finish_waiting_job(standby)) return;
    while (sem_wait(&standby->done) != 0) continue; /* A signal came. */
}
