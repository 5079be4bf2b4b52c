/* A trace on a simulator, in the trace's own buffers. */
#ifndef ORK_LAB_TRACE_SIMULATE_H
#define ORK_LAB_TRACE_SIMULATE_H

#include "lab/trace/trace.h"
#include "npu/sim/machine.h"

/* Runs the jobs in order on a machine of the trace's chip. False if one does not finish. `finding` may be
 * NULL. */
bool trace_simulate(struct trace *trace, struct sim_machine *machine,
                    void (*finding)(void *user, size_t job, const struct npu_finding *finding), void *user,
                    char message[TRACE_MESSAGE_SIZE]);

struct trace_simulation {
    bool rounds_tables_to_nearest; /* As the first release's simulator did. */
    void (*finding)(void *user, size_t job, const struct npu_finding *finding);
    void *user;
};

/* The same on a new machine. */
bool trace_simulate_anew(struct trace *trace, const struct trace_simulation *how,
                         char message[TRACE_MESSAGE_SIZE]);

#endif
