/* Arithmetic on eight f16 at once, which are held as their bits. Call it only if has_half_arithmetic(), from
 * a function that is marked USES_HALVES. Other processors than AArch64 go through f32, and so give its
 * results but for a rare double rounding. */
#ifndef ORK_RUNTIME_HOST_HALVES_H
#define ORK_RUNTIME_HOST_HALVES_H

#include "runtime/host/vector.h"

#include <stdbool.h>

INLINE i16x8 splat_half(float value) {
    return narrow_to_f16(splat(value), splat(value));
}

INLINE float first_half(i16x8 x) {
    f32x4 wide[2];
    widen_f16(x, wide);
    return wide[0][0];
}

#ifdef __aarch64__

#include <sys/auxv.h>

INLINE bool has_half_arithmetic(void) {
    return getauxval(AT_HWCAP) & HWCAP_ASIMDHP;
}

/* GCC's assembler is told of the instructions, and Clang's knows those of the function. */
#ifdef __clang__
#define USES_HALVES __attribute__((target("fullfp16")))
#define WITH_HALVES ""
#else
#define USES_HALVES
#define WITH_HALVES ".arch_extension fp16\n\t"
#endif

/* In assembly, since the library is built for processors without them too. */
#define HALF_INSTRUCTION(name) WITH_HALVES name " %0.8h, %1.8h, %2.8h"

#define HALF_OPERATION(function, name, expression)                       \
    INLINE USES_HALVES i16x8 function(i16x8 a, i16x8 b) {                \
        i16x8 result;                                                    \
        __asm__(HALF_INSTRUCTION(name) : "=w"(result) : "w"(a), "w"(b)); \
        return result;                                                   \
    }

INLINE USES_HALVES i16x8 multiply_add_halves(i16x8 sum, i16x8 a, i16x8 b) {
    __asm__(HALF_INSTRUCTION("fmla") : "+w"(sum) : "w"(a), "w"(b));
    return sum;
}

#else

#define USES_HALVES

INLINE bool has_half_arithmetic(void) {
    return true;
}

#define HALF_OPERATION(function, name, expression)       \
    INLINE i16x8 function(i16x8 a, i16x8 b) {            \
        f32x4 x[2], y[2];                                \
        widen_f16(a, x);                                 \
        widen_f16(b, y);                                 \
        for (int v = 0; v < 2; v++) x[v] = (expression); \
        return narrow_to_f16(x[0], x[1]);                \
    }

INLINE i16x8 multiply_add_halves(i16x8 sum, i16x8 a, i16x8 b) {
    f32x4 total[2], x[2], y[2];
    widen_f16(sum, total);
    widen_f16(a, x);
    widen_f16(b, y);
    return narrow_to_f16(total[0] + x[0] * y[0], total[1] + x[1] * y[1]);
}

#endif

HALF_OPERATION(add_halves, "fadd", x[v] + y[v])
HALF_OPERATION(subtract_halves, "fsub", x[v] - y[v])
HALF_OPERATION(multiply_halves, "fmul", x[v] * y[v])
/* It passes a NaN on. */
HALF_OPERATION(maximum_of_halves, "fmax", maximum(x[v], y[v]))

#endif
