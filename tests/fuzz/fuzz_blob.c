/* Any bytes as a blob, with their checksums repaired: loaded and, if accepted, run on the simulator. */
#include "runtime/blob.h"
#include "tests/runtime/damaged_blob.h"

#include <ork/sim.h>

#include <stdlib.h>
#include <string.h>

/* A blob may rightly ask for more memory than the fuzzer allows. */
static bool is_small(const uint8_t *bytes, size_t size) {
    struct blob blob;
    if (blob_read(&(struct blob_source){.bytes = bytes, .size = size}, &blob) != ORK_OK) return false;
    uint64_t memory = blob.host_scratch_bytes;
    for (size_t i = 0; i < blob.arena_count; i++) memory += blob.arenas[i].size;
    blob_free(&blob);
    return memory < 16 << 20;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static ork_device *device;
    const ork_device_options options = {.size = sizeof options, .host_threads = 1};
    if (!device && ork_sim_open_with(&options, &device) != ORK_OK) abort();
    uint8_t *blob = malloc(size + 1);
    memcpy(blob, data, size);
    repair_checksums(blob, size);
    bool ran;
    if (is_small(blob, size)) load_and_run(device, blob, size, size ? data[size - 1] * 0x10001U : 0, &ran);
    free(blob);
    return 0;
}
