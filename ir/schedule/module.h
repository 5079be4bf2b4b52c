/* All that goes into a blob: a schedule for each shape bucket, and what they share. */
#ifndef ORK_IR_SCHEDULE_MODULE_H
#define ORK_IR_SCHEDULE_MODULE_H

#include "ir/chip.h"
#include "ir/schedule/numerics.h"

/* How the graph is computed for run-time sizes up to `limit`. Each IR is read-only to the next. */
struct schedule {
    int64_t limit[MAX_DIMS];
    const struct graph *graph;          /* The module's, or a copy whose rows are cut into pieces. */
    const struct placement *placements; /* By node id in the module's graph. */
    const struct kernels *kernels;
    const struct plan *plan;
    const struct program *program;
    /* If some driver cannot run its tasks for the PPU, or load its tables: a schedule with the same limits
     * that every driver runs. It is not among the module's `schedules`. Otherwise NULL. */
    const struct schedule *fallback;
};

bool schedule_pools(const struct schedule *schedule);
bool schedule_has_table(const struct schedule *schedule);

/* An input, an output or a state. */
struct port {
    const char *name;
    const struct node *node;
    const struct storage *storage;
};

struct placed_storage {
    const struct storage *storage;
    struct address address;
};

struct module {
    const struct target *target;
    const struct chip *chip;
    /* What the blob computes: the graph after `precondition` and calibration, or the caller's own if they had
     * nothing to do. `unrounded` is the same before calibration has rounded its weights. */
    const struct graph *prepared, *unrounded;
    const struct graph *graph;       /* The passes' copy. Each node's `origin` is in `prepared`. */
    const struct numerics *numerics; /* By node id. */
    VEC(struct port) inputs;
    VEC(struct port) outputs;
    VEC(struct port) states;
    VEC(const struct schedule *) schedules; /* One for each shape bucket, smallest first. */
    VEC(struct arena *) arenas;
    VEC(const struct placed_storage *) storages; /* Those that some schedule uses. */
    struct map addresses;                        /* Of those. */
    struct map slices; /* Of constant weights, which are packed once for all schedules. */
    int domain_count;
    bool is_too_large; /* The passes failed, and smaller sizes or narrower types could mend that. */
};

void module_place_storage(struct pool *pool, struct module *module, const struct storage *storage,
                          struct address address);
/* NULL if no schedule uses the storage. */
const struct address *module_address(const struct module *module, const struct storage *storage);

void module_set_slice(struct pool *pool, struct module *module, const struct weights *weights, int64_t slice);
/* The slice that the weights are packed with; NULL while any would do. */
const int64_t *module_slice(const struct module *module, const struct weights *weights);

enum { ALL_DOMAINS = -1 };

/* About what the tasks of all schedules take once loaded, in one address domain or in ALL_DOMAINS. */
int64_t module_command_bytes(const struct module *module, int domain);

static inline const struct schedule *module_largest_schedule(const struct module *module) {
    return module->schedules.items[module->schedules.count - 1];
}

/* Of a weight in `module->graph`: the scale of each filter if the compiler chose them itself, or NULL. */
const float *module_fixed_scales(const struct module *module, const struct node *weight, bool is_kn);

#endif
