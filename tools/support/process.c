#include "tools/support/process.h"

#include "frontend/weights/weights.h"
#include "npu/abi/rocket.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The signals that end a process and can wait. */
static const int requests_to_end[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXCPU};

/* A handler may walk this list on any thread at any moment, so it only grows. */
static struct doomed_file {
    struct doomed_file *next;
    char path[];
} * _Atomic doomed_files;

static atomic_bool uses_rocket;
static sigset_t mask_outside_jobs;

static void remove_doomed_files(void) {
    for (struct doomed_file *file = doomed_files; file; file = file->next) unlink(file->path);
}

static void end_by_signal(int number) {
    remove_doomed_files();
    if (uses_rocket) poll(NULL, 0, ROCKET_CLOSE_PAUSE_US / 1000);
    signal(number, SIG_DFL);
    raise(number);
}

static void say_safely(const char *text) {
    (void)!write(STDERR_FILENO, text, strlen(text));
}

/* Weight files are mapped, so one that shrinks, or whose disk fails, shows as a bus error. */
static void explain_bus_error(int number, siginfo_t *fault, void *context) {
    static atomic_flag explained = ATOMIC_FLAG_INIT;
    (void)context;
    const char *path = weight_file_mapped_at(fault->si_addr);
    if (!path) {
        end_by_signal(number);
        return;
    }
    while (atomic_flag_test_and_set(&explained)) pause(); /* Another thread is ending the process. */
    say_safely("error: '");
    say_safely(path);
    say_safely("' shrank or became unreadable while it was being read; try again once it is complete\n");
    remove_doomed_files();
    _exit(EXIT_FAILURE);
}

static void clean_up_on(int number) {
    struct sigaction old, action = {.sa_handler = end_by_signal};
    sigfillset(&action.sa_mask);
    if (sigaction(number, NULL, &old) == 0 && old.sa_handler == SIG_DFL) sigaction(number, &action, NULL);
}

/* The next file to be opened would get a closed stream's descriptor, and with it all that is printed. Opened
 * the wrong way round, /dev/null holds the place and still fails each use. */
static void fill_closed_streams(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) != fd)
            _exit(EXIT_FAILURE);
}

void process_start(void) {
    fill_closed_streams();
    signal(SIGXFSZ, SIG_IGN);
    atexit(remove_doomed_files);
    for (size_t i = 0; i < COUNT_OF(requests_to_end); i++) clean_up_on(requests_to_end[i]);
    clean_up_on(SIGABRT);
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = explain_bus_error, .sa_flags = SA_SIGINFO}, NULL);
}

struct invocation {
    int (*command)(int argc, char **argv);
    int argc;
    char **argv;
    int status;
};

static void invoke(void *argument) {
    struct invocation *invocation = argument;
    invocation->status = invocation->command(invocation->argc, invocation->argv);
}

int process_run(int (*command)(int argc, char **argv), int argc, char **argv) {
    process_start();
    struct invocation invocation = {command, argc, argv, EXIT_FAILURE};
    if (!pool_try(invoke, &invocation)) fputs("error: out of memory\n", stderr);
    return invocation.status;
}

const char *process_remove_at_end(const char *path) {
    size_t size = strlen(path) + 1;
    struct doomed_file *file = malloc(sizeof *file + size);
    if (!file) return NULL;
    memcpy(file->path, path, size);
    file->next = doomed_files;
    doomed_files = file;
    return file->path;
}

void process_begin_jobs(const ork_device *device) {
    const char *driver = "";
    ork_device_name(device, &driver);
    if (strcmp(driver, "rocket") != 0) return;
    uses_rocket = true;
    sigset_t held;
    sigemptyset(&held);
    for (size_t i = 0; i < COUNT_OF(requests_to_end); i++) sigaddset(&held, requests_to_end[i]);
    pthread_sigmask(SIG_BLOCK, &held, &mask_outside_jobs);
}

void process_end_jobs(void) {
    if (uses_rocket) pthread_sigmask(SIG_SETMASK, &mask_outside_jobs, NULL);
}
