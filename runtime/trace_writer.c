/* The folders, text and files of traces. */
#include "runtime/trace_writer.h"

#include "runtime/checksum.h"
#include "runtime/trace_regions.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LARGE_BUFFER_BYTES = 16384, NAME_BYTES = 48 };

/* The contents of a large buffer, and the trace that holds them. */
struct stored_buffer {
    const uint8_t *constant_bytes;
    uint64_t hash;
    size_t size, buffer;
    uint32_t number;
};

struct trace_writer {
    char *directory; /* Absolute, since the application may change its own. */
    pthread_mutex_t lock;
    uint32_t next_number;
    struct stored_buffer *stored;
    size_t stored_count;
};

/* One trace, while its text is put together in memory and its files are written. */
struct trace_draft {
    const struct trace_writer_submit *submit;
    int folder;
    FILE *text;
    char *bytes;
    size_t size;
    bool numbered_names;
    size_t buffer, region_count;
};

static int make_directories(const char *directory) {
    char *path = strdup(directory);
    if (!path) return ENOMEM;
    /* A parent that cannot be made shows in the last call. */
    for (char *slash = path; *slash; slash++) {
        if (*slash != '/' || slash == path) continue;
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
    free(path);
    return mkdir(directory, 0777) == 0 || errno == EEXIST ? 0 : errno;
}

static int find_next_number(struct trace_writer *writer) {
    DIR *listing = opendir(writer->directory);
    if (!listing) return errno;
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        char *end;
        unsigned long number = strtoul(entry->d_name, &end, 10);
        if (!*end && number < INT32_MAX && number >= writer->next_number) writer->next_number = number + 1;
    }
    closedir(listing);
    return 0;
}

int trace_writer_open(const char *directory, struct trace_writer **writer) {
    *writer = NULL;
    int error = make_directories(directory);
    if (error) return error;
    struct trace_writer *made = calloc(1, sizeof *made);
    if (!made) return ENOMEM;
    pthread_mutex_init(&made->lock, NULL);
    made->directory = realpath(directory, NULL);
    error = made->directory ? find_next_number(made) : errno;
    if (error)
        trace_writer_close(made);
    else
        *writer = made;
    return error;
}

void trace_writer_close(struct trace_writer *writer) {
    if (!writer) return;
    pthread_mutex_destroy(&writer->lock);
    free(writer->stored);
    free(writer->directory);
    free(writer);
}

/* How many bytes follow this one in a character of UTF-8. */
static int continuation_bytes(uint8_t first) {
    if (first >= 0xf0) return 3;
    if (first >= 0xe0) return 2;
    return first >= 0xc0;
}

/* Takes one character of UTF-8, or else one byte. */
static uint32_t take_character(const uint8_t **text) {
    const uint8_t *at = *text;
    int more = continuation_bytes(at[0]);
    int taken = 0;
    uint32_t code = at[0] & (0x3f >> more);
    while (taken < more && (at[taken + 1] & 0xc0) == 0x80) {
        taken++;
        code = code << 6 | (at[taken] & 0x3f);
    }
    bool valid =
        more && taken == more && code >= 0x80 && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
    *text += valid ? more + 1 : 1;
    return valid ? code : at[0];
}

/* The inside of a YAML string in double quotes. */
static void put_escaped(FILE *stream, const char *text) {
    for (const uint8_t *at = (const uint8_t *)(text ? text : ""); *at;) {
        uint32_t code = take_character(&at);
        if (code >= ' ' && code <= '~' && code != '"' && code != '\\')
            fputc((int)code, stream);
        else
            fprintf(stream, code <= 0xffff ? "\\u%04x" : "\\U%08x", code);
    }
}

static void put_setting(FILE *stream, const char *key, const char *text) {
    fprintf(stream, "%s: \"", key);
    put_escaped(stream, text);
    fputs("\"\n", stream);
}

static void put_buffer_name(const struct trace_draft *draft, const char *key) {
    fprintf(draft->text, "  - {%s: \"", key);
    put_escaped(draft->text, draft->submit->buffers[draft->buffer].name);
    if (draft->numbered_names) fprintf(draft->text, ".%zu", draft->buffer);
    fputc('"', draft->text);
}

static bool names_clash(const struct trace_writer_submit *submit) {
    for (size_t i = 0; i < submit->buffer_count; i++) {
        if (!submit->buffers[i].name) return true;
        for (size_t j = 0; j < i; j++)
            if (strcmp(submit->buffers[i].name, submit->buffers[j].name) == 0) return true;
    }
    return false;
}

static int write_all(int fd, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = write(fd, (const char *)bytes + done, size - done);
        if (count < 0 && errno != EINTR) return errno;
        if (count > 0) done += count;
    }
    return 0;
}

static int write_file(const struct trace_draft *draft, const char *name, const void *bytes, size_t size) {
    int fd = openat(draft->folder, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0) return errno;
    int error = write_all(fd, bytes, size);
    if (!error && draft->submit->durable && fsync(fd) != 0) error = errno;
    if (close(fd) != 0 && !error) error = errno;
    return error;
}

static int folder_path(const struct trace_writer *writer, uint32_t number, char path[PATH_MAX]) {
    return snprintf(path, PATH_MAX, "%s/%04u", writer->directory, number) < PATH_MAX ? 0 : ENAMETOOLONG;
}

static int draft_open(struct trace_draft *draft, const struct trace_writer_submit *submit, const char *path) {
    *draft = (struct trace_draft){.submit = submit, .numbered_names = names_clash(submit)};
    draft->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (draft->folder < 0) return errno;
    draft->text = open_memstream(&draft->bytes, &draft->size);
    return draft->text ? 0 : ENOMEM;
}

/* Unless there was an error, makes the text the trace's in one step. */
static int draft_close(struct trace_draft *draft, int error) {
    if (draft->text) {
        bool lost = ferror(draft->text);
        if ((fclose(draft->text) != 0 || lost || !draft->bytes) && !error) error = ENOMEM;
    }
    if (!error) error = write_file(draft, "trace.new", draft->bytes, draft->size);
    if (!error && renameat(draft->folder, "trace.new", draft->folder, "trace.yaml") != 0) error = errno;
    if (!error && draft->submit->durable) fsync(draft->folder); /* Not every file system can. */
    if (draft->folder >= 0) close(draft->folder);
    free(draft->bytes);
    return error;
}

static void remove_folder(const char *path) {
    DIR *listing = opendir(path);
    if (listing) {
        for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
            unlinkat(dirfd(listing), entry->d_name, 0);
        closedir(listing);
    }
    rmdir(path);
}

static const struct stored_buffer *find_stored(const struct trace_writer *writer,
                                               const struct stored_buffer *wanted) {
    for (size_t i = writer->stored_count; i-- > 0;) {
        const struct stored_buffer *stored = &writer->stored[i];
        if (stored->size == wanted->size && stored->hash == wanted->hash &&
            stored->constant_bytes == wanted->constant_bytes)
            return stored;
    }
    return NULL;
}

static int put_buffer(struct trace_writer *writer, const struct trace_draft *draft) {
    const struct trace_writer_buffer *buffer = &draft->submit->buffers[draft->buffer];
    put_buffer_name(draft, "name");
    fprintf(draft->text, ", iova: 0x%08x, size: %zu, ", buffer->address, buffer->size);
    size_t size = buffer->size;
    while (!buffer->constant && size && buffer->bytes[size - 1] == 0) size--;
    if (size == 0) {
        fputs("fill: 0}\n", draft->text);
        return 0;
    }
    if (size >= LARGE_BUFFER_BYTES) {
        struct stored_buffer wanted = {.constant_bytes = buffer->constant ? buffer->bytes : NULL,
                                       .hash = buffer->constant ? 0 : XXH64(buffer->bytes, size, 0),
                                       .size = size,
                                       .buffer = draft->buffer,
                                       .number = draft->submit->number};
        const struct stored_buffer *stored = find_stored(writer, &wanted);
        if (stored) {
            fprintf(draft->text, "file: ../%04u/buffer%zu.bin}\n", stored->number, stored->buffer);
            return 0;
        }
        writer->stored[writer->stored_count++] = wanted;
    }
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "buffer%zu.bin", draft->buffer);
    fprintf(draft->text, "file: %s}\n", name);
    return write_file(draft, name, buffer->bytes, size);
}

static int put_submit(struct trace_writer *writer, struct trace_draft *draft) {
    const struct trace_writer_submit *submit = draft->submit;
    fputs("format: 1\n", draft->text);
    if (submit->chip) fprintf(draft->text, "chip: %s\n", submit->chip);
    put_setting(draft->text, "what", submit->what);
    put_setting(draft->text, "source", submit->source);
    put_setting(draft->text, "evidence", submit->evidence);
    put_setting(draft->text, "driver", submit->driver);
    fputs(submit->buffer_count ? "buffers:\n" : "buffers: []\n", draft->text);
    for (; draft->buffer < submit->buffer_count; draft->buffer++) {
        int error = put_buffer(writer, draft);
        if (error) return error;
    }
    fputs(submit->job_count ? "jobs:\n" : "jobs: []\n", draft->text);
    for (size_t i = 0; i < submit->job_count; i++) {
        const struct trace_writer_job *job = &submit->jobs[i];
        fprintf(draft->text, "  - core: %d\n    chained: %s\n    pingpong: %s\n    tasks:%s\n", job->core,
                job->chained ? "true" : "false", job->pingpong ? "true" : "false",
                job->task_count ? "" : " []");
        for (size_t t = 0; t < job->task_count; t++)
            fprintf(draft->text, "      - {regcmd: 0x%08x, words: %u}\n", job->tasks[t].address,
                    job->tasks[t].word_count);
    }
    return 0;
}

/* Whoever makes a folder owns its number. */
static int claim_folder(struct trace_writer *writer, uint32_t *number, char path[PATH_MAX]) {
    for (;;) {
        *number = writer->next_number++;
        int error = folder_path(writer, *number, path);
        if (error || mkdir(path, 0777) == 0) return error;
        if (errno != EEXIST) return errno;
    }
}

static int begin_locked(struct trace_writer *writer, struct trace_writer_submit *submit) {
    size_t stored_before = writer->stored_count;
    struct stored_buffer *grown =
        reallocarray(writer->stored, stored_before + submit->buffer_count + 1, sizeof *grown);
    if (!grown) return ENOMEM;
    writer->stored = grown;
    char path[PATH_MAX];
    int error = claim_folder(writer, &submit->number, path);
    if (error) return error;
    struct trace_draft draft;
    error = draft_open(&draft, submit, path);
    if (!error) error = put_submit(writer, &draft);
    error = draft_close(&draft, error);
    if (error) {
        writer->stored_count = stored_before;
        remove_folder(path);
    }
    return error;
}

int trace_writer_begin(struct trace_writer *writer, struct trace_writer_submit *submit) {
    pthread_mutex_lock(&writer->lock);
    int error = begin_locked(writer, submit);
    pthread_mutex_unlock(&writer->lock);
    return error;
}

static int put_region(void *user, const struct trace_region *region) {
    struct trace_draft *draft = user;
    char values[NAME_BYTES];
    char mask[NAME_BYTES];
    snprintf(values, sizeof values, "expect%zu.bin", draft->region_count);
    snprintf(mask, sizeof mask, "mask%zu.bin", draft->region_count);
    if (draft->region_count == 0) fputs("expect:\n", draft->text);
    draft->region_count++;
    put_buffer_name(draft, "buffer");
    fprintf(draft->text, ", offset: %zu, file: %s, type: %s, atol: %.9e, rtol: 0.0%s%s}\n", region->offset,
            values, region->type, region->tolerance, region->mask ? ", mask: " : "",
            region->mask ? mask : "");
    int error =
        write_file(draft, values, draft->submit->buffers[draft->buffer].bytes + region->offset, region->size);
    return error || !region->mask ? error : write_file(draft, mask, region->mask, region->elements);
}

static int copy_old_text(const struct trace_draft *draft) {
    int fd = openat(draft->folder, "trace.yaml", O_RDONLY | O_CLOEXEC);
    if (fd < 0) return errno;
    char piece[4096];
    ssize_t count = read(fd, piece, sizeof piece);
    while (count > 0) {
        fwrite(piece, 1, count, draft->text);
        count = read(fd, piece, sizeof piece);
    }
    int error = count < 0 ? errno : 0;
    close(fd);
    return error;
}

static int put_expectations(struct trace_draft *draft, const struct npu_output *outputs,
                            size_t output_count) {
    /* The application's locale may write a decimal comma. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) return ENOMEM;
    locale_t previous = uselocale(plain);
    int error = copy_old_text(draft);
    for (; draft->buffer < draft->submit->buffer_count && !error; draft->buffer++) {
        const struct trace_writer_buffer *buffer = &draft->submit->buffers[draft->buffer];
        if (!buffer->constant) error = trace_find_regions(buffer, outputs, output_count, put_region, draft);
    }
    uselocale(previous);
    freelocale(plain);
    return error;
}

int trace_writer_finish(const struct trace_writer *writer, const struct trace_writer_submit *submit,
                        const struct npu_output *outputs, size_t output_count) {
    char path[PATH_MAX];
    int error = folder_path(writer, submit->number, path);
    if (error) return error;
    struct trace_draft draft;
    error = draft_open(&draft, submit, path);
    if (!error) error = put_expectations(&draft, outputs, output_count);
    return draft_close(&draft, error);
}

/* Empty if no buffer holds the task. */
static struct npu_words find_words(const struct trace_writer_submit *submit, struct trace_writer_task place) {
    for (size_t i = 0; i < submit->buffer_count; i++) {
        const struct trace_writer_buffer *buffer = &submit->buffers[i];
        uint64_t offset = (uint64_t)place.address - buffer->address;
        if (offset < buffer->size && offset % sizeof(uint64_t) == 0 &&
            place.word_count <= (buffer->size - offset) / sizeof(uint64_t))
            return (struct npu_words){(const uint64_t *)(buffer->bytes + offset), place.word_count};
    }
    return (struct npu_words){0};
}

int trace_writer_finish_decoding(const struct trace_writer *writer, const struct trace_writer_submit *submit,
                                 const struct npu_isa *isa) {
    size_t count = 0;
    for (size_t i = 0; i < submit->job_count; i++) count += submit->jobs[i].task_count;
    struct npu_output *outputs = calloc(count + 1, sizeof *outputs);
    if (!outputs) return ENOMEM;
    size_t next = 0;
    for (size_t i = 0; i < submit->job_count; i++)
        for (size_t t = 0; t < submit->jobs[i].task_count; t++)
            outputs[next++] = isa->task_output(find_words(submit, submit->jobs[i].tasks[t]));
    int error = trace_writer_finish(writer, submit, outputs, count);
    free(outputs);
    return error;
}
