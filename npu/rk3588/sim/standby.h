/* A thread that is started ahead of time to finish jobs, since starting one allocates. */
#ifndef ORK_NPU_RK3588_SIM_STANDBY_H
#define ORK_NPU_RK3588_SIM_STANDBY_H

#include "npu/rk3588/sim/runner.h"

#include <semaphore.h>

/* Starts zeroed. */
struct sim_standby {
    bool started;
    pid_t process; /* A forked child has no thread. */
    _Atomic bool stopping;
    pthread_t thread;
    sem_t wake, done;
    _Atomic(struct sim_runner *) waiting;
};

/* Each does nothing if it is so already. */
bool sim_standby_start(struct sim_standby *standby);
void sim_standby_stop(struct sim_standby *standby);

void sim_standby_give(struct sim_standby *standby, struct sim_runner *runner);
/* Returns when that job has ended; runs it here if the thread has not taken it yet. */
void sim_standby_wait(struct sim_standby *standby);

#endif
