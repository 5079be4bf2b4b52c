/* ork-run: runs a blob on .npy files. */
#include "base/spelling.h"
#include "runtime/load.h"
#include "runtime/model.h"
#include "tools/support/device_choice.h"
#include "tools/support/output_file.h"
#include "tools/support/process.h"
#include "tools/support/run_report.h"
#include "tools/support/tensor_io.h"

#include <getopt.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_USAGE = 2, KEEP_GOING = -1, MAX_REPEAT = 1000000, LISTED_OUTPUTS = 16 };

static const char usage[] =
    "usage: ork-run BLOB [OPTION]...\n"
    "Runs a blob made by orkc. With no --output it prints a summary of each output.\n"
    "\n"
    "  --device auto|rknpu|rocket|sim  auto, the default, takes the NPU, or the simulator if there is none\n"
    "  --input NAME=FILE.npy           its shape sets the dims; an input left out gets seeded values\n"
    "  --output NAME=FILE.npy          bf16 is written as float32, and i4 as int8\n"
    "  --record DIR                    write a trace of each submit, as DIR/0000 and on\n"
    "  --step                          submit one task at a time, and name each first\n"
    "  --stats                         print the counters and times\n"
    "  --repeat N                      run N times; state carries over, and the outputs are the last run's\n"
    "  --help, --version\n"
    "\n"
    "Exit status: 0 done, 1 bad input or a failed run, 2 bad usage.\n";

struct output {
    struct named_file named; /* The path is NULL for a summary. */
    ork_tensor_info info;
    struct output_file file;
};

struct command {
    struct pool pool;
    struct diag diag;
    const char *blob, *device_name;
    VEC(struct named_file) inputs;
    VEC(struct output) outputs;
    void *destinations; /* A search tree of the outputs' identities. */
    struct load_options load;
    bool stats;
    long repeat;
    ork_device *device;
    ork_model *model;
};

#define BAD_USAGE(command, ...)                                                                             \
    (diag_error(&(command)->diag, NO_SPAN, __VA_ARGS__), diag_hint(&(command)->diag, "see ork-run --help"), \
     EXIT_USAGE)

static int compare_texts(const void *left, const void *right) {
    return strcmp(left, right);
}

static int take_file(struct command *command, const char *option, const char *argument) {
    struct named_file named;
    if (!named_file_parse(&command->pool, argument, &named))
        return BAD_USAGE(command, "--%s takes NAME=FILE.npy, not '%s'", option, argument);
    if (strcmp(option, "input") == 0) {
        VEC_PUSH(&command->pool, &command->inputs, named);
        return KEEP_GOING;
    }
    const char *identity = output_identity(&command->pool, named.path);
    const char *const *known = identity ? tsearch(identity, &command->destinations, compare_texts) : NULL;
    if (known && *known != identity) return BAD_USAGE(command, "two outputs would go to '%s'", named.path);
    VEC_PUSH(&command->pool, &command->outputs, {.named = named});
    return KEEP_GOING;
}

static int take_option(struct command *command, int option, const char *argument) {
    char *end;
    switch (option) {
    case 'd':
        command->device_name = argument;
        if (!device_choice_is_valid(argument))
            return BAD_USAGE(command, "--device takes auto, rknpu, rocket or sim, not '%s'", argument);
        return KEEP_GOING;
    case 'i': return take_file(command, "input", argument);
    case 'o': return take_file(command, "output", argument);
    case 'r':
        command->load.record = argument;
        return *argument ? KEEP_GOING : BAD_USAGE(command, "--record takes a directory");
    case 's': command->load.step = true; return KEEP_GOING;
    case 'S': command->stats = true; return KEEP_GOING;
    case 'n':
        command->repeat = strtol(argument, &end, 10);
        if (*end || command->repeat < 1 || command->repeat > MAX_REPEAT)
            return BAD_USAGE(command, "--repeat takes a number from 1 to %d, not '%s'", MAX_REPEAT, argument);
        return KEEP_GOING;
    case 'h': fputs(usage, stdout); return EXIT_SUCCESS;
    case 'V': printf("ork-run %s\n", ork_version()); return EXIT_SUCCESS;
    default:
        if (command->blob)
            return BAD_USAGE(command, "give one blob, not both '%s' and '%s'", command->blob, argument);
        command->blob = argument;
        return KEEP_GOING;
    }
}

static int parse_arguments(struct command *command, int argc, char **argv) {
    enum { OPERAND = 1 };
    static const struct option options[] = {
        {"device", required_argument, NULL, 'd'}, {"input", required_argument, NULL, 'i'},
        {"output", required_argument, NULL, 'o'}, {"record", required_argument, NULL, 'r'},
        {"repeat", required_argument, NULL, 'n'}, {"step", no_argument, NULL, 's'},
        {"stats", no_argument, NULL, 'S'},        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},      {0}};
    int status = KEEP_GOING;
    for (int at = 1, option;
         status == KEEP_GOING && (option = getopt_long(argc, argv, "-:h", options, NULL)) >= 0; at = optind) {
        if (option == ':') return BAD_USAGE(command, "%s needs a value", argv[at]);
        if (option == '?') return BAD_USAGE(command, "unknown option '%s'", argv[at]);
        status = take_option(command, option, optarg);
    }
    while (status == KEEP_GOING && optind < argc) status = take_option(command, OPERAND, argv[optind++]);
    return status == KEEP_GOING && !command->blob ? BAD_USAGE(command, "no blob was given") : status;
}

static bool succeeded(struct command *command, ork_status status) {
    return status == ORK_OK || DIAG_FAIL(&command->diag, NO_SPAN, "%s", ork_error_message());
}

static bool find_output(struct command *command, const ork_tensor_info *infos, size_t count,
                        struct output *output) {
    size_t index = model_tensor_index(command->model, TENSOR_OUTPUT, output->named.name);
    if (index != SIZE_MAX) {
        output->info = infos[index];
        return true;
    }
    const char **names = POOL_ARRAY(&command->pool, const char *, count), *list = "";
    for (size_t i = 0; i < count; i++) names[i] = infos[i].name;
    for (size_t i = 0; i < count && i < LISTED_OUTPUTS; i++)
        list = pool_printf(&command->pool, "%s%s%s", list, i ? ", " : "", names[i]);
    diag_error(&command->diag, NO_SPAN, "the model has no output '%s'", output->named.name);
    const char *nearest = nearest_name(output->named.name, names, count);
    diag_hint(&command->diag, nearest ? "did you mean '%s'?" : "its outputs: %s", nearest ? nearest : list);
    return false;
}

/* Before the run, so that a wrong name or path costs no time. */
static bool open_outputs(struct command *command) {
    size_t count = 0;
    if (!succeeded(command, ork_output_count(command->model, &count))) return false;
    ork_tensor_info *infos = POOL_ARRAY(&command->pool, ork_tensor_info, count);
    bool summary = command->outputs.count == 0;
    for (size_t i = 0; i < count; i++) {
        infos[i].size = sizeof infos[i];
        if (!succeeded(command, ork_output_at(command->model, i, &infos[i]))) return false;
        if (summary) VEC_PUSH(&command->pool, &command->outputs, {.info = infos[i]});
    }
    for (size_t i = 0; !summary && i < command->outputs.count; i++) {
        struct output *output = &command->outputs.items[i];
        if (output_would_replace(output->named.path, command->blob))
            return DIAG_FAIL(&command->diag, NO_SPAN, "writing '%s' would replace the blob",
                             output->named.path);
        if (!find_output(command, infos, count, output) ||
            !output_open(&output->file, output->named.path, &command->diag))
            return false;
    }
    return true;
}

static bool write_outputs(struct command *command) {
    for (size_t i = 0; i < command->outputs.count; i++) {
        struct output *output = &command->outputs.items[i];
        void *bytes = pool_array(&command->pool, output->info.bytes, 1);
        if (!succeeded(command, ork_get_output(command->model, output->info.name, bytes, output->info.bytes)))
            return false;
        warn_of_non_finite(&command->diag, &command->pool, &output->info, bytes);
        if (!output->named.path) {
            report_output(stdout, &output->info, bytes);
            continue;
        }
        npy_write(output->file.stream, &output->info, bytes);
        /* A full disk then fails the command before any old file is replaced. */
        if (fflush(output->file.stream) != 0 || ferror(output->file.stream))
            return output_commit(&output->file, &command->diag);
    }
    for (size_t i = 0; i < command->outputs.count; i++) {
        struct output *output = &command->outputs.items[i];
        if (output->named.path && !output_commit(&output->file, &command->diag)) return false;
    }
    return true;
}

static bool run(struct command *command) {
    struct input_request inputs = {.files = command->inputs.items, .file_count = command->inputs.count};
    if (!succeeded(command, device_choice_open(command->device_name, &command->device)) ||
        !succeeded(command,
                   model_load_file(command->device, command->blob, command->load, &command->model)) ||
        !inputs_set(command->model, &inputs, &command->pool, &command->diag, NULL) || !open_outputs(command))
        return false;
    ork_run_stats *runs = POOL_ARRAY(&command->pool, ork_run_stats, command->repeat);
    for (long i = 0; i < command->repeat; i++) {
        runs[i].size = sizeof runs[i];
        process_begin_jobs(command->device);
        ork_status status = ork_run(command->model);
        process_end_jobs();
        if (!succeeded(command, status) || !succeeded(command, ork_get_stats(command->model, &runs[i])))
            return false;
    }
    const char *device = NULL;
    if (!write_outputs(command) || !succeeded(command, ork_device_name(command->device, &device)))
        return false;
    if (command->stats) report_stats(stdout, device, runs, command->repeat);
    return true;
}

static int run_command(int argc, char **argv) {
    struct command command = {.diag = {.stream = stderr, .colour = isatty(STDERR_FILENO)},
                              .device_name = "auto",
                              .load = load_options_from_environment(),
                              .repeat = 1};
    int status = parse_arguments(&command, argc, argv);
    if (status == KEEP_GOING) status = run(&command) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (!output_finish_stdout(&command.diag) && status == EXIT_SUCCESS) status = EXIT_FAILURE;
    for (size_t i = 0; i < command.outputs.count; i++) output_discard(&command.outputs.items[i].file);
    ork_model_free(command.model);
    ork_device_close(command.device);
    search_tree_free(command.destinations);
    pool_free(&command.pool);
    return status;
}

int main(int argc, char **argv) {
    return process_run(run_command, argc, argv);
}
