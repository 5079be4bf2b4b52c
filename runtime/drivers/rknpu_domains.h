/* Takes turns at rknpu's address domains. One is active at a time, for all cores, and nearly every request
 * selects its own. Some versions of the driver do so under a running job, and in others a submit whose switch
 * fails spoils all later switches. So all devices, models and threads of a process go through here. */
#ifndef ORK_RUNTIME_DRIVERS_RKNPU_DOMAINS_H
#define ORK_RUNTIME_DRIVERS_RKNPU_DOMAINS_H

#include "runtime/drivers/driver.h"

/* Waits until this process has left all other domains, and makes this one active. Any number of threads may
 * be in one domain. Returns 0, or the errno of a failed switch; rknpu_leave_domain must follow either way.
 * Only a driver that has passed rknpu_check_domains may be asked for a domain other than 0. */
int rknpu_enter_domain(int fd, uint32_t domain);
void rknpu_leave_domain(void);

/* Inside a domain, before a job: returns once the last switch is long enough ago. */
void rknpu_pause_after_switch(void);

/* Fails with the text for the errno of a failed switch. */
ork_status rknpu_failed_switch(uint32_t domain, int error);

/* Refuses a driver that has only one domain, for a model that takes `count`. */
ork_status rknpu_check_domains(int fd, uint32_t version, uint32_t count);

#endif
