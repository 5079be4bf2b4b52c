/* Linux promises memory that it has not got, and kills the process that then uses it. So a model that could
 * never fit is refused, with the part of it that has to shrink. */
#include "runtime/model.h"

#include <inttypes.h>
#include <sys/sysinfo.h>

struct memory_need {
    uint64_t weights, states, working;
};

static uint64_t total_of(struct memory_need need) {
    return need.weights + need.states + need.working;
}

static struct memory_need need_of(const struct blob *blob, bool only_pinned) {
    /* The commands are their tasks' words. */
    struct memory_need need = {.working = blob->word_count * sizeof *blob->words};
    if (!only_pinned) need.working += blob->host_scratch_bytes;
    for (const struct blob_arena *arena = blob->arenas; arena < blob->arenas + blob->arena_count; arena++) {
        if (only_pinned && !arena_is_on_device(arena->kind)) continue;
        if (arena_is_constant(arena->kind))
            need.weights += arena->size;
        else if (arena_holds_states(arena->kind))
            need.states += arena->size;
        else
            need.working += arena->size;
    }
    return need;
}

static const char *remedy(struct memory_need need, uint64_t room) {
    if (need.weights > room)
        return "The weights alone are too large: it takes more memory, or a narrower weight type (W, in an "
               "imported model) if there is one";
    if (need.weights + need.working <= room)
        return "Compile it with smaller states (a smaller CONTEXT, in an imported model)";
    if (need.weights + need.states <= room)
        return "Compile it with smaller dims (a smaller CHUNK, in an imported model)";
    return "Compile it with smaller states and dims (a smaller CONTEXT and CHUNK, in an imported model)";
}

static ork_status check_need(struct memory_need need, uint64_t room, const char *user, const char *memory) {
    if (total_of(need) <= room) return ORK_OK;
    return ork_fail(ORK_ERROR_NO_MEMORY,
                    "%s needs %" PRIu64 " MiB of %s, and this machine has %" PRIu64
                    " MiB. Weights take %" PRIu64 " MiB, states %" PRIu64 " and working values %" PRIu64
                    ". %s",
                    user, total_of(need) >> 20, memory, room >> 20, need.weights >> 20, need.states >> 20,
                    need.working >> 20, remedy(need, room));
}

ork_status check_memory(const ork_device *device, const struct blob *blob) {
    struct sysinfo machine;
    if (sysinfo(&machine) != 0) return ORK_OK;
    uint64_t ram = (uint64_t)machine.totalram * machine.mem_unit;
    uint64_t swap = (uint64_t)machine.totalswap * machine.mem_unit;
    /* Without swap, all of the model has to fit the RAM, and only its whole need gives a remedy that works.
     */
    if (device->pins_buffers && swap)
        TRY(check_need(need_of(blob, true), ram, "the NPU", "RAM for this model and cannot use swap"));
    return check_need(need_of(blob, false), ram + swap, "the model", "memory or more");
}

bool has_memory_to_spare(const struct blob *blob, uint64_t extra) {
    enum { OTHERS_PART = 4 }; /* Linux and the application keep a quarter. */
    struct sysinfo machine;
    if (sysinfo(&machine) != 0) return true;
    uint64_t ram = (uint64_t)machine.totalram * machine.mem_unit;
    return total_of(need_of(blob, false)) + extra <= ram - ram / OTHERS_PART;
}
