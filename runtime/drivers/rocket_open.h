/* One open of rocket's node: an address space of 4 GiB with its buffers, and one ordered queue of jobs. */
#ifndef ORK_RUNTIME_DRIVERS_ROCKET_OPEN_H
#define ORK_RUNTIME_DRIVERS_ROCKET_OPEN_H

#include "npu/abi/rocket.h"
#include "runtime/drivers/driver.h"

#include <pthread.h>

/* Jobs that went to the driver together, and how they ended. */
struct rocket_request {
    size_t first_job, job_count;
    size_t first_result; /* The place of the first job's sentinel among the open's results. */
    bool is_timed;       /* A stall may leave no mark on its sentinels, so the wait must look for one. */
    bool was_late;       /* The driver had not finished a timed request by when it gives up on a stall. */
    int wait_error;      /* An errno value, or 0. */
    size_t finished;     /* How many jobs ran before the first that did not. */
};

struct rocket_open {
    const ork_device *device;
    int fd;
    _Atomic uint64_t allocated;       /* Early drivers do not survive a full address space. */
    struct device_buffer first_pages; /* Take address 0 out of use. */
    /* Guards all below. It is not held from a submit to its wait: a thread that needs the queue meanwhile
     * collects the request in flight, and leaves the outcome for that request's owner. */
    pthread_mutex_t lock;
    struct device_buffer results; /* Of the sentinels of one request. */
    struct rocket_request *in_flight;
    _Atomic bool jobs_pending; /* Those in flight, or those of a wait that failed. */
    bool is_overdue;           /* They have outlasted a second wait too. */
    int64_t sent_ns;           /* When the latest request went to the driver. */
    int64_t last_job_ns;       /* When jobs were last seen to end; 0 if none has run. */
};

/* On success it owns the descriptor. */
ork_status rocket_open_create(const ork_device *device, int fd, struct rocket_open **made);
/* Waits for its jobs first. If they never end, the descriptor stays open. */
void rocket_open_close(struct rocket_open *open);

/* In the place of `pages`, unless that is NULL. */
ork_status rocket_allocate(struct rocket_open *open, void *pages, size_t size, struct device_buffer *buffer);
void rocket_release(struct rocket_open *open, struct device_buffer *buffer);
ork_status rocket_to_device(const struct rocket_open *open, const struct device_buffer *buffer);
ork_status rocket_from_device(const struct rocket_open *open, const struct device_buffer *buffer);

/* As many as have room for their sentinels' results. */
size_t rocket_jobs_in_request(const struct rocket_open *open);
/* Queues `job_count` of `jobs` from `first_job` on. The request must stay in place until it is awaited. */
ork_status rocket_send(struct rocket_open *open, const struct rocket_job *jobs,
                       struct rocket_request *request);
/* Fails if the wait does. Otherwise the request tells how many of its jobs ran. */
ork_status rocket_await(struct rocket_open *open, const struct rocket_request *request);
/* Waits until no job is left in the driver. */
ork_status rocket_settle(struct rocket_open *open);

#endif
