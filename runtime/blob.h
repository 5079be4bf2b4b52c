/* Reads a blob's tables and checks them, for the loader and for the listing. */
#ifndef ORK_RUNTIME_BLOB_H
#define ORK_RUNTIME_BLOB_H

#include "runtime/blob_format.h"

/* A file if `bytes` is NULL. */
struct blob_source {
    const uint8_t *bytes;
    int fd;
    uint64_t size;
};

/* Every index, offset and string in these tables has been checked. */
struct blob {
    struct blob_header header;
    struct blob_section *sections;
    char *strings;
    struct blob_dim *dims;
    struct blob_tensor *tensors;
    struct blob_meta *meta;
    struct blob_arena *arenas;
    struct blob_schedule *schedules;
    struct blob_step *steps;
    struct blob_task *tasks;
    uint64_t *words;
    struct blob_relocation *relocations;
    uint8_t *host;
    size_t string_bytes, dim_count, tensor_count, meta_count, arena_count, schedule_count, step_count,
        task_count, word_count, relocation_count, host_bytes;
    size_t host_scratch_bytes;
};

/* Reads all but the constant arenas' contents. On failure there is nothing to free. */
ork_status blob_read(const struct blob_source *source, struct blob *blob);
void blob_free(struct blob *blob);

/* Reads a constant arena's contents to `destination` and verifies their checksum. */
ork_status blob_read_arena(const struct blob_source *source, const struct blob *blob, uint32_t arena,
                           void *destination);

#endif
