/* Recorded programs for the RK3576: the simulator reproduces them, and the encoder gives their words. Damaged
 * programs do no harm. */
#include "lab/trace/on_device.h"
#include "lab/trace/simulate.h"
#include "tests/fuzz/rk3576_fuzz.h"
#include "tests/unit/rk3576_test.h"

#include <glob.h>
#include <ork/sim.h>

static void for_each_trace(void (*visit)(const char *folder, struct trace *trace)) {
    need_shared();
    glob_t folders;
    assert_int_equal(glob(ORK_SHARED "/traces-rk3576/*/", 0, NULL, &folders), 0);
    assert_true(folders.gl_pathc >= 29);
    for (size_t i = 0; i < folders.gl_pathc; i++) {
        char message[TRACE_MESSAGE_SIZE];
        struct trace trace;
        if (!trace_load(folders.gl_pathv[i], &trace, message))
            fail_msg("%s: %s", folders.gl_pathv[i], message);
        visit(folders.gl_pathv[i], &trace);
        trace_free(&trace);
    }
    globfree(&folders);
}

static void replay(const char *folder, struct trace *trace) {
    char message[TRACE_MESSAGE_SIZE];
    if (!trace_simulate_anew(trace, &(struct trace_simulation){0}, message) || !trace_compare(trace, message))
        fail_msg("%s: %s", folder, message);
}

static void every_trace_is_reproduced(void **state) {
    (void)state;
    for_each_trace(replay);
}

/* The simulator's device refuses any finding, and so the variants below. Whatever else it found would come
 * from a wrong ending, link, window or address. */
static void replay_relocated(const char *folder, struct trace *trace) {
    char message[TRACE_MESSAGE_SIZE];
    ork_device *device;
    assert_int_equal(ork_sim_open(&device), ORK_OK);
    if (replay_on_device(trace, device, 1, NULL) != ORK_OK) {
        const char *error = ork_error_message();
        bool is_of_variant = strstr(error, "the register is 0x40000505") || strstr(error, "CNA.WIDTH_0");
        if (!is_of_variant) fail_msg("%s: %s", folder, error);
    } else if (!trace_compare(trace, message)) {
        fail_msg("%s: %s", folder, message);
    }
    assert_int_equal(ork_device_close(device), ORK_OK);
}

static void traces_run_on_a_device_at_other_addresses(void **state) {
    (void)state;
    for_each_trace(replay_relocated);
}

/* The two values that working programs write in place of the form's, to no effect. */
static bool is_variant(const struct rk3576_form *form, uint64_t recorded, uint64_t encoded) {
    if (rk3576_word_register(encoded) == REG_CNA_CBUF_WEIGHT_START)
        return recorded == rk3576_word(REG_CNA_CBUF_WEIGHT_START, 0x40000505);
    return rk3576_word_register(encoded) == REG_CNA_DATA_SIZE4 &&
           recorded == rk3576_word(REG_CNA_DATA_SIZE4,
                                   (uint32_t)((form->input.width - 1) << 16 | (form->input.height - 1)));
}

static void compare_words(const char *folder, struct trace *trace) {
    for (const struct trace_job *job = trace->jobs; job < trace->jobs + trace->job_count; job++) {
        for (const struct trace_task *listed = job->tasks; listed < job->tasks + job->task_count; listed++) {
            struct rk3576_task task;
            struct rk3576_form form;
            uint64_t words[BENCH_MOST_WORDS];
            rk3576_decode(listed->words, listed->word_count, &task);
            rk3576_nearest_form(&task.regs, task.enable, &form);
            form.table = (const int16_t *)task.table;
            struct bench_task encoded = bench_encode(form);
            /* One project ends its int8 tasks as it ends its float ones. */
            encoded.starts_blocks |= task.ending == RK3576_BLOCK_STARTS;
            assert_int_equal(bench_words(&encoded, words, task.next_address, task.next_words),
                             listed->word_count);
            for (uint32_t i = 0; i < listed->word_count; i++)
                if (listed->words[i] != words[i] && !is_variant(&form, listed->words[i], words[i]))
                    fail_msg("%s: word %u differs", folder, i);
        }
    }
}

static void the_encoder_gives_every_traces_words(void **state) {
    (void)state;
    for_each_trace(compare_words);
}

static void damaged_tasks_do_no_harm(void **state) {
    enum { ROUNDS = 2000 };
    int outcomes[SIM_UNMODELLED + 1] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        uint8_t input[4 * FUZZ_RECORD_BYTES];
        for (size_t i = 0; i < sizeof input; i++) input[i] = (uint8_t)bench_random(*state);
        outcomes[fuzz_rk3576(input, (2 + round % 3) * FUZZ_RECORD_BYTES)]++;
    }
    /* Otherwise the damage tests only one side. */
    assert_true(outcomes[SIM_DONE] > ROUNDS / 10 && outcomes[SIM_UNMODELLED] > ROUNDS / 10);
    assert_true(outcomes[SIM_FAULT] > 0 && outcomes[SIM_HANG] > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_trace_is_reproduced),
        cmocka_unit_test(traces_run_on_a_device_at_other_addresses),
        cmocka_unit_test(the_encoder_gives_every_traces_words),
        BENCH_TEST(damaged_tasks_do_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
