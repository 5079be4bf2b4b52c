/* ork-trace: replays, lists, checks and compares traces. */
#include "base/output_file.h"
#include "base/process.h"
#include "lab/device_choice.h"
#include "lab/trace/commands.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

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
    return EXIT_USAGE;
}

static int exit_status(bool succeeded) {
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int dispatch(struct pool *pool, const char *command, const char *device, char **folders, int count) {
    bool replays = strcmp(command, "replay") == 0;
    bool dumps = strcmp(command, "dump") == 0;
    bool checks = strcmp(command, "check") == 0;
    bool diffs = strcmp(command, "diff") == 0;
    if (!replays && !dumps && !checks && !diffs)
        return bad_usage("the commands are replay, dump, check and diff, not ", command);
    if (device && !replays) return bad_usage("--device goes only with replay", "");
    if (device && !device_choice_is_valid(device))
        return bad_usage("--device takes " DEVICE_CHOICES ", not ", device);
    if (!count) return bad_usage("give a trace's folder", "");
    if (diffs && count != 2) return bad_usage("diff takes two traces", "");
    if (diffs) return exit_status(command_diff(folders[0], folders[1]));
    folder_list traces = {0};
    for (int i = 0; i < count; i++) add_traces(pool, folders[i], &traces);
    if (dumps) return exit_status(command_dump(traces.items, (int)traces.count));
    if (checks) return exit_status(command_check(traces.items, (int)traces.count));
    return exit_status(command_replay(traces.items, (int)traces.count, device ? device : "sim"));
}

static int run(struct pool *pool, int argc, char **argv) {
    static const struct option options[] = {{"device", required_argument, NULL, 'd'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'v'},
                                            {0}};
    const char *device = NULL;
    for (;;) {
        int option = getopt_long(argc, argv, ":h", options, NULL);
        if (option < 0) break;
        switch (option) {
        case 'd': device = optarg; break;
        case 'h': fputs(usage, stdout); return EXIT_SUCCESS;
        case 'v': puts("ork-trace " ORK_VERSION); return EXIT_SUCCESS;
        case ':': return bad_usage("a value must follow ", argv[optind - 1]);
        default: return bad_usage("unknown option ", argv[optind - 1]);
        }
    }
    if (optind == argc) return bad_usage("give a command: replay, dump, check or diff", "");
    return dispatch(pool, argv[optind], device, argv + optind + 1, argc - optind - 1);
}

static int run_command(int argc, char **argv) {
    struct pool pool = {0};
    int status = run(&pool, argc, argv);
    pool_free(&pool);
    return output_finish_stdout(&(struct diag){.stream = stderr}) ? status : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    return process_run(run_command, argc, argv);
}
