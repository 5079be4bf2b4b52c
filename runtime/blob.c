/* The container: the header, the directory of sections and the checksums. */
#include "runtime/blob_check.h"
#include "runtime/checksum.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "records are read as they lie in the file");

enum {
    MAX_SECTIONS = 65536,    /* Bounds the directory, which is read before anything is checked, to 2 MiB. */
    CHUNK_BYTES = 256 << 10, /* Hashed while it is still in the cache. */
};

/* A section that becomes an array in struct blob, and the offsets of that array's two members. */
struct section_array {
    char name[12];
    uint16_t item_bytes, items_member, count_member;
};

#define ARRAY(name, items, count) \
    { name, sizeof *((struct blob *)0)->items, offsetof(struct blob, items), offsetof(struct blob, count) }

static const struct section_array arrays[] = {
    [SECTION_STRINGS] = ARRAY("strings", strings, string_bytes),
    [SECTION_DIMS] = ARRAY("dims", dims, dim_count),
    [SECTION_TENSORS] = ARRAY("tensors", tensors, tensor_count),
    [SECTION_META] = ARRAY("meta", meta, meta_count),
    [SECTION_ARENAS] = ARRAY("arenas", arenas, arena_count),
    [SECTION_SCHEDULES] = ARRAY("schedules", schedules, schedule_count),
    [SECTION_STEPS] = ARRAY("steps", steps, step_count),
    [SECTION_TASKS] = ARRAY("tasks", tasks, task_count),
    [SECTION_WORDS] = ARRAY("words", words, word_count),
    [SECTION_RELOCATIONS] = ARRAY("relocations", relocations, relocation_count),
    [SECTION_HOST] = ARRAY("host", host, host_bytes),
    [SECTION_VOCABULARY] = ARRAY("vocabulary", vocabulary, vocabulary_bytes),
    [SECTION_STATES] = ARRAY("states", states, state_count),
};

enum { ARRAY_KINDS = sizeof arrays / sizeof *arrays };

static bool becomes_array(uint32_t kind) {
    return kind < ARRAY_KINDS && arrays[kind].item_bytes;
}

static void *array_items(const struct blob *blob, const struct section_array *array) {
    void *items;
    memcpy(&items, (const char *)blob + array->items_member, sizeof items);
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

static bool is_text(const char *start, size_t size) {
    for (size_t i = 0; i < size; i++) {
        bool is_space = start[i] >= '\t' && start[i] <= '\r';
        if ((uint8_t)start[i] < ' ' && !is_space) return false;
    }
    return true;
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
    if (is_text(start, size))
        return ork_fail(ORK_ERROR_BLOB, "this is not an ork blob but text; compile a source with orkc first");
    return ork_fail(ORK_ERROR_BLOB, "this is not an ork blob: its magic number is wrong");
}

static ork_status read_header(const struct blob_source *source, struct blob_header *header) {
    size_t size = source->size < sizeof *header ? source->size : sizeof *header;
    if (size == 0) return ork_fail(ORK_ERROR_BLOB, "the blob is empty: truncated to 0 bytes");
    TRY(read_bytes(source, 0, header, size));
    size_t magic_bytes = size < sizeof header->magic ? size : sizeof header->magic;
    if (memcmp(header->magic, BLOB_MAGIC, magic_bytes) != 0)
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

static ork_status read_directory(const struct blob_source *source, struct blob *blob) {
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

/* Closes up records that a later release made longer. What it added must be zeros, which ask for nothing. */
static ork_status drop_added_bytes(const struct section_array *array, size_t added_bytes, uint8_t *items,
                                   size_t count) {
    size_t stride = array->item_bytes + added_bytes;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *record = items + i * stride;
        for (size_t byte = array->item_bytes; byte < stride; byte++)
            if (record[byte])
                return ork_fail(
                    ORK_ERROR_BLOB,
                    "the blob is newer than this runtime: record %zu of its section '%s' sets a member "
                    "that libork %s lacks; update libork",
                    i, array->name, ork_version());
        memmove(items + i * array->item_bytes, record, array->item_bytes);
    }
    return ORK_OK;
}

static ork_status read_array(const struct blob_source *source, const struct blob_section *section,
                             struct blob *blob) {
    const struct section_array *array = &arrays[section->kind];
    if (array_items(blob, array)) return BLOB_DAMAGED("it has two sections '%s'", array->name);
    size_t stride = array->item_bytes + section->added_bytes;
    if (section->size % stride || section->size > INT32_MAX)
        return BLOB_DAMAGED("its section '%s' has the impossible size %" PRIu64, array->name, section->size);
    size_t count = section->size / stride;
    void *items = malloc(count ? section->size : 1);
    if (!items) return BLOB_NO_MEMORY();
    memcpy((char *)blob + array->items_member, &items, sizeof items);
    memcpy((char *)blob + array->count_member, &count, sizeof count);
    TRY(read_section(source, section, array->name, items));
    return section->added_bytes ? drop_added_bytes(array, section->added_bytes, items, count) : ORK_OK;
}

static ork_status read_arrays(const struct blob_source *source, struct blob *blob) {
    for (uint32_t i = 0; i < blob->header.section_count; i++) {
        const struct blob_section *section = &blob->sections[i];
        if (!range_fits(section->offset, section->size, source->size))
            return BLOB_DAMAGED("section %u lies outside it", i);
        bool is_array = becomes_array(section->kind);
        bool known = is_array || section->kind == SECTION_DATA;
        if (!known && (section->flags & SECTION_OPTIONAL)) continue;
        if (!known || (section->flags & ~SECTION_OPTIONAL))
            return ork_fail(
                ORK_ERROR_BLOB,
                "the blob is newer than this runtime: libork %s does not know its required section %u "
                "(kind %u, flags %#x); update libork",
                ork_version(), i, section->kind, section->flags);
        if (is_array)
            TRY(read_array(source, section, blob));
        else if (section->added_bytes)
            return BLOB_DAMAGED("section %u adds bytes to records, and holds none", i);
    }
    return ORK_OK;
}

static ork_status refuse_other_chip(const char *target, const char *chip) {
    bool is_driven = npu_find_isa(chip) != NULL;
    return ork_fail(
        ORK_ERROR_BLOB, "the blob is for another chip: its target is '%s', and this device is an %s; %s%s",
        target, chip, is_driven ? "compile it again with --target " : "libork does not drive that chip",
        is_driven ? chip : "");
}

static ork_status read_and_check(const struct blob_source *source, const char *chip, struct blob *blob) {
    TRY(read_header(source, &blob->header));
    TRY(read_directory(source, blob));
    if (chip && strcmp(chip, blob->header.target) != 0) return refuse_other_chip(blob->header.target, chip);
    blob->isa = npu_find_isa(blob->header.target);
    if (!blob->isa)
        return ork_fail(
            ORK_ERROR_BLOB,
            "the blob is for the chip '%s', which libork %s does not know; it needs a newer libork",
            blob->header.target, ork_version());
    TRY(read_arrays(source, blob));
    TRY(blob_check_records(blob));
    if (blob->header.version == 1) TRY(blob_migrate_format_1(blob));
    TRY(blob_check_steps(blob));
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
    for (uint32_t kind = 0; kind < ARRAY_KINDS; kind++)
        if (becomes_array(kind)) free(array_items(blob, &arrays[kind]));
    free(blob->sections);
    free(blob->traits);
    free(blob->footprints);
    free(blob->uses);
    free(blob->prefixes);
    free(blob->caches);
    *blob = (struct blob){0};
}

ork_status blob_read_arena(const struct blob_source *source, const struct blob *blob, uint32_t arena,
                           void *destination) {
    const struct blob_arena *entry = &blob->arenas[arena];
    return read_section(source, &blob->sections[entry->section], blob_string(blob, entry->name), destination);
}
