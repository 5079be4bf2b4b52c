/* What generation needs of a sampler, beyond the public calls. */
#ifndef ORK_RUNTIME_TEXT_SAMPLER_H
#define ORK_RUNTIME_TEXT_SAMPLER_H

#include <ork/text.h>

/* The state of its random numbers. Setting an earlier one makes it draw the same numbers again. */
uint64_t sampler_random_state(const ork_sampler *sampler);
void sampler_set_random_state(ork_sampler *sampler, uint64_t state);

#endif
