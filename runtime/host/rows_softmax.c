/* ROW_SOFTMAX. One loop serves the interpreter too, since a row may see any number of columns. */
#include "runtime/host/loops.h"
#include "runtime/host/vector_math.h"

struct key_range host_row_columns_seen(const struct tile_step *step, size_t row) {
    struct host_window window = step->instruction->sliding;
    size_t columns = step->result.columns;
    bool causal = has_view(step, 0);
    if (!causal && !window.size) return (struct key_range){0, columns};
    int64_t position = host_row_position(step, row);
    if (!window.keys) return keys_seen(position, causal, window.size, columns);
    size_t first = keys_seen(step->position, causal, window.size, window.keys).first;
    return keys_among(keys_seen(position, causal, window.size, window.keys), first, columns);
}

/* Puts e^(from - peak) into `to`, and returns the sum. `count` is in whole lines. */
static double decay_lines(slot *to, const slot *from, size_t count, float peak) {
    double total = 0;
    for (size_t i = 0; i < count;) {
        struct line sums = splat_line(0);
        for (size_t end = smaller(i + SUM_RUN, count); i < end; i += LINE_SLOTS) {
            struct line line = take_line(&from);
            EACH_VECTOR (v) line.vectors[v] = vector_decay(line.vectors[v] - peak);
            store_line(to + i, line);
            sums = add_lines(sums, line);
        }
        total += sum_of_line(sums);
    }
    return total;
}

/* Returns false, having written nothing, if all are minus infinity. `spare` has room for `count`. */
static bool softmax_run(struct sink to, const slot *from, size_t count, slot *spare) {
    size_t rest = count % LINE_SLOTS;
    size_t whole = count - rest;
    slot last[LINE_SLOTS];
    store_line(last, splat_line(-INFINITY));
    memcpy(last, from + whole, rest * sizeof *last);
    float peak = maximum(splat(host_slots_max(from, whole)), splat(host_slots_max(last, rest)))[0];
    if (peak == -INFINITY) return false;
    double total = decay_lines(spare, from, whole, peak) + decay_lines(last, last, LINE_SLOTS, peak);
    float factor = (float)(1 / total);
    host_loop_scale(to, one_row(spare, whole), &factor);
    host_loop_scale(sink_of(one_row(last, LINE_SLOTS), to.kind), one_row(last, LINE_SLOTS), &factor);
    memcpy(sink_at(to, 0, whole).memory, last, sink_bytes(to.kind, rest));
    return true;
}

void host_loop_softmax(struct sink to, const struct tile_step *step) {
    for (size_t row = 0; row < step->result.rows; row++) {
        struct key_range seen = host_row_columns_seen(step, row);
        const slot *from = block_row(step->a, row) + seen.first;
        if (!softmax_run(sink_at(to, row, seen.first), from, seen.end - seen.first, step->spare))
            seen.end = seen.first;
        memset(sink_at(to, row, 0).memory, 0, sink_bytes(to.kind, seen.first));
        memset(sink_at(to, row, seen.end).memory, 0, sink_bytes(to.kind, step->result.columns - seen.end));
    }
}
