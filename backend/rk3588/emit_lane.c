/* A lane's tasks as words and relocations. Every task is decoded again and checked as a board would get it.
 */
#include "backend/common/task_check.h"
#include "backend/rk3588/chip.h"
#include "backend/rk3588/emit.h"
#include "npu/rk3588/rules.h"
#include "npu/rk3588/work.h"

/* Makes each address count from the start of its arena, and tells the check of its buffer. */
static void relocate(struct task_check *check, struct rk3588_task_words *own,
                     struct task_relocation *relocations) {
    for (size_t i = 0; i < own->address_count; i++) {
        struct address_word word = own->addresses[i];
        struct address address = address_of(check->emission->program, word.buffer);
        own->words[word.word] = npu_word_plus(own->words[word.word], (uint32_t)address.offset);
        relocations[i] = (struct task_relocation){word.word, address.arena->index};
        check->buffers[i] = word.buffer;
    }
    check->buffer_count = own->address_count;
}

static void decode_as_loaded(const struct lane_emission *emission, const struct emitted_task *emitted,
                             struct rk3588_task *decoded) {
    uint64_t words[MAX_TASK_WORDS + NPU_TRAILER_WORDS];
    load_task_on_trial(emission, emitted, words);
    npu_write_trailer(words + emitted->word_count, emitted->enable, 0, 0);
    rk3588_decode(words, emitted->word_count + NPU_TRAILER_WORDS, NULL, decoded);
}

static bool emit_task(struct task_check *check, struct rk3588_checker *whole, struct rk3588_checker *piece) {
    const struct lane_emission *emission = check->emission;
    struct rk3588_task_words own;
    if (!rk3588_emit_task(emission->target, check->task, &own, emission->diag)) return false;
    struct task_relocation relocations[MAX_TASK_ADDRESSES];
    relocate(check, &own, relocations);
    char remark[64];
    snprintf(remark, sizeof remark, "banks: %d data + %d weight", own.data_banks,
             emission->target->banks - own.data_banks);
    struct emitted_task emitted = {.words = own.words,
                                   .word_count = own.word_count,
                                   .enable = own.enable,
                                   .relocations = relocations,
                                   .relocation_count = own.address_count,
                                   .remark = remark};

    struct rk3588_task decoded;
    decode_as_loaded(emission, &emitted, &decoded);
    rk3588_check_task(whole, &decoded);
    rk3588_check_task(piece, &decoded);
    if (check->failed) return false;
    emitted.work = rk3588_task_work(&decoded);
    emission->take(emission->user, check->task, &emitted);
    return true;
}

bool rk3588_emit_lane(const struct lane_emission *emission) {
    struct task_check check = {.emission = emission};
    struct npu_rule_context context = task_check_context(&check);
    /* A driver may run the lane as one job, or start a new one wherever that is allowed. */
    struct rk3588_checker whole = {.context = &context};
    struct rk3588_checker piece = whole;

    for (size_t i = 0; i < emission->lane->tasks.count; i++) {
        check.task = &emission->lane->tasks.items[i];
        if (check.task->may_start_job) piece = (struct rk3588_checker){.context = &context};
        if (!emit_task(&check, &whole, &piece)) return false;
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
