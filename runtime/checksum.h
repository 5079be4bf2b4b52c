/* xxHash, compiled in so that libork needs no library for it. */
#ifndef ORK_RUNTIME_CHECKSUM_H
#define ORK_RUNTIME_CHECKSUM_H

#define XXH_INLINE_ALL
#include <xxhash.h>

#endif
