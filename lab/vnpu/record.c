/* ORK_VNPU_RECORD: a trace of each submit, with the buffers that it reaches. */
#include "lab/vnpu/report.h"
#include "lab/vnpu/settings.h"
#include "lab/vnpu/submission.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Of a buffer larger than this, a trace holds only the part that its submit reaches. */
enum { WHOLE_BUFFER_BYTES = 64 << 20, NAME_BYTES = 24, WHAT_BYTES = 96 };

struct reach {
    int64_t begin, end;
    char name[NAME_BYTES];
};

struct recording {
    struct trace_writer_submit trace;
    struct reach *reaches; /* One for each buffer of the space. */
    struct trace_writer_buffer *buffers;
    struct trace_writer_job *jobs;
    LIST(struct rk3588_task) tasks_run;
    bool lost_task;
    char what[WHAT_BYTES];
};

static struct trace_writer *writer;
static bool given_up;

static void give_up(int error) {
    say("error: cannot record in %s: %s; later submits are not recorded", settings()->record,
        strerror(error));
    given_up = true;
    if (settings()->strict) abort();
}

static void add_reach(const struct space *space, struct reach *reaches, int64_t begin, int64_t end) {
    for (size_t i = 0; i < space->buffers.count; i++) {
        const struct buffer *buffer = space->buffers.items[i];
        int64_t first = (int64_t)buffer->address, last = first + (int64_t)buffer->size;
        if (begin >= last || end <= first) continue;
        if (buffer->size > WHOLE_BUFFER_BYTES && begin > first) first = begin / PAGE_BYTES * PAGE_BYTES;
        if (buffer->size > WHOLE_BUFFER_BYTES && end < last)
            last = (end + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
        if (reaches[i].end == 0 || first < reaches[i].begin) reaches[i].begin = first;
        if (last > reaches[i].end) reaches[i].end = last;
    }
}

static void add_task_reach(const struct space *space, struct reach *reaches, struct trace_writer_task place) {
    /* The fetcher reads pairs of words. */
    int64_t size = ((int64_t)place.word_count + 1) / 2 * 2 * (int64_t)sizeof(uint64_t);
    add_reach(space, reaches, place.address, place.address + size);
    const uint8_t *words = space_map(space, place.address, size);
    if (!words || place.address % NPU_ATOM_BYTES) return;
    /* A short task inherits registers. It shows by reaching elsewhere when it inherits other values. */
    struct rk3588_regs ones;
    struct rk3588_task task, other;
    struct rk3588_access accesses[RK3588_STREAM_COUNT], others[RK3588_STREAM_COUNT];
    memset(&ones, 0xff, sizeof ones);
    rk3588_decode((const uint64_t *)words, place.word_count, NULL, &task);
    rk3588_decode((const uint64_t *)words, place.word_count, &ones, &other);
    int count = rk3588_task_accesses(&task, accesses);
    bool known = count == rk3588_task_accesses(&other, others);
    for (int i = 0; i < count && known; i++) {
        known = accesses[i].begin == others[i].begin && accesses[i].end == others[i].end;
        add_reach(space, reaches, accesses[i].begin, accesses[i].end);
    }
    if (!known) add_reach(space, reaches, 0, SPACE_BYTES);
}

static void list_buffers(const struct submission *submission, struct recording *recording) {
    const struct space *space = submission->space;
    for (size_t i = 0; i < submission->tasks.count; i++)
        add_task_reach(space, recording->reaches, submission->tasks.items[i]);
    for (size_t i = 0; i < space->buffers.count; i++) {
        struct reach *reach = &recording->reaches[i];
        if (reach->end == 0) continue;
        snprintf(reach->name, sizeof reach->name, "buffer%u", space->buffers.items[i]->id);
        recording->buffers[recording->trace.buffer_count++] =
            (struct trace_writer_buffer){.name = reach->name,
                                         .address = reach->begin,
                                         .size = reach->end - reach->begin,
                                         .bytes = space->window + reach->begin};
    }
}

static int write_trace(const struct submission *submission, struct recording *recording) {
    size_t buffer_count = submission->space->buffers.count + 1;
    recording->reaches = calloc(buffer_count, sizeof *recording->reaches);
    recording->buffers = calloc(buffer_count, sizeof *recording->buffers);
    recording->jobs = calloc(submission->job_count, sizeof *recording->jobs);
    if (!recording->reaches || !recording->buffers || !recording->jobs) return ENOMEM;
    bool rknpu = settings()->driver == NPU_DRIVER_RKNPU;
    snprintf(recording->what, sizeof recording->what, "submit %" PRIu64 " of %s", totals.submits - 1,
             program_invocation_short_name);
    recording->trace = (struct trace_writer_submit){.what = recording->what,
                                                    .source = "libork-vnpu " ORK_VERSION ", on the simulator",
                                                    .evidence = "own",
                                                    .driver = rknpu ? "rknpu" : "rocket",
                                                    .buffers = recording->buffers,
                                                    .jobs = recording->jobs,
                                                    .job_count = submission->job_count};
    list_buffers(submission, recording);
    for (size_t i = 0; i < submission->job_count; i++)
        recording->jobs[i] =
            (struct trace_writer_job){.core = submission->jobs[i].core,
                                      .chained = rknpu,
                                      .pingpong = submission->jobs[i].pingpong,
                                      .tasks = submission->tasks.items + submission->fetched[i].first_task,
                                      .task_count = submission->fetched[i].task_count};
    return trace_writer_begin(writer, &recording->trace);
}

void record_begin(struct submission *submission) {
    if (!settings()->record || given_up) return;
    int error = writer ? 0 : trace_writer_open(settings()->record, &writer);
    if (!error) submission->recording = calloc(1, sizeof *submission->recording);
    if (!error) error = submission->recording ? write_trace(submission, submission->recording) : ENOMEM;
    if (!error) return;
    record_end(submission, false);
    give_up(error);
}

void record_task(struct submission *submission, const struct rk3588_task *task) {
    struct recording *recording = submission->recording;
    if (recording && !LIST_ADD(&recording->tasks_run, *task)) recording->lost_task = true;
}

void record_end(struct submission *submission, bool finished) {
    struct recording *recording = submission->recording;
    if (!recording) return;
    int error = recording->lost_task ? ENOMEM : 0;
    if (finished && !error)
        error = trace_writer_finish(writer, &recording->trace, recording->tasks_run.items,
                                    recording->tasks_run.count);
    if (error) give_up(error);
    free(recording->reaches);
    free(recording->buffers);
    free(recording->jobs);
    free(recording->tasks_run.items);
    free(recording);
    submission->recording = NULL;
}
