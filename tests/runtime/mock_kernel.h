/* Stands in for a driver of the RK3576, by taking the linker's wraps of the calls that reach Linux. Its
 * node is a plain file. It computes nothing, but writes down each job as it would reach the chip. */
#ifndef ORK_TESTS_RUNTIME_MOCK_KERNEL_H
#define ORK_TESTS_RUNTIME_MOCK_KERNEL_H

#include <ork/runtime.h>
#include <stdbool.h>

struct mock_kernel {
    const char *driver;
    int major, minor;
    const char *processor;               /* In the board's device tree; NULL hides that. */
    const char *npu_alias;               /* Of the NPU's own device in sysfs, or NULL. */
    const char *grace_us, *batch_submit; /* Module parameters, or NULL. */
    uint64_t chip_number;                /* For GET_PARAM; 0 if it lacks that request. */
    bool skips_address_0;
    int dropped_job;   /* Counted from 1. It writes nothing. */
    int late_job;      /* The same. It runs, but takes as long as a stall. */
    bool floats_stall; /* A float task writes nothing, and the driver goes on with its job. */
    bool is_stuck;     /* No wait for a job ends. */
    int job_us;        /* How long each request of rknpu's, or each wait for rocket's jobs, takes. */

    /* As in "chain(conv0 pool conv0) job(float1 conv1) ". A digit is a CBUF window. rocket's requests end
     * with
     * "; ", and rknpu's start with their mask. Only the start of a long run is kept. */
    char log[1024];
    int jobs, get_params;
    int window_users[2];
    int most_at_once, most_in_one_window;
};

extern struct mock_kernel mock;

/* Makes the node. The mock is then rocket-userspace's series 1.6 on an RK3576. */
int mock_kernel_start(void **state);
int mock_kernel_stop(void **state);
const char *mock_kernel_node(void);

#endif
