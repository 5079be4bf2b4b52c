#include "tests/runtime/damaged_blob.h"

#include "runtime/device.h"

#include <stdlib.h>
#include <xxhash.h>

void repair_checksums(void *blob, size_t size) {
    if (size < sizeof(struct blob_header)) return;
    struct blob_header *header = blob;
    struct blob_section *sections = (struct blob_section *)(header + 1);
    if (header->section_count > (size - sizeof *header) / sizeof *sections) return;
    for (uint32_t i = 0; i < header->section_count; i++)
        if (sections[i].offset <= size && sections[i].size <= size - sections[i].offset)
            sections[i].checksum = XXH64((char *)blob + sections[i].offset, sections[i].size, 0);
    header->checksum = 0;
    header->checksum = XXH64(blob, sizeof *header + header->section_count * sizeof *sections, 0);
}

/* A damaged blob may repeat a name, so setting and getting by name may fail. */
static void move_tensors(ork_model *model, bool inputs) {
    ork_tensor_info info = {.size = sizeof info};
    for (size_t i = 0; (inputs ? ork_input_at : ork_output_at)(model, i, &info) == ORK_OK; i++) {
        void *bytes = calloc(info.bytes, 1);
        if (inputs)
            ork_set_input(model, info.name, bytes, info.bytes);
        else
            ork_get_output(model, info.name, bytes, info.bytes);
        free(bytes);
    }
}

/* Unless a damaged size has made it large. */
static void move_state(ork_model *model) {
    size_t size = 0;
    ork_state_size(model, &size);
    if (size > 1 << 20) return;
    void *bytes = malloc(size + 1);
    if (ork_get_state(model, bytes, size) == ORK_OK) ork_set_state(model, bytes, size);
    free(bytes);
}

ork_status load_and_run(ork_device *device, const void *blob, size_t size, uint64_t seed, bool *ran) {
    ork_model *model;
    *ran = false;
    device->lanes_apart = seed >> 7 & 1; /* Half of the blobs get mirrors, as on rocket. */
    ork_status status = ork_model_load(device, blob, size, &model);
    if (status != ORK_OK) return status;
    ork_dim_info dim = {.size = sizeof dim};
    for (size_t i = 0; ork_dim_at(model, i, &dim) == ORK_OK; i++, seed >>= 16)
        ork_set_dim(model, dim.name, (int64_t)(seed % dim.bound) + 1);
    move_tensors(model, true);
    *ran = ork_run(model) == ORK_OK;
    move_tensors(model, false);
    move_state(model);
    return ork_model_free(model);
}
