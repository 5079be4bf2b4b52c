#include "lab/vnpu/rknpu_domains.h"

#include "lab/vnpu/file.h"
#include "lab/vnpu/report.h"
#include "lab/vnpu/settings.h"
#include "npu/abi/rknpu.h"

enum { NO_JOB = RKNPU_DOMAINS };
/* Jobs that started later than this after a switch always ran. */
enum { DROPS_JOBS_FOR_NS = 1000000 };

static struct space spaces[RKNPU_DOMAINS];
static uint32_t active;
static int64_t switched_ns;
static bool switching_is_broken;

static _Atomic uint32_t running_domain = NO_JOB;
static _Thread_local uint32_t running_on_arrival = NO_JOB;

bool has_domains(void) {
    return !has_fault(FAULT_OLD) && !has_fault(FAULT_NO_IOMMU) && !has_fault(FAULT_NO_DOMAINS);
}

uint32_t active_domain(void) {
    return active;
}

struct space *domain_space(uint32_t id) {
    return &spaces[id];
}

uint32_t domain_of(const struct vnpu_buffer *buffer) {
    return (uint32_t)(buffer->space - spaces);
}

struct space *select_domain(uint32_t id, const char *request) {
    if (!has_domains()) return &spaces[0];
    if (id >= RKNPU_DOMAINS) {
        warn_of(KERNEL_DOMAIN_ID, "%s names address domain %u, but the last is %d", request, id,
                RKNPU_DOMAINS - 1);
        return NULL;
    }
    if (id == active) return &spaces[id];
    if (switching_is_broken) return NULL;
    if (running_on_arrival != NO_JOB && running_on_arrival != id)
        violation(KERNEL_SWITCH,
                  "%s selects address domain %u while a job runs in domain %u; some drivers switch under it",
                  request, id, running_on_arrival);
    active = id;
    switched_ns = kernel_now_ns();
    totals.switches++;
    return &spaces[id];
}

struct space *select_domain_for_job(uint32_t id) {
    if (!has_domains() || id < RKNPU_DOMAINS) return select_domain(id, "SUBMIT");
    violation(KERNEL_DOMAIN_ID, "SUBMIT has iommu_domain_id %u; every later switch will fail, until a reboot",
              id);
    switching_is_broken = true;
    return NULL;
}

bool switch_drops_job(void) {
    if (!has_fault(FAULT_SLOW_SWITCH) || !switched_ns) return false;
    return kernel_now_ns() - switched_ns < DROPS_JOBS_FOR_NS;
}

void note_request_arrival(void) {
    running_on_arrival = running_domain;
}

void note_job_running(bool running) {
    running_domain = running ? active : NO_JOB;
}
