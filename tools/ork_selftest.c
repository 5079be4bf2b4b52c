/* ork-selftest: every form on a device against the simulator, and one report to attach to a bug. */
#include "base/output_file.h"
#include "base/process.h"
#include "lab/device_choice.h"
#include "lab/selftest/command.h"

#include <getopt.h>
#include <stdlib.h>

static const char usage[] =
    "usage: ork-selftest [--device " DEVICE_CHOICES "] [--chip NAME] [--report FILE] [--traces DIR]\n"
    "                    [--only TEXT] [--list]\n"
    "\n"
    "Runs every form of task at its edge shapes, the safest first, and compares the results with the "
    "simulator's.\n"
    "Each case is named before it starts. A case can hang the NPU, so save your work first.\n"
    "  --device    where to run (auto)\n"
    "  --chip      rk3588 or rk3576, for the simulator and --list (rk3588); a board tells its own\n"
    "  --report    the report to attach to a bug (ork-selftest.txt)\n"
    "  --traces    where failing cases are saved (ork-selftest-traces)\n"
    "  --only      just the cases whose names hold TEXT, such as recorded, measure or matmul.i4\n"
    "  --list      name the cases, and run nothing\n"
    "  --help, --version\n";

static int bad_usage(const char *problem, const char *word) {
    fprintf(stderr, "ork-selftest: %s%s\nTry 'ork-selftest --help'.\n", problem, word);
    return EXIT_USAGE;
}

static int parse_arguments(int argc, char **argv, struct selftest *test, const char **device,
                           const char **report) {
    static const struct option options[] = {{"device", required_argument, NULL, 'd'},
                                            {"report", required_argument, NULL, 'r'},
                                            {"traces", required_argument, NULL, 't'},
                                            {"only", required_argument, NULL, 'o'},
                                            {"list", no_argument, NULL, 'l'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'v'},
                                            {"chip", required_argument, NULL, 'c'},
                                            {0}};
    for (;;) {
        int option = getopt_long(argc, argv, ":h", options, NULL);
        if (option < 0) break;
        switch (option) {
        case 'd': *device = optarg; break;
        case 'c': test->chip = optarg; break;
        case 'r': *report = optarg; break;
        case 't': test->trace_folder = optarg; break;
        case 'o': test->only = optarg; break;
        case 'l': test->lists = true; break;
        case 'h': fputs(usage, stdout); return EXIT_SUCCESS;
        case 'v': puts("ork-selftest " ORK_VERSION); return EXIT_SUCCESS;
        case ':': return bad_usage("a value must follow ", argv[optind - 1]);
        default: return bad_usage("unknown option ", argv[optind - 1]);
        }
    }
    if (optind < argc) return bad_usage("unexpected argument ", argv[optind]);
    if (!device_choice_is_valid(*device))
        return bad_usage("--device takes " DEVICE_CHOICES ", not ", *device);
    if (!selftest_find_chip(test->chip)) return bad_usage("--chip takes rk3588 or rk3576, not ", test->chip);
    return KEEP_GOING;
}

static int run(int argc, char **argv) {
    struct selftest test = {.trace_folder = "ork-selftest-traces"};
    const char *device = "auto";
    const char *report = "ork-selftest.txt";
    int status = parse_arguments(argc, argv, &test, &device, &report);
    if (status != KEEP_GOING) return status;
    return selftest_run(&test, device, report) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run_command(int argc, char **argv) {
    int status = run(argc, argv);
    return output_finish_stdout(&(struct diag){.stream = stderr}) ? status : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    return process_run(run_command, argc, argv);
}
