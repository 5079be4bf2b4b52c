/* A lane's tasks as words and relocations. Every task is decoded again and checked as a board would get it.
 */
#include "backend/blob/image.h"
#include "backend/inspect/describe.h"
#include "backend/rk3588/emit.h"
#include "backend/rk3588/forms.h"
#include "npu/rk3588/rules.h"
#include "npu/rk3588/work.h"

struct lane_check {
    const struct image *image;
    const struct schedule *schedule;
    const struct task *task;
    const struct emitted_task *emitted;
    bool failed;
};

static int64_t trial_address(const struct image *image, const struct buffer *buffer) {
    return image->trial_addresses[buffer->arena->index] + buffer->offset;
}

/* Stricter than the chip: a stream must stay inside one of the task's own buffers. */
static bool is_inside_a_buffer(void *user, int64_t begin, int64_t end) {
    const struct lane_check *check = user;
    for (size_t i = 0; i < check->emitted->address_count; i++) {
        const struct buffer *buffer = check->emitted->addresses[i].buffer;
        int64_t first = trial_address(check->image, buffer);
        if (begin >= first && end <= first + buffer_bytes(buffer, check->schedule->limit)) return true;
    }
    return false;
}

static void report_finding(void *user, const struct rk3588_finding *finding) {
    struct lane_check *check = user;
    if (check->failed) return;
    check->failed = true;
    char text[2 * sizeof finding->message];
    rk3588_finding_text(finding, text, sizeof text);
    diag_error(check->image->diag, check->task->span, "a task of form %s would break a rule of the chip: %s",
               form_name(&check->task->form).text, text);
    diag_hint(check->image->diag,
              "unless a target file has raised a limit, this is a fault in orkc; please report it");
}

static uint64_t add_to_value(uint64_t word, int64_t amount) {
    return rk3588_word(rk3588_register_at(rk3588_word_offset(word)),
                       rk3588_word_value(word) + (uint32_t)amount);
}

static void store_task(struct image *image, const struct task *task, const struct emitted_task *emitted,
                       double us) {
    struct blob_task record = {
        .first_word = (uint32_t)image->words.count,
        .word_count = (uint32_t)emitted->word_count,
        .first_relocation = (uint32_t)image->relocations.count,
        .relocation_count = (uint32_t)emitted->address_count,
        .enable = emitted->enable,
        .flags = task->may_start_job ? TASK_MAY_START_JOB : 0,
        .cycles = (uint32_t)min_i64((int64_t)(us * image->target->costs.clock_mhz), UINT32_MAX)};
    record.form = image_string(image, form_name(&task->form).text);
    record.note = image_string(image, describe_task(task, emitted->data_banks, image->target->banks).text);
    record.origin = image_origin(image, task->span);
    VEC_PUSH(image->pool, &image->tasks, record);
    uint64_t *words =
        memcpy(image->words.items + image->words.count, emitted->words, emitted->word_count * sizeof *words);
    image->words.count += emitted->word_count;
    for (size_t i = 0; i < emitted->address_count; i++) {
        const struct buffer *buffer = emitted->addresses[i].buffer;
        size_t word = emitted->addresses[i].word;
        words[word] = add_to_value(words[word], buffer->offset);
        VEC_PUSH(image->pool, &image->relocations,
                 (struct blob_relocation){(uint32_t)word, buffer->arena->index});
    }
}

static void decode_as_loaded(const struct image *image, const struct emitted_task *emitted,
                             struct rk3588_task *decoded) {
    uint64_t words[MAX_TASK_WORDS + RK3588_TRAILER_WORDS];
    memcpy(words, emitted->words, emitted->word_count * sizeof *words);
    for (size_t i = 0; i < emitted->address_count; i++) {
        size_t word = emitted->addresses[i].word;
        words[word] = add_to_value(words[word], trial_address(image, emitted->addresses[i].buffer));
    }
    rk3588_write_trailer(words + emitted->word_count, emitted->enable, 0, 0);
    rk3588_decode(words, emitted->word_count + RK3588_TRAILER_WORDS, NULL, decoded);
}

bool image_add_lane(struct image *image, const struct schedule *schedule, struct step *step, int lane_index) {
    struct lane *lane = &step->lanes[lane_index];
    struct emitted_task emitted;
    struct lane_check check = {.image = image, .schedule = schedule, .emitted = &emitted};
    struct rk3588_rule_context context = {.pingpong = step->pingpong,
                                          .is_mapped = is_inside_a_buffer,
                                          .report = report_finding,
                                          .user = &check};
    /* A driver may run the lane as one job, or start a new one wherever that is allowed. */
    struct rk3588_checker whole = {.context = &context}, piece = whole;
    for (size_t i = 0; i < lane->tasks.count && !check.failed; i++) {
        const struct task *task = check.task = &lane->tasks.items[i];
        if (!emit_task(image->target, task, &emitted, image->diag)) return false;
        struct rk3588_task decoded;
        decode_as_loaded(image, &emitted, &decoded);
        if (task->may_start_job) piece = (struct rk3588_checker){.context = &context};
        rk3588_check_task(&whole, &decoded);
        rk3588_check_task(&piece, &decoded);

        struct task_work work = rk3588_task_work(&decoded);
        double before_us = lane->cost.us;
        cost_add_task(image->target, &work, &lane->cost);
        cost_add_task(image->target, &work, &task->operation->npu.cost[lane_index]);
        store_task(image, task, &emitted, lane->cost.us - before_us);
    }
    return !check.failed;
}
