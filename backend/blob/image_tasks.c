/* A lane's tasks as the records, words and relocations that a blob stores. */
#include "backend/blob/image.h"
#include "backend/inspect/describe.h"

struct lane_store {
    struct image *image;
    struct lane_cost cost; /* Of the tasks so far. */
};

static uint32_t modelled_cycles(struct lane_store *store, const struct task_work *work) {
    const struct target *target = store->image->module->target;
    double before_us = store->cost.us;
    cost_add_task(target, work, &store->cost);
    double cycles = (store->cost.us - before_us) * target->costs.clock_mhz;
    return (uint32_t)min_i64((int64_t)cycles, UINT32_MAX);
}

static void store_task(void *user, const struct task *task, const struct emitted_task *emitted) {
    struct lane_store *store = user;
    struct image *image = store->image;
    struct blob_task record = {.first_word = (uint32_t)image->words.count,
                               .word_count = (uint32_t)emitted->word_count,
                               .first_relocation = (uint32_t)image->relocations.count,
                               .relocation_count = (uint32_t)emitted->relocation_count,
                               .enable = emitted->enable,
                               .flags = task->may_start_job ? TASK_MAY_START_JOB : 0,
                               .cycles = modelled_cycles(store, &emitted->work),
                               .least_position = task->least_position};
    record.form = image_string(image, form_name(&task->form).text);
    record.note = image_string(image, describe_task(task, emitted->remark).text);
    record.origin = image_origin(image, task->span);
    VEC_PUSH(image->pool, &image->tasks, record);

    VEC_RESERVE(image->pool, &image->words, image->words.count + emitted->word_count);
    memcpy(image->words.items + image->words.count, emitted->words,
           emitted->word_count * sizeof *emitted->words);
    image->words.count += emitted->word_count;

    for (size_t i = 0; i < emitted->relocation_count; i++) {
        struct task_relocation relocation = emitted->relocations[i];
        VEC_PUSH(image->pool, &image->relocations,
                 (struct blob_relocation){(uint32_t)relocation.word, relocation.arena});
    }
}

bool image_add_lane(struct image *image, const struct program *program, const struct step *step,
                    const struct lane *lane) {
    struct lane_store store = {.image = image};
    struct lane_emission emission = {.target = image->module->target,
                                     .program = program,
                                     .step = step,
                                     .lane = lane,
                                     .arena_addresses = image->trial_addresses,
                                     .diag = image->diag,
                                     .take = store_task,
                                     .user = &store};
    return image->module->chip->emit_lane(&emission);
}
