#include "ir/schedule/map_plan.h"

#include <inttypes.h>

static void print_group(const struct spatial_group *group, FILE *stream) {
    if (group->first.work) fprintf(stream, "%s, then ", form_name(&group->first.work->form).text);
    fprintf(stream, "%s of %%%zu", form_name(&group->last.work->form).text, group->input->id);
    if (group->operand) fprintf(stream, " and %%%zu", group->operand->id);
    if (group->spread_count) fprintf(stream, ", spread by %d kernels", group->spread_count);
    if (group->intervals.count) fprintf(stream, ", in %zu intervals", group->intervals.count);
    if (!form_pools(&group->last.work->form)) return;
    const struct spatial_work *other = group->without_ppu.work;
    fprintf(stream, ", or without the PPU %s", other ? form_name(&other->form).text : "on the host");
}

static void print_copies(const struct map_plan *plan, FILE *stream) {
    fputs("joined", stream);
    VEC_EACH (copy, &plan->copies)
        fprintf(stream, ", copying %%%zu[%" PRId64 ":%" PRId64 "]", copy.from.node->id, copy.from.first,
                copy.from.first + copy.planned.work->shape.input.channels);
}

void map_plan_print(const struct node *node, const struct map_plan *plan, FILE *stream) {
    fputs(" {", stream);
    switch (plan->role) {
    case MAP_ABSORBED: fputs("absorbed", stream); break;
    case MAP_COMPUTED: print_group(plan->group, stream); break;
    case MAP_RANGE: fputs("as it lies", stream); break;
    case MAP_JOINED: print_copies(plan, stream); break;
    }
    if (plan->writes_apart) fputs(", then copied", stream);
    if (plan->place.node && plan->place.node != node)
        fprintf(stream, ", in %s%%%zu from channel %" PRId64, plan->place.is_in_pair ? "the pair of " : "",
                plan->place.node->id, plan->place.first);
    fputc('}', stream);
}
