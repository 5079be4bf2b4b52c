/* The inner loops with AVX2, FMA and F16C. */
#include "npu/sim/loops.h"

#include <immintrin.h>

#define LOOPS npu_sim_loops_avx2
#define LOOPS_NAME "avx2"
/* The 32-bit slots of a vector, and the rows of a tile of sums that should stay in AVX2's 16 registers. */
enum { SLOTS = 8, DOUBLE_ROWS = 3, PAIR_ROWS = 5 };

typedef int32_t words __attribute__((vector_size(32)));
typedef __m256 floats;
typedef __m256d doubles;

static inline words load_i16(const uint8_t *from) {
    return (words)_mm256_cvtepi16_epi32(_mm_loadu_si128((const void *)from));
}

static inline words load_u8(const uint8_t *from) {
    return (words)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
}

static inline words load_i8_pairs(const uint8_t *from) {
    return (words)_mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)from));
}

static inline floats load_f16(const uint8_t *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)from));
}

static inline void store_f16(uint8_t *to, floats values) {
    _mm_storeu_si128((void *)to, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

static inline void store_doubles(double *to, floats values) {
    _mm256_storeu_pd(to, _mm256_cvtps_pd(_mm256_castps256_ps128(values)));
    _mm256_storeu_pd(to + 4, _mm256_cvtps_pd(_mm256_extractf128_ps(values, 1)));
}

static inline doubles add_product(doubles sum, doubles weights, double value) {
    return _mm256_fmadd_pd(weights, _mm256_set1_pd(value), sum);
}

static inline words add_pair_products(words sum, words weights, int32_t pair) {
    return sum + (words)_mm256_madd_epi16((__m256i)weights, _mm256_set1_epi32(pair));
}

/* Transposes the 4 x 4 squares within each half, then swaps two of them. */
static inline __attribute__((always_inline)) void transpose(words square[SLOTS]) {
    __m256i quads[SLOTS];
#pragma GCC unroll 2
    for (int i = 0; i < SLOTS; i += 4) {
        const words *in = square + i;
        __m256i low01 = _mm256_unpacklo_epi32((__m256i)in[0], (__m256i)in[1]);
        __m256i high01 = _mm256_unpackhi_epi32((__m256i)in[0], (__m256i)in[1]);
        __m256i low23 = _mm256_unpacklo_epi32((__m256i)in[2], (__m256i)in[3]);
        __m256i high23 = _mm256_unpackhi_epi32((__m256i)in[2], (__m256i)in[3]);
        quads[i] = _mm256_unpacklo_epi64(low01, low23);
        quads[i + 1] = _mm256_unpackhi_epi64(low01, low23);
        quads[i + 2] = _mm256_unpacklo_epi64(high01, high23);
        quads[i + 3] = _mm256_unpackhi_epi64(high01, high23);
    }
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        square[i] = (words)_mm256_permute2x128_si256(quads[i], quads[i + 4], 0x20);
        square[i + 4] = (words)_mm256_permute2x128_si256(quads[i], quads[i + 4], 0x31);
    }
}

#include "npu/sim/loops_body.h"
