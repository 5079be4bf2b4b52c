/* Finds which values pass from one lane or submit to another, and so have to go through the host. Arenas
 * reuse their bytes and lanes interleave in them, so this follows single atoms. */
#include "base/numbers.h"
#include "runtime/blob_check.h"
#include "runtime/mirror/planner.h"

#include <stdlib.h>

enum { ATOMS_IN_MASK = 64 };

enum atom_action { SET_ATOMS, CLEAR_ATOMS, FIND_SET_ATOM, FIND_CLEAR_ATOM };

struct atom_visit {
    struct mirror_planner *planner;
    uint64_t *masks;
    enum atom_action action;
};

ork_status mirror_start_flow(struct mirror_planner *planner) {
    const struct blob *blob = planner->blob;
    planner->first_masks = calloc(blob->arena_count + 1, sizeof *planner->first_masks);
    if (!planner->first_masks) return BLOB_NO_MEMORY();
    for (size_t i = 0; i < blob->arena_count; i++) {
        planner->first_masks[i] = planner->mask_count;
        if (arena_is_written_by_npu(blob->arenas[i].kind))
            planner->mask_count += divide_up((int64_t)blob->arenas[i].size, ATOMS_IN_MASK * NPU_ATOM_BYTES);
    }
    planner->own = calloc(planner->mask_count + 1, sizeof *planner->own);
    planner->live = calloc(planner->mask_count + 1, sizeof *planner->live);
    return planner->own && planner->live ? ORK_OK : BLOB_NO_MEMORY();
}

static bool visit_run(void *user, int64_t begin, int64_t end) {
    const struct atom_visit *visit = user;
    size_t first = (size_t)begin / ATOMS_IN_MASK;
    size_t last = (size_t)(end - 1) / ATOMS_IN_MASK;
    visit->planner->work_left -= (int64_t)(last - first + 1);
    if (visit->planner->work_left < 0) return true;
    for (size_t i = first; i <= last; i++) {
        uint64_t mask = UINT64_MAX;
        if (i == first) mask <<= (size_t)begin % ATOMS_IN_MASK;
        if (i == last) mask &= UINT64_MAX >> (-(size_t)end % ATOMS_IN_MASK);
        if (visit->action == SET_ATOMS) visit->masks[i] |= mask;
        if (visit->action == CLEAR_ATOMS) visit->masks[i] &= ~mask;
        if (visit->action == FIND_SET_ATOM && (mask & visit->masks[i])) return true;
        if (visit->action == FIND_CLEAR_ATOM && (mask & ~visit->masks[i])) return true;
    }
    return false;
}

/* Returns whether it found what it looked for. */
static bool visit_atoms(struct mirror_planner *planner, uint64_t *masks, const struct lane_access *access,
                        enum atom_action action) {
    struct atom_visit visit = {planner, masks + planner->first_masks[access->arena], action};
    return npu_region_runs(&access->region, INT64_MIN, INT64_MAX, visit_run, &visit);
}

static uint32_t kind_of(const struct mirror_planner *planner, const struct lane_access *access) {
    return planner->blob->arenas[access->arena].kind;
}

static void trace_access(struct mirror_planner *planner, struct lane_access *access) {
    uint32_t kind = kind_of(planner, access);
    bool meets_new_atoms =
        !arena_is_written_by_npu(kind) || visit_atoms(planner, planner->own, access, FIND_CLEAR_ATOM);
    if (!meets_new_atoms) return;
    access->fetched = !access->written;
    if (!access->written) return;
    /* Results are copied when the lane has ended, so the first write of an atom stands for any later one. */
    access->returned = kind == ARENA_FROM_NPU || visit_atoms(planner, planner->live, access, FIND_SET_ATOM);
    visit_atoms(planner, planner->own, access, SET_ATOMS);
}

void mirror_trace_flow(struct mirror_planner *planner, const struct blob_step *step,
                       struct lane_access *accesses, size_t count) {
    /* The loader has proved that no lane touches what another writes, so one set of own atoms serves them
     * all. */
    for (size_t i = 0; i < count; i++) trace_access(planner, &accesses[i]);
    for (const struct lane_access *access = accesses; access < accesses + count; access++) {
        if (!access->written) continue;
        visit_atoms(planner, planner->own, access, CLEAR_ATOMS);
        bool surely_replaces = step->guard.arena == BLOB_NONE && kind_of(planner, access) == ARENA_SCRATCH;
        if (surely_replaces) visit_atoms(planner, planner->live, access, CLEAR_ATOMS);
    }
    for (const struct lane_access *access = accesses; access < accesses + count; access++)
        if (access->fetched && kind_of(planner, access) == ARENA_SCRATCH)
            visit_atoms(planner, planner->live, access, SET_ATOMS);
}
