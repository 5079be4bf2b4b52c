/* A thread that is started ahead of time, since starting one allocates, and then does one job at a time for
 * its owner. It needs no pool, so libork has it too. */
#ifndef ORK_BASE_HANDOFF_H
#define ORK_BASE_HANDOFF_H

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Starts zeroed, and must not move once it is started. */
struct handoff {
    bool started;
    pid_t process; /* A forked child has no thread, and does each job itself. */
    pthread_t thread;
    sem_t wake, done;
    void (*work)(void *job);
    _Atomic(void *) waiting; /* Whichever thread takes this job does it. */
    _Atomic bool stopping;
};

/* Returns 0 or an errno value. The thread takes no signals, and has the default floating-point mode. Bit i of
 * `cpus` allows it CPU i; with 0 it has the caller's. Starting twice, or stopping twice, does nothing. */
int handoff_start(struct handoff *handoff, void (*work)(void *job), uint64_t cpus);
void handoff_stop(struct handoff *handoff);

void handoff_give(struct handoff *handoff, void *job);
/* Returns when that job has ended. If the thread has not woken yet, doing the job here saves two switches. */
void handoff_wait(struct handoff *handoff);

#endif
