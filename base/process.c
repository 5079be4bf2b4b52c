#include "base/process.h"

#include "base/pool.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The signals that end a process and can wait. */
static const int requests_to_end[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXCPU};

/* A handler may walk this list on any thread at any moment, so it only grows. */
static struct doomed_file {
    struct doomed_file *next;
    char path[];
} * _Atomic doomed_files;

static atomic_int pause_before_end_ms;
static sigset_t usual_mask;

static void remove_doomed_files(void) {
    for (struct doomed_file *file = doomed_files; file; file = file->next) unlink(file->path);
}

static void end_by_signal(int number) {
    remove_doomed_files();
    poll(NULL, 0, pause_before_end_ms);
    signal(number, SIG_DFL);
    raise(number);
}

static void say_safely(const char *text) {
    (void)!write(STDERR_FILENO, text, strlen(text));
}

static bool read_line_safely(int fd, char *line, size_t size) {
    for (size_t length = 0; length < size; length++) {
        if (read(fd, line + length, 1) != 1) return false;
        if (line[length] != '\n') continue;
        line[length] = '\0';
        return true;
    }
    return false;
}

/* Moves past the number and the character after it. */
static uintptr_t read_address_safely(const char **text) {
    static const char digits[] = "0123456789abcdef";
    size_t length = strspn(*text, digits);
    uintptr_t address = 0;
    for (size_t i = 0; i < length; i++) address = 16 * address + (strchr(digits, (*text)[i]) - digits);
    *text += length + 1;
    return address;
}

/* The path, within `line`, of the regular file that is mapped at the address; or NULL. It asks the system, so
 * that the compiler's library need keep no list of its files where a handler could find it. */
static const char *file_mapped_at(uintptr_t address, char *line, size_t size) {
    int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (fd < 0) return NULL;
    const char *path = NULL;
    while (!path && read_line_safely(fd, line, size)) {
        const char *rest = line;
        uintptr_t start = read_address_safely(&rest);
        uintptr_t end = read_address_safely(&rest);
        if (address >= start && address < end) path = strchr(rest, '/');
    }
    close(fd);
    struct stat status;
    bool is_device = path && stat(path, &status) == 0 && !S_ISREG(status.st_mode);
    return is_device ? NULL : path;
}

/* Weight files are mapped, so one that shrinks, or whose disk fails, shows as a bus error. */
static void explain_bus_error(int number, siginfo_t *fault, void *context) {
    static atomic_flag explained = ATOMIC_FLAG_INIT;
    (void)context;
    char line[2 * PATH_MAX];
    const char *path = file_mapped_at((uintptr_t)fault->si_addr, line, sizeof line);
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
    struct sigaction old;
    struct sigaction action = {.sa_handler = end_by_signal};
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

void process_hold_signals(int pause_ms) {
    pause_before_end_ms = pause_ms;
    sigset_t held;
    sigemptyset(&held);
    for (size_t i = 0; i < COUNT_OF(requests_to_end); i++) sigaddset(&held, requests_to_end[i]);
    pthread_sigmask(SIG_BLOCK, &held, &usual_mask);
}

void process_release_signals(void) {
    pthread_sigmask(SIG_SETMASK, &usual_mask, NULL);
}
