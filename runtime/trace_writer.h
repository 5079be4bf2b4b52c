/* Writes submits as traces: DIRECTORY/0000/trace.yaml with its files, and on. It needs nothing else of
 * libork. Calls return 0 or an errno value, and several threads or processes may share a directory. */
#ifndef ORK_RUNTIME_TRACE_WRITER_H
#define ORK_RUNTIME_TRACE_WRITER_H

#include "npu/isa.h"

struct trace_writer_buffer {
    const char *name; /* Any text; numbers are added if two are the same. */
    uint32_t address;
    size_t size;
    const uint8_t *bytes; /* As the NPU sees them. */
    bool constant;        /* These bytes stay as they are until the writer closes, so they need no hashing. */
};

struct trace_writer_task {
    uint32_t address, word_count; /* Through the enable word. */
};

struct trace_writer_job {
    int core;
    bool chained, pingpong;
    const struct trace_writer_task *tasks;
    size_t task_count;
};

struct trace_writer_submit {
    const char *what, *source, *evidence, *driver;
    const struct trace_writer_buffer *buffers;
    size_t buffer_count;
    const struct trace_writer_job *jobs;
    size_t job_count;
    bool durable;     /* Waits for the disk, since a hung board may need a power cycle. */
    uint32_t number;  /* Of the trace's folder; set by trace_writer_begin. */
    const char *chip; /* Its name. NULL leaves it out, which stands for the default chip. */
};

struct trace_writer;

/* Makes the directory and its parents. Numbers go on after any traces that are already there. */
int trace_writer_open(const char *directory, struct trace_writer **writer);
/* NULL is allowed. */
void trace_writer_close(struct trace_writer *writer);

/* Before the submit starts: writes a whole trace without `expect`, or on failure nothing. A large buffer
 * whose contents an earlier trace holds is named by its path there. */
int trace_writer_begin(struct trace_writer *writer, struct trace_writer_submit *submit);

/* After it has ended well, with the buffers' bytes up to date: adds what the tasks wrote as `expect`.
 * `outputs` are those of the tasks that ran, each core's in order. */
int trace_writer_finish(const struct trace_writer *writer, const struct trace_writer_submit *submit,
                        const struct npu_output *outputs, size_t output_count);
/* The same for tasks that write all their registers, which it decodes from the buffers. */
int trace_writer_finish_decoding(const struct trace_writer *writer, const struct trace_writer_submit *submit,
                                 const struct npu_isa *isa);

#endif
