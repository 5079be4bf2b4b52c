/* A blob's sections, built in memory. The constant arenas are too large for that, and go straight to the
 * file. */
#ifndef ORK_BACKEND_BLOB_IMAGE_H
#define ORK_BACKEND_BLOB_IMAGE_H

#include "ir/schedule/module.h"

typedef VEC(uint8_t) byte_list;

struct image {
    struct pool *pool;
    const struct module *module;
    struct diag *diag;

    byte_list strings, host;
    struct map string_offsets; /* From each text to its place in `strings`. */
    VEC(struct blob_dim) dims;
    VEC(struct blob_tensor) tensors;
    VEC(struct blob_state) states;
    VEC(struct blob_meta) meta;
    VEC(struct blob_arena) arenas;
    VEC(struct blob_schedule) schedules;
    VEC(struct blob_step) steps;
    VEC(struct blob_task) tasks;
    VEC(uint64_t) words;
    VEC(struct blob_relocation) relocations;

    uint32_t *trial_addresses; /* By arena index: where the check of the chip's rules takes it to lie. */
};

bool image_build(struct image *image);

uint32_t image_string(struct image *image, const char *text);
struct blob_origin image_origin(struct image *image, struct span span);
void append_bytes(struct pool *pool, byte_list *list, const void *bytes, size_t size);

/* Returns its offset in the host section. */
uint32_t image_add_host_call(struct image *image, const struct program *program,
                             const struct host_kernel *host);

/* Has the chip emit the lane's tasks, and check their words against its rules. */
bool image_add_lane(struct image *image, const struct program *program, const struct step *step,
                    const struct lane *lane);

void image_add_meta(struct image *image, struct meta meta);
/* image_states.c */
void image_add_states(struct image *image);

#endif
