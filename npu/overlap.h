/* The host's thread and the NPU's queue of submits, run against the clock of the cost model. While both work
 * they share DRAM. The caller plays the host: each call is the next thing that the thread does. */
#ifndef ORK_NPU_OVERLAP_H
#define ORK_NPU_OVERLAP_H

#include "npu/cost.h"

struct overlap_submit {
    double overhead_us; /* Before its tasks start. It needs no DRAM. */
    struct demand tasks;
    /* Known once it has been waited for. */
    double start_us, end_us;
    struct overlap_submit *next;
};

/* With only `target` set it is an idle chip at time 0. */
struct overlap {
    const struct target *target;
    double now_us;
    struct overlap_submit *running, *last; /* The queue; `running` is NULL if it is empty. */
    double progress_us;                    /* Of `running`, in the time that it would take alone. */
};

/* Takes no time. The submit must stay where it is until it has ended. */
void overlap_queue(struct overlap *overlap, struct overlap_submit *submit);

/* The host does this work, while the queue goes on. */
void overlap_work(struct overlap *overlap, struct demand work);

/* The host waits until a queued submit has ended. Returns false if it had ended already. */
bool overlap_wait(struct overlap *overlap, const struct overlap_submit *submit);

#endif
