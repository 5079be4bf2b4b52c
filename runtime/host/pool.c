/* The caller opens a job, wakes workers and starts on it at once. It waits only for workers that have joined,
 * so one that is slow to wake costs nothing. */
#include "runtime/host/pool.h"

#include "runtime/error.h"
#include "runtime/host/slots.h"

#include <errno.h>
#include <fenv.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_THREADS = 64,
    MAX_DEFAULT_THREADS = 8, /* The routines are bound by memory well before this. */
    SPIN_NS = 50000,         /* Bridges the gap between host steps, but not a submit of any size. */
    CLAIMS_PER_THREAD = 8,   /* Enough to even out the threads' shares, with little traffic on the counter. */
    MASK_CPUS = 64,          /* The bits of a mask of CPUs. */
    JOB_OPEN = 1 << 30,
};

/* A word that threads wait on. */
struct pool_event {
    atomic_uint value, sleepers;
};

struct pool_thread {
    struct host_pool *pool;
    pthread_t thread;
    void *allocation;
    slot *scratch;
};

struct host_pool {
    item_function *function;
    const void *context;
    size_t items, claim;
    atomic_size_t next_item;
    struct pool_event gate;       /* JOB_OPEN, plus the number of workers in the job. */
    struct pool_event generation; /* Counts jobs. */
    atomic_bool stopping;
    bool may_spin;
    size_t threads;
    struct pool_thread workers[MAX_THREADS]; /* The first is the caller. */
};

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Returns the event's value once that is not `old`. */
static unsigned await_change(const struct host_pool *pool, struct pool_event *event, unsigned old) {
    int64_t spin_until = pool->may_spin ? now_ns() + SPIN_NS : 0;
    unsigned value;
    while ((value = atomic_load(&event->value)) == old) {
        if (now_ns() < spin_until) {
            spin_hint();
            continue;
        }
        atomic_fetch_add(&event->sleepers, 1);
        syscall(SYS_futex, &event->value, FUTEX_WAIT_PRIVATE, old, NULL, NULL, 0);
        atomic_fetch_sub(&event->sleepers, 1);
    }
    return value;
}

static void wake(struct pool_event *event, size_t count) {
    if (atomic_load(&event->sleepers))
        syscall(SYS_futex, &event->value, FUTEX_WAKE_PRIVATE, (int)count, NULL, NULL, 0);
}

static void work(struct host_pool *pool, slot *scratch) {
    size_t first;
    while ((first = atomic_fetch_add(&pool->next_item, pool->claim)) < pool->items)
        for (size_t item = first; item < smaller(first + pool->claim, pool->items); item++)
            pool->function(pool->context, item, scratch);
}

static bool join_job(struct host_pool *pool) {
    unsigned gate = atomic_load(&pool->gate.value);
    while (gate & JOB_OPEN)
        if (atomic_compare_exchange_weak(&pool->gate.value, &gate, gate + 1)) return true;
    return false;
}

static void *worker_main(void *argument) {
    struct pool_thread *worker = argument;
    struct host_pool *pool = worker->pool;
    fesetenv(FE_DFL_ENV); /* As in ork_run, and not as in the thread that loaded the model. */
    for (unsigned generation = 0;;) {
        generation = await_change(pool, &pool->generation, generation);
        if (atomic_load(&pool->stopping)) return NULL;
        if (!join_job(pool)) continue;
        work(pool, worker->scratch);
        if (atomic_fetch_sub(&pool->gate.value, 1) == 1) wake(&pool->gate, 1);
    }
}

void host_pool_run(struct host_pool *pool, item_function *function, const void *context, size_t items,
                   size_t cost) {
    size_t threads = smaller(smaller(pool->threads, items), cost / COST_PER_THREAD);
    if (threads < 2) {
        for (size_t item = 0; item < items; item++) function(context, item, host_pool_scratch(pool));
        return;
    }
    pool->function = function;
    pool->context = context;
    pool->items = items;
    pool->claim = larger(1, items / (threads * CLAIMS_PER_THREAD));
    atomic_store(&pool->next_item, 0);
    atomic_store(&pool->gate.value, JOB_OPEN);
    atomic_fetch_add(&pool->generation.value, 1);
    wake(&pool->generation, threads - 1);
    work(pool, host_pool_scratch(pool));
    unsigned working = atomic_fetch_sub(&pool->gate.value, JOB_OPEN) - JOB_OPEN;
    while (working) working = await_change(pool, &pool->gate, working);
}

size_t host_pool_threads(const struct host_pool *pool) {
    return pool->threads;
}

slot *host_pool_scratch(struct host_pool *pool) {
    return pool->workers[0].scratch;
}

/* Of the CPUs that a mask can name, those that the caller may run on. */
static uint64_t inherited_cpus(void) {
    cpu_set_t set;
    uint64_t cpus = 0;
    if (sched_getaffinity(0, sizeof set, &set) != 0) return 0;
    for (int cpu = 0; cpu < MASK_CPUS; cpu++)
        if (CPU_ISSET(cpu, &set)) cpus |= (uint64_t)1 << cpu;
    return cpus;
}

static uint64_t existing_cpus(void) {
    long count = sysconf(_SC_NPROCESSORS_CONF);
    return count > 0 && count < MASK_CPUS ? ((uint64_t)1 << count) - 1 : UINT64_MAX;
}

/* Returns an errno value. With `cpus` 0 the thread inherits the caller's. */
static int start_worker(struct pool_thread *worker, uint64_t cpus) {
    cpu_set_t set;
    CPU_ZERO(&set);
    for (int cpu = 0; cpu < MASK_CPUS; cpu++)
        if (cpus >> cpu & 1) CPU_SET(cpu, &set);
    pthread_attr_t attributes;
    int error = pthread_attr_init(&attributes);
    if (error) return error;
    if (cpus) error = pthread_attr_setaffinity_np(&attributes, sizeof set, &set);
    /* The application's signals are not for these threads. */
    sigset_t all, callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    if (!error) error = pthread_create(&worker->thread, &attributes, worker_main, worker);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    pthread_attr_destroy(&attributes);
    return error;
}

static ork_status add_worker(struct host_pool *pool, uint64_t cpus, size_t scratch_bytes) {
    struct pool_thread *worker = &pool->workers[pool->threads];
    worker->pool = pool;
    worker->allocation = calloc(1, scratch_bytes + CACHE_LINE);
    if (!worker->allocation)
        return ork_fail(ORK_ERROR_NO_MEMORY, "no memory for a host thread's %zu bytes of scratch",
                        scratch_bytes);
    worker->scratch = (slot *)((char *)worker->allocation + -(uintptr_t)worker->allocation % CACHE_LINE);
    int error = pool->threads ? start_worker(worker, cpus) : 0;
    if (error) {
        free(worker->allocation);
        return ork_fail(error == EINVAL ? ORK_ERROR_ARGUMENT : ORK_ERROR_NO_MEMORY,
                        "cannot start a host thread: %s; change host_threads or host_cpus", strerror(error));
    }
    pool->threads++;
    return ORK_OK;
}

ork_status host_pool_create(uint32_t threads, uint64_t cpus, size_t scratch_bytes, struct host_pool **pool) {
    *pool = NULL;
    if (threads > MAX_THREADS)
        return ork_fail(ORK_ERROR_ARGUMENT, "host_threads is %u; the limit is %d", threads, MAX_THREADS);
    uint64_t allowed = cpus ? cpus & existing_cpus() : inherited_cpus();
    if (cpus && !allowed)
        return ork_fail(ORK_ERROR_ARGUMENT, "host_cpus %#llx names no CPU of this machine",
                        (unsigned long long)cpus);
    uint64_t chosen = host_big_cpus("/sys/devices/system/cpu", allowed);
    size_t big_count = (size_t)__builtin_popcountll(chosen);
    if (!threads) threads = larger(1, smaller(big_count, MAX_DEFAULT_THREADS));
    if (threads > big_count) chosen = allowed;

    struct host_pool *made = calloc(1, sizeof *made);
    if (!made) return ork_fail(ORK_ERROR_NO_MEMORY, "no memory for the host threads");
    made->may_spin = threads <= (uint32_t)__builtin_popcountll(chosen);
    while (made->threads < threads) {
        ork_status status = add_worker(made, cpus || chosen != allowed ? chosen : 0, scratch_bytes);
        if (status == ORK_OK) continue;
        host_pool_destroy(made);
        return status;
    }
    *pool = made;
    return ORK_OK;
}

void host_pool_destroy(struct host_pool *pool) {
    if (!pool) return;
    atomic_store(&pool->stopping, true);
    atomic_fetch_add(&pool->generation.value, 1);
    wake(&pool->generation, INT_MAX);
    for (size_t i = 0; i < pool->threads; i++) {
        if (i) pthread_join(pool->workers[i].thread, NULL);
        free(pool->workers[i].allocation);
    }
    free(pool);
}
