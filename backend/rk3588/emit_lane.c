/* A lane's tasks as words and relocations. Every task is decoded again and checked as a board would get it.
 */
#include "backend/rk3588/chip.h"
#include "backend/rk3588/emit.h"
#include "npu/rk3588/isa.h"
#include "npu/rk3588/rules.h"
#include "npu/rk3588/work.h"

struct lane_check {
    const struct lane_emission *emission;
    const struct task *task;
    struct rk3588_task_words emitted;
    bool failed;
};

static uint32_t arena_index(const struct lane_emission *emission, const struct buffer *buffer) {
    return address_of(emission->program, buffer).arena->index;
}

/* Stricter than the chip: a stream must stay inside one of the task's own buffers. */
static bool is_inside_a_buffer(void *user, int64_t begin, int64_t end) {
    const struct lane_check *check = user;
    const struct lane_emission *emission = check->emission;
    for (size_t i = 0; i < check->emitted.address_count; i++) {
        const struct buffer *buffer = check->emitted.addresses[i].buffer;
        int64_t first = emission->arena_addresses[arena_index(emission, buffer)] +
                        address_of(emission->program, buffer).offset;
        if (begin >= first && end <= first + buffer_bytes(emission->program->steps->plan, buffer))
            return true;
    }
    return false;
}

static void report_finding(void *user, const struct npu_finding *finding) {
    struct lane_check *check = user;
    if (check->failed) return;
    check->failed = true;

    struct diag *diag = check->emission->diag;
    char text[2 * sizeof finding->message];
    npu_finding_text(finding, text, sizeof text);
    diag_error(diag, check->task->span, "a task of form %s would break a rule of the chip: %s",
               form_name(&check->task->form).text, text);
    diag_hint(diag, "unless a target file has raised a limit, this is a fault in orkc; please report it");
}

/* Makes each address count from the start of its arena. */
static void add_buffer_offsets(const struct lane_emission *emission, struct rk3588_task_words *emitted) {
    for (size_t i = 0; i < emitted->address_count; i++) {
        struct address_word address = emitted->addresses[i];
        uint32_t offset = (uint32_t)address_of(emission->program, address.buffer).offset;
        emitted->words[address.word] = npu_word_plus(emitted->words[address.word], offset);
    }
}

static void decode_as_loaded(const struct lane_emission *emission, const struct rk3588_task_words *emitted,
                             struct rk3588_task *decoded) {
    uint64_t words[MAX_TASK_WORDS + NPU_TRAILER_WORDS];
    memcpy(words, emitted->words, emitted->word_count * sizeof *words);
    for (size_t i = 0; i < emitted->address_count; i++) {
        struct address_word address = emitted->addresses[i];
        uint32_t base = emission->arena_addresses[arena_index(emission, address.buffer)];
        words[address.word] = npu_word_plus(words[address.word], base);
    }
    npu_write_trailer(words + emitted->word_count, emitted->enable, 0, 0);
    rk3588_decode(words, emitted->word_count + NPU_TRAILER_WORDS, NULL, decoded);
}

static void hand_over(const struct lane_check *check, const struct rk3588_task *decoded) {
    const struct lane_emission *emission = check->emission;
    const struct rk3588_task_words *emitted = &check->emitted;

    struct task_relocation relocations[MAX_TASK_ADDRESSES];
    for (size_t i = 0; i < emitted->address_count; i++)
        relocations[i] = (struct task_relocation){emitted->addresses[i].word,
                                                  arena_index(emission, emitted->addresses[i].buffer)};
    char remark[64];
    snprintf(remark, sizeof remark, "banks: %d data + %d weight", emitted->data_banks,
             emission->target->banks - emitted->data_banks);

    struct emitted_task result = {.words = emitted->words,
                                  .word_count = emitted->word_count,
                                  .enable = emitted->enable,
                                  .relocations = relocations,
                                  .relocation_count = emitted->address_count,
                                  .work = rk3588_task_work(decoded),
                                  .remark = remark};
    emission->take(emission->user, check->task, &result);
}

bool rk3588_emit_lane(const struct lane_emission *emission) {
    struct lane_check check = {.emission = emission};
    struct npu_rule_context context = {.pingpong = emission->step->pingpong,
                                       .is_mapped = is_inside_a_buffer,
                                       .report = report_finding,
                                       .user = &check};
    /* A driver may run the lane as one job, or start a new one wherever that is allowed. */
    struct rk3588_checker whole = {.context = &context};
    struct rk3588_checker piece = whole;

    for (size_t i = 0; i < emission->lane->tasks.count; i++) {
        check.task = &emission->lane->tasks.items[i];
        if (!rk3588_emit_task(emission->target, check.task, &check.emitted, emission->diag)) return false;
        add_buffer_offsets(emission, &check.emitted);

        struct rk3588_task decoded;
        decode_as_loaded(emission, &check.emitted, &decoded);
        if (check.task->may_start_job) piece = (struct rk3588_checker){.context = &context};
        rk3588_check_task(&whole, &decoded);
        rk3588_check_task(&piece, &decoded);
        if (check.failed) return false;
        hand_over(&check, &decoded);
    }
    return true;
}

struct task_work rk3588_work_of_task(const struct target *target, const struct task *task) {
    struct rk3588_task_words emitted;
    if (!rk3588_emit_task(target, task, &emitted, &(struct diag){0})) return (struct task_work){0};
    uint64_t words[MAX_TASK_WORDS + NPU_TRAILER_WORDS];
    memcpy(words, emitted.words, emitted.word_count * sizeof *words);
    npu_write_trailer(words + emitted.word_count, emitted.enable, 0, 0);

    struct rk3588_task decoded;
    rk3588_decode(words, emitted.word_count + NPU_TRAILER_WORDS, NULL, &decoded);
    return rk3588_task_work(&decoded);
}
