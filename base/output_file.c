#include "base/output_file.h"

#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* As many as Linux follows. */
enum { MOST_LINKS = 40 };
/* As much as a pipe holds. */
enum { COPY_BYTES = 64 << 10 };

/* With its last slash. */
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

/* The descriptor that a path such as /dev/fd/1 stands for, or -1. */
static int descriptor_named(const char *path) {
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (strncmp(path, folders[i], strlen(folders[i])) != 0) continue;
        char *end;
        long number = strtol(path + strlen(folders[i]), &end, 10);
        if (!*end && end[-1] != '/' && number >= 0 && number <= INT_MAX) return (int)number;
    }
    return -1;
}

/* Unlike realpath, this follows a link to a file that does not exist yet, and stops at a descriptor. */
static char *follow_links(const char *path) {
    char *current = strdup(path);
    char target[PATH_MAX];
    for (int links = 0; current && links < MOST_LINKS; links++) {
        ssize_t length = descriptor_named(current) < 0 ? readlink(current, target, sizeof target) : -1;
        if (length < 0) return current;
        int kept = *target == '/' ? 0 : folder_length(current);
        char *next;
        if (asprintf(&next, "%.*s%.*s", kept, current, (int)length, target) < 0) next = NULL;
        free(current);
        current = next;
    }
    int error = current ? ELOOP : ENOMEM;
    free(current);
    errno = error;
    return NULL;
}

static bool stat_folder_of(const char *path, struct stat *status) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", folder_length(path), path);
    return stat(folder, status) == 0;
}

static const char *spelt_out(const char *path) {
    return strcmp(path, "-") == 0 ? "/dev/fd/1" : path;
}

const char *output_identity(struct pool *pool, const char *path) {
    struct stat status;
    path = spelt_out(path);
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode)) return NULL;
    if (!exists && !stat_folder_of(path, &status)) return NULL;
    return pool_printf(pool, "%ju:%ju/%s", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino,
                       exists ? "" : path + folder_length(path));
}

bool output_would_replace(const char *path, const char *other) {
    struct pool pool = {0};
    const char *first = output_identity(&pool, path);
    const char *second = output_identity(&pool, other);
    bool same = first && second && strcmp(first, second) == 0;
    pool_free(&pool);
    return same;
}

/* Beside the destination, since a rename cannot cross file systems. It is marked for removal before it
 * exists. The mark does no harm once the file is gone, since the name holds the process's id. */
static int create_temporary(struct output_file *file) {
    static unsigned serial;
    int fd;
    do {
        char *path;
        if (asprintf(&path, "%.*s.ork-%d-%u.tmp", folder_length(file->destination), file->destination,
                     (int)getpid(), serial++) < 0)
            return -1;
        file->temporary = process_remove_at_end(path);
        free(path);
        if (!file->temporary) return -1;
        fd = open(file->temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (fd < 0 && errno == EEXIST);
    return fd;
}

/* NULL on failure, with errno set. */
static FILE *open_stream(struct output_file *file) {
    if (!file->path) return tmpfile();
    file->destination = follow_links(spelt_out(file->path));
    if (!file->destination) return NULL;
    struct stat old;
    bool exists = stat(file->destination, &old) == 0;
    if (!exists && (errno != ENOENT || !*file->path)) return NULL;
    if (exists && S_ISDIR(old.st_mode)) {
        errno = EISDIR;
        return NULL;
    }
    if (descriptor_named(file->destination) >= 0 || (exists && !S_ISREG(old.st_mode))) return tmpfile();
    int fd = create_temporary(file);
    if (fd < 0) return NULL;
    if (exists) fchmod(fd, old.st_mode & ACCESSPERMS); /* Some file systems have no modes. */
    FILE *stream = fdopen(fd, "w+b");
    if (!stream) close(fd);
    return stream;
}

static bool fail(struct output_file *file, struct diag *diag) {
    diag_error(diag, NO_SPAN, "cannot write '%s': %s", file->path ? file->path : "a temporary file",
               strerror(errno));
    output_discard(file);
    return false;
}

bool output_open(struct output_file *file, const char *path, struct diag *diag) {
    *file = (struct output_file){.path = path};
    file->stream = open_stream(file);
    return file->stream || fail(file, diag);
}

static bool flush_whole(FILE *stream) {
    if (!ferror(stream)) return fflush(stream) == 0;
    /* The cause of the earlier failure is lost by now. Writing on most likely meets it again. */
    static const char filler[BUFSIZ];
    if (fseek(stream, 0, SEEK_END) == 0 && fwrite(filler, sizeof filler, 1, stream) == 1 &&
        fflush(stream) == 0)
        errno = EIO;
    return false;
}

static bool copy_to_destination(const struct output_file *file) {
    int named = descriptor_named(file->destination);
    int fd = named >= 0 ? dup(named) : open(file->destination, O_WRONLY | O_CLOEXEC);
    if (fd < 0) return false;
    fflush(stdout); /* It may be the same file. */
    bool good = fseek(file->stream, 0, SEEK_SET) == 0;
    char buffer[COPY_BYTES];
    while (good) {
        size_t size = fread(buffer, 1, sizeof buffer, file->stream);
        if (size == 0) break;
        for (size_t done = 0; good && done < size;) {
            ssize_t written = write(fd, buffer + done, size - done);
            good = written > 0;
            done += written;
        }
    }
    return close(fd) == 0 && good && !ferror(file->stream);
}

static bool replace_destination(struct output_file *file) {
    FILE *stream = file->stream;
    file->stream = NULL;
    if (fclose(stream) != 0 || rename(file->temporary, file->destination) != 0) return false;
    file->temporary = NULL;
    return true;
}

bool output_commit(struct output_file *file, struct diag *diag) {
    if (!flush_whole(file->stream)) return fail(file, diag);
    if (file->destination) {
        bool arrived = file->temporary ? replace_destination(file) : copy_to_destination(file);
        if (!arrived) return fail(file, diag);
    }
    output_discard(file);
    return true;
}

void output_discard(struct output_file *file) {
    if (file->stream) fclose(file->stream);
    if (file->temporary) unlink(file->temporary);
    free(file->destination);
    *file = (struct output_file){.path = file->path};
}

bool output_finish_stdout(struct diag *diag) {
    if (fflush(stdout) != 0)
        return DIAG_FAIL(diag, NO_SPAN, "cannot write to standard output: %s", strerror(errno));
    return !ferror(stdout) ||
           DIAG_FAIL(diag, NO_SPAN, "cannot write to standard output: some of it was lost");
}
