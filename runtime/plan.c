/* Does at load time all that a submit needs: relocated commands, lanes, buffer lists and cache ranges. */
#include "npu/rk3588/task.h"
#include "runtime/blob_check.h"
#include "runtime/model.h"

#include <stdlib.h>
#include <string.h>

/* Syncing a gap this long costs about what one more ioctl does. */
enum { SYNC_GAP_BYTES = 32 << 10 };

/* A task's words as they go into the command buffer; with `words` NULL they are only counted. */
struct word_sink {
    uint64_t *words;
    uint32_t count;
};

/* The next free entry of each of the plan's arrays. */
struct cursor {
    struct device_submit *submit;
    struct device_buffer **buffer;
    struct sync_range *sync;
};

static void put_word(struct word_sink *sink, uint64_t word) {
    if (sink->words) sink->words[sink->count] = word;
    sink->count++;
}

static bool writes(uint64_t word, enum rk3588_register reg) {
    return rk3588_word_offset(word) == rk3588_registers[reg].offset;
}

static bool is_table_word(uint64_t word) {
    return writes(word, REG_DPU_LUT_ACCESS_CFG) || writes(word, REG_DPU_LUT_ACCESS_DATA);
}

static uint64_t without_field(uint64_t word, enum rk3588_field field) {
    enum rk3588_register reg = rk3588_fields[field].reg;
    if (!writes(word, reg)) return word;
    return rk3588_word(reg, rk3588_word_value(word) & ~(rk3588_field_max(field) << rk3588_fields[field].low));
}

/* `table` is the task whose upload this one must repeat to run alone, or NULL. */
static void put_task(const ork_model *model, const struct blob_task *task, const struct blob_task *table,
                     struct word_sink *sink) {
    const struct blob *blob = model->blob;
    bool uploaded = false;
    for (uint32_t i = 0, relocated = 0; i < task->word_count; i++) {
        uint64_t word = blob->words[task->first_word + i];
        const struct blob_relocation *relocation =
            relocated < task->relocation_count ? &blob->relocations[task->first_relocation + relocated]
                                               : NULL;
        if (relocation && relocation->word == i) {
            uint32_t address = model_arena(model, relocation->arena)->buffer.address;
            word = rk3588_word(rk3588_word_register(word), address + rk3588_word_value(word));
            relocated++;
        }
        if (model->program->stepping)
            word = without_field(without_field(word, CNA_DATA_REUSE), CNA_WEIGHT_REUSE);
        if (!table || !is_table_word(word)) {
            put_word(sink, word);
        } else if (!uploaded) {
            const uint64_t *words = blob->words + table->first_word;
            for (uint32_t w = 0; w < table->word_count; w++)
                if (is_table_word(words[w])) put_word(sink, words[w]);
            uploaded = true;
        }
    }
}

/* For stepping: follows which task of a lane loaded the table last, and gives it if this task looks it up. */
static const struct blob_task *table_for(const struct blob *blob, const struct blob_task *task,
                                         const struct blob_task **loaded) {
    struct rk3588_task decoded;
    rk3588_decode(blob->words + task->first_word, task->word_count, NULL, &decoded);
    if (decoded.table_writes) *loaded = task;
    bool looks_up =
        !rk3588_get(&decoded.regs, DPU_EW_BYPASS) && !rk3588_get(&decoded.regs, DPU_EW_LUT_BYPASS);
    return looks_up ? *loaded : NULL;
}

/* Places a lane's tasks from `*bytes` on, and writes them if the command buffer is there yet. */
static void put_lane(ork_model *model, uint32_t first, uint32_t count, uint64_t *bytes) {
    const struct blob_task *loaded = NULL;
    uint8_t *commands = model->plan.commands.cpu;
    for (uint32_t i = first; i < first + count; i++) {
        const struct blob_task *task = &model->blob->tasks[i];
        bool stepping = model->program->stepping;
        struct word_sink sink = {.words = commands ? (uint64_t *)(commands + *bytes) : NULL};
        if (commands || stepping)
            put_task(model, task, stepping ? table_for(model->blob, task, &loaded) : NULL, &sink);
        else
            sink.count = task->word_count;
        uint32_t words = sink.count + RK3588_TRAILER_WORDS;
        model->plan.tasks[i] = (struct device_task){.offset = *bytes,
                                                    .word_count = words,
                                                    .enable = task->enable,
                                                    .cycles = task->cycles,
                                                    .may_start_job = stepping || i == first ||
                                                                     (task->flags & TASK_MAY_START_JOB)};
        *bytes += (words + words % 2) * sizeof(uint64_t);
    }
}

static uint64_t put_commands(ork_model *model) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < model->blob->step_count; i++) {
        const struct blob_step *step = &model->blob->steps[i];
        uint32_t first = step->first_task;
        for (int lane = 0; step->kind == STEP_SUBMIT && lane < NPU_MAX_CORES;
             first += step->lane_tasks[lane++])
            put_lane(model, first, step->lane_tasks[lane], &bytes);
    }
    return bytes;
}

static ork_status make_commands(ork_model *model) {
    uint64_t bytes = put_commands(model);
    if (bytes > BLOB_MAX_DEVICE_ARENA_BYTES)
        return ork_fail(ORK_ERROR_NO_MEMORY,
                        "the model's commands take more than the 2 GiB that a buffer holds");
    struct device_buffer commands = {0};
    ork_status status = model->device->ops->allocate(model->device, bytes, &commands);
    if (status != ORK_OK) return ork_fail(status, "the commands: %s", ork_error_message());
    model->plan.commands = commands;
    memset(commands.cpu, 0, commands.size);
    put_commands(model);
    return ORK_OK;
}

/* Lists the arenas that a submit writes, or those that it only reads. An arena's last use tells which. */
static uint32_t list_buffers(const ork_model *model, const struct blob_footprint *footprint, bool written,
                             struct device_buffer **list) {
    const struct blob_use *uses = model->blob->uses + footprint->first_use;
    uint32_t count = 0;
    for (size_t i = 0; i < footprint->use_count; i++)
        if (uses[i].written == written &&
            (i + 1 == footprint->use_count || uses[i + 1].arena != uses[i].arena))
            list[count++] = &model_arena(model, uses[i].arena)->buffer;
    return count;
}

/* Lists what a submit reads of ARENA_TO_NPU, or writes of ARENA_FROM_NPU. Each submit cleans all that it
 * reads, so it does not matter when the host wrote it, or whether a guard skipped an earlier submit. */
static uint32_t list_syncs(const ork_model *model, const struct blob_footprint *footprint, uint32_t kind,
                           struct sync_range *list) {
    uint32_t count = 0;
    for (size_t i = 0; i < footprint->use_count; i++) {
        const struct blob_use *use = &model->blob->uses[footprint->first_use + i];
        if (model->blob->arenas[use->arena].kind != kind || use->written != (kind == ARENA_FROM_NPU))
            continue;
        struct device_buffer *buffer = &model_arena(model, use->arena)->buffer;
        struct sync_range *last = count && list[count - 1].buffer == buffer ? &list[count - 1] : NULL;
        if (!model->device->ranged_sync) {
            if (!last) list[count++] = (struct sync_range){buffer, 0, buffer->size};
        } else if (last && use->begin - (last->offset + last->size) <= SYNC_GAP_BYTES) {
            last->size = use->end - last->offset;
        } else {
            list[count++] = (struct sync_range){buffer, use->begin, use->end - use->begin};
        }
    }
    return count;
}

static void plan_step(ork_model *model, size_t index, struct cursor *next) {
    const struct blob_step *step = &model->blob->steps[index];
    const struct blob_footprint *footprint = &model->blob->footprints[index];
    struct submit_plan *plan = &model->plan.steps[index];
    plan->cleans = next->sync;
    next->sync += plan->clean_count = list_syncs(model, footprint, ARENA_TO_NPU, next->sync);
    plan->invalidates = next->sync;
    next->sync += plan->invalidate_count = list_syncs(model, footprint, ARENA_FROM_NPU, next->sync);

    struct device_submit submit = {.commands = &model->plan.commands,
                                   .pingpong = step->flags & STEP_PINGPONG};
    submit.read = next->buffer;
    next->buffer += submit.read_count = list_buffers(model, footprint, false, next->buffer);
    submit.written = next->buffer;
    next->buffer += submit.written_count = list_buffers(model, footprint, true, next->buffer);

    const struct device_task *task = model->plan.tasks + step->first_task;
    plan->submits = next->submit;
    if (model->program->stepping) {
        submit.lane_count = 1;
        for (uint32_t i = 0; i < blob_step_tasks(step); i++) {
            submit.lanes[0] = (struct device_lane){task + i, 1};
            *next->submit++ = submit;
        }
    } else {
        for (int lane = 0; lane < NPU_MAX_CORES && step->lane_tasks[lane]; task += step->lane_tasks[lane++])
            submit.lanes[submit.lane_count++] = (struct device_lane){task, step->lane_tasks[lane]};
        *next->submit++ = submit;
    }
    plan->submit_count = next->submit - plan->submits;
}

ork_status plan_build(ork_model *model) {
    const struct blob *blob = model->blob;
    struct plan *plan = &model->plan;
    ork_device *device = model->device;
    if (blob->task_count == 0) return ORK_OK;
    plan->steps = calloc(blob->step_count, sizeof *plan->steps);
    plan->submits =
        calloc(model->program->stepping ? blob->task_count : blob->step_count, sizeof *plan->submits);
    plan->tasks = calloc(blob->task_count, sizeof *plan->tasks);
    plan->buffer_lists = calloc(blob->use_count, sizeof *plan->buffer_lists);
    plan->syncs = calloc(blob->use_count, sizeof *plan->syncs);
    if (!plan->steps || !plan->submits || !plan->tasks || !plan->buffer_lists || !plan->syncs)
        return MODEL_NO_MEMORY();
    TRY(make_commands(model));
    struct cursor next = {plan->submits, plan->buffer_lists, plan->syncs};
    for (size_t i = 0; i < blob->step_count; i++)
        if (blob->steps[i].kind == STEP_SUBMIT) plan_step(model, i, &next);
    plan->submit_count = next.submit - plan->submits;
    TRY(device->ops->prepare(device, plan->submits, plan->submit_count));
    plan->prepared = true;
    return device->ops->to_device(device, &plan->commands, 0, plan->commands.size);
}

void plan_free(ork_model *model) {
    struct plan *plan = &model->plan;
    ork_device *device = model->device;
    if (plan->prepared) device->ops->forget(device, plan->submits, plan->submit_count);
    if (plan->commands.cpu) device->ops->release(device, &plan->commands);
    free(plan->steps);
    free(plan->submits);
    free(plan->tasks);
    free(plan->buffer_lists);
    free(plan->syncs);
}
