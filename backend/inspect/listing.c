#include "backend/inspect/listing.h"

#include "backend/chips.h"

#include <inttypes.h>

/* A blob may come from anywhere, so no control character of it reaches the terminal. */
static const char *print_line(FILE *stream, const char *text) {
    for (; *text && *text != '\n'; text++)
        fputc((unsigned char)*text < ' ' || *text == 0x7f ? '?' : *text, stream);
    return *text ? text + 1 : NULL;
}

void print_blob_text(FILE *stream, const struct blob *blob, uint32_t string) {
    for (const char *rest = print_line(stream, blob_string(blob, string)); rest;
         rest = print_line(stream, rest))
        fputs("\\n", stream);
}

static void print_dim_name(FILE *stream, const struct blob *blob, size_t dim) {
    int source = blob_dim_source(blob->dims[dim]);
    if (source < 0) {
        print_blob_text(stream, blob, blob->dims[dim].name);
        return;
    }
    if (blob_dim_is_sum(blob->dims[dim])) {
        fputc('(', stream);
        print_dim_name(stream, blob, (size_t)source);
        fprintf(stream, " + %u)", blob->dims[dim].bound - blob->dims[source].bound);
        return;
    }
    bool is_rest = blob_dim_is_rest(blob->dims[dim]);
    fputs(is_rest ? "rest(" : "min(", stream);
    print_dim_name(stream, blob, (size_t)source);
    if (!is_rest) fprintf(stream, ", %u", blob->dims[dim].bound);
    fputc(')', stream);
}

void print_blob_size(FILE *stream, const struct blob *blob, struct blob_size size) {
    bool bare = size.factor == 1 && !size_is_constant(size);
    if (!bare) fprintf(stream, "%u", size.factor);
    for (size_t dim = 0; dim < blob->dim_count && size.factor; dim++) {
        for (int i = 0; i < size.power[dim]; i++, bare = false) {
            if (!bare) fputc('*', stream);
            print_dim_name(stream, blob, dim);
        }
    }
}

static void print_tensor(FILE *stream, const struct blob *blob, const struct blob_tensor *tensor) {
    fputs(tensor->role == TENSOR_INPUT ? "input " : "output ", stream);
    print_blob_text(stream, blob, tensor->name);
    fprintf(stream, " : %s[", type_name(tensor->type));
    for (uint32_t axis = 0; axis < tensor->rank; axis++) {
        if (axis) fputs(", ", stream);
        print_blob_size(stream, blob, tensor->shape[axis]);
    }
    fputs("] at ", stream);
    print_blob_text(stream, blob, blob->arenas[tensor->arena].name);
    fprintf(stream, "+0x%" PRIx64, tensor->offset);
    if (tensor->scale != 0) fprintf(stream, ", scale %g", tensor->scale);
    fputc('\n', stream);
}

static void print_arenas(FILE *stream, const struct blob *blob) {
    bool has_domains = blob_domain_count(blob) > 1;
    for (const struct blob_arena *arena = blob->arenas; arena < blob->arenas + blob->arena_count; arena++) {
        fputs("arena ", stream);
        print_blob_text(stream, blob, arena->name);
        fprintf(stream, ": %" PRIu64 " bytes, ", arena->size);
        if (!arena_is_on_device(arena->kind))
            fputs("host only\n", stream);
        else if (has_domains)
            fprintf(stream, "in address domain %u\n", arena->domain);
        else
            fputs("in the NPU's window\n", stream);
    }
}

static void print_heading(FILE *stream, const struct blob *blob) {
    fprintf(stream, "blob format %u for ", blob->header.version);
    print_line(stream, blob->header.target);
    fprintf(stream, ": %zu schedules, %zu steps, %zu tasks\n", blob->schedule_count, blob->step_count,
            blob->task_count);
    for (size_t i = 0; i < blob->dim_count; i++) {
        fputs("dim ", stream);
        print_dim_name(stream, blob, i);
        fprintf(stream, " <= %u\n", blob->dims[i].bound);
    }
    for (size_t i = 0; i < blob->tensor_count; i++) print_tensor(stream, blob, &blob->tensors[i]);
    if (blob->vocabulary_bytes) fprintf(stream, "vocabulary: %zu bytes\n", blob->vocabulary_bytes);
    for (size_t i = 0; i < blob->meta_count; i++) {
        fputs("meta ", stream);
        print_blob_text(stream, blob, blob->meta[i].key);
        fputs(" = ", stream);
        print_blob_text(stream, blob, blob->meta[i].value);
        fputc('\n', stream);
    }
    print_arenas(stream, blob);
}

static void print_origin(FILE *stream, const struct blob *blob, struct blob_origin origin) {
    print_blob_text(stream, blob, origin.file);
    fprintf(stream, ":%u", origin.line);
}

struct task_symbols {
    const struct blob *blob;
    const struct blob_task *task;
    char text[64];
};

static const char *address_symbol(void *user, size_t word) {
    struct task_symbols *symbols = user;
    const struct blob *blob = symbols->blob;
    for (uint32_t i = 0; i < symbols->task->relocation_count; i++) {
        const struct blob_relocation *relocation = &blob->relocations[symbols->task->first_relocation + i];
        if (relocation->word != word) continue;
        const char *name = blob_string(blob, blob->arenas[relocation->arena].name);
        int length = (int)min_i64(32, (int64_t)strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_"));
        snprintf(symbols->text, sizeof symbols->text, "%.*s+0x%x", length, name,
                 npu_word_value(blob->words[symbols->task->first_word + word]));
        return symbols->text;
    }
    return NULL;
}

static void print_task(FILE *stream, const struct blob *blob, const struct blob_task *task, uint32_t number,
                       int lane) {
    fprintf(stream, "\n  task %u, lane %d: ", number, lane);
    print_origin(stream, blob, task->origin);
    fputc(' ', stream);
    print_blob_text(stream, blob, task->form);
    fputs("\n    ", stream);
    print_blob_text(stream, blob, task->note);
    fprintf(stream, "\n    enable 0x%x, %u words%s", task->enable, task->word_count,
            task->flags & TASK_MAY_START_JOB ? ", may start a job" : "");
    if (task->least_position) fprintf(stream, ", only from position %d on", task->least_position);
    fputc('\n', stream);
    struct task_symbols symbols = {.blob = blob, .task = task};
    const struct chip *chip = find_chip(blob->header.target);
    chip->print_words(stream, blob->words + task->first_word, task->word_count, "      ", address_symbol,
                      &symbols);
}

static void print_submit(FILE *stream, const struct blob *blob, const struct blob_step *step) {
    uint32_t number = 0;
    for (int lane = 0; lane < NPU_MAX_CORES; lane++)
        for (uint32_t i = 0; i < step->lane_tasks[lane]; i++, number++)
            print_task(stream, blob, &blob->tasks[step->first_task + number], number, lane);
}

static void print_step(FILE *stream, const struct blob *blob, size_t number) {
    const struct blob_step *step = &blob->steps[number];
    fprintf(stream, "\nstep %zu: %s, ", number, step->queue == STEP_ON_NPU ? "submit" : "host");
    print_origin(stream, blob, step->origin);
    if (step->queue == STEP_ON_NPU) {
        fprintf(stream, "; tasks by lane %u %u %u; ping-pong %s", step->lane_tasks[0], step->lane_tasks[1],
                step->lane_tasks[2], step->flags & STEP_PINGPONG ? "on" : "off");
        if (step->domain) fprintf(stream, "; in domain %u", step->domain);
        uint32_t overlapped = blob->footprints[number].overlapped;
        if (overlapped) fprintf(stream, "; overlaps the next %u", overlapped);
    }
    if (step->waits_for != BLOB_NONE) fprintf(stream, "; waits for step %u", step->waits_for);
    if (step->guard.arena != BLOB_NONE && (step->guard.low > 0 || step->guard.high < INT32_MAX))
        fprintf(stream, "; only at positions %d to %d", (int)max_i64(0, step->guard.low), step->guard.high);
    fputc('\n', stream);
    for (const char *rest = blob_string(blob, step->note); rest; fputc('\n', stream)) {
        fputs("  ", stream);
        rest = print_line(stream, rest);
    }
    if (step->queue == STEP_ON_NPU)
        print_submit(stream, blob, step);
    else
        print_host_call(stream, blob, step->host_call);
}

void print_listing(FILE *stream, const struct blob *blob, size_t only_step) {
    print_heading(stream, blob);
    for (size_t i = 0; i < blob->schedule_count; i++) {
        const struct blob_schedule *schedule = &blob->schedules[i];
        size_t first = schedule->first_step, end = first + schedule->step_count;
        if (only_step != ALL_STEPS && (only_step < first || only_step >= end)) continue;
        fprintf(stream, "\nschedule %zu", i);
        for (size_t dim = 0; dim < blob->dim_count; dim++) {
            fputs(dim ? ", " : " for ", stream);
            print_dim_name(stream, blob, dim);
            fprintf(stream, " <= %u", schedule->limit[dim]);
        }
        uint32_t needs = blob_schedule_needs(blob, schedule);
        if (needs & NPU_NEEDS_PPU) fputs("; needs the PPU", stream);
        if (needs & NPU_NEEDS_TABLE) fputs("; needs the table", stream);
        fputc('\n', stream);
        for (size_t step = first; step < end && !ferror(stream); step++)
            if (only_step == ALL_STEPS || step == only_step) print_step(stream, blob, step);
    }
}
