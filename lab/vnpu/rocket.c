/* Linux's rocket driver: each open's queue of jobs, and the waits for them. */
#include "npu/abi/rocket.h"
#include "lab/vnpu/file.h"
#include "lab/vnpu/report.h"
#include "lab/vnpu/rocket_series.h"
#include "lab/vnpu/settings.h"
#include "lab/vnpu/submission.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

/* Waits that expire on a stuck submit: more than one, so that a single retry does not hide it. */
enum { STUCK_WAITS = 2 };
/* A wait that succeeds may return the time that it had left. Any positive number will do. */
enum { TICKS_LEFT = 250 };

/* How long a finished job stays unfreed. No one has measured it; a kernel's work queue often takes this long.
 */
enum { JOB_LINGERS_NS = 1000000 };

struct job_buffers {
    struct vnpu_buffer **items; /* The inputs, then the outputs. */
    size_t count, input_count;
};

struct queued_submit {
    struct queued_submit *next;
    struct sim_job *jobs;
    struct job_buffers *buffers;
    uint32_t *flags;
    size_t count;
    struct window_user window_user;
    bool stuck; /* Its jobs never run, and the first waits for it expire. */
    int expired_waits;
};

/* By core: how many opens have jobs queued there. */
static int core_loads[NPU_MAX_CORES];

/* An open stays on its core while it has jobs, and otherwise moves to one of the least loaded. */
static void choose_core(struct vnpu_file *file) {
    if (file->queue) return;
    int cores = core_count();
    int first = settings()->strict ? (int)random_below(cores) : 0;
    file->core = first;
    for (int i = 1; i < cores; i++)
        if (core_loads[(first + i) % cores] < core_loads[file->core]) file->core = (first + i) % cores;
}

static void number_submit(const struct vnpu_file *file, struct queued_submit *submit) {
    static uint64_t last_number;
    submit->window_user =
        (struct window_user){.open = file, .number = ++last_number, .sent_ns = kernel_arrival_ns()};
    for (const struct job_buffers *job = submit->buffers; job < submit->buffers + submit->count; job++)
        for (size_t i = job->input_count; i < job->count; i++) job->items[i]->last_writer = last_number;
}

static void enqueue(struct vnpu_file *file, struct queued_submit *submit) {
    if (!file->queue) core_loads[file->core]++;
    struct queued_submit **end = &file->queue;
    while (*end) end = &(*end)->next;
    *end = submit;

    uint64_t busy = 0;
    for (int core = 0; core < NPU_MAX_CORES; core++) busy += core_loads[core] > 0;
    if (busy > totals.cores) totals.cores = busy;
}

static void mark_listed(const struct job_buffers *buffers, bool listed) {
    for (size_t i = 0; i < buffers->count; i++) {
        enum job_listing role = i < buffers->input_count ? LISTED_AS_INPUT : LISTED_AS_OUTPUT;
        buffers->items[i]->listing = listed ? role : UNLISTED;
    }
}

static void free_job(struct sim_job *job, struct job_buffers *buffers) {
    free((void *)job->starts);
    free(buffers->items);
    *job = (struct sim_job){0};
    *buffers = (struct job_buffers){0};
}

static void free_submit(struct queued_submit *submit) {
    for (size_t i = 0; i < submit->count; i++) free_job(&submit->jobs[i], &submit->buffers[i]);
    free(submit->jobs);
    free(submit->buffers);
    free(submit->flags);
    free(submit);
}

static bool run_job(struct submission *submission, struct queued_submit *submit, size_t index) {
    struct sim_job *job = &submit->jobs[index];
    bool completes = true;
    for (size_t i = 0; i < job->start_count && completes; i++) {
        uint32_t enable = submission_last_enable(submission, index, i);
        if (rocket_notices_end(submit->flags[index], i, enable)) continue;
        job->start_count = i + 1;
        completes = false;
    }
    struct sim_result result;
    mark_listed(&submit->buffers[index], true);
    completes &= submission_run(submission, index, 1, &result);
    mark_listed(&submit->buffers[index], false);
    rocket_check_time(job, &result);
    return completes;
}

static void run_submit(struct vnpu_file *file, struct queued_submit *submit) {
    struct submission submission = {.space = file->space,
                                    .jobs = submit->jobs,
                                    .job_count = submit->count,
                                    .window_user = submit->window_user};
    if (submit->stuck || submit->count == 0) return;
    if (!submission_begin(&submission)) {
        say("error: out of memory, so a submit was dropped");
        return;
    }
    bool finished = true;
    for (size_t i = 0; i < submit->count; i++) finished &= run_job(&submission, submit, i);
    submission_end(&submission, finished);
    if ((!finished || has_fault(FAULT_BUSY)) && has_fault(FAULT_USERSPACE))
        file->stalls_until_ns = submit->window_user.sent_ns + rocket_series()->limit_us * INT64_C(1000);
}

/* Runs the file's queue up to and with `last`. */
static void run_through(struct vnpu_file *file, const struct queued_submit *last) {
    for (bool done = !last; !done && file->queue;) {
        struct queued_submit *submit = file->queue;
        file->queue = submit->next;
        if (!file->queue) core_loads[file->core]--;
        done = submit == last;
        run_submit(file, submit);
        free_submit(submit);
        file->last_job_ns = kernel_now_ns();
    }
}

/* The last pending submit that lists a buffer, or only those that write it. NULL stands for any buffer. */
static struct queued_submit *last_user(const struct vnpu_file *file, const struct vnpu_buffer *buffer,
                                       bool as_output) {
    struct queued_submit *last = NULL;
    for (struct queued_submit *submit = file->queue; submit; submit = submit->next)
        for (const struct job_buffers *job = submit->buffers; job < submit->buffers + submit->count; job++)
            for (size_t i = as_output ? job->input_count : 0; i < job->count; i++)
                if (!buffer || job->items[i] == buffer) last = submit;
    return last;
}

void rocket_before_close(struct vnpu_file *file, const struct vnpu_buffer *buffer) {
    const struct queued_submit *user = last_user(file, buffer, false);
    if (user)
        violation(KERNEL_LIFETIME, "%s while a job is pending; wait with PREP_BO first",
                  buffer ? "a buffer is freed" : "the fd is closed");
    while (!buffer && file->queue) run_through(file, file->queue);
    if (buffer)
        run_through(file, user);
    else
        windows_leave(file, UINT64_MAX);
}

bool rocket_job_lingers(const struct vnpu_file *file) {
    return !file->queue && file->last_job_ns && kernel_now_ns() - file->last_job_ns < JOB_LINGERS_NS;
}

bool rocket_job_lists(const struct vnpu_file *file, const struct vnpu_buffer *buffer) {
    return last_user(file, buffer, false) != NULL;
}

static const char *read_tasks(const struct rocket_job *given, struct sim_job *job) {
    if (given->task_count == 0) return "it has no tasks";
    if (given->task_stride < sizeof(struct rocket_task)) return "its task_struct_size is under 8";
    struct sim_start *starts = calloc(given->task_count, sizeof *starts);
    job->starts = starts;
    if (!starts) return "there is no memory for its tasks";
    for (; job->start_count < given->task_count; job->start_count++) {
        struct rocket_task task;
        if (!copy_from_program(&task, given->tasks + job->start_count * given->task_stride, sizeof task))
            return "its task pointer is bad";
        if (task.word_count == 0) return "a task's regcmd_count is 0";
        starts[job->start_count] = make_start(task.address, task.word_count, 1);
    }
    return NULL;
}

/* The kernel starts a chain from its first task, and leaves the rest to the trailers. */
static const char *join_starts(struct sim_job *job) {
    if (job->start_count > vnpu_chip()->most_chained) return "its chain overflows the chip's task count";
    ((struct sim_start *)job->starts)->task_count = job->start_count;
    job->start_count = 1;
    job->pingpong = true;
    return NULL;
}

static const char *read_buffers(const struct vnpu_file *file, const struct rocket_job *given,
                                struct job_buffers *buffers) {
    size_t count = (size_t)given->input_count + given->output_count;
    buffers->input_count = given->input_count;
    buffers->items = calloc(count + 1, sizeof *buffers->items);
    if (!buffers->items) return "there is no memory for its handles";
    for (size_t i = 0; i < count; i++) {
        uint32_t handle;
        uint64_t from = i < given->input_count
                            ? given->input_handles + i * sizeof handle
                            : given->output_handles + (i - given->input_count) * sizeof handle;
        if (!copy_from_program(&handle, from, sizeof handle)) return "a handle pointer is bad";
        struct vnpu_buffer *buffer = handle_buffer(file, handle);
        if (!buffer) {
            violation(KERNEL_ADDRESS_SPACE, "a job lists handle %u, which is not one of this fd's", handle);
            return "it lists an unknown handle";
        }
        if (buffer->listing != UNLISTED) return "it lists a buffer twice";
        buffer->listing = LISTED_AS_INPUT;
        buffers->items[buffers->count++] = buffer;
    }
    return NULL;
}

static void add_job(const struct vnpu_file *file, const struct rocket_job *given,
                    struct queued_submit *submit) {
    struct sim_job *job = &submit->jobs[submit->count];
    struct job_buffers *buffers = &submit->buffers[submit->count];
    submit->flags[submit->count] = rocket_heeded_flags(given->flags);
    /* Each task has a start of its own, so no task's registers are fetched while another runs. */
    *job = (struct sim_job){.core = file->core, .pingpong = false};
    const char *flaw = read_tasks(given, job);
    if (!flaw && submit->flags[submit->count] & ROCKET_JOB_BATCHED) flaw = join_starts(job);
    if (!flaw) flaw = read_buffers(file, given, buffers);
    mark_listed(buffers, false);
    if (flaw) {
        violation(KERNEL_JOB, "a job is dropped, though SUBMIT succeeds, and an unfixed kernel may crash: %s",
                  flaw);
        free_job(job, buffers);
        return;
    }
    if (given->output_count == 0) violation(KERNEL_JOB, "a job lists no output, so nothing can wait for it");
    submit->count++;
}

static int read_submit(const struct vnpu_file *file, const struct rocket_submit *request,
                       struct queued_submit *submit) {
    submit->jobs = calloc(request->job_count, sizeof *submit->jobs);
    submit->buffers = calloc(request->job_count, sizeof *submit->buffers);
    submit->flags = calloc(request->job_count, sizeof *submit->flags);
    if (!submit->jobs || !submit->buffers || !submit->flags) return -ENOMEM;
    for (uint64_t i = 0; i < request->job_count; i++) {
        struct rocket_job job = {0};
        size_t size = request->job_stride < sizeof job ? request->job_stride : sizeof job;
        if (!copy_from_program(&job, request->jobs + i * request->job_stride, size)) return -EFAULT;
        if (!rocket_takes_flags(job.flags)) return -EINVAL;
        add_job(file, &job, submit);
    }
    return 0;
}

static void press_control_c(void) {
    sigset_t blocked;
    struct sigaction action;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    sigaction(SIGINT, NULL, &action);
    if (!sigismember(&blocked, SIGINT) && action.sa_handler == SIG_DFL)
        violation(KERNEL_LIFETIME, "SIGINT ends the program, which closes the fd while a job is pending");
    kill(getpid(), SIGINT);
}

int rocket_submit(struct vnpu_file *file, void *argument) {
    const struct rocket_submit *request = argument;
    if (request->job_count == 0) return 0;
    size_t least_stride = rocket_has(ADDS_CHAINS) ? sizeof(struct rocket_job) : ROCKET_STOCK_JOB_BYTES;
    if (request->reserved || request->job_stride < least_stride) return -EINVAL;
    if (rocket_loses_tails())
        violation(KERNEL_SERIES,
                  "before version 1.6 this series loses the ends of results, and has hung a board; read the "
                  "version, and send it no job");
    struct queued_submit *submit = rocket_has_space(file) ? calloc(1, sizeof *submit) : NULL;
    if (!submit) return -ENOMEM;
    choose_core(file);
    int result = read_submit(file, request, submit);
    if (result < 0) {
        free_submit(submit);
        return result;
    }
    submit->stuck = fault_is_due(FAULT_STUCK);
    number_submit(file, submit);
    enqueue(file, submit);
    if (fault_is_due(FAULT_INTERRUPT)) press_control_c();
    /* When strict, a job runs as late as it may: when something waits for it. */
    if (!settings()->strict && !submit->stuck) run_through(file, submit);
    return 0;
}

static int wait_for_writers(struct vnpu_file *file, const struct vnpu_buffer *buffer, int64_t deadline_ns) {
    bool expired = deadline_ns <= kernel_now_ns();
    if (expired && deadline_ns > 0 && deadline_ns / 1000000000 < kernel_now_ns() / 1000000000 - 1)
        warn_of(KERNEL_DEADLINE,
                "PREP_BO's timeout_ns lies in the past; it is a time on CLOCK_MONOTONIC, not a duration");
    struct queued_submit *writer = last_user(file, buffer, true);
    if (!writer) return 0;
    if (writer->stuck && writer->expired_waits++ < STUCK_WAITS) return expired ? -EBUSY : -ETIMEDOUT;
    if (!expired && random_below(4) == 0) return -EINTR;
    run_through(file, writer); /* Even for a poll, so that a later one succeeds. */
    if (expired) return -EBUSY;
    if (deadline_ns < file->stalls_until_ns) return -ETIMEDOUT;
    return random_below(2) ? TICKS_LEFT : 0;
}

int rocket_wait(struct vnpu_file *file, const struct vnpu_buffer *buffer, int64_t deadline_ns) {
    int result = wait_for_writers(file, buffer, deadline_ns);
    if (result >= 0) windows_leave(file, buffer->last_writer);
    return result;
}
