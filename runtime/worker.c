#include "runtime/worker.h"

#include "runtime/error.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MESSAGE_BYTES = 640 };

struct worker {
    ork_device *device;
    pthread_t thread;
    sem_t wake, done;
    _Atomic(const struct device_submit *) waiting; /* Whichever thread takes it runs it. */
    _Atomic bool stopping;
    ork_status status;
    struct device_failure failure;
    char message[MESSAGE_BYTES];
};

static void wait_for(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0 && errno == EINTR) continue;
}

static void *work(void *argument) {
    struct worker *worker = argument;
    for (wait_for(&worker->wake); !worker->stopping; wait_for(&worker->wake)) {
        const struct device_submit *submit = atomic_exchange(&worker->waiting, NULL);
        if (!submit) continue;
        worker->failure = (struct device_failure){0};
        worker->status = worker->device->ops->run(worker->device, submit, &worker->failure);
        if (worker->status != ORK_OK)
            snprintf(worker->message, sizeof worker->message, "%s", ork_error_message());
        sem_post(&worker->done);
    }
    return NULL;
}

static int start_thread(struct worker *worker) {
    /* The application's signals are not for this thread. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int error = pthread_create(&worker->thread, NULL, work, worker);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    uint64_t allowed = worker->device->options.host_cpus;
    if (error || !allowed) return error;
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (int cpu = 0; cpu < 64; cpu++)
        if (allowed >> cpu & 1) CPU_SET(cpu, &cpus);
    pthread_setaffinity_np(worker->thread, sizeof cpus, &cpus); /* The host's pool reports a wrong mask. */
    return 0;
}

static void free_worker(struct worker *worker) {
    sem_destroy(&worker->wake);
    sem_destroy(&worker->done);
    free(worker);
}

ork_status worker_create(ork_device *device, struct worker **worker) {
    struct worker *made = calloc(1, sizeof *made);
    if (!made) return ork_fail(ORK_ERROR_NO_MEMORY, "no memory for the model's submitting thread");
    made->device = device;
    sem_init(&made->wake, 0, 0);
    sem_init(&made->done, 0, 0);
    int error = start_thread(made);
    if (error) {
        free_worker(made);
        return ork_fail(ORK_ERROR_NO_MEMORY, "cannot start the model's submitting thread: %s",
                        strerror(error));
    }
    *worker = made;
    return ORK_OK;
}

void worker_destroy(struct worker *worker) {
    if (!worker) return;
    worker->stopping = true;
    sem_post(&worker->wake);
    pthread_join(worker->thread, NULL);
    free_worker(worker);
}

void worker_start(struct worker *worker, const struct device_submit *submit) {
    worker->waiting = submit;
    sem_post(&worker->wake);
}

ork_status worker_finish(struct worker *worker, struct device_failure *failure) {
    /* If the thread has not woken yet, running the submit here saves two switches. */
    const struct device_submit *submit = atomic_exchange(&worker->waiting, NULL);
    if (submit) return worker->device->ops->run(worker->device, submit, failure);
    wait_for(&worker->done);
    *failure = worker->failure;
    return worker->status == ORK_OK ? ORK_OK : ork_fail(worker->status, "%s", worker->message);
}
