/* A blob's tables, built in memory. The constant arenas are too large for that, and go straight to the file.
 */
#ifndef ORK_BACKEND_BLOB_IMAGE_H
#define ORK_BACKEND_BLOB_IMAGE_H

#include "ir/schedule/schedule.h"

typedef VEC(uint8_t) byte_list;

struct image {
    struct pool *pool;
    const struct target *target;
    struct diag *diag;
    byte_list strings, host;
    VEC(uint32_t) string_slots; /* An open hash table of offsets into `strings`; 0 is empty. */
    size_t string_count;
    VEC(struct blob_dim) dims;
    VEC(struct blob_tensor) tensors;
    VEC(struct blob_meta) meta;
    VEC(struct blob_arena) arenas;
    VEC(struct blob_schedule) schedules;
    VEC(struct blob_step) steps;
    VEC(struct blob_task) tasks;
    VEC(uint64_t) words;
    VEC(struct blob_relocation) relocations;
    uint32_t *trial_addresses; /* By arena index: where the rule checker takes it to lie. */
};

/* Also numbers the program's steps, and gives its lanes and operations the cost of their decoded words. */
bool image_build(struct image *image, const struct program *program);

uint32_t image_string(struct image *image, const char *text);
struct blob_origin image_origin(struct image *image, struct span span);
void append_bytes(struct pool *pool, byte_list *list, const void *bytes, size_t size);

/* Returns its offset in the host section. */
uint32_t image_add_host_call(struct image *image, const struct schedule *schedule,
                             const struct host_operation *host);

/* Emits the lane's tasks, and checks their words against the chip's rules. */
bool image_add_lane(struct image *image, const struct schedule *schedule, struct step *step, int lane);

#endif
