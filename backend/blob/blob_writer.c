#include "backend/blob/blob_writer.h"

#include "backend/blob/image.h"

#include <errno.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

struct layout {
    VEC(struct blob_section) sections;
    VEC(const void *) tables; /* The bytes of each section but the constant arenas', which come last. */
    int64_t *positions;       /* By arena index. */
    int64_t size;
};

static void add_table(struct pool *pool, struct layout *layout, enum blob_section_kind kind,
                      const void *bytes, size_t size) {
    VEC_PUSH(pool, &layout->sections, (struct blob_section){.kind = kind, .size = size});
    VEC_PUSH(pool, &layout->tables, bytes);
}

static void lay_out(struct image *image, struct layout *layout) {
#define ADD_TABLE(kind, vec) \
    add_table(image->pool, layout, kind, image->vec.items, image->vec.count * sizeof *image->vec.items)
    ADD_TABLE(SECTION_STRINGS, strings);
    ADD_TABLE(SECTION_DIMS, dims);
    ADD_TABLE(SECTION_TENSORS, tensors);
    ADD_TABLE(SECTION_META, meta);
    ADD_TABLE(SECTION_ARENAS, arenas);
    ADD_TABLE(SECTION_SCHEDULES, schedules);
    ADD_TABLE(SECTION_STEPS, steps);
    ADD_TABLE(SECTION_TASKS, tasks);
    ADD_TABLE(SECTION_WORDS, words);
    ADD_TABLE(SECTION_RELOCATIONS, relocations);
    ADD_TABLE(SECTION_HOST, host);
#undef ADD_TABLE
    for (size_t i = 0; i < image->arenas.count; i++) {
        struct blob_arena *arena = &image->arenas.items[i];
        if (!arena_is_constant(arena->kind)) continue;
        arena->section = (uint32_t)layout->sections.count;
        VEC_PUSH(image->pool, &layout->sections,
                 (struct blob_section){.kind = SECTION_DATA, .size = arena->size});
    }
    layout->size =
        (int64_t)(sizeof(struct blob_header) + layout->sections.count * sizeof(struct blob_section));
    for (size_t i = 0; i < layout->sections.count; i++) {
        struct blob_section *section = &layout->sections.items[i];
        section->offset =
            round_up(layout->size, section->kind == SECTION_DATA ? BLOB_PAGE : sizeof(uint64_t));
        layout->size = (int64_t)(section->offset + section->size);
    }
    layout->positions = POOL_ARRAY(image->pool, int64_t, image->arenas.count);
    for (size_t i = 0; i < image->arenas.count; i++)
        if (image->arenas.items[i].section != BLOB_NONE)
            layout->positions[i] = (int64_t)layout->sections.items[image->arenas.items[i].section].offset;
}

/* From the file, since the constants were written out of order and never held whole. */
static int checksum_section(const struct blob_sink *sink, struct blob_section *section) {
    uint8_t chunk[1 << 16];
    XXH64_state_t state;
    XXH64_reset(&state, 0);
    for (uint64_t done = 0; done < section->size;) {
        ssize_t got = pread(sink->fd, chunk, min_i64(sizeof chunk, (int64_t)(section->size - done)),
                            (off_t)(section->offset + done));
        if (got < 0 && errno == EINTR) continue;
        if (got <= 0) return got ? errno : EIO;
        XXH64_update(&state, chunk, got);
        done += got;
    }
    section->checksum = XXH64_digest(&state);
    return 0;
}

static int write_tables(const struct image *image, const struct layout *layout,
                        const struct blob_sink *sink) {
    for (size_t i = 0; i < layout->sections.count; i++) {
        struct blob_section *section = &layout->sections.items[i];
        int error = i < layout->tables.count
                        ? sink_write(sink, (int64_t)section->offset, layout->tables.items[i], section->size)
                        : 0;
        if (error || (error = checksum_section(sink, section))) return error;
    }
    struct blob_header header = {.version = BLOB_VERSION,
                                 .section_count = (uint32_t)layout->sections.count,
                                 .file_size = layout->size};
    memcpy(header.magic, BLOB_MAGIC, sizeof header.magic);
    memcpy(header.target, image->target->name, strlen(image->target->name));
    size_t directory_bytes = layout->sections.count * sizeof(struct blob_section);
    int error = sink_write(sink, 0, &header, sizeof header);
    if (error || (error = sink_write(sink, sizeof header, layout->sections.items, directory_bytes)))
        return error;
    /* The header's checksum covers the directory, and the header with 0 in its place. */
    struct blob_section front = {.size = sizeof header + directory_bytes};
    if ((error = checksum_section(sink, &front))) return error;
    header.checksum = front.checksum;
    return sink_write(sink, 0, &header, sizeof header);
}

static bool write_image(struct image *image, const struct program *program, const struct blob_sink *sink) {
    struct layout layout = {0};
    lay_out(image, &layout);
    /* All padding reads as zeros without being written. */
    int error = ftruncate(sink->fd, 0) || ftruncate(sink->fd, layout.size) ? errno : 0;
    if (!error && !write_constants(program, layout.positions, sink, image->diag)) return false;
    if (!error) error = write_tables(image, &layout, sink);
    return !error || DIAG_FAIL(image->diag, NO_SPAN, "cannot write '%s': %s", sink->name, strerror(error));
}

bool write_blob(const struct program *program, const struct target *target, const struct blob_sink *sink,
                struct diag *diag) {
    struct pool pool = {0};
    struct image image = {.pool = &pool, .target = target, .diag = diag};
    bool written = image_build(&image, program) && (!sink || write_image(&image, program, sink));
    pool_free(&pool);
    return written;
}
