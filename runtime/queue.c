#include "runtime/queue.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* With the lock held. */
static bool has_work_before(const struct submit_queue *queue, size_t count) {
    return queue->ended < count && queue->status == ORK_OK;
}

/* With the lock held, which it gives up while the submit runs. */
static void run_next(struct submit_queue *queue) {
    uint32_t step = queue->steps[queue->ended];
    pthread_mutex_unlock(&queue->lock);
    ork_status status = queue->run(queue->user, step);
    pthread_mutex_lock(&queue->lock);
    queue->status = status;
    if (status == ORK_OK)
        queue->ended++;
    else
        snprintf(queue->message, sizeof queue->message, "%s", ork_error_message());
    pthread_cond_signal(&queue->progress);
}

static void serve(void *job) {
    struct submit_queue *queue = job;
    pthread_mutex_lock(&queue->lock);
    while (has_work_before(queue, queue->count)) run_next(queue);
    queue->serving = false;
    pthread_mutex_unlock(&queue->lock);
}

ork_status queue_open(struct submit_queue *queue, size_t capacity, submit_runner *run, void *user) {
    *queue = (struct submit_queue){.run = run,
                                   .user = user,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .progress = PTHREAD_COND_INITIALIZER,
                                   .steps = calloc(capacity + 1, sizeof *queue->steps)};
    return queue->steps ? ORK_OK
                        : ork_fail(ORK_ERROR_NO_MEMORY, "no memory for the model's queue of submits");
}

ork_status queue_start_thread(struct submit_queue *queue, uint64_t cpus) {
    /* The host's pool reports a wrong mask of CPUs. */
    int error = handoff_start(&queue->handoff, serve, cpus);
    if (!error) return ORK_OK;
    return ork_fail(ORK_ERROR_NO_MEMORY, "cannot start the model's submitting thread: %s", strerror(error));
}

void queue_close(struct submit_queue *queue) {
    if (!queue->run) return;
    handoff_stop(&queue->handoff);
    pthread_cond_destroy(&queue->progress);
    pthread_mutex_destroy(&queue->lock);
    free(queue->steps);
}

void queue_add(struct submit_queue *queue, uint32_t step) {
    pthread_mutex_lock(&queue->lock);
    queue->steps[queue->count++] = step;
    pthread_mutex_unlock(&queue->lock);
}

static void end_handoff(struct submit_queue *queue) {
    if (queue->handed_off) handoff_wait(&queue->handoff);
    queue->handed_off = false;
}

void queue_wake(struct submit_queue *queue) {
    if (!queue->handoff.started) return;
    pthread_mutex_lock(&queue->lock);
    /* A forked child has no thread. */
    bool wakes =
        !queue->serving && has_work_before(queue, queue->count) && queue->handoff.process == getpid();
    if (wakes) queue->serving = true;
    pthread_mutex_unlock(&queue->lock);
    if (!wakes) return;
    end_handoff(queue);
    handoff_give(&queue->handoff, queue);
    queue->handed_off = true;
}

ork_status queue_wait(struct submit_queue *queue, size_t count) {
    /* Later submits must follow these at once, which takes the thread. If there are none, and the thread has
     * not woken yet, the caller takes its job back. */
    if (count < queue->count)
        queue_wake(queue);
    else
        end_handoff(queue);

    pthread_mutex_lock(&queue->lock);
    while (has_work_before(queue, count)) {
        if (queue->serving)
            pthread_cond_wait(&queue->progress, &queue->lock);
        else
            run_next(queue);
    }
    ork_status status = queue->status;
    pthread_mutex_unlock(&queue->lock);
    return status == ORK_OK ? ORK_OK : ork_fail(status, "%s", queue->message);
}

ork_status queue_empty(struct submit_queue *queue) {
    ork_status status = queue_wait(queue, queue->count);
    queue->count = 0;
    queue->ended = 0;
    queue->status = ORK_OK;
    return status;
}
