/* The primitives in base ARMv8 NEON; vector_portable.h says what each does. Included by vector.h. */
#ifndef ORK_RUNTIME_HOST_VECTOR_NEON_H
#define ORK_RUNTIME_HOST_VECTOR_NEON_H

#include <arm_neon.h>

INLINE f32x4 minimum(f32x4 a, f32x4 b) {
    return vminq_f32(a, b);
}

INLINE f32x4 maximum(f32x4 a, f32x4 b) {
    return vmaxq_f32(a, b);
}

INLINE f32x4 at_least(f32x4 x, float low) {
    return vmaxq_f32(x, splat(low));
}

INLINE f32x4 at_most(f32x4 x, float high) {
    return vminq_f32(x, splat(high));
}

INLINE i32x4 clamp_integer(i32x4 x, int32_t low, int32_t high) {
    return vminq_s32(vmaxq_s32(x, splat_integer(low)), splat_integer(high));
}

INLINE f32x4 square_root(f32x4 x) {
    return vsqrtq_f32(x);
}

INLINE f32x4 multiply_add(f32x4 sum, f32x4 a, f32x4 b) {
    return vfmaq_f32(sum, a, b);
}

INLINE f32x4 sum_each(f32x4 a, f32x4 b, f32x4 c, f32x4 d) {
    return vpaddq_f32(vpaddq_f32(a, b), vpaddq_f32(c, d));
}

INLINE i32x4 to_integer(f32x4 x) {
    return vcvtnq_s32_f32(x);
}

INLINE void widen_i16(i16x8 x, i32x4 wide[2]) {
    wide[0] = vmovl_s16(vget_low_s16(x));
    wide[1] = vmovl_high_s16(x);
}

INLINE void widen_i8(i8x16 x, i16x8 wide[2]) {
    wide[0] = vmovl_s8(vget_low_s8((int8x16_t)x));
    wide[1] = vmovl_high_s8((int8x16_t)x);
}

INLINE i16x8 narrow_to_i16(i32x4 low, i32x4 high) {
    return vqmovn_high_s32(vqmovn_s32(low), high);
}

INLINE i8x16 narrow_to_i8(i16x8 low, i16x8 high) {
    return (i8x16)vqmovn_high_s16(vqmovn_s16(low), high);
}

INLINE void widen_f16(i16x8 x, f32x4 wide[2]) {
    wide[0] = vcvt_f32_f16(vget_low_f16((float16x8_t)x));
    wide[1] = vcvt_high_f32_f16((float16x8_t)x);
}

INLINE i16x8 narrow_to_f16(f32x4 low, f32x4 high) {
    return (i16x8)vcvt_high_f16_f32(vcvt_f16_f32(low), high);
}

INLINE f32x4 round_to_f16(f32x4 x) {
    return vcvt_f32_f16(vcvt_f16_f32(x));
}

INLINE void spin_hint(void) {
    __asm__ volatile("yield");
}

#endif
