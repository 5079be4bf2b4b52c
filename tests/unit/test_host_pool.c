/* The host threads, and the choice of their CPUs. */
#include "runtime/host/pool.h"
#include "tests/unit/unit.h"

#include <ftw.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>

enum { ITEMS = 101, AMPLE_COST = 1000 * COST_PER_THREAD, PATIENCE_MS = 20000 };

static atomic_int visits[ITEMS], arrived;

static void visit(const void *context, size_t item, slot *scratch) {
    (void)context;
    (void)scratch;
    visits[item]++;
}

static void every_item_runs_once_in_job_after_job(void **state) {
    (void)state;
    struct host_pool *pool;
    assert_int_equal(host_pool_create(4, 0, 0, &pool), ORK_OK);
    for (int job = 0; job < 3000; job++) {
        size_t items = job % ITEMS;
        host_pool_run(pool, visit, NULL, items, AMPLE_COST);
        for (size_t i = 0; i < ITEMS; i++) assert_int_equal(atomic_exchange(&visits[i], 0), i < items);
    }
    host_pool_destroy(pool);
}

struct witness {
    slot *scratch;
    cpu_set_t cpus;
    bool met;
};

static struct witness witnesses[3];

/* Ends only when all three items are being worked on at once. */
static void meet(const void *context, size_t item, slot *scratch) {
    (void)context;
    witnesses[item].scratch = scratch;
    sched_getaffinity(0, sizeof(cpu_set_t), &witnesses[item].cpus);
    arrived++;
    for (int waited = 0; arrived < 3 && waited < PATIENCE_MS; waited++) usleep(1000);
    witnesses[item].met = arrived == 3;
}

static void sleeping_workers_wake_on_their_own_cpus(void **state) {
    (void)state;
    cpu_set_t callers, first;
    assert_int_equal(sched_getaffinity(0, sizeof callers, &callers), 0);
    int cpu = 0;
    while (!CPU_ISSET(cpu, &callers)) cpu++;
    if (cpu >= 64) skip();
    CPU_ZERO(&first);
    CPU_SET(cpu, &first);
    struct host_pool *pool;
    assert_int_equal(host_pool_create(3, (uint64_t)1 << cpu, 64, &pool), ORK_OK);
    for (int round = 0; round < 3; round++) {
        usleep(5000);
        arrived = 0;
        host_pool_run(pool, meet, NULL, 3, AMPLE_COST);
        for (int i = 0; i < 3; i++) {
            assert_true(witnesses[i].met);
            assert_ptr_not_equal(witnesses[i].scratch, witnesses[(i + 1) % 3].scratch);
            assert_true(CPU_EQUAL(&witnesses[i].cpus,
                                  witnesses[i].scratch == host_pool_scratch(pool) ? &callers : &first));
        }
    }
    host_pool_destroy(pool);
}

static void note_scratch(const void *context, size_t item, slot *scratch) {
    (void)context;
    witnesses[item].scratch = scratch;
    usleep(2000);
}

static void small_jobs_stay_on_the_caller(void **state) {
    (void)state;
    struct host_pool *pool;
    assert_int_equal(host_pool_create(3, 0, 64, &pool), ORK_OK);
    host_pool_run(pool, note_scratch, NULL, 3, COST_PER_THREAD);
    for (int i = 0; i < 3; i++) assert_ptr_equal(witnesses[i].scratch, host_pool_scratch(pool));
    host_pool_destroy(pool);
}

static void impossible_options_are_refused(void **state) {
    (void)state;
    struct host_pool *pool;
    assert_int_equal(host_pool_create(65, 0, 0, &pool), ORK_ERROR_ARGUMENT);
    assert_non_null(strstr(ork_error_message(), "host_threads is 65"));
    if (sysconf(_SC_NPROCESSORS_CONF) >= 64) skip();
    assert_int_equal(host_pool_create(2, (uint64_t)1 << 63, 0, &pool), ORK_ERROR_ARGUMENT);
    assert_non_null(strstr(ork_error_message(), "names no CPU"));
    assert_null(pool);
}

static void describe_cpus(const char *folder, const char *file, const int speeds[8]) {
    for (int cpu = 0; cpu < 8; cpu++) {
        char path[256];
        snprintf(path, sizeof path, "%s/cpu%d", folder, cpu);
        mkdir(path, 0700);
        snprintf(path, sizeof path, "%s/cpu%d/cpufreq", folder, cpu);
        mkdir(path, 0700);
        snprintf(path, sizeof path, "%s/cpu%d/%s", folder, cpu, file);
        FILE *stream = fopen(path, "w");
        assert_non_null(stream);
        fprintf(stream, "%d\n", speeds[cpu]);
        fclose(stream);
    }
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

static void big_cores_are_found_by_capacity_or_clock(void **state) {
    (void)state;
    char folder[] = "/tmp/ork-cpus-XXXXXX";
    assert_non_null(mkdtemp(folder));
    assert_int_equal(host_big_cpus(folder, 0xff), 0xff);
    describe_cpus(folder, "cpufreq/cpuinfo_max_freq",
                  (int[]){1800000, 1800000, 1800000, 1800000, 2256000, 2256000, 2400000, 2400000});
    assert_int_equal(host_big_cpus(folder, 0xff), 0xf0);
    assert_int_equal(host_big_cpus(folder, 0x3c), 0x30);
    assert_int_equal(host_big_cpus(folder, 0x07), 0x07);
    describe_cpus(folder, "cpu_capacity", (int[]){1024, 1002, 414, 414, 414, 414, 414, 414});
    assert_int_equal(host_big_cpus(folder, 0xff), 0x03);
    /* An RK3576's Cortex-A53s have nearly the clock of its A72s, so only the capacity tells them apart. */
    describe_cpus(folder, "cpufreq/cpuinfo_max_freq",
                  (int[]){2016000, 2016000, 2016000, 2016000, 2208000, 2208000, 2208000, 2208000});
    describe_cpus(folder, "cpu_capacity", (int[]){442, 442, 442, 442, 1024, 1024, 1024, 1024});
    assert_int_equal(host_big_cpus(folder, 0xff), 0xf0);
    assert_int_equal(nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_item_runs_once_in_job_after_job),
        cmocka_unit_test(sleeping_workers_wake_on_their_own_cpus),
        cmocka_unit_test(small_jobs_stay_on_the_caller),
        cmocka_unit_test(impossible_options_are_refused),
        cmocka_unit_test(big_cores_are_found_by_capacity_or_clock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
