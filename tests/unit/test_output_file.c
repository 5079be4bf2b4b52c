/* Each test runs in a folder of its own, which starts with the one file "out". */
#include "base/output_file.h"
#include "base/process.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

static char messages[1000];
static struct diag diag;

static size_t list_files(glob_t *found) {
    glob("*", 0, NULL, found);
    glob(".[!.]*", GLOB_APPEND, NULL, found);
    return found->gl_pathc;
}

static int enter_folder(void **state) {
    *state = strdup("/tmp/ork-output-XXXXXX");
    if (!mkdtemp(*state) || chdir(*state) != 0) return -1;
    diag = (struct diag){.stream = fmemopen(messages, sizeof messages, "w")};
    setbuf(diag.stream, NULL);
    FILE *old = fopen("out", "w");
    return fputs("old", old) < 0 || fclose(old) != 0;
}

static int leave_folder(void **state) {
    glob_t found;
    for (size_t i = list_files(&found); i-- > 0;) unlink(found.gl_pathv[i]);
    globfree(&found);
    fclose(diag.stream);
    int failed = chdir("/") != 0 || rmdir(*state) != 0;
    free(*state);
    return failed;
}

static void expect(const char *path, const char *contents, size_t file_count) {
    char text[100] = "";
    int fd = open(path, O_RDONLY);
    assert_true(read(fd, text, sizeof text - 1) >= 0);
    close(fd);
    assert_string_equal(text, contents);
    glob_t found;
    assert_int_equal(list_files(&found), file_count);
    globfree(&found);
}

static bool write_new(const char *path) {
    struct output_file file;
    if (!output_open(&file, path, &diag)) return false;
    fputs("nXw", file.stream);
    fseek(file.stream, 1, SEEK_SET);
    fputc('e', file.stream);
    return output_commit(&file, &diag);
}

static void a_commit_replaces_the_file_and_keeps_its_mode(void **state) {
    (void)state;
    struct stat status;
    umask(022);
    chmod("out", 0751);
    assert_true(write_new("out") && write_new("fresh") && write_new(NULL));
    expect("out", "new", 2);
    assert_true(stat("out", &status) == 0 && (status.st_mode & ALLPERMS) == 0751);
    assert_true(stat("fresh", &status) == 0 && (status.st_mode & ALLPERMS) == 0644);
}

static void a_discard_leaves_the_old_file(void **state) {
    (void)state;
    struct output_file file = {0};
    output_discard(&file);
    assert_true(output_open(&file, "out", &diag));
    fputs("new", file.stream);
    output_discard(&file);
    output_discard(&file);
    expect("out", "old", 1);
}

static void links_are_written_through(void **state) {
    (void)state;
    assert_int_equal(symlink("out", "link") | symlink("later", "dangling") | symlink("loop", "loop"), 0);
    assert_true(write_new("link") && write_new("dangling"));
    assert_false(write_new("loop"));
    expect("out", "new", 5);
    expect("later", "new", 5);
}

static void a_pipe_gets_the_bytes_and_stays_a_pipe(void **state) {
    (void)state;
    char text[8] = "";
    struct stat status;
    assert_int_equal(mkfifo("pipe", 0600), 0);
    int reader = open("pipe", O_RDONLY | O_NONBLOCK);
    assert_true(write_new("pipe"));
    assert_int_equal(read(reader, text, sizeof text), 3);
    assert_string_equal(text, "new");
    assert_true(stat("pipe", &status) == 0 && S_ISFIFO(status.st_mode));
    close(reader);
}

static void a_descriptor_is_appended_to_rather_than_replaced(void **state) {
    (void)state;
    char path[32];
    int fd = open("out", O_WRONLY | O_APPEND);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    assert_int_equal(symlink(path, "stdout"), 0); /* As /dev/stdout is made. */
    assert_true(write_new("stdout"));
    close(fd);
    expect("out", "oldnew", 2);
}

static void a_bad_place_is_named(void **state) {
    (void)state;
    assert_false(write_new("missing/out") || write_new(".") || write_new(""));
    assert_non_null(strstr(messages, "'missing/out': No such file"));
    assert_non_null(strstr(messages, "'.': Is a directory"));
    expect("out", "old", 1);
}

static void a_file_that_cannot_grow_is_reported_and_harms_nothing(void **state) {
    (void)state;
    static const char large[1 << 16];
    struct rlimit usual;
    struct output_file file;
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, usual.rlim_max});
    bool opened = output_open(&file, "out", &diag);
    if (opened) fwrite(large, sizeof large, 1, file.stream);
    bool committed = opened && output_commit(&file, &diag);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_true(opened && !committed);
    assert_non_null(strstr(messages, "'out': File too large"));
    expect("out", "old", 1);
}

static void a_signal_or_an_exit_leaves_nothing_behind(void **state) {
    (void)state;
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, 0};
    fflush(NULL);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        pid_t child = fork();
        if (child == 0) {
            static struct output_file files[2];
            if (!output_open(&files[0], "out", &diag) || !output_open(&files[1], "other", &diag)) _exit(2);
            raise(signals[i]);
            exit(1);
        }
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, signals[i] ? W_EXITCODE(0, signals[i]) : W_EXITCODE(1, 0));
        expect("out", "old", 1);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_folder, leave_folder)

int main(void) {
    /* A signal that whatever started the test ignores would be left ignored. */
    signal(SIGINT, SIG_DFL), signal(SIGHUP, SIG_DFL), signal(SIGPIPE, SIG_DFL);
    process_start();
    const struct CMUnitTest tests[] = {
        TEST(a_commit_replaces_the_file_and_keeps_its_mode),
        TEST(a_discard_leaves_the_old_file),
        TEST(links_are_written_through),
        TEST(a_pipe_gets_the_bytes_and_stays_a_pipe),
        TEST(a_descriptor_is_appended_to_rather_than_replaced),
        TEST(a_bad_place_is_named),
        TEST(a_file_that_cannot_grow_is_reported_and_harms_nothing),
        TEST(a_signal_or_an_exit_leaves_nothing_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
