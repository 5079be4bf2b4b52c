#include "tests/fuzz/weight_fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    return has_magic(data, size, "GGUF") ? fuzz_weight_file("fuzz.gguf", data, size) : 0;
}
