/* ork-trace: replays, lists, checks and compares traces. */
#include "lab/trace/commands.h"
#include "runtime/device.h"
#include "tools/support/device_choice.h"
#include "tools/support/output_file.h"
#include "tools/support/process.h"

#include <dirent.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DONE, FAILED, BAD_USAGE };

static const char usage[] =
    "usage: ork-trace replay [--device " DEVICE_CHOICES "] DIR...\n"
    "       ork-trace dump|check DIR...\n"
    "       ork-trace diff A B\n"
    "\n"
    "A trace is a folder with a trace.yaml, as ork-run --record writes them.\n"
    "A folder of traces stands for all of them, except in diff.\n"
    "  replay    run it, by default on the simulator; fails on a wrong value or a fault\n"
    "  dump      list its tasks, register by register\n"
    "  check     run it on the simulator; fails on a broken rule\n"
    "  diff      compare two traces by field, addresses aside; fails if they differ\n"
    "  --help, --version\n";

static int bad_usage(const char *problem, const char *word) {
    fprintf(stderr, "ork-trace: %s%s\nTry 'ork-trace --help'.\n", problem, word);
    return BAD_USAGE;
}

static bool load(const char *folder, struct trace *trace) {
    char message[TRACE_MESSAGE_SIZE];
    if (trace_load(folder, trace, message)) return true;
    fprintf(stderr, "ork-trace: %s: %s\n", folder, message);
    return false;
}

typedef VEC(char *) folder_list;

static bool is_trace(struct pool *pool, const char *folder) {
    return access(pool_printf(pool, "%s/trace.yaml", folder), F_OK) == 0;
}

/* Adds the traces in `folder`; with none, the folder itself, whose loading then says what is wrong. */
static void add_traces(struct pool *pool, char *folder, folder_list *list) {
    struct dirent **entries = NULL;
    size_t before = list->count;
    int count = is_trace(pool, folder) ? 0 : scandir(folder, &entries, NULL, versionsort);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        char *path = pool_printf(pool, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
        if (name[0] != '.' && is_trace(pool, path)) VEC_PUSH(pool, list, path);
        free(entries[i]);
    }
    free(entries);
    if (list->count == before) VEC_PUSH(pool, list, folder);
}

static int summarise(int passed, int count) {
    printf("%d passed, %d failed\n", passed, count - passed);
    return passed == count ? DONE : FAILED;
}

static int replay(char **folders, int count, const char *choice) {
    ork_device *device;
    if (device_choice_open(choice, &device) != ORK_OK) {
        fprintf(stderr, "ork-trace: %s\n", ork_error_message());
        return FAILED;
    }
    /* The simulator's device fails on any finding, so traces go to the bare machine instead. */
    bool simulated = strcmp(device->ops->name, "sim") == 0;
    int passed = 0;
    for (int i = 0; i < count; i++) passed += replay_folder(folders[i], simulated ? NULL : device);
    ork_device_close(device);
    return summarise(passed, count);
}

static int check(char **folders, int count) {
    int passed = 0;
    for (int i = 0; i < count; i++) passed += check_folder(folders[i]);
    return summarise(passed, count);
}

static int dump(char **folders, int count) {
    int status = DONE;
    for (int i = 0; i < count; i++) {
        struct trace trace;
        if (!load(folders[i], &trace)) {
            status = FAILED;
            continue;
        }
        printf("%s%s\n", i ? "\n" : "", folders[i]);
        dump_trace(&trace);
        trace_free(&trace);
    }
    return status;
}

static int diff(char **folders, int count) {
    if (count != 2) return bad_usage("diff takes two traces", "");
    struct trace a = {0}, b = {0};
    size_t differences = 0;
    bool loaded = load(folders[0], &a) && load(folders[1], &b),
         compared = loaded && diff_traces(&a, &b, &differences);
    if (compared) printf("%zu difference%s\n", differences, differences == 1 ? "" : "s");
    if (loaded && !compared) fputs("ork-trace: out of memory\n", stderr);
    trace_free(&a);
    trace_free(&b);
    return compared && !differences ? DONE : FAILED;
}

static int run(struct pool *pool, int argc, char **argv) {
    static const struct option options[] = {{"device", required_argument, NULL, 'd'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'v'},
                                            {0}};
    const char *device = NULL;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        switch (option) {
        case 'd': device = optarg; break;
        case 'h': fputs(usage, stdout); return DONE;
        case 'v': puts("ork-trace " ORK_VERSION); return DONE;
        case ':': return bad_usage("a value must follow ", argv[optind - 1]);
        default: return bad_usage("unknown option ", argv[optind - 1]);
        }
    }
    if (optind == argc) return bad_usage("give a command: replay, dump, check or diff", "");
    const char *command = argv[optind];
    char **folders = argv + optind + 1;
    int count = argc - optind - 1;
    bool replays = strcmp(command, "replay") == 0;
    int (*other)(char **, int) = NULL;
    if (strcmp(command, "dump") == 0) other = dump;
    if (strcmp(command, "check") == 0) other = check;
    if (strcmp(command, "diff") == 0) other = diff;
    if (!replays && !other) return bad_usage("the commands are replay, dump, check and diff, not ", command);
    if (device && !replays) return bad_usage("--device goes only with replay", "");
    if (device && !device_choice_is_valid(device))
        return bad_usage("--device takes " DEVICE_CHOICES ", not ", device);
    if (!count) return bad_usage("give a trace's folder", "");
    if (other == diff) return diff(folders, count);
    folder_list traces = {0};
    for (int i = 0; i < count; i++) add_traces(pool, folders[i], &traces);
    count = (int)traces.count;
    return replays ? replay(traces.items, count, device ? device : "sim") : other(traces.items, count);
}

static int run_command(int argc, char **argv) {
    struct pool pool = {0};
    int status = run(&pool, argc, argv);
    pool_free(&pool);
    return output_finish_stdout(&(struct diag){.stream = stderr}) ? status : FAILED;
}

int main(int argc, char **argv) {
    return process_run(run_command, argc, argv);
}
