/* ORK_VNPU_RECORD: a trace of each submit, with the buffers that it reaches. */
#include "lab/vnpu/report.h"
#include "lab/vnpu/settings.h"
#include "lab/vnpu/submission.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Of a buffer larger than this, a trace holds only the part that its submit reaches. */
enum { WHOLE_BUFFER_BYTES = 64 << 20 };

enum { NAME_BYTES = 24, WHAT_BYTES = 96 };

struct buffer_reach {
    int64_t begin, end;
    char name[NAME_BYTES];
};

struct vnpu_recording {
    struct trace_writer_submit trace;
    struct buffer_reach *reaches; /* One for each buffer of the space. */
    struct trace_writer_buffer *buffers;
    struct trace_writer_job *jobs;
    const struct space *space;
    LIST(struct npu_output) outputs; /* Of the tasks that have run. */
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

static void add_reach(void *user, int64_t begin, int64_t end) {
    struct vnpu_recording *recording = user;
    const struct space *space = recording->space;
    struct buffer_reach *reaches = recording->reaches;
    for (size_t i = 0; i < space->buffers.count; i++) {
        const struct vnpu_buffer *buffer = space->buffers.items[i];
        int64_t first = (int64_t)buffer->address;
        int64_t last = first + (int64_t)buffer->size;
        if (begin >= last || end <= first) continue;
        if (buffer->size > WHOLE_BUFFER_BYTES && begin > first) first = begin / PAGE_BYTES * PAGE_BYTES;
        if (buffer->size > WHOLE_BUFFER_BYTES && end < last)
            last = (end + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
        if (reaches[i].end == 0 || first < reaches[i].begin) reaches[i].begin = first;
        if (last > reaches[i].end) reaches[i].end = last;
    }
}

static void add_task_reach(struct vnpu_recording *recording, struct trace_writer_task place) {
    /* The fetcher reads pairs of words. */
    int64_t size = ((int64_t)place.word_count + 1) / 2 * 2 * (int64_t)sizeof(uint64_t);
    add_reach(recording, place.address, place.address + size);
    const uint8_t *words = space_map(recording->space, place.address, size);
    if (!words || place.address % NPU_ATOM_BYTES) return;
    if (!vnpu_chip()->task_reach((const uint64_t *)words, place.word_count, add_reach, recording))
        add_reach(recording, 0, SPACE_BYTES);
}

static void list_buffers(const struct submission *submission, struct vnpu_recording *recording) {
    const struct space *space = submission->space;
    for (size_t i = 0; i < submission->tasks.count; i++)
        add_task_reach(recording, submission->tasks.items[i]);
    for (size_t i = 0; i < space->buffers.count; i++) {
        struct buffer_reach *reach = &recording->reaches[i];
        if (reach->end == 0) continue;
        snprintf(reach->name, sizeof reach->name, "buffer%u", space->buffers.items[i]->id);
        recording->buffers[recording->trace.buffer_count++] =
            (struct trace_writer_buffer){.name = reach->name,
                                         .address = reach->begin,
                                         .size = reach->end - reach->begin,
                                         .bytes = space->window + reach->begin};
    }
}

static int write_trace(const struct submission *submission, struct vnpu_recording *recording) {
    size_t buffer_count = submission->space->buffers.count + 1;
    recording->space = submission->space;
    recording->reaches = calloc(buffer_count, sizeof *recording->reaches);
    recording->buffers = calloc(buffer_count, sizeof *recording->buffers);
    recording->jobs = calloc(submission->job_count, sizeof *recording->jobs);
    if (!recording->reaches || !recording->buffers || !recording->jobs) return ENOMEM;
    bool rknpu = settings()->driver == NPU_DRIVER_RKNPU;
    snprintf(recording->what, sizeof recording->what, "submit %" PRIu64 " of %s", totals.submits - 1,
             program_invocation_short_name);
    recording->trace =
        (struct trace_writer_submit){.what = recording->what,
                                     .source = "libork-vnpu " ORK_VERSION ", on the simulator",
                                     .evidence = "own",
                                     .driver = rknpu ? "rknpu" : "rocket",
                                     .buffers = recording->buffers,
                                     .jobs = recording->jobs,
                                     .job_count = submission->job_count,
                                     .chip = vnpu_chip() == vnpu_chip_at(0) ? NULL : vnpu_chip()->name};
    list_buffers(submission, recording);
    for (size_t i = 0; i < submission->job_count; i++)
        recording->jobs[i] =
            (struct trace_writer_job){.core = submission->jobs[i].core,
                                      .chained = job_follows_links(&submission->jobs[i]),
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

void record_task(struct submission *submission, const struct npu_output *output) {
    struct vnpu_recording *recording = submission->recording;
    if (recording && !LIST_ADD(&recording->outputs, *output)) recording->lost_task = true;
}

void record_end(struct submission *submission, bool finished) {
    struct vnpu_recording *recording = submission->recording;
    if (!recording) return;
    int error = recording->lost_task ? ENOMEM : 0;
    if (finished && !error)
        error = trace_writer_finish(writer, &recording->trace, recording->outputs.items,
                                    recording->outputs.count);
    if (error) give_up(error);
    free(recording->reaches);
    free(recording->buffers);
    free(recording->jobs);
    free(recording->outputs.items);
    free(recording);
    submission->recording = NULL;
}
