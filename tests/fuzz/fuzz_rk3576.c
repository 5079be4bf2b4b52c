#include "tests/fuzz/rk3576_fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_rk3576(data, size);
    return 0;
}
