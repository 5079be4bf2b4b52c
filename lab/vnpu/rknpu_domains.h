/* rknpu's address domains. They belong to the device, not to an fd, and one is active at a time. Under the
 * kernel's lock, unless a function says otherwise. */
#ifndef ORK_LAB_VNPU_RKNPU_DOMAINS_H
#define ORK_LAB_VNPU_RKNPU_DOMAINS_H

#include "lab/vnpu/memory.h"

/* False for the variants that ignore every id. */
bool has_domains(void);
uint32_t active_domain(void);
struct space *domain_space(uint32_t id);
uint32_t domain_of(const struct vnpu_buffer *buffer);

/* Makes the domain active, for the named request. NULL if the driver would refuse. */
struct space *select_domain(uint32_t id, const char *request);
/* The same for SUBMIT, in which a refusal does lasting harm. */
struct space *select_domain_for_job(uint32_t id);
/* Whether this variant loses a job that starts now. */
bool switch_drops_job(void);

/* Requests run in turn, so one that would meet a job on a board has to be noticed before it takes the lock.
 */
void note_request_arrival(void);
void note_job_running(bool running);

#endif
