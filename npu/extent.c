#include "npu/extent.h"

#include "base/numbers.h"

#include <string.h>
#include <sys/param.h>

struct npu_extent npu_extent_of(struct npu_region region) {
    struct npu_extent extent = {region, region.origin, region.origin + region.width};
    npu_widen_by_axis(&region.surfaces, &extent.begin, &extent.end);
    npu_widen_by_axis(&region.lines, &extent.begin, &extent.end);
    return extent;
}

struct set_visit {
    const struct npu_atom_set *set;
    enum { SET_ADD, SET_REMOVE, SET_TEST } action;
};

static bool visit_bits(void *user, int64_t begin, int64_t end) {
    const struct set_visit *visit = user;
    const struct npu_atom_set *set = visit->set;
    int64_t first = MAX(begin, set->begin) - set->begin;
    int64_t last = MIN(end, set->end) - set->begin - 1;
    if (first > last) return false;
    for (int64_t word = first / 64; word <= last / 64; word++) {
        uint64_t mask = UINT64_MAX;
        if (word == first / 64) mask &= UINT64_MAX << first % 64;
        if (word == last / 64) mask &= UINT64_MAX >> (63 - last % 64);
        if (visit->action == SET_ADD)
            set->bits[word] |= mask;
        else if (visit->action == SET_REMOVE)
            set->bits[word] &= ~mask;
        else if (set->bits[word] & mask)
            return true;
    }
    return false;
}

void npu_atom_set_add(struct npu_atom_set *set, const struct npu_region *region) {
    npu_region_runs(region, set->begin, set->end, visit_bits, &(struct set_visit){set, SET_ADD});
}

void npu_atom_set_remove(struct npu_atom_set *set, const struct npu_region *region) {
    npu_region_runs(region, set->begin, set->end, visit_bits, &(struct set_visit){set, SET_REMOVE});
}

bool npu_atom_set_meets(const struct npu_atom_set *set, const struct npu_region *region) {
    return npu_region_runs(region, set->begin, set->end, visit_bits, &(struct set_visit){set, SET_TEST});
}

bool npu_extents_overlap(const struct npu_extent *a, const struct npu_extent *b) {
    /* A window's bitmap takes 16 KiB of stack, and the limit on visits bounds the time of a hostile task. */
    enum { WINDOW = 1 << 17, MOST_VISITS = 1 << 28 };
    int64_t begin = MAX(0, MAX(a->begin, b->begin));
    int64_t end = MIN(NPU_ADDRESSABLE_ATOMS, MIN(a->end, b->end));
    if (begin >= end) return false;
    if (npu_extent_atoms(a) + npu_extent_atoms(b) > MOST_VISITS / divide_up(end - begin, WINDOW)) return true;
    /* A window at a time, so that checking a task allocates nothing. */
    uint64_t bits[WINDOW / 64];
    for (; begin < end; begin += WINDOW) {
        struct npu_atom_set set = {bits, begin, MIN(end, begin + WINDOW)};
        memset(bits, 0, divide_up(set.end - set.begin, 64) * sizeof *bits);
        npu_atom_set_add(&set, &a->region);
        if (npu_atom_set_meets(&set, &b->region)) return true;
    }
    return false;
}
