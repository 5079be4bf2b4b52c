/* A model's queue of submits, which run one after another on a hand-off thread while the caller does other
 * work. The thread is woken only on request. Without that, a wait runs the submits on the calling thread. */
#ifndef ORK_RUNTIME_QUEUE_H
#define ORK_RUNTIME_QUEUE_H

#include "base/handoff.h"
#include "runtime/error.h"

/* Runs a submit to its end. */
typedef ork_status submit_runner(void *user, uint32_t step);

/* Starts zeroed, and must not move once it is open. Only its thread and one caller use it. */
struct submit_queue {
    submit_runner *run;
    void *user;
    struct handoff handoff;
    bool handed_off; /* The hand-off thread has a job that has not been waited for. */

    pthread_mutex_t lock; /* Guards all below. The caller may read `steps` and `count` without it. */
    pthread_cond_t progress;
    uint32_t *steps;     /* All that were added since the queue was last emptied. */
    size_t count, ended; /* How many those are, and how many of them have ended well. */
    bool serving;        /* The hand-off thread will take whatever is added. */
    /* Of the submit that failed. None after it runs. */
    ork_status status;
    char message[ERROR_MESSAGE_BYTES];
};

ork_status queue_open(struct submit_queue *queue, size_t capacity, submit_runner *run, void *user);
/* Optional. `cpus` is as for handoff_start. */
ork_status queue_start_thread(struct submit_queue *queue, uint64_t cpus);
/* Also if it was never opened. */
void queue_close(struct submit_queue *queue);

void queue_add(struct submit_queue *queue, uint32_t step);
/* Sets the thread to work on what has been added, if there is a thread. */
void queue_wake(struct submit_queue *queue);
/* Returns when the first `count` submits have ended, or with the error of one that failed. */
ork_status queue_wait(struct submit_queue *queue, size_t count);
/* Waits for all, and forgets them and any error. The thread is then idle. */
ork_status queue_empty(struct submit_queue *queue);

#endif
