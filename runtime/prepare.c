/* Does at load time all that a submit needs: relocated commands, lanes, buffer lists and cache ranges. */
#include "runtime/blob_check.h"
#include "runtime/mirror/mirrors.h"

#include <stdlib.h>
#include <string.h>

/* Syncing a gap this long costs about what one more ioctl does. */
enum { SYNC_GAP_BYTES = 32 << 10 };

/* The next free entry of each of the arrays of the prepared steps. */
struct free_entries {
    struct device_submit *submit;
    struct device_buffer **buffer;
    struct sync_range *sync;
};

/* Adds the arenas' addresses. Isolating a task may move its words, but keeps their order and leaves addresses
 * as they are, so each is found by its value. */
static void relocate_task(const ork_model *model, const struct blob_task *task, uint64_t *words) {
    const struct blob *blob = model->blob;
    for (uint32_t i = 0; i < task->relocation_count; i++) {
        const struct blob_relocation *relocation = &blob->relocations[task->first_relocation + i];
        uint64_t word = blob->words[task->first_word + relocation->word];
        while (*words != word) words++;
        uint32_t base = model->mirrors ? mirrors_base_address(model, task - blob->tasks, relocation->word)
                                       : model_arena(model, relocation->arena)->buffer.address;
        *words = npu_word_plus(word, base);
    }
}

/* A blob has lane i in CBUF window i. A model on one core keeps to that core's window, so that another can
 * run beside it. */
static uint8_t window_of(const ork_model *model, int lane) {
    if (!npu_has_windows(model->blob->isa)) return 0;
    bool has_one_core = (model->core_mask & (model->core_mask - 1)) == 0;
    return has_one_core ? __builtin_ctz(model->core_mask) : lane;
}

/* Returns how many words the task has, without its ending. If `words` is NULL it only counts them. */
static uint32_t put_task(const ork_model *model, uint32_t index, uint8_t window, struct npu_words *upload,
                         uint64_t *words) {
    const struct npu_isa *isa = model->blob->isa;
    const struct blob_task *task = &model->blob->tasks[index];
    struct npu_words stored = blob_task_words(model->blob, task);
    uint32_t count = stored.count;
    if (model->shared->stepping && isa->isolate_task)
        count = isa->isolate_task(stored, upload, words);
    else if (words)
        memcpy(words, stored.items, count * sizeof *words);
    if (!words) return count;

    const struct npu_task_traits *traits = &model->blob->traits[index];
    if (traits->window_mask & ~(1U << window)) isa->move_to_window(words, count, window);
    if (traits->unchained) isa->write_ending(traits->kind, words + count);
    relocate_task(model, task, words);
    return count;
}

/* Places a lane's tasks from `*bytes` on, and writes them if the command buffer is there yet. */
static void put_lane(ork_model *model, uint8_t *commands, uint32_t first, uint32_t count, uint8_t window,
                     uint64_t *bytes) {
    struct npu_words upload = {0};
    for (uint32_t i = first; i < first + count; i++) {
        const struct blob_task *task = &model->blob->tasks[i];
        uint64_t *place = commands ? (uint64_t *)(commands + *bytes) : NULL;
        uint32_t words = put_task(model, i, window, &upload, place) + NPU_TRAILER_WORDS;
        bool may_start_job = model->shared->stepping || i == first || (task->flags & TASK_MAY_START_JOB);
        model->prepared.tasks[i] = (struct device_task){
            .offset = *bytes,
            .word_count = words,
            .enable = task->enable,
            .cycles = task->cycles,
            .may_start_job = may_start_job,
            .may_be_skipped = i > first && task->least_position != task[-1].least_position,
            .unchained = model->blob->traits[i].unchained,
            .needs_table = model->blob->traits[i].reads_address_0,
            .window = window};
        *bytes += (words + words % 2) * sizeof(uint64_t);
    }
}

/* With mirrors, `domain` is a mirror_space. */
static bool has_lane_in(const ork_model *model, const struct blob_step *step, uint32_t lane,
                        uint32_t domain) {
    if (step->queue != STEP_ON_NPU || !step->lane_tasks[lane]) return false;
    return domain == (model->mirrors ? mirror_space(step->domain, lane) : step->domain);
}

static uint64_t put_commands(ork_model *model, uint32_t domain) {
    uint8_t *commands = model->prepared.domains[domain].commands.cpu;
    uint64_t bytes = 0;
    for (size_t i = 0; i < model->blob->step_count; i++) {
        const struct blob_step *step = &model->blob->steps[i];
        uint32_t first = step->first_task;
        for (int lane = 0; lane < NPU_MAX_CORES; lane++) {
            if (has_lane_in(model, step, lane, domain))
                put_lane(model, commands, first, step->lane_tasks[lane], window_of(model, lane), &bytes);
            first += step->lane_tasks[lane];
        }
    }
    return bytes;
}

static ork_status make_commands(ork_model *model, uint32_t domain, uint64_t bytes) {
    if (bytes > BLOB_MAX_DEVICE_ARENA_BYTES)
        return ork_fail(ORK_ERROR_NO_MEMORY,
                        "the model's commands take more than the 2 GiB that a buffer holds");
    struct device_buffer commands = {0};
    uint32_t lanes = model->mirrors ? NPU_MAX_CORES : 1;
    uint32_t place = model_device_domain(model->device, model->shared, domain / lanes, domain % lanes);
    ork_status status = model->device->ops->allocate(model->device, place, bytes, &commands);
    if (status != ORK_OK) return ork_fail(status, "the commands: %s", ork_error_message());
    model->prepared.domains[domain].commands = commands;
    memset(commands.cpu, 0, commands.size);
    put_commands(model, domain);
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

static bool reads_what_it_writes(const struct blob *blob, size_t step) {
    const struct blob_footprint *footprint = &blob->footprints[step];
    const struct blob_use *uses = blob->uses + footprint->first_use;
    for (size_t i = 1; i < footprint->use_count; i++)
        if (uses[i].arena == uses[i - 1].arena && uses[i].written != uses[i - 1].written) return true;
    return false;
}

/* All but the lanes and the buffers. With mirrors, `domain` is a mirror_space. */
static struct device_submit begin_submit(ork_model *model, size_t step, uint32_t domain) {
    return (struct device_submit){.commands = &model->prepared.domains[domain].commands,
                                  .pingpong = model->blob->steps[step].flags & STEP_PINGPONG,
                                  .repeatable = !reads_what_it_writes(model->blob, step),
                                  .core_mask = model->core_mask,
                                  .isa = model->blob->isa};
}

/* Give it a step's tasks in order, with one `load`, in which it remembers the task that loaded the table. */
static struct device_lane lane_for_stepping(ork_model *model, uint32_t index, uint32_t *load) {
    const struct device_task *tasks = model->prepared.tasks;
    const struct npu_task_traits *traits = &model->blob->traits[index];
    if (traits->loads_table) *load = index;
    if (!traits->looks_up) return (struct device_lane){&tasks[index], 1};
    struct device_task *pair = &model->prepared.pairs[2 * (size_t)index];
    pair[0] = tasks[*load];
    pair[1] = tasks[index];
    pair[1].may_start_job = false;
    return (struct device_lane){pair, 2};
}

static void prepare_step(ork_model *model, size_t index, struct free_entries *next) {
    const struct blob_step *step = &model->blob->steps[index];
    const struct blob_footprint *footprint = &model->blob->footprints[index];
    struct prepared_step *prepared = &model->prepared.steps[index];
    prepared->cleans = next->sync;
    prepared->clean_count = list_syncs(model, footprint, ARENA_TO_NPU, next->sync);
    next->sync += prepared->clean_count;
    prepared->invalidates = next->sync;
    prepared->invalidate_count = list_syncs(model, footprint, ARENA_FROM_NPU, next->sync);
    next->sync += prepared->invalidate_count;

    struct device_submit submit = begin_submit(model, index, step->domain);
    submit.read = next->buffer;
    submit.read_count = list_buffers(model, footprint, false, next->buffer);
    next->buffer += submit.read_count;
    submit.written = next->buffer;
    submit.written_count = list_buffers(model, footprint, true, next->buffer);
    next->buffer += submit.written_count;

    const struct device_task *task = model->prepared.tasks + step->first_task;
    prepared->submits = next->submit;
    if (model->shared->stepping) {
        uint32_t load = 0;
        submit.lane_count = 1;
        for (uint32_t i = 0; i < blob_step_tasks(step); i++) {
            submit.lanes[0] = lane_for_stepping(model, step->first_task + i, &load);
            *next->submit++ = submit;
        }
    } else {
        for (int lane = 0; lane < NPU_MAX_CORES && step->lane_tasks[lane]; lane++) {
            submit.lanes[submit.lane_count++] = (struct device_lane){task, step->lane_tasks[lane]};
            task += step->lane_tasks[lane];
        }
        *next->submit++ = submit;
    }
    prepared->submit_count = next->submit - prepared->submits;
}

/* Each part of a lane that grows with the position has buffers of its own. */
static void list_parts_buffers(ork_model *model, uint32_t first, uint32_t end, struct free_entries *next) {
    struct device_task *tasks = model->prepared.tasks;
    while (first < end) {
        uint32_t count = 1;
        while (first + count < end && !tasks[first + count].may_be_skipped) count++;
        struct device_reach *reach = &model->prepared.reaches[first];
        *reach = mirrors_list_buffers(model, first, count, &next->buffer);
        while (count--) tasks[first++].reach = reach;
    }
}

static void prepare_mirrored_lane(ork_model *model, size_t index, uint32_t lane, struct free_entries *next) {
    const struct blob_step *step = &model->blob->steps[index];
    uint32_t first = step->first_task;
    for (uint32_t earlier = 0; earlier < lane; earlier++) first += step->lane_tasks[earlier];
    uint32_t count = step->lane_tasks[lane];

    list_parts_buffers(model, first, first + count, next);
    struct device_reach reach = mirrors_list_buffers(model, first, count, &next->buffer);
    struct device_submit *submit = next->submit++;
    *submit = begin_submit(model, index, mirror_space(step->domain, lane));
    submit->lanes[submit->lane_count++] = (struct device_lane){model->prepared.tasks + first, count};
    submit->read = reach.read;
    submit->read_count = reach.read_count;
    submit->written = reach.written;
    submit->written_count = reach.written_count;
    model->prepared.steps[index].lane_submits[lane] = submit;
}

static ork_status prepare_domain(ork_model *model, uint32_t domain, struct free_entries *next) {
    ork_device *device = model->device;
    struct prepared_domain *prepared = &model->prepared.domains[domain];
    uint64_t command_bytes = put_commands(model, domain);
    if (command_bytes == 0) return ORK_OK;
    TRY(make_commands(model, domain, command_bytes));

    prepared->submits = next->submit;
    uint32_t lane = model->mirrors ? domain % NPU_MAX_CORES : 0;
    for (size_t i = 0; i < model->blob->step_count; i++) {
        if (!has_lane_in(model, &model->blob->steps[i], lane, domain)) continue;
        if (model->mirrors)
            prepare_mirrored_lane(model, i, lane, next);
        else
            prepare_step(model, i, next);
    }
    prepared->submit_count = next->submit - prepared->submits;
    TRY(device->ops->prepare(device, prepared->submits, prepared->submit_count));
    prepared->on_device = true;
    return device->ops->to_device(device, &prepared->commands, 0, prepared->commands.size);
}

ork_status prepare_steps(ork_model *model) {
    const struct blob *blob = model->blob;
    struct prepared_steps *prepared = &model->prepared;
    if (blob->task_count == 0) return ORK_OK;
    prepared->steps = calloc(blob->step_count, sizeof *prepared->steps);
    uint32_t domains_for_each = model->mirrors ? NPU_MAX_CORES : 1;
    prepared->submits =
        calloc(model->shared->stepping ? blob->task_count : domains_for_each * blob->step_count,
               sizeof *prepared->submits);
    prepared->tasks = calloc(blob->task_count, sizeof *prepared->tasks);
    prepared->pairs = calloc(model->shared->stepping ? 2 * blob->task_count : 1, sizeof *prepared->pairs);
    prepared->reaches = calloc(model->mirrors ? blob->task_count : 1, sizeof *prepared->reaches);
    size_t listed = model->mirrors ? 2 * (size_t)model->shared->mirror_plan->address_count : blob->use_count;
    prepared->buffer_lists = calloc(listed, sizeof *prepared->buffer_lists);
    prepared->syncs = calloc(blob->use_count, sizeof *prepared->syncs);
    if (!prepared->steps || !prepared->submits || !prepared->tasks || !prepared->pairs ||
        !prepared->reaches || !prepared->buffer_lists || !prepared->syncs)
        return MODEL_NO_MEMORY();
    struct free_entries next = {prepared->submits, prepared->buffer_lists, prepared->syncs};
    uint32_t domain_count = domains_for_each * blob_domain_count(blob);
    for (uint32_t domain = 0; domain < domain_count; domain++) TRY(prepare_domain(model, domain, &next));
    return ORK_OK;
}

void free_prepared_steps(ork_model *model) {
    struct prepared_steps *prepared = &model->prepared;
    ork_device *device = model->device;
    for (int domain = 0; domain < DEVICE_MAX_SPACES; domain++) {
        struct prepared_domain *share = &prepared->domains[domain];
        if (share->on_device) device->ops->forget(device, share->submits, share->submit_count);
        if (share->commands.cpu) device->ops->release(device, &share->commands);
    }
    free(prepared->steps);
    free(prepared->submits);
    free(prepared->tasks);
    free(prepared->pairs);
    free(prepared->reaches);
    free(prepared->buffer_lists);
    free(prepared->syncs);
}
