/* The three parts of a submit step. The first and the last are work for the calling thread. */
#ifndef ORK_RUNTIME_SUBMIT_H
#define ORK_RUNTIME_SUBMIT_H

#include "runtime/model.h"

/* Lets the NPU see what the submit reads. */
ork_status submit_begin(ork_model *model, uint32_t step);
/* A submit_runner, whose `user` is the model. It may run on the queue's thread, so it changes nothing of the
 * model's. */
ork_status submit_run(void *user, uint32_t step);
/* Lets the host see what the submit wrote, and counts its work. */
ork_status submit_end(ork_model *model, uint32_t step);

/* Puts the step's place before the message of any error. */
ork_status blame_step(const ork_model *model, uint32_t step, ork_status status);

#endif
