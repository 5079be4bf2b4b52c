/* What every fuzz target defines. */
#ifndef ORK_TESTS_FUZZ_FUZZ_H
#define ORK_TESTS_FUZZ_FUZZ_H

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
