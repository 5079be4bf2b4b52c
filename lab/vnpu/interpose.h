/* Replacing functions of the C library. On a 64-bit machine each `64` variant is the same function. */
#ifndef ORK_LAB_VNPU_INTERPOSE_H
#define ORK_LAB_VNPU_INTERPOSE_H

#include <dlfcn.h>
#include <errno.h>

/* Exports a static function under a name of the C library's, whatever the headers declare under it. */
#define EXPORT_AS(function, name)                              \
    extern __typeof__(function) exported_##name __asm__(#name) \
        __attribute__((alias(#function), visibility("default")))

/* The function that `name` would mean without this library. */
#define REAL(name)                                                   \
    ({                                                               \
        static _Atomic(void *) real_function;                        \
        if (!real_function) real_function = dlsym(RTLD_NEXT, #name); \
        (__typeof__(name) *)real_function;                           \
    })

/* From the kernel's convention to the C library's. */
static inline int with_errno(int result) {
    if (result < 0) errno = -result;
    return result < 0 ? -1 : result;
}

#endif
