/* NumPy's .npz: a ZIP archive of .npy files. Only its central directory has sizes that can be relied on. */
#include "frontend/weights/format.h"

#define ZLIB_CONST
#include <zlib.h>

struct __attribute__((packed)) directory_end {
    char magic[4];
    uint16_t disks[2], entries_here, entries;
    uint32_t size, offset;
    uint16_t comment_length;
};

struct __attribute__((packed)) zip64_locator {
    char magic[4];
    uint32_t disk;
    uint64_t end_offset;
    uint32_t disks;
};

struct __attribute__((packed)) zip64_end {
    char magic[4];
    uint64_t record_size;
    uint16_t versions[2];
    uint32_t disks[2];
    uint64_t entries_here, entries, size, offset;
};

struct __attribute__((packed)) directory_entry {
    char magic[4];
    uint16_t versions[2], flags, method, time, date;
    uint32_t checksum, packed_size, size;
    uint16_t name_length, extra_length, comment_length, disk, internal_attributes;
    uint32_t external_attributes, header_offset;
};

struct __attribute__((packed)) member_header {
    char magic[4];
    uint8_t repeats_the_directory[22];
    uint16_t name_length, extra_length;
};

enum { METHOD_STORED = 0, METHOD_DEFLATED = 8, FLAG_ENCRYPTED = 1, EXTRA_ZIP64 = 1 };
enum { DEFLATE_BEST_RATIO = 1032 };

/* NULL unless a record with that magic number lies wholly at `offset`. */
static const void *record_at(struct bytes bytes, uint64_t offset, size_t size, const char *magic) {
    if (offset > bytes.size || size > bytes.size - offset) return NULL;
    return memcmp(bytes.data + offset, magic, strlen(magic)) == 0 ? bytes.data + offset : NULL;
}

static bool find_directory(struct bytes bytes, uint64_t *offset, uint64_t *entries) {
    /* A comment of any 16-bit length may follow the end record. */
    for (size_t back = sizeof(struct directory_end); back <= sizeof(struct directory_end) + UINT16_MAX;
         back++) {
        const struct directory_end *end = record_at(bytes, bytes.size - back, sizeof *end, "PK\5\6");
        if (!end || sizeof *end + end->comment_length > back) continue;
        const struct zip64_locator *locator =
            record_at(bytes, bytes.size - back - sizeof *locator, sizeof *locator, "PK\6\7");
        const struct zip64_end *wide =
            locator ? record_at(bytes, locator->end_offset, sizeof *wide, "PK\6\6") : NULL;
        *offset = wide ? wide->offset : end->offset;
        *entries = wide ? wide->entries : end->entries;
        return true;
    }
    return false;
}

/* A 32-bit field that is all ones has its true value in the ZIP64 extra field, in a fixed order. */
static void widen_fields(struct zip_member *member, struct bytes extra) {
    enum { TAG_BYTES = 4 };
    uint64_t *fields[] = {&member->size, &member->packed_size, &member->header_offset};
    for (size_t at = 0, end; at + TAG_BYTES <= extra.size; at = end) {
        end = at + TAG_BYTES + LOAD(uint16_t, extra.data + at + 2);
        if (LOAD(uint16_t, extra.data + at) != EXTRA_ZIP64 || end > extra.size) continue;
        at += TAG_BYTES;
        for (size_t i = 0; i < COUNT_OF(fields) && at + sizeof(uint64_t) <= end; i++) {
            if (*fields[i] != UINT32_MAX) continue;
            *fields[i] = LOAD(uint64_t, extra.data + at);
            at += sizeof(uint64_t);
        }
    }
}

static bool ends_with(const char *name, size_t length, const char *ending) {
    return length >= strlen(ending) && memcmp(name + length - strlen(ending), ending, strlen(ending)) == 0;
}

static bool add_member(const struct reader *reader, uint64_t *offset) {
    struct bytes bytes = reader->file->bytes;
    const struct directory_entry *listed = record_at(bytes, *offset, sizeof *listed, "PK\1\2");
    if (!listed) return READ_FAIL(reader, "is damaged: its ZIP directory is not valid");
    size_t length = listed->name_length;
    size_t size = sizeof *listed + length + listed->extra_length + listed->comment_length;
    if (!reader_holds(reader, bytes, *offset, size, "its ZIP directory")) return false;
    *offset += size;
    const char *name = (const char *)(listed + 1);
    if (ends_with(name, length, ".pkl")) return reader_refuse_pickle(reader);
    struct entry *entry =
        reader_add_entry(reader, name, length - (ends_with(name, length, ".npy") ? strlen(".npy") : 0));
    if (!entry) return false;
    entry->member = (struct zip_member){listed->header_offset, listed->packed_size, listed->size,
                                        listed->checksum,      listed->method,      listed->flags};
    widen_fields(&entry->member, (struct bytes){(const uint8_t *)name + length, listed->extra_length});
    return true;
}

static bool inflate_exactly(struct bytes packed, uint8_t *plain, size_t size) {
    z_stream stream = {.next_in = packed.data, .next_out = plain};
    int status = inflateInit2(&stream, -MAX_WBITS);
    while (status == Z_OK) {
        stream.avail_in = min_i64(INT32_MAX, packed.data + packed.size - stream.next_in);
        stream.avail_out = min_i64(INT32_MAX, plain + size - stream.next_out);
        status = inflate(&stream, Z_NO_FLUSH);
    }
    inflateEnd(&stream);
    if (status == Z_MEM_ERROR) pool_out_of_memory();
    return status == Z_STREAM_END && stream.next_out == plain + size;
}

/* A stored member stays in the mapped file; a deflated one has to be held in memory. */
static bool fetch_member(const struct reader *reader, struct entry *entry) {
    struct bytes bytes = reader->file->bytes;
    const struct zip_member *member = &entry->member;
    const char *what = pool_printf(reader->pool, "member '%s'", printable(reader->pool, entry->name));
    if (member->flags & FLAG_ENCRYPTED) return READ_FAIL(reader, "has its %s encrypted", what);
    if (member->method != METHOD_STORED && member->method != METHOD_DEFLATED)
        return READ_FAIL(reader, "has its %s compressed by the unsupported ZIP method %d", what,
                         member->method);
    const struct member_header *header = record_at(bytes, member->header_offset, sizeof *header, "PK\3\4");
    if (!header) return READ_FAIL(reader, "is damaged: %s has no header", what);
    uint64_t start = member->header_offset + sizeof *header + header->name_length + header->extra_length;
    if (!reader_holds(reader, bytes, start, member->packed_size, what)) return false;

    struct bytes array = {bytes.data + start, member->packed_size};
    if (member->method == METHOD_DEFLATED) {
        if (member->size / DEFLATE_BEST_RATIO > member->packed_size)
            return READ_FAIL(reader, "is damaged: %s claims an impossible size", what);
        uint8_t *plain = map_memory(reader, member->size);
        if (!plain) return false;
        if (!inflate_exactly(array, plain, member->size))
            return READ_FAIL(reader, "is damaged: %s cannot be decompressed", what);
        array = (struct bytes){plain, member->size};
    }
    if (crc32_z(0, array.data, array.size) != member->checksum)
        return READ_FAIL(reader, "is damaged: %s fails its checksum", what);
    return read_npy_array(reader, entry, array);
}

bool read_npz(const struct reader *reader) {
    uint64_t offset;
    uint64_t entries;
    if (!find_directory(reader->file->bytes, &offset, &entries))
        return READ_FAIL(reader, "is truncated: the directory at the end of the ZIP archive is missing");
    for (uint64_t i = 0; i < entries; i++)
        if (!add_member(reader, &offset)) return false;
    reader->file->fetch = fetch_member;
    return true;
}
