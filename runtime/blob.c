/* The container: the header, the section table and the checksums. */
#include "runtime/blob_check.h"
#include "runtime/checksum.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tables are read as they lie in the file");

enum { MAX_SECTIONS = 65536, CHUNK_BYTES = 256 << 10 /* Hashed while it is still in the cache. */ };

#define TABLE(name, items, count) \
    { name, sizeof *((struct blob *)0)->items, offsetof(struct blob, items), offsetof(struct blob, count) }

static const struct table {
    char name[12];
    uint16_t item_bytes, items_member, count_member;
} tables[SECTION_DATA] = {
    [SECTION_STRINGS] = TABLE("strings", strings, string_bytes),
    [SECTION_DIMS] = TABLE("dims", dims, dim_count),
    [SECTION_TENSORS] = TABLE("tensors", tensors, tensor_count),
    [SECTION_META] = TABLE("meta", meta, meta_count),
    [SECTION_ARENAS] = TABLE("arenas", arenas, arena_count),
    [SECTION_SCHEDULES] = TABLE("schedules", schedules, schedule_count),
    [SECTION_STEPS] = TABLE("steps", steps, step_count),
    [SECTION_TASKS] = TABLE("tasks", tasks, task_count),
    [SECTION_WORDS] = TABLE("words", words, word_count),
    [SECTION_RELOCATIONS] = TABLE("relocations", relocations, relocation_count),
    [SECTION_HOST] = TABLE("host", host, host_bytes),
};

static void *table_items(const struct blob *blob, const struct table *table) {
    void *items;
    memcpy(&items, (const char *)blob + table->items_member, sizeof items);
    return items;
}

/* The caller has checked the range against the source's size. */
static ork_status read_bytes(const struct blob_source *source, uint64_t offset, void *destination,
                             size_t size) {
    if (source->bytes) {
        memcpy(destination, source->bytes + offset, size);
        return ORK_OK;
    }
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(source->fd, (char *)destination + done, size - done, (off_t)(offset + done));
        if (count == 0) return ork_fail(ORK_ERROR_BLOB, "the blob was truncated while it was being read");
        if (count < 0 && errno != EINTR)
            return ork_fail(ORK_ERROR_IO, "cannot read the blob: %s", strerror(errno));
        if (count > 0) done += count;
    }
    return ORK_OK;
}

static ork_status read_section(const struct blob_source *source, const struct blob_section *section,
                               const char *name, uint8_t *destination) {
    XXH64_state_t hash;
    XXH64_reset(&hash, 0);
    for (uint64_t done = 0; done < section->size; done += CHUNK_BYTES) {
        size_t size = section->size - done < CHUNK_BYTES ? section->size - done : CHUNK_BYTES;
        TRY(read_bytes(source, section->offset + done, destination + done, size));
        XXH64_update(&hash, destination + done, size);
    }
    if (XXH64_digest(&hash) != section->checksum)
        return BLOB_DAMAGED("the checksum of its section '%.64s' is wrong; copy or compile it again", name);
    return ORK_OK;
}

/* Names the files that are most often given in a blob's place. */
static ork_status refuse_foreign(const char *start, size_t size) {
    static const struct {
        char magic[16], what[64];
    } known[] = {
        {"GGUF", "a GGUF model; compile it with orkc"},
        {"RKNN", "a model for Rockchip's own runtime"},
        {"\x93NUMPY", "a NumPy array"},
        {"version https:", "a Git LFS pointer; fetch the file with 'git lfs pull'"},
        {"\x89ORK", "one whose first bytes are damaged, as by a copy in text mode"},
    };
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strncmp(start, known[i].magic, strlen(known[i].magic)) == 0)
            return ork_fail(ORK_ERROR_BLOB, "this is not an ork blob but %s", known[i].what);
    size_t text = 0;
    while (text < size && ((uint8_t)start[text] >= ' ' || (start[text] >= '\t' && start[text] <= '\r')))
        text++;
    return ork_fail(ORK_ERROR_BLOB, "this is not an ork blob%s",
                    text == size ? " but text; compile a source with orkc first"
                                 : ": its magic number is wrong");
}

static ork_status read_header(const struct blob_source *source, struct blob_header *header) {
    size_t size = source->size < sizeof *header ? source->size : sizeof *header;
    if (size == 0) return ork_fail(ORK_ERROR_BLOB, "the blob is empty: truncated to 0 bytes");
    TRY(read_bytes(source, 0, header, size));
    if (memcmp(header->magic, BLOB_MAGIC, size < sizeof header->magic ? size : sizeof header->magic) != 0)
        return refuse_foreign((const char *)header, size);
    if (size < sizeof *header)
        return ork_fail(ORK_ERROR_BLOB, "the blob is truncated: %zu bytes do not hold its header", size);
    if (header->version > BLOB_VERSION)
        return ork_fail(
            ORK_ERROR_BLOB,
            "the blob is newer than this runtime: its format version is %u, and libork %s reads up to "
            "version %d; update libork, or compile the model again",
            header->version, ork_version(), BLOB_VERSION);
    if (header->version == 0) return BLOB_DAMAGED("there is no format version 0");
    if (header->section_count > MAX_SECTIONS)
        return BLOB_DAMAGED("it claims %u sections; the limit is %d", header->section_count, MAX_SECTIONS);
    return ORK_OK;
}

static ork_status refuse_size(const struct blob_source *source, const struct blob_header *header) {
    if (source->size < header->file_size)
        return ork_fail(ORK_ERROR_BLOB, "the blob is truncated: it has %" PRIu64 " of its %" PRIu64 " bytes",
                        source->size, header->file_size);
    return BLOB_DAMAGED("it has %" PRIu64 " bytes, and its header says %" PRIu64 " with %u sections",
                        source->size, header->file_size, header->section_count);
}

static ork_status read_section_table(const struct blob_source *source, struct blob *blob) {
    struct blob_header header = blob->header;
    size_t bytes = header.section_count * sizeof *blob->sections;
    if (!range_fits(sizeof header, bytes, source->size)) return refuse_size(source, &header);
    blob->sections = malloc(bytes + 1);
    if (!blob->sections) return BLOB_NO_MEMORY();
    TRY(read_bytes(source, sizeof header, blob->sections, bytes));
    header.checksum = 0;
    XXH64_state_t hash;
    XXH64_reset(&hash, 0);
    XXH64_update(&hash, &header, sizeof header);
    XXH64_update(&hash, blob->sections, bytes);
    if (XXH64_digest(&hash) != blob->header.checksum)
        return BLOB_DAMAGED("the checksum of its header is wrong; copy or compile it again");
    if (header.file_size != source->size) return refuse_size(source, &header);
    if (!memchr(header.target, '\0', sizeof header.target))
        return BLOB_DAMAGED("its target's name has no end");
    return ORK_OK;
}

static ork_status read_table(const struct blob_source *source, const struct blob_section *section,
                             struct blob *blob) {
    const struct table *table = &tables[section->kind];
    if (table_items(blob, table)) return BLOB_DAMAGED("it has two sections '%s'", table->name);
    if (section->size % table->item_bytes || section->size > INT32_MAX)
        return BLOB_DAMAGED("its section '%s' has the impossible size %" PRIu64, table->name, section->size);
    size_t count = section->size / table->item_bytes;
    void *items = malloc(count ? section->size : 1);
    if (!items) return BLOB_NO_MEMORY();
    memcpy((char *)blob + table->items_member, &items, sizeof items);
    memcpy((char *)blob + table->count_member, &count, sizeof count);
    return read_section(source, section, table->name, items);
}

static ork_status read_tables(const struct blob_source *source, struct blob *blob) {
    for (uint32_t i = 0; i < blob->header.section_count; i++) {
        const struct blob_section *section = &blob->sections[i];
        bool known = section->kind >= SECTION_STRINGS && section->kind <= SECTION_DATA;
        if (!range_fits(section->offset, section->size, source->size))
            return BLOB_DAMAGED("section %u lies outside it", i);
        if (!known && (section->flags & SECTION_OPTIONAL)) continue;
        if (!known || (section->flags & ~SECTION_OPTIONAL))
            return ork_fail(
                ORK_ERROR_BLOB,
                "the blob is newer than this runtime: libork %s does not know its required section %u "
                "(kind %u, flags %#x); update libork",
                ork_version(), i, section->kind, section->flags);
        if (section->kind != SECTION_DATA) TRY(read_table(source, section, blob));
    }
    return ORK_OK;
}

static ork_status read_and_check(const struct blob_source *source, const char *chip, struct blob *blob) {
    TRY(read_header(source, &blob->header));
    TRY(read_section_table(source, blob));
    if (chip && strcmp(chip, blob->header.target) != 0)
        return ork_fail(
            ORK_ERROR_BLOB,
            "the blob is for another chip: its target is '%s', and this device is an %s; compile it "
            "for the chip that will run it (orkc --target)",
            blob->header.target, chip);
    blob->isa = npu_find_isa(blob->header.target);
    if (!blob->isa)
        return ork_fail(
            ORK_ERROR_BLOB,
            "the blob is for the chip '%s', which libork %s does not know; it needs a newer libork",
            blob->header.target, ork_version());
    TRY(read_tables(source, blob));
    TRY(blob_check_records(blob));
    TRY(blob_check_tasks(blob));
    return blob_check_overlaps(blob);
}

ork_status blob_read_for(const struct blob_source *source, const char *chip, struct blob *blob) {
    *blob = (struct blob){0};
    ork_status status = read_and_check(source, chip, blob);
    if (status != ORK_OK) blob_free(blob);
    return status;
}

ork_status blob_read(const struct blob_source *source, struct blob *blob) {
    return blob_read_for(source, NULL, blob);
}

void blob_free(struct blob *blob) {
    for (int kind = SECTION_STRINGS; kind < SECTION_DATA; kind++) free(table_items(blob, &tables[kind]));
    free(blob->sections);
    free(blob->footprints);
    free(blob->uses);
    *blob = (struct blob){0};
}

ork_status blob_read_arena(const struct blob_source *source, const struct blob *blob, uint32_t arena,
                           void *destination) {
    const struct blob_arena *entry = &blob->arenas[arena];
    return read_section(source, &blob->sections[entry->section], blob_string(blob, entry->name), destination);
}
