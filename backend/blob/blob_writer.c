#include "backend/blob/blob_writer.h"

#include "backend/blob/image.h"
#include "base/system.h"

#include <errno.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

struct file_layout {
    VEC(struct blob_section) sections;
    VEC(const void *) records; /* The bytes of each section but the constant arenas', which come last. */
    int64_t *positions;        /* By arena index. */
    int64_t size;
};

static void add_section(struct pool *pool, struct file_layout *layout, enum blob_section_kind kind,
                        const void *bytes, size_t size) {
    VEC_PUSH(pool, &layout->sections, (struct blob_section){.kind = kind, .size = size});
    VEC_PUSH(pool, &layout->records, bytes);
}

static void add_optional_section(struct pool *pool, struct file_layout *layout, enum blob_section_kind kind,
                                 const void *bytes, size_t size) {
    if (!size) return;
    add_section(pool, layout, kind, bytes, size);
    layout->sections.items[layout->sections.count - 1].flags = SECTION_OPTIONAL;
}

static void lay_out(struct image *image, struct file_layout *layout) {
#define ADD_SECTION(kind, vec) \
    add_section(image->pool, layout, kind, image->vec.items, image->vec.count * sizeof *image->vec.items)
    ADD_SECTION(SECTION_STRINGS, strings);
    ADD_SECTION(SECTION_DIMS, dims);
    ADD_SECTION(SECTION_TENSORS, tensors);
    ADD_SECTION(SECTION_META, meta);
    ADD_SECTION(SECTION_ARENAS, arenas);
    ADD_SECTION(SECTION_SCHEDULES, schedules);
    ADD_SECTION(SECTION_STEPS, steps);
    ADD_SECTION(SECTION_TASKS, tasks);
    ADD_SECTION(SECTION_WORDS, words);
    ADD_SECTION(SECTION_RELOCATIONS, relocations);
    ADD_SECTION(SECTION_HOST, host);
#undef ADD_SECTION
    struct packed_vocabulary vocabulary = image->module->graph->vocabulary;
    add_optional_section(image->pool, layout, SECTION_VOCABULARY, vocabulary.bytes, vocabulary.size);
    add_optional_section(image->pool, layout, SECTION_STATES, image->states.items,
                         image->states.count * sizeof *image->states.items);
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

static int write_sections(const struct image *image, const struct file_layout *layout,
                          const struct blob_sink *sink) {
    for (size_t i = 0; i < layout->sections.count; i++) {
        struct blob_section *section = &layout->sections.items[i];
        int error = 0;
        if (i < layout->records.count)
            error = sink_write(sink, (int64_t)section->offset, layout->records.items[i], section->size);
        if (!error) error = checksum_section(sink, section);
        if (error) return error;
    }
    struct blob_header header = {.version = BLOB_VERSION,
                                 .section_count = (uint32_t)layout->sections.count,
                                 .file_size = layout->size};
    memcpy(header.magic, BLOB_MAGIC, sizeof header.magic);
    memcpy(header.target, image->module->target->name, strlen(image->module->target->name));
    size_t directory_bytes = layout->sections.count * sizeof(struct blob_section);
    int error = sink_write(sink, 0, &header, sizeof header);
    if (!error) error = sink_write(sink, sizeof header, layout->sections.items, directory_bytes);
    if (error) return error;
    /* The header's checksum covers the directory, and the header with 0 in its place. */
    struct blob_section front = {.size = sizeof header + directory_bytes};
    error = checksum_section(sink, &front);
    if (error) return error;
    header.checksum = front.checksum;
    return sink_write(sink, 0, &header, sizeof header);
}

static bool write_image(struct image *image, const struct blob_sink *sink) {
    struct file_layout layout = {0};
    lay_out(image, &layout);
    /* All padding reads as zeros without being written. */
    int error = ftruncate(sink->fd, 0) || ftruncate(sink->fd, layout.size) ? errno : 0;
    if (!error && !write_constants(image->module, layout.positions, sink, image->diag)) return false;
    if (!error) error = write_sections(image, &layout, sink);
    return !error ||
           DIAG_FAIL(image->diag, NO_SPAN, "cannot write '%s': %s", sink->name, system_error(error));
}

bool write_blob(const struct module *module, const struct blob_sink *sink, struct diag *diag) {
    struct pool pool = {0};
    struct image image = {.pool = &pool, .module = module, .diag = diag};
    bool written = image_build(&image) && (!sink || write_image(&image, sink));
    pool_free(&pool);
    return written;
}
