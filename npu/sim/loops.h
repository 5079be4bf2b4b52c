/* The simulators' inner loops, built once for each instruction set. All builds give the same bits: products
 * are exact in the type that they are summed in, and each sum takes its terms in the same order. */
#ifndef ORK_NPU_SIM_LOOPS_H
#define ORK_NPU_SIM_LOOPS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The types that are multiplied. A channel group has 32 elements, or 16 of tf32. */
enum sim_element { SIM_INT4, SIM_INT8, SIM_INT16, SIM_FP16, SIM_BF16, SIM_TF32 };

/* Filters, and then channels, are taken this many at a time: the smallest filter group, and one AVX-512
 * vector. */
enum { SIM_STRIP = 16 };

enum { SIM_CACHE_LINE = 64 };

/* int4 and int8 multiply as pairs of int16 into int32 sums, and a step is such a pair. The other types
 * multiply as doubles, and a step is one of them. */
static inline bool sim_multiplies_pairs(enum sim_element type) {
    return type == SIM_INT4 || type == SIM_INT8;
}

/* An integer stage of the DPU. Each channel of a strip becomes (x * factor + term) >> shift, rounded to
 * nearest, plus `offset`, and saturated to int32. Factors have 16 bits and terms 48, so doubles are exact. */
struct sim_rescaling {
    double factors[SIM_STRIP], terms[SIM_STRIP];
    int shift, negative_shift;
    bool ties_away; /* From zero; otherwise ties go to even. */
    int32_t offset;
};

struct sim_loops {
    const char *name;
    /* Turns whole channel groups into steps. */
    void (*widen)(enum sim_element type, const uint8_t *from, size_t groups, void *steps);
    /* Turns `count` slabs, `stride` bytes apart, each one channel group of SIM_STRIP filters, into
     * [step][SIM_STRIP]. */
    void (*pack)(enum sim_element type, const uint8_t *slabs, size_t stride, size_t count, void *panel);
    /* The same for int4 weights that multiply floats, from slabs that follow each other. */
    void (*pack_int4_as_doubles)(const uint8_t *slabs, size_t count, double *panel);
    /* Each sums rows[row][step] * panel[step][k] over the steps, and adds that to sums[row][k]. `pitch`
     * counts steps. multiply_floats rounds its sum to fp32 first. */
    void (*multiply_floats)(const double *rows, size_t pitch, size_t count, const double *panel, size_t steps,
                            float *sums);
    void (*multiply_doubles)(const double *rows, size_t pitch, size_t count, const double *panel,
                             size_t steps, double *sums);
    void (*multiply_pairs)(const int32_t *rows, size_t pitch, size_t count, const int32_t *panel,
                           size_t steps, int32_t *sums);
    /* These work on [pixel][SIM_STRIP]. The first two add one tap of a depthwise filter to its sums. */
    void (*add_float_tap)(const float *inputs, size_t pixels, const float *weights, float *sums);
    void (*add_whole_tap)(const int32_t *inputs, size_t pixels, const float *weights, double *sums);
    void (*rescale)(const struct sim_rescaling *rescaling, int32_t *values, size_t pixels);
    /* Counts are multiples of SIM_STRIP. */
    void (*from_f16)(const void *from, size_t count, float *to);
    void (*to_f16)(const float *from, size_t count, void *to);
};

extern const struct sim_loops npu_sim_loops_portable;
extern const struct sim_loops npu_sim_loops_avx2;
extern const struct sim_loops npu_sim_loops_avx512;

#endif
