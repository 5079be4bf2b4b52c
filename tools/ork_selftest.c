/* ork-selftest: every form on a device against the simulator, and one report to attach to a bug. */
#include "lab/selftest/selftest.h"
#include "runtime/device.h"
#include "tools/support/device_choice.h"
#include "tools/support/output_file.h"
#include "tools/support/process.h"

#include <errno.h>
#include <getopt.h>
#include <link.h>
#include <string.h>
#include <sys/utsname.h>

enum { DONE, FAILED, BAD_USAGE, GO_ON };

static const char usage[] =
    "usage: ork-selftest [--device " DEVICE_CHOICES
    "] [--report FILE] [--traces DIR] [--only TEXT] [--list]\n"
    "\n"
    "Runs every form of task at its edge shapes, the safest first, and compares the results with the "
    "simulator's.\n"
    "Each case is named before it starts. A case can hang the NPU, so save your work first.\n"
    "  --device    where to run (auto)\n"
    "  --report    the report to attach to a bug (ork-selftest.txt)\n"
    "  --traces    where failing cases are saved (ork-selftest-traces)\n"
    "  --only      just the cases whose names hold TEXT, such as recorded, measure or matmul.i4\n"
    "  --list      name the cases, and run nothing\n"
    "  --help, --version\n";

static int bad_usage(const char *problem, const char *word) {
    fprintf(stderr, "ork-selftest: %s%s\nTry 'ork-selftest --help'.\n", problem, word);
    return BAD_USAGE;
}

static int parse_arguments(int argc, char **argv, struct selftest *test, const char **device,
                           const char **report) {
    static const struct option options[] = {
        {"device", required_argument, NULL, 'd'}, {"report", required_argument, NULL, 'r'},
        {"traces", required_argument, NULL, 't'}, {"only", required_argument, NULL, 'o'},
        {"list", no_argument, NULL, 'l'},         {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},      {0}};
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        switch (option) {
        case 'd': *device = optarg; break;
        case 'r': *report = optarg; break;
        case 't': test->trace_folder = optarg; break;
        case 'o': test->only = optarg; break;
        case 'l': test->lists = true; break;
        case 'h': fputs(usage, stdout); return DONE;
        case 'v': puts("ork-selftest " ORK_VERSION); return DONE;
        case ':': return bad_usage("a value must follow ", argv[optind - 1]);
        default: return bad_usage("unknown option ", argv[optind - 1]);
        }
    }
    if (optind < argc) return bad_usage("unexpected argument ", argv[optind]);
    return device_choice_is_valid(*device) ? GO_ON
                                           : bad_usage("--device takes " DEVICE_CHOICES ", not ", *device);
}

static int is_virtual_kernel(struct dl_phdr_info *library, size_t size, void *user) {
    (void)size, (void)user;
    return strstr(library->dlpi_name, "libork-vnpu") != NULL;
}

static void say_file(struct selftest *test, const char *label, const char *path) {
    char line[128] = "";
    FILE *file = fopen(path, "re");
    if (!file) return;
    if (fgets(line, sizeof line, file)) say(test, "%s: %.*s\n", label, (int)strcspn(line, "\n"), line);
    fclose(file);
}

static void describe_machine(struct selftest *test, bool simulated) {
    struct utsname system;
    say(test, "ork-selftest %s\n", ORK_VERSION);
    if (uname(&system) == 0) say(test, "system: %s %s %s\n", system.sysname, system.release, system.machine);
    say_file(test, "board", "/proc/device-tree/model");
    describe_tuning(test, "");
    say(test, "device: %s, %s, %d cores\n", test->device->ops->name, test->device->chip, test->cores);
    if (simulated)
        say(test, "This device is a simulator: the results and the times below say nothing about a board.\n");
    say(test, "\n");
}

static void run_phases(struct selftest *test) {
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
        if (phase == PHASE_MEASURE)
            run_measurements(test);
        else
            run_phase(test, phase);
    }
}

/* The report grows as the cases run, so that a hang leaves all of it behind. */
static int run_with_report(struct selftest *test, const char *path) {
    test->report = fopen(path, "we");
    if (!test->report) {
        fprintf(stderr, "ork-selftest: cannot write %s: %s\n", path, strerror(errno));
        return FAILED;
    }
    bool simulated = strcmp(test->device->ops->name, "sim") == 0 || dl_iterate_phdr(is_virtual_kernel, NULL);
    test->durable = !simulated;
    describe_machine(test, simulated);
    run_phases(test);
    if (test->stopped)
        say(test, "\nStopped, since the device failed. Reboot before you use the NPU again.\n");
    if (test->rounded) say(test, "\n%zu cases differ from the simulator within rounding.\n", test->rounded);
    say(test, "\n%zu passed, %zu failed%s\n", test->passed, test->failed,
        simulated ? ", on a simulator" : "");
    bool written = !ferror(test->report);
    if (fclose(test->report) != 0 || !written) {
        fprintf(stderr, "ork-selftest: cannot write all of %s\n", path);
        return FAILED;
    }
    fflush(stdout);
    fprintf(stderr, "ork-selftest: the report is in %s\n", path);
    if (!test->passed && !test->failed)
        fprintf(stderr, "ork-selftest: no case's name holds '%s'; see --list\n", test->only);
    return test->passed && !test->failed ? DONE : FAILED;
}

static int run(int argc, char **argv) {
    struct selftest test = {.trace_folder = "ork-selftest-traces", .cores = NPU_MAX_CORES};
    const char *device = "auto", *report = "ork-selftest.txt";
    int status = parse_arguments(argc, argv, &test, &device, &report);
    if (status != GO_ON) return status;
    char error[256];
    bool loaded = target_load("rk3588", &test.target, error, sizeof error);
    if (!loaded || (!test.lists && device_choice_open(device, &test.device) != ORK_OK)) {
        fprintf(stderr, "ork-selftest: %s\n", loaded ? ork_error_message() : error);
        return FAILED;
    }
    if (test.lists) {
        run_phases(&test);
        return DONE;
    }
    if (test.device->options.core_mask) test.cores = __builtin_popcount(test.device->options.core_mask);
    test.machine = rk3588_sim_create();
    if (!test.machine) fputs("ork-selftest: no memory for the simulator\n", stderr);
    status = test.machine ? run_with_report(&test, report) : FAILED;
    rk3588_sim_destroy(test.machine);
    ork_device_close(test.device);
    return status;
}

static int run_command(int argc, char **argv) {
    int status = run(argc, argv);
    return output_finish_stdout(&(struct diag){.stream = stderr}) ? status : FAILED;
}

int main(int argc, char **argv) {
    return process_run(run_command, argc, argv);
}
