/* A saved prefix: a header, the ids, the rows that they fill of each state in turn, and an XXH64 checksum of
 * all that. It is little-endian, as a blob is. */
#include "runtime/checksum.h"
#include "runtime/text/session.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX_MAGIC "\x89ORKKV\r\n"

enum { PREFIX_VERSION = 1, PIECE_BYTES = 64 << 10 };

struct prefix_header {
    char magic[8];
    uint32_t version;
    uint32_t count;    /* Of ids. */
    uint64_t frontier; /* As in the session. A ring's rows depend on it. */
    uint64_t blob;     /* What ork_get_checksum gives. */
};

enum prefix_pass { PREFIX_WRITE, PREFIX_CHECK, PREFIX_READ };

struct prefix_stream {
    FILE *file;
    enum prefix_pass pass;
    XXH64_state_t hash;
};

static ork_status system_failure(void) {
    return ork_fail(errno == ENOMEM ? ORK_ERROR_NO_MEMORY : ORK_ERROR_IO, "%s", strerror(errno));
}

static ork_status move_bytes(struct prefix_stream *stream, void *bytes, size_t size) {
    if (!size) return ORK_OK;
    size_t moved = stream->pass == PREFIX_WRITE ? fwrite(bytes, 1, size, stream->file)
                                                : fread(bytes, 1, size, stream->file);
    if (moved < size)
        return ferror(stream->file) ? system_failure() : ork_fail(ORK_ERROR_BLOB, "it is truncated");
    XXH64_update(&stream->hash, bytes, size);
    return ORK_OK;
}

static size_t filled_bytes(const ork_state_info *state, const struct prefix_header *header) {
    uint64_t rows = state->rows < state->positions ? header->frontier : header->count;
    return (state_is_by_position(state) && rows < state->rows ? rows : state->rows) * state->row_bytes;
}

static ork_status move_states(struct prefix_stream *stream, ork_model *model,
                              const struct prefix_header *header) {
    uint8_t piece[PIECE_BYTES];
    size_t count;
    TRY(ork_state_count(model, &count));
    for (size_t index = 0; index < count; index++) {
        ork_state_info state = {.size = sizeof state};
        TRY(ork_state_at(model, index, &state));
        size_t bytes = filled_bytes(&state, header);
        for (size_t done = 0; done < bytes; done += sizeof piece) {
            size_t size = bytes - done < sizeof piece ? bytes - done : sizeof piece;
            if (stream->pass == PREFIX_WRITE) TRY(ork_read_state(model, index, done, piece, size));
            TRY(move_bytes(stream, piece, size));
            if (stream->pass == PREFIX_READ) TRY(ork_write_state(model, index, done, piece, size));
        }
    }
    return ORK_OK;
}

/* All that follows the header. */
static ork_status move_contents(struct prefix_stream *stream, ork_model *model,
                                const struct prefix_header *header, int32_t *ids) {
    XXH64_reset(&stream->hash, 0);
    XXH64_update(&stream->hash, header, sizeof *header);
    TRY(move_bytes(stream, ids, header->count * sizeof *ids));
    TRY(move_states(stream, model, header));
    uint64_t computed = XXH64_digest(&stream->hash);
    uint64_t stored = computed;
    TRY(move_bytes(stream, &stored, sizeof stored));
    if (stream->pass == PREFIX_WRITE || (stored == computed && fgetc(stream->file) == EOF)) return ORK_OK;
    return ork_fail(ORK_ERROR_BLOB, "it is damaged: its checksum or its size is wrong");
}

static ork_status check_states_are_listed(const ork_model *model) {
    size_t count;
    size_t bytes;
    TRY(ork_state_count(model, &count));
    TRY(ork_state_size(model, &bytes));
    if (count || !bytes) return ORK_OK;
    return ork_fail(ORK_ERROR_BLOB,
                    "the blob is from an orkc that did not list its states; compile it again");
}

static ork_status write_prefix(const ork_session *session, FILE *file) {
    struct prefix_header header = {
        .version = PREFIX_VERSION, .count = (uint32_t)session->held.count, .frontier = session->frontier};
    memcpy(header.magic, PREFIX_MAGIC, sizeof header.magic);
    TRY(ork_get_checksum(session->model, &header.blob));
    struct prefix_stream stream = {.file = file, .pass = PREFIX_WRITE};
    if (fwrite(&header, sizeof header, 1, file) != 1) return system_failure();
    TRY(move_contents(&stream, session->model, &header, session->held.ids));
    return fflush(file) == 0 && fsync(fileno(file)) == 0 ? ORK_OK : system_failure();
}

/* Without O_NONBLOCK, a named pipe would wait for its writer. */
static ork_status open_regular(const char *path, FILE **file, struct stat *status) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return system_failure();
    bool is_regular = fstat(fd, status) == 0 && S_ISREG(status->st_mode);
    *file = is_regular ? fdopen(fd, "rb") : NULL;
    if (*file) return ORK_OK;
    close(fd);
    return is_regular ? TEXT_NO_MEMORY() : ork_fail(ORK_ERROR_IO, "it is not a regular file");
}

/* A new file is its owner's alone, since it holds the prompt. One that is replaced keeps its mode. */
static ork_status check_replaceable(const char *path, mode_t *mode) {
    *mode = S_IRUSR | S_IWUSR;
    if (access(path, W_OK) != 0) return errno == ENOENT ? ORK_OK : system_failure();
    FILE *file = NULL;
    struct stat status = {0};
    TRY(open_regular(path, &file, &status));
    char magic[sizeof PREFIX_MAGIC - 1];
    size_t size = fread(magic, 1, sizeof magic, file);
    fclose(file);
    *mode = status.st_mode & ACCESSPERMS;
    if (memcmp(magic, PREFIX_MAGIC, size) == 0) return ORK_OK;
    return ork_fail(ORK_ERROR_IO, "another kind of file is there, which would be lost");
}

/* `temporary` is a pattern for mkostemp, beside the destination. */
static ork_status replace_file(const ork_session *session, const char *destination, char *temporary) {
    mode_t mode;
    TRY(check_replaceable(destination, &mode));
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0) return system_failure();
    fchmod(fd, mode); /* Some file systems have no modes. */
    FILE *file = fdopen(fd, "wb");
    ork_status status = file ? write_prefix(session, file) : system_failure();
    if ((file ? fclose(file) : close(fd)) != 0 && status == ORK_OK) status = system_failure();
    if (status == ORK_OK && rename(temporary, destination) != 0) status = system_failure();
    if (status != ORK_OK) unlink(temporary);
    return status;
}

static ork_status save_prefix(const ork_session *session, const char *path) {
    TRY(check_states_are_listed(session->model));
    /* A symbolic link is written through. */
    char resolved[PATH_MAX];
    const char *destination = realpath(path, resolved) ? resolved : path;
    const char *slash = strrchr(destination, '/');
    char *temporary;
    if (asprintf(&temporary, "%.*s.ork-prefix.XXXXXX", slash ? (int)(slash + 1 - destination) : 0,
                 destination) < 0)
        return TEXT_NO_MEMORY();
    ork_status status = replace_file(session, destination, temporary);
    free(temporary);
    return status;
}

ork_status ork_session_save(const ork_session *session, const char *path) {
    REQUIRE(session && path);
    ork_status status = save_prefix(session, path);
    if (status == ORK_OK) return ORK_OK;
    return ork_fail(status, "cannot save the prefix as '%.400s': %s", path, ork_error_message());
}

static ork_status read_prefix_header(const ork_session *session, FILE *file, off_t file_size,
                                     struct prefix_header *header) {
    size_t size = fread(header, 1, sizeof *header, file);
    if (ferror(file)) return system_failure();
    if (size < sizeof header->magic || memcmp(header->magic, PREFIX_MAGIC, sizeof header->magic) != 0)
        return ork_fail(ORK_ERROR_BLOB, "it is not a saved prefix");
    if (size < sizeof *header) return ork_fail(ORK_ERROR_BLOB, "it is truncated");
    if (header->version != PREFIX_VERSION)
        return ork_fail(ORK_ERROR_BLOB, "its format version is %u, and this library reads version %d",
                        header->version, PREFIX_VERSION);
    uint64_t blob;
    TRY(ork_get_checksum(session->model, &blob));
    if (header->blob != blob) return ork_fail(ORK_ERROR_BLOB, "it was saved from another blob");
    if (header->count > header->frontier || header->frontier > session->context)
        return ork_fail(ORK_ERROR_BLOB, "it is damaged: it claims more ids than the context holds");
    return header->count > file_size / sizeof(int32_t) ? ork_fail(ORK_ERROR_BLOB, "it is truncated") : ORK_OK;
}

/* It is read twice, so that the state changes only once the whole file is known to be good. */
static ork_status read_prefix(ork_session *session, FILE *file, off_t file_size, struct id_list *ids) {
    struct prefix_header header;
    TRY(read_prefix_header(session, file, file_size, &header));
    TRY(grow_array(&ids->ids, &ids->capacity, header.count, sizeof *ids->ids));
    struct prefix_stream stream = {.file = file, .pass = PREFIX_CHECK};
    TRY(move_contents(&stream, session->model, &header, ids->ids));
    if (fseek(file, sizeof header, SEEK_SET) != 0) return system_failure();

    stream.pass = PREFIX_READ;
    ork_status status = move_contents(&stream, session->model, &header, ids->ids);
    if (status != ORK_OK) {
        session_restart(session);
        return status;
    }
    struct id_list earlier = session->held;
    session->held = (struct id_list){ids->ids, header.count, ids->capacity};
    *ids = earlier;
    session->frontier = header.frontier;
    session->logit_rows = 0;
    return ORK_OK;
}

static ork_status load_prefix(ork_session *session, const char *path) {
    TRY(check_states_are_listed(session->model));
    FILE *file = NULL;
    struct stat file_status = {0};
    TRY(open_regular(path, &file, &file_status));
    struct id_list ids = {0};
    ork_status status = read_prefix(session, file, file_status.st_size, &ids);
    free(ids.ids);
    fclose(file);
    return status;
}

ork_status ork_session_load(ork_session *session, const char *path) {
    REQUIRE(session && path);
    ork_status status = load_prefix(session, path);
    if (status == ORK_OK) return ORK_OK;
    return ork_fail(status, "cannot load the prefix '%.400s': %s", path, ork_error_message());
}
