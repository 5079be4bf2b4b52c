/* ork-trace diff. */
#include "lab/trace/chip.h"
#include "lab/trace/commands.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct diff_place {
    const struct npu_register_map *map;
    size_t job, task;
    size_t *differences;
};

static void start_difference(const struct diff_place *place) {
    printf("job %zu, task %zu: ", place->job, place->task);
    ++*place->differences;
}

static void diff_register(const struct diff_place *place, const uint32_t *a, const uint32_t *b, int reg) {
    const struct npu_register_map *map = place->map;
    uint32_t unnamed = a[reg] ^ b[reg];
    for (int field = 0; field < map->field_count; field++) {
        uint32_t mask = npu_field_mask(map->fields[field]);
        if (map->fields[field].reg != reg || !((a[reg] ^ b[reg]) & mask)) continue;
        unnamed &= ~mask;
        char left[NPU_FIELD_TEXT_SIZE];
        char right[NPU_FIELD_TEXT_SIZE];
        start_difference(place);
        printf("%s.%s: %s -> %s\n", map->block_name(reg), map->field_name(field),
               npu_field_text(map, a, field, left), npu_field_text(map, b, field, right));
    }
    if (!unnamed) return;
    start_difference(place);
    printf("%s.%s, unnamed bits: 0x%" PRIx32 " -> 0x%" PRIx32 "\n", map->block_name(reg),
           map->register_name(reg), a[reg] & unnamed, b[reg] & unnamed);
}

static void diff_words(const struct diff_place *place, const char *what, uint32_t a, uint32_t b) {
    if (a == b) return;
    start_difference(place);
    printf("words %s: %" PRIu32 " -> %" PRIu32 "\n", what, a, b);
}

/* Links differ with addresses and lengths, so only what one fails to fetch is compared. */
static uint32_t words_missed(const struct trace_job *job, size_t index, const struct trace_task_view *task) {
    if (!job->chained || index + 1 == job->task_count) return 0;
    const struct trace_task *next = &job->tasks[index + 1];
    uint32_t fetched = task->next_address == next->address ? task->next_words : 0;
    return fetched < next->word_count ? next->word_count - fetched : 0;
}

static void diff_task(const struct diff_place *place, const struct trace_task_view *a,
                      const struct trace_task_view *b) {
    diff_words(place, "that name no register", a->stray_words, b->stray_words);
    if (a->enable != b->enable) {
        start_difference(place);
        printf("enable mask: 0x%" PRIx32 " -> 0x%" PRIx32 "\n", a->enable, b->enable);
    }
    if (a->table_writes != b->table_writes || a->table_hash != b->table_hash) {
        start_difference(place);
        printf("the table's entries differ: %" PRIu32 " -> %" PRIu32 " are loaded\n", a->table_writes,
               b->table_writes);
    }
    if (a->ending && strcmp(a->ending, b->ending) != 0) {
        start_difference(place);
        printf("ending: %s -> %s\n", a->ending, b->ending);
    }
    const struct npu_register_map *map = place->map;
    for (int reg = 0; reg < map->register_count; reg++) {
        if (a->values[reg] == b->values[reg] || npu_register_is_address(map, reg) || reg == map->table_data)
            continue;
        if (map->is_enabled(a->enable & b->enable, reg)) diff_register(place, a->values, b->values, reg);
    }
}

/* Returns how many differences it printed. Each job's first task has the index given. */
static size_t diff_tasks(const struct trace_chip *chip, size_t job, const struct trace_job *jobs[2],
                         void *const tasks[2], const size_t first[2]) {
    size_t differences = 0;
    for (size_t task = 0; task < jobs[0]->task_count && task < jobs[1]->task_count; task++) {
        struct trace_task_view left = chip->view(tasks[0], first[0] + task);
        struct trace_task_view right = chip->view(tasks[1], first[1] + task);
        struct diff_place place = {chip->registers, job, task, &differences};
        diff_task(&place, &left, &right);
        diff_words(&place, "of the next task that the link misses", words_missed(jobs[0], task, &left),
                   words_missed(jobs[1], task, &right));
    }
    return differences;
}

static size_t diff_count(const char *what, size_t job, size_t a, size_t b) {
    if (a == b) return 0;
    printf("job %zu: %s: %zu -> %zu\n", job, what, a, b);
    return 1;
}

static size_t diff_job(size_t job, const struct trace_job *a, const struct trace_job *b) {
    size_t differences = diff_count("core", job, a->core, b->core);
    differences += diff_count("ping-pong", job, a->pingpong, b->pingpong);
    differences += diff_count("tasks", job, a->task_count, b->task_count);
    if (a->task_count > 1 && b->task_count > 1)
        differences += diff_count("chained", job, a->chained, b->chained);
    return differences;
}

bool diff_traces(const struct trace *a, const struct trace *b, size_t *differences) {
    const struct trace_chip *chip = a->chip;
    if (b->chip != chip) {
        printf("chip: %s -> %s\n", chip->name, b->chip->name);
        *differences = 1;
        return true;
    }
    void *tasks[2];
    tasks[0] = chip->decode(a, NULL);
    tasks[1] = chip->decode(b, NULL);
    bool decoded = tasks[0] && tasks[1];
    *differences = a->job_count != b->job_count;
    if (*differences) printf("jobs: %zu -> %zu\n", a->job_count, b->job_count);
    size_t first[2] = {0, 0};
    for (size_t job = 0; decoded && job < a->job_count && job < b->job_count; job++) {
        const struct trace_job *jobs[2] = {&a->jobs[job], &b->jobs[job]};
        *differences += diff_job(job, jobs[0], jobs[1]);
        *differences += diff_tasks(chip, job, jobs, tasks, first);
        first[0] += jobs[0]->task_count;
        first[1] += jobs[1]->task_count;
    }
    free(tasks[0]);
    free(tasks[1]);
    return decoded;
}
