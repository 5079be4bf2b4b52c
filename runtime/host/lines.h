/* A line is 16 slots in four vectors. Fused loops take a line at a time, so that their own instructions are
 * few beside the arithmetic. */
#ifndef ORK_RUNTIME_HOST_LINES_H
#define ORK_RUNTIME_HOST_LINES_H

#include "runtime/host/vector.h"

enum { LINE_VECTORS = 4, LINE_SLOTS = LINE_VECTORS * SLOTS };

struct line {
    f32x4 vectors[LINE_VECTORS];
};

/* An unrolled loop, whose arrays of vectors stay in registers. */
#define UNROLLED(index, count) _Pragma("GCC unroll 16") for (size_t index = 0; (index) < (count); (index)++)
#define EACH_VECTOR(index) UNROLLED (index, LINE_VECTORS)

INLINE struct line load_line(const slot *from) {
    struct line line;
    EACH_VECTOR (v) line.vectors[v] = load(from + v * SLOTS);
    return line;
}

/* Moves `from` on. One instruction, but GCC copies the vectors before an operation that overwrites them. */
INLINE struct line take_line(const slot **from) {
    struct line line;
    load_four_and_advance(from, line.vectors);
    return line;
}

INLINE void store_line(slot *to, struct line line) {
    store_four(to, line.vectors);
}

INLINE struct line splat_line(float value) {
    return (struct line){{splat(value), splat(value), splat(value), splat(value)}};
}

INLINE struct line scale_line(struct line line, float factor) {
    EACH_VECTOR (v) line.vectors[v] *= factor;
    return line;
}

INLINE struct line multiply_lines(struct line a, struct line b) {
    EACH_VECTOR (v) a.vectors[v] *= b.vectors[v];
    return a;
}

INLINE struct line add_lines(struct line a, struct line b) {
    EACH_VECTOR (v) a.vectors[v] += b.vectors[v];
    return a;
}

INLINE struct line round_line_to_f16(struct line line) {
    EACH_VECTOR (v) line.vectors[v] = round_to_f16(line.vectors[v]);
    return line;
}

INLINE float sum_of_line(struct line line) {
    f32x4 sum = (line.vectors[0] + line.vectors[1]) + (line.vectors[2] + line.vectors[3]);
    return sum_each(sum, sum, sum, sum)[0];
}

enum sink_kind {
    SINK_F32,
    SINK_ROUNDED, /* As f32, but rounded to f16. */
    SINK_F16,
};

/* Where a loop's results go: rows of a register, or of a view. */
struct sink {
    uint8_t *memory;
    size_t row_bytes;
    enum sink_kind kind;
};

INLINE size_t sink_bytes(enum sink_kind kind, size_t columns) {
    return columns * (kind == SINK_F16 ? sizeof(uint16_t) : sizeof(float));
}

/* The part from `row` and `column` on. */
INLINE struct sink sink_at(struct sink sink, size_t row, size_t column) {
    sink.memory += row * sink.row_bytes + sink_bytes(sink.kind, column);
    return sink;
}

/* Moves the sink on. */
INLINE void put_line(struct sink *sink, struct line line) {
    if (sink->kind == SINK_F16) {
        store_bits(sink->memory, (i32x4)narrow_to_f16(line.vectors[0], line.vectors[1]));
        store_bits(sink->memory + sizeof(f32x4), (i32x4)narrow_to_f16(line.vectors[2], line.vectors[3]));
    } else {
        store_line((slot *)sink->memory, sink->kind == SINK_ROUNDED ? round_line_to_f16(line) : line);
    }
    sink->memory += sink_bytes(sink->kind, LINE_SLOTS);
}

INLINE void put_line_at(struct sink sink, size_t column, struct line line) {
    sink = sink_at(sink, 0, column);
    put_line(&sink, line);
}

/* Calls an inline function whose first parameter is a sink, so that each kind gets a loop of its own. */
#define FOR_SINK(function, to, ...)                                                          \
    do {                                                                                     \
        if ((to).kind == SINK_F32)                                                           \
            function((struct sink){(to).memory, (to).row_bytes, SINK_F32}, __VA_ARGS__);     \
        else if ((to).kind == SINK_ROUNDED)                                                  \
            function((struct sink){(to).memory, (to).row_bytes, SINK_ROUNDED}, __VA_ARGS__); \
        else                                                                                 \
            function((struct sink){(to).memory, (to).row_bytes, SINK_F16}, __VA_ARGS__);     \
    } while (0)

#endif
