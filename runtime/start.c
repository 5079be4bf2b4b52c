#include "runtime/start.h"

#include "runtime/model.h"
#include "runtime/sized_struct.h"
#include "runtime/working_memory.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { NS_IN_MS = 1000000, NS_IN_S = 1000000000 };

static void run_model(void *job) {
    ork_model *model = job;
    struct started_run *run = &model->started;
    ork_status status = model_run(model);
    pthread_mutex_lock(&run->lock);
    run->has_ended = true;
    run->status = status;
    if (status != ORK_OK) snprintf(run->message, sizeof run->message, "%s", ork_error_message());
    pthread_cond_signal(&run->ending);
    pthread_mutex_unlock(&run->lock);
}

static ork_status start_thread(struct started_run *run, uint64_t cpus) {
    int error = handoff_start(&run->handoff, run_model, cpus);
    if (error) return ork_fail(ORK_ERROR_NO_MEMORY, "cannot start the model's thread: %s", strerror(error));
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&run->ending, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&run->lock, NULL);
    return ORK_OK;
}

void started_run_close(struct started_run *run) {
    if (!run->handoff.started) return;
    if (run->is_pending) handoff_wait(&run->handoff);
    handoff_stop(&run->handoff);
    pthread_cond_destroy(&run->ending);
    pthread_mutex_destroy(&run->lock);
}

ork_status model_check_idle(const ork_model *model) {
    if (!model->started.is_pending) return ORK_OK;
    return ork_fail(ORK_ERROR_BUSY, "the model has been started; call ork_wait first");
}

static ork_status check_process(const ork_model *model) {
    if (model->process == getpid()) return ORK_OK;
    return ork_fail(
        ORK_ERROR_ARGUMENT,
        "the model was loaded before a fork, and its threads are the parent's; load it in this process");
}

ork_status ork_start(ork_model *model) {
    REQUIRE(model);
    TRY(check_process(model));
    TRY(model_check_idle(model));
    TRY(working_memory_take_turn(model));
    struct started_run *run = &model->started;
    if (!run->handoff.started) TRY(start_thread(run, model->device->options.host_cpus));
    run->is_pending = true;
    run->has_ended = false;
    handoff_give(&run->handoff, model);
    return ORK_OK;
}

static bool ends_within(struct started_run *run, int32_t timeout_ms) {
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    int64_t ns = deadline.tv_nsec + (int64_t)timeout_ms * NS_IN_MS;
    deadline.tv_sec += ns / NS_IN_S;
    deadline.tv_nsec = ns % NS_IN_S;

    pthread_mutex_lock(&run->lock);
    bool is_late = timeout_ms == 0;
    while (!run->has_ended && !is_late)
        is_late = pthread_cond_timedwait(&run->ending, &run->lock, &deadline) != 0;
    bool has_ended = run->has_ended;
    pthread_mutex_unlock(&run->lock);
    return has_ended;
}

ork_status ork_wait(ork_model *model, int32_t timeout_ms) {
    REQUIRE(model);
    TRY(check_process(model));
    struct started_run *run = &model->started;
    if (!run->is_pending)
        return ork_fail(ORK_ERROR_ARGUMENT, "there is no run to wait for; call ork_start first");
    if (timeout_ms >= 0 && !ends_within(run, timeout_ms))
        return ork_fail(ORK_ERROR_BUSY, "the run has not ended within %d ms; call ork_wait again",
                        timeout_ms);
    handoff_wait(&run->handoff);
    run->is_pending = false;
    return run->status == ORK_OK ? ORK_OK : ork_fail(run->status, "%s", run->message);
}
