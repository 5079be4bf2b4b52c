/* run_models: compiles and runs many models in one process, through the public interfaces. Each line of the
 * input is a job, with tabs between its fields:
 *
 *     MODEL  INPUTS  RESULT  SETTING...
 *
 * A setting is a letter and NAME=VALUE: D for a define, S for a shape, and V for the value of a dim. T and a
 * name gives the target. A lone E has the model printed as a source, and that compiled. INPUTS has, for each
 * input, a line with its size in bytes and its name, and then those bytes. RESULT gets a line "ran", and for
 * each output a line with its name, a line with its type, bytes and sizes, and then its bytes. Or it gets a
 * line "refused" or "failed", and the message. */
#include <ork/compiler.h>
#include <ork/sim.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SETTINGS = 8, LONGEST_LINE = 4096 };

struct settings {
    const char *items[MOST_SETTINGS];
    size_t count;
};

struct job {
    const char *model, *target;
    FILE *inputs, *result;
    struct settings defines, shapes, dims;
    bool emits_source;
};

static bool set_inputs(ork_model *model, const struct job *job) {
    for (size_t i = 0; i < job->dims.count; i++) {
        char *equals = strchr(job->dims.items[i], '=');
        *equals = '\0';
        if (ork_set_dim(model, job->dims.items[i], strtoll(equals + 1, NULL, 10))) return false;
    }
    char line[LONGEST_LINE];
    bool good = true;
    while (good && fgets(line, sizeof line, job->inputs)) {
        char *name;
        size_t size = strtoull(line, &name, 10);
        name[strcspn(name, "\n")] = '\0';
        void *bytes = malloc(size);
        good = bytes && fread(bytes, 1, size, job->inputs) == size &&
               !ork_set_input(model, name + 1, bytes, size);
        free(bytes);
    }
    return good;
}

static bool write_outputs(const ork_model *model, FILE *result) {
    size_t count;
    if (ork_output_count(model, &count)) return false;
    fputs("ran\n", result);
    for (size_t i = 0; i < count; i++) {
        ork_tensor_info info = {.size = sizeof info};
        const void *bytes;
        if (ork_output_at(model, i, &info) || ork_output_in_place(model, info.name, &bytes, info.bytes))
            return false;
        fprintf(result, "%s\n%d %zu", info.name, (int)info.type, info.bytes);
        for (int axis = 0; axis < info.rank; axis++) fprintf(result, " %lld", (long long)info.shape[axis]);
        fputc('\n', result);
        fwrite(bytes, 1, info.bytes, result);
    }
    return true;
}

static void append(void *stream, const char *bytes, size_t count) {
    fwrite(bytes, 1, count, stream);
}

/* Replaces the compiler by one that has read its source. */
static bool read_emitted_source(ork_compiler **compiler, const char *target) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (!stream) return false;
    bool good = !ork_compiler_write_text(*compiler, ORK_TEXT_SOURCE, append, stream);
    good = fclose(stream) == 0 && good;
    if (good) {
        ork_compiler_free(*compiler);
        ork_compiler_options options = {.size = sizeof options, .target = target};
        good = !ork_compiler_create(&options, compiler) &&
               !ork_compiler_read_text(*compiler, "emitted.ork", text, size);
    }
    free(text);
    return good;
}

static void run_job(ork_device *device, const struct job *job) {
    ork_compiler_options options = {.size = sizeof options,
                                    .target = job->target,
                                    .defines = job->defines.items,
                                    .define_count = job->defines.count,
                                    .shapes = job->shapes.items,
                                    .shape_count = job->shapes.count};
    ork_compiler *compiler;
    ork_model *model = NULL;
    const void *blob;
    size_t size;
    if (ork_compiler_create(&options, &compiler) || ork_compiler_read_file(compiler, job->model))
        fprintf(job->result, "refused\n%s", ork_compiler_message(compiler));
    else if ((job->emits_source && !read_emitted_source(&compiler, job->target)) ||
             ork_compiler_compile(compiler, &blob, &size))
        fprintf(job->result, "failed\n%s", ork_compiler_message(compiler));
    else if (ork_model_load(device, blob, size, &model) || !set_inputs(model, job) || ork_run(model) ||
             !write_outputs(model, job->result))
        fprintf(job->result, "failed\n%s", ork_error_message());
    ork_model_free(model);
    ork_compiler_free(compiler);
}

static bool take_line(ork_device *device, char *line) {
    struct job job = {.model = strsep(&line, "\t")};
    const char *inputs = strsep(&line, "\t");
    const char *result = strsep(&line, "\t");
    while (line) {
        const char *setting = strsep(&line, "\t");
        if (*setting == 'E') {
            job.emits_source = true;
            continue;
        }
        if (*setting == 'T') {
            job.target = setting + 1;
            continue;
        }
        struct settings *list = *setting == 'D' ? &job.defines : *setting == 'S' ? &job.shapes : &job.dims;
        if (list->count == MOST_SETTINGS) return false;
        list->items[list->count++] = setting + 1;
    }
    if (!inputs || !result) return false;
    job.inputs = fopen(inputs, "rb");
    job.result = fopen(result, "wb");
    bool is_open = job.inputs && job.result;
    if (is_open) run_job(device, &job);
    if (job.inputs) fclose(job.inputs);
    return job.result && fclose(job.result) == 0 && is_open;
}

int main(void) {
    ork_device *device;
    if (ork_sim_open(&device)) return 1;
    char line[LONGEST_LINE];
    bool good = true;
    while (good && fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = '\0';
        good = take_line(device, line);
    }
    ork_device_close(device);
    return !good;
}
