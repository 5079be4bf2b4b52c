/* Open files, their handles, and the requests that the two drivers answer. All under the kernel's lock. */
#ifndef ORK_LAB_VNPU_FILE_H
#define ORK_LAB_VNPU_FILE_H

#include "lab/vnpu/memory.h"
#include "lab/vnpu/nodes.h"

struct vnpu_file {
    struct vnpu_node *node; /* NULL for an exported buffer. */
    struct vnpu_buffer *exported;
    LIST(struct vnpu_buffer *) handles; /* Handle h is item h - 1, or NULL. */
    int peer;                           /* The other end of the program's descriptor. */
    /* rocket only. */
    int core; /* That of all its queued jobs. */
    struct space *space;
    struct queued_submit *queue;
    int64_t last_job_ns;     /* When a job last ended. */
    int64_t stalls_until_ns; /* When a polling kernel would drop the last job that stalled. */
};

/* Returns the program's descriptor, or a negated errno. */
int file_open(struct vnpu_node *node, struct vnpu_buffer *exported, bool close_on_exec);

/* NULL unless the descriptor is ours. */
struct vnpu_file *file_of(int fd);

/* Ends each file that has lost its last descriptor, and returns how many are left. */
size_t file_collect(void);
void file_each(void (*visit)(struct vnpu_file *file));

/* Buffers that were still open when their file was closed. */
size_t file_abandoned_buffers(void);

/* Takes over one reference, even if it fails. Returns 0 or -ENOMEM. */
int handle_add(struct vnpu_file *file, struct vnpu_buffer *buffer, uint32_t *handle);
/* NULL for an unknown handle. */
struct vnpu_buffer *handle_buffer(const struct vnpu_file *file, uint32_t handle);
/* Returns 0 or -EINVAL. */
int handle_close(struct vnpu_file *file, uint32_t handle);

/* On CLOCK_MONOTONIC. */
int64_t kernel_now_ns(void);
/* When the calling thread made its request, which may then have waited for the lock. */
int64_t kernel_arrival_ns(void);

/* Both are false for a bad pointer. */
bool copy_from_program(void *to, uint64_t from, size_t size);
bool copy_to_program(uint64_t to, const void *from, size_t size);

/* A handler gets its whole struct, and returns what the ioctl does, or a negated errno. */
struct vnpu_request {
    uint32_t number;
    int (*handle)(struct vnpu_file *file, void *argument);
    bool (*exists)(void); /* For one that only some variants of the driver have; otherwise NULL. */
};

/* Each list ends with a number of 0. */
extern const struct vnpu_request drm_requests[];
extern const struct vnpu_request rknpu_requests[];
extern const struct vnpu_request rocket_requests[];

int rknpu_submit(struct vnpu_file *file, void *argument);
/* The live buffer with this kernel pointer, or NULL. */
struct vnpu_buffer *rknpu_object(uint64_t object);

int rocket_submit(struct vnpu_file *file, void *argument);
/* Waits for the jobs that write a buffer. Returns what PREP_BO does. */
int rocket_wait(struct vnpu_file *file, const struct vnpu_buffer *buffer, int64_t deadline_ns);
bool rocket_job_lists(const struct vnpu_file *file, const struct vnpu_buffer *buffer);
/* Makes the file's address space at its first use. False without memory. */
bool rocket_has_space(struct vnpu_file *file);

/* Before a buffer's handle is closed, or with NULL the whole file. */
void rocket_before_close(struct vnpu_file *file, const struct vnpu_buffer *buffer);
/* Whether a job ended so recently that the kernel may not have freed it yet. */
bool rocket_job_lingers(const struct vnpu_file *file);

#endif
