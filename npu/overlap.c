#include "npu/overlap.h"

#include <math.h>

void overlap_queue(struct overlap *overlap, struct overlap_submit *submit) {
    submit->next = NULL;
    submit->end_us = INFINITY;
    if (overlap->running) {
        overlap->last->next = submit;
    } else {
        overlap->running = submit;
        submit->start_us = overlap->now_us;
    }
    overlap->last = submit;
}

static void end_running(struct overlap *overlap) {
    overlap->running->end_us = overlap->now_us;
    overlap->running = overlap->running->next;
    overlap->progress_us = 0;
    if (overlap->running) overlap->running->start_us = overlap->now_us;
}

/* Goes on until the running submit's overhead or its tasks end, or until the host has done `left_us` of its
 * work. Returns how much it did. */
static double advance(struct overlap *overlap, struct demand work, double left_us) {
    const struct overlap_submit *submit = overlap->running;
    bool in_tasks = overlap->progress_us >= submit->overhead_us;
    double goal_us = submit->overhead_us + (in_tasks ? submit->tasks.us : 0);
    struct stretches stretch =
        cost_sharing(overlap->target, work, in_tasks ? submit->tasks : (struct demand){0});
    double until_goal_us = (goal_us - overlap->progress_us) * stretch.npu;
    if (left_us * stretch.host < until_goal_us) {
        overlap->now_us += left_us * stretch.host;
        overlap->progress_us += left_us * stretch.host / stretch.npu;
        return left_us;
    }
    overlap->now_us += until_goal_us;
    overlap->progress_us = goal_us;
    if (in_tasks) end_running(overlap);
    return until_goal_us / stretch.host;
}

void overlap_work(struct overlap *overlap, struct demand work) {
    double left_us = work.us;
    while (overlap->running && left_us > 0) left_us -= advance(overlap, work, left_us);
    overlap->now_us += left_us;
}

bool overlap_wait(struct overlap *overlap, const struct overlap_submit *submit) {
    if (!isinf(submit->end_us)) return false;
    while (isinf(submit->end_us)) advance(overlap, (struct demand){0}, INFINITY);
    return true;
}
