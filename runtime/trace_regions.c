/* Paints each atom of a buffer with the type that was written there last, and cuts that into regions. */
#include "runtime/trace_regions.h"

#include "base/half.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

/* A replay on a board may round otherwise. This much of a region's largest magnitude covers that in bf16. */
#define FLOAT_TOLERANCE 0x1p-8

enum { UNWRITTEN = UINT8_MAX };

/* Atoms of the buffer, from the first that a task wrote to the last. */
struct painted_span {
    size_t begin, end;
    ork_type type;
    bool within_one;
};

struct painting {
    const struct trace_writer_buffer *buffer;
    uint8_t *atoms; /* An ork_type each, or UNWRITTEN. */
    size_t atom_count;
    ork_type type; /* Of the task at hand. */
};

static bool paint_run(void *user, int64_t begin, int64_t end) {
    const struct painting *painting = user;
    memset(painting->atoms + begin, (int)painting->type, end - begin);
    return false;
}

/* False if the task writes nothing in this buffer. */
static bool paint_output(struct painting *painting, const struct npu_output *output,
                         struct painted_span *span) {
    struct npu_region region = output->region;
    if (!region.width || !region.lines.count || !region.surfaces.count) return false;
    region.origin -= painting->buffer->address / NPU_ATOM_BYTES;
    int64_t begin = region.origin;
    int64_t end = region.origin + region.width;
    npu_widen_by_axis(&region.surfaces, &begin, &end);
    npu_widen_by_axis(&region.lines, &begin, &end);
    if (begin < 0 || end > (int64_t)painting->atom_count) return false;
    /* A trace compares nibbles two at a time. */
    painting->type = type_packed(output->type) == ORK_I4_PACKED ? ORK_I8 : output->type;
    *span = (struct painted_span){begin, end, painting->type, output->within_one};
    npu_region_runs(&region, begin, end, paint_run, painting);
    return true;
}

/* 0 for an integer, so that integers get no tolerance. */
static float magnitude(const uint8_t *bytes, ork_type type) {
    uint32_t bits = 0;
    memcpy(&bits, bytes, type_bytes(type));
    switch (type) {
    case ORK_F16: return fabsf(f16_to_float(bits));
    case ORK_BF16: return fabsf(bf16_to_float(bits));
    case ORK_F32: return fabsf(float_from_bits(bits));
    default: return 0;
    }
}

/* Masks out what strides skip, what later tasks overwrote in another type, infinities and NaN. */
static int report_span(const struct painting *painting, struct painted_span span,
                       int (*found)(void *user, const struct trace_region *region), void *user) {
    while (span.begin < span.end && painting->atoms[span.begin] != span.type) span.begin++;
    while (span.begin < span.end && painting->atoms[span.end - 1] != span.type) span.end--;
    if (span.begin >= span.end) return 0;
    size_t width = type_bytes(span.type);
    size_t compared = 0;
    struct trace_region region = {.offset = span.begin * NPU_ATOM_BYTES,
                                  .size = (span.end - span.begin) * NPU_ATOM_BYTES,
                                  .type = type_name(span.type),
                                  .tolerance = span.within_one};
    region.elements = region.size / width;
    uint8_t *mask = calloc(region.elements, 1);
    if (!mask) return ENOMEM;
    for (size_t i = 0; i < region.elements; i++) {
        size_t at = region.offset + i * width;
        float value = magnitude(painting->buffer->bytes + at, span.type);
        if (painting->atoms[at / NPU_ATOM_BYTES] != span.type || !isfinite(value)) continue;
        mask[i] = 1;
        compared++;
        if (value * FLOAT_TOLERANCE > region.tolerance) region.tolerance = value * FLOAT_TOLERANCE;
    }
    region.mask = compared == region.elements ? NULL : mask;
    int error = compared ? found(user, &region) : 0;
    free(mask);
    return error;
}

/* Narrow types first. */
static int compare_spans(const void *left, const void *right) {
    const struct painted_span *a = left;
    const struct painted_span *b = right;
    if (type_bits(a->type) != type_bits(b->type)) return type_bits(a->type) - type_bits(b->type);
    if (a->type != b->type) return (int)a->type - (int)b->type;
    return (a->begin > b->begin) - (a->begin < b->begin);
}

int trace_find_regions(const struct trace_writer_buffer *buffer, const struct npu_output *outputs,
                       size_t output_count, int (*found)(void *user, const struct trace_region *region),
                       void *user) {
    struct painting painting = {.buffer = buffer, .atom_count = buffer->size / NPU_ATOM_BYTES};
    painting.atoms = malloc(painting.atom_count + 1);
    if (painting.atoms) memset(painting.atoms, UNWRITTEN, painting.atom_count);
    struct painted_span *spans = calloc(output_count + 1, sizeof *spans);
    int error = painting.atoms && spans ? 0 : ENOMEM;
    size_t count = 0;
    for (size_t i = 0; i < output_count && !error; i++)
        count += paint_output(&painting, &outputs[i], &spans[count]);
    if (!error) qsort(spans, count, sizeof *spans, compare_spans);
    /* Tiles that interleave become one region, so that no byte is written out twice in a type. */
    for (size_t i = 0; i < count && !error;) {
        struct painted_span merged = spans[i];
        for (i++; i < count && spans[i].type == merged.type && spans[i].begin < merged.end; i++) {
            if (spans[i].end > merged.end) merged.end = spans[i].end;
            merged.within_one |= spans[i].within_one;
        }
        error = report_span(&painting, merged, found, user);
    }
    free(spans);
    free(painting.atoms);
    return error;
}
