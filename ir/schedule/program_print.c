#include "ir/schedule/names.h"
#include "ir/schedule/program.h"

#include <inttypes.h>

static void print_allocation(const struct program *program, const struct buffer *buffer, FILE *stream) {
    const struct allocation *allocation = &program->allocations[buffer->id];
    fprintf(stream, "  b%zu \"%s\" at %s+0x%" PRIx64, buffer->id, buffer_name(buffer),
            allocation->address.arena->name, allocation->address.offset);
    if (allocation->owner != buffer)
        fprintf(stream, ", in the place of b%zu", allocation->owner->id);
    else if (!buffer->tensor->storage)
        fprintf(stream, ", live %" PRId64 "..%" PRId64, allocation->live.first, allocation->live.last);
    fputc('\n', stream);
}

void program_print(const struct program *program, FILE *stream) {
    for (enum blob_arena_kind kind = 0; kind < ARENA_KIND_COUNT; kind++)
        if (program->arena_bytes[kind])
            fprintf(stream, "  arena %s: %" PRId64 " bytes, at most %" PRId64 " live\n",
                    arena_kind_name(kind), program->arena_bytes[kind], program->peak_live_bytes[kind]);
    VEC_EACH (buffer, &program->steps->plan->buffers) print_allocation(program, buffer, stream);

    fputs("  ticks:", stream);
    VEC_EACH (step, &program->steps->list) {
        struct live_range ticks = program->step_ticks[step->id];
        fprintf(stream, "%s s%zu %" PRId64, step->id ? "," : "", step->id, ticks.first);
        if (ticks.last != ticks.first) fprintf(stream, "..%" PRId64, ticks.last);
    }
    fputc('\n', stream);
    steps_print(program->steps, stream);
}
