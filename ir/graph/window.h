/* The pixels that one result of a convolution or a pool sees. A matrix product is the 1x1 case. */
#ifndef ORK_IR_GRAPH_WINDOW_H
#define ORK_IR_GRAPH_WINDOW_H

#include <stdbool.h>
#include <stdint.h>

/* Tap t of output place o reads input place o * stride + t * dilation - pad_before. A transposed convolution
 * goes the other way: tap t of input place i adds to output place i * stride + t * dilation - pad_before. */
struct window_axis {
    int size, stride, dilation, pad_before, pad_after;
};

struct window {
    struct window_axis y, x;
};

/* `size` neighbouring taps, without padding. */
static inline struct window_axis window_axis_of(int size, int stride) {
    return (struct window_axis){.size = size, .stride = stride, .dilation = 1};
}

static inline struct window window_of_one_pixel(void) {
    return (struct window){window_axis_of(1, 1), window_axis_of(1, 1)};
}

static inline int64_t window_taps(const struct window *window) {
    return (int64_t)window->y.size * window->x.size;
}

/* How many places lie from the first tap to the last, with both. */
static inline int64_t window_reach(struct window_axis axis) {
    return (int64_t)(axis.size - 1) * axis.dilation + 1;
}

/* The padding that `outputs` results read after the input. It is negative where the last places go unread. */
static inline int64_t padding_read_after(struct window_axis window, int64_t input, int64_t outputs) {
    return (outputs - 1) * window.stride + window_reach(window) - window.pad_before - input;
}

/* The output's size for an input of `input` places; 0 if the window does not fit. */
static inline int64_t window_output(struct window_axis axis, int64_t input) {
    int64_t spare = input + axis.pad_before + axis.pad_after - window_reach(axis);
    return spare < 0 ? 0 : spare / axis.stride + 1;
}

/* The same for a transposed convolution, whose padding is cut from its output. */
static inline int64_t window_transposed_output(struct window_axis axis, int64_t input) {
    return (input - 1) * axis.stride + window_reach(axis) - axis.pad_before - axis.pad_after;
}

static inline bool window_axis_equal(struct window_axis a, struct window_axis b) {
    return a.size == b.size && a.stride == b.stride && a.dilation == b.dilation &&
           a.pad_before == b.pad_before && a.pad_after == b.pad_after;
}

static inline bool window_equal(const struct window *a, const struct window *b) {
    return window_axis_equal(a->y, b->y) && window_axis_equal(a->x, b->x);
}

static inline bool window_has_padding(const struct window *window) {
    return window->y.pad_before || window->y.pad_after || window->x.pad_before || window->x.pad_after;
}

#endif
