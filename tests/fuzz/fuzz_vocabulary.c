/* Any bytes as a blob's vocabulary. */
#include "tests/fuzz/vocabulary_fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    use_vocabulary(data, size);
    return 0;
}
