/* Safetensors files, their indexes, and whatever has no magic number. */
#include "tests/fuzz/weight_fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    /* In these, a configuration or an adapter lies beside the file. */
    fuzz_weight_file(ORK_SOURCE_DIR "/tests/fixtures/checkpoints/gptq4-desc-act/fuzz.safetensors", data,
                     size);
    fuzz_weight_file(ORK_SOURCE_DIR "/tests/fixtures/checkpoints/awq/fuzz.safetensors", data, size);
    fuzz_weight_file(ORK_SOURCE_DIR "/tests/fixtures/checkpoints/lora-patterns/fuzz.safetensors", data, size);
    /* In this folder an index finds real shards. */
    return fuzz_weight_file(ORK_SOURCE_DIR "/tests/fixtures/models/qwen2/fuzz.safetensors", data, size);
}
