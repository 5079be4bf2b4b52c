#include "runtime/trace_regions.h"

#include "base/half.h"
#include "npu/rk3588/geometry.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

enum element { UNWRITTEN, ELEMENT_I8, ELEMENT_I16, ELEMENT_I32, ELEMENT_F16, ELEMENT_BF16, ELEMENT_F32 };

static const struct {
    char name[5];
    uint8_t bytes;
} elements[] = {[ELEMENT_I8] = {"i8", 1},   [ELEMENT_I16] = {"i16", 2},   [ELEMENT_I32] = {"i32", 4},
                [ELEMENT_F16] = {"f16", 2}, [ELEMENT_BF16] = {"bf16", 2}, [ELEMENT_F32] = {"f32", 4}};

static const uint8_t element_of[RK3588_PRECISION_COUNT] = {
    [RK3588_INT8] = ELEMENT_I8,   [RK3588_INT16] = ELEMENT_I16, [RK3588_FP16] = ELEMENT_F16,
    [RK3588_BF16] = ELEMENT_BF16, [RK3588_INT32] = ELEMENT_I32, [RK3588_FP32] = ELEMENT_F32,
    [RK3588_INT4] = ELEMENT_I8,   [RK3588_TF32] = ELEMENT_F32};

/* Atoms of the buffer, from the first that a task wrote to the last. */
struct span {
    size_t begin, end;
    uint8_t element;
};

/* For each atom of a buffer, the type that was written there last. */
struct painting {
    const struct trace_writer_buffer *buffer;
    uint8_t *atoms;
    size_t atom_count;
};

/* False if the task writes nothing in this buffer. */
static bool paint_task(struct painting *painting, const struct rk3588_task *task, struct span *span) {
    struct rk3588_walk walk;
    if (!rk3588_stream_walk(task, RK3588_STREAM_OUTPUT, &walk)) return false;
    int64_t base = (int64_t)task->regs.value[walk.base] - painting->buffer->address, begin, end;
    rk3588_walk_span(&walk, &begin, &end);
    if (base + begin < 0 || base + end > (int64_t)painting->atom_count * NPU_ATOM_BYTES) return false;
    enum rk3588_field precision = walk.base == REG_PPU_DST_BASE_ADDR ? PPU_PROC_PRECISION : DPU_OUT_PRECISION;
    *span = (struct span){(base + begin) / NPU_ATOM_BYTES, (base + end) / NPU_ATOM_BYTES,
                          element_of[rk3588_get(&task->regs, precision)]};
    for (int64_t surface = 0; surface < walk.surfaces.count; surface++) {
        uint8_t *atoms = painting->atoms + base / NPU_ATOM_BYTES + npu_axis_offset(&walk.surfaces, surface);
        for (int64_t line = 0; line < walk.lines.count; line++)
            memset(atoms + npu_axis_offset(&walk.lines, line), span->element, walk.width);
    }
    return true;
}

/* 0 for an integer, so that integers get no tolerance. */
static float magnitude(const uint8_t *bytes, uint8_t element) {
    uint32_t bits = 0;
    memcpy(&bits, bytes, elements[element].bytes);
    switch (element) {
    case ELEMENT_F16: return fabsf(f16_to_float(bits));
    case ELEMENT_BF16: return fabsf(bf16_to_float(bits));
    case ELEMENT_F32: return fabsf(float_from_bits(bits));
    default: return 0;
    }
}

/* Masks out what strides skip, what later tasks overwrote in another type, and values that have no distance.
 */
static int report_span(const struct painting *painting, struct span span,
                       int (*found)(void *user, const struct trace_region *region), void *user) {
    while (span.begin < span.end && painting->atoms[span.begin] != span.element) span.begin++;
    while (span.begin < span.end && painting->atoms[span.end - 1] != span.element) span.end--;
    if (span.begin >= span.end) return 0;
    size_t width = elements[span.element].bytes, compared = 0;
    struct trace_region region = {.offset = span.begin * NPU_ATOM_BYTES,
                                  .size = (span.end - span.begin) * NPU_ATOM_BYTES,
                                  .type = elements[span.element].name};
    region.elements = region.size / width;
    uint8_t *mask = calloc(region.elements, 1);
    if (!mask) return ENOMEM;
    for (size_t i = 0; i < region.elements; i++) {
        size_t at = region.offset + i * width;
        float value = magnitude(painting->buffer->bytes + at, span.element);
        if (painting->atoms[at / NPU_ATOM_BYTES] != span.element || !isfinite(value)) continue;
        mask[i] = 1;
        compared++;
        if (value * 0x1p-8 > region.tolerance) region.tolerance = value * 0x1p-8;
    }
    region.mask = compared == region.elements ? NULL : mask;
    int error = compared ? found(user, &region) : 0;
    free(mask);
    return error;
}

static int compare_spans(const void *left, const void *right) {
    const struct span *a = left, *b = right;
    if (a->element != b->element) return a->element - b->element;
    return (a->begin > b->begin) - (a->begin < b->begin);
}

int trace_find_regions(const struct trace_writer_buffer *buffer, const struct rk3588_task *tasks,
                       size_t task_count, int (*found)(void *user, const struct trace_region *region),
                       void *user) {
    struct painting painting = {.buffer = buffer, .atom_count = buffer->size / NPU_ATOM_BYTES};
    painting.atoms = calloc(painting.atom_count + 1, 1);
    struct span *spans = calloc(task_count + 1, sizeof *spans);
    int error = painting.atoms && spans ? 0 : ENOMEM;
    size_t count = 0;
    for (size_t i = 0; i < task_count && !error; i++)
        count += paint_task(&painting, &tasks[i], &spans[count]);
    if (!error) qsort(spans, count, sizeof *spans, compare_spans);
    /* Tiles that interleave become one region, so that no byte is written out twice in a type. */
    for (size_t i = 0; i < count && !error;) {
        struct span merged = spans[i];
        for (i++; i < count && spans[i].element == merged.element && spans[i].begin < merged.end; i++)
            if (spans[i].end > merged.end) merged.end = spans[i].end;
        error = report_span(&painting, merged, found, user);
    }
    free(spans);
    free(painting.atoms);
    return error;
}
