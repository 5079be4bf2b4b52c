/* The inner loops with AVX-512 F, BW and DQ. */
#include "npu/sim/loops.h"

#include <immintrin.h>

#define LOOPS npu_sim_loops_avx512
#define LOOPS_NAME "avx512"
/* The 32-bit slots of a vector, and the rows of a tile of sums that should stay in AVX-512's 32 registers. */
enum { SLOTS = 16, DOUBLE_ROWS = 8, PAIR_ROWS = 8 };

typedef int32_t words __attribute__((vector_size(64)));
typedef __m512 floats;
typedef __m512d doubles;

static inline words load_i16(const uint8_t *from) {
    return (words)_mm512_cvtepi16_epi32(_mm256_loadu_si256((const void *)from));
}

static inline words load_u8(const uint8_t *from) {
    return (words)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
}

static inline words load_i8_pairs(const uint8_t *from) {
    return (words)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const void *)from));
}

static inline floats load_f16(const uint8_t *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)from));
}

static inline void store_f16(uint8_t *to, floats values) {
    _mm256_storeu_si256((void *)to, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

static inline void store_doubles(double *to, floats values) {
    _mm512_storeu_pd(to, _mm512_cvtps_pd(_mm512_castps512_ps256(values)));
    _mm512_storeu_pd(to + 8, _mm512_cvtps_pd(_mm512_extractf32x8_ps(values, 1)));
}

static inline doubles add_product(doubles sum, doubles weights, double value) {
    return _mm512_fmadd_pd(weights, _mm512_set1_pd(value), sum);
}

static inline words add_pair_products(words sum, words weights, int32_t pair) {
    return sum + (words)_mm512_madd_epi16((__m512i)weights, _mm512_set1_epi32(pair));
}

/* Interleaving the upper rows with the lower rotates an element's index by one bit, so four times transposes.
 */
static inline __attribute__((always_inline)) void transpose(words square[SLOTS]) {
    const words low = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    const words high = low + SLOTS / 2;
#pragma GCC unroll 4
    for (int round = 0; round < 4; round++) {
        words mixed[SLOTS];
#pragma GCC unroll 16
        for (int i = 0; i < SLOTS; i++)
            mixed[i] = (words)_mm512_permutex2var_epi32((__m512i)square[i / 2], (__m512i)(i % 2 ? high : low),
                                                        (__m512i)square[i / 2 + SLOTS / 2]);
#pragma GCC unroll 16
        for (int i = 0; i < SLOTS; i++) square[i] = mixed[i];
    }
}

#include "npu/sim/loops_body.h"
