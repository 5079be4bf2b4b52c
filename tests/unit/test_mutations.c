/* Seeded damage to a real blob, with its checksums repaired: each is refused, or runs without harm. */
#include "tests/runtime/sample_checks.h"

#include <stdio.h>

enum { MUTATIONS = 10000, MAX_BLOB_BYTES = 1 << 20 };

static uint64_t next_random(uint64_t *seed) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return *seed >> 32;
}

/* Every section is as likely as the next, however small, and so is the header with the directory. */
static size_t pick_place(const uint8_t *blob, uint64_t *seed) {
    const struct blob_header *header = (const struct blob_header *)blob;
    const struct blob_section *sections = (const struct blob_section *)(header + 1);
    for (;;) {
        uint32_t index = next_random(seed) % (header->section_count + 1);
        if (index == header->section_count)
            return next_random(seed) % (sizeof *header + index * sizeof *sections);
        if (sections[index].size) return sections[index].offset + next_random(seed) % sections[index].size;
    }
}

static void damage(uint8_t *blob, const uint8_t *original, size_t size, uint64_t *seed) {
    static const uint32_t edges[] = {
        0, 1, 2, 16, 255, 4096, 65535, 1 << 24, INT32_MAX, 1U << 31, UINT32_MAX - 15, UINT32_MAX};
    size_t at = pick_place(original, seed), aligned = at / 4 * 4, other = pick_place(original, seed) / 4 * 4;
    if (aligned + 4 > size || other + 4 > size) return;
    uint32_t word;
    memcpy(&word, blob + aligned, sizeof word);
    switch (next_random(seed) % 5) {
    case 0: word ^= 1U << next_random(seed) % 32; break;
    case 1: word ^= (next_random(seed) % 255 + 1) << at % 4 * 8; break;
    case 2: word += next_random(seed) % 33 - 16; break;
    case 3: word = edges[next_random(seed) % (sizeof edges / sizeof *edges)]; break;
    default: memcpy(&word, original + other, sizeof word); break;
    }
    memcpy(blob + aligned, &word, sizeof word);
}

static void survive_mutations(const uint8_t *original, size_t size, uint64_t count) {
    ork_device *device;
    assert_ok(ork_sim_open_with(&(ork_device_options){.size = sizeof(ork_device_options), .host_threads = 1},
                                &device));
    bool ran;
    assert_ok(load_and_run(device, original, size, 0, &ran));
    assert_true(ran);
    uint8_t *blob = malloc(size);
    uint64_t refused = 0, good_runs = 0;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t seed = i * 0x9e3779b97f4a7c15U;
        memcpy(blob, original, size);
        for (uint64_t edits = 1 + i % 3; edits > 0; edits--) damage(blob, original, size, &seed);
        repair_checksums(blob, size);
        ork_status status = load_and_run(device, blob, size, next_random(&seed), &ran);
        if (status != ORK_OK && status != ORK_ERROR_NO_MEMORY) assert_fails(status, ORK_ERROR_BLOB, "blob");
        refused += status != ORK_OK;
        good_runs += ran;
    }
    free(blob);
    assert_ok(ork_device_close(device));
    print_message("%llu refused, %llu failed their run, %llu ran\n", (unsigned long long)refused,
                  (unsigned long long)(count - refused - good_runs), (unsigned long long)good_runs);
    /* Otherwise the damage tests only one side. */
    assert_true(refused > count / 10 && good_runs > count / 10);
}

static void mutations_of_the_sample(void **state) {
    (void)state;
    static struct sample sample;
    sample_make(&sample);
    survive_mutations((const uint8_t *)&sample, sizeof sample, MUTATIONS / 5);
}

static void survive_mutations_of_file(const char *path, uint64_t count) {
    static _Alignas(uint64_t) uint8_t blob[MAX_BLOB_BYTES];
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    size_t size = fread(blob, 1, sizeof blob, file);
    fclose(file);
    survive_mutations(blob, size, count);
}

static void mutations_of_compiled_blobs(void **state) {
    (void)state;
    survive_mutations_of_file(ORK_SOURCE_DIR "/tests/compat/v1/model.bin", MUTATIONS);
    survive_mutations_of_file(ORK_SOURCE_DIR "/tests/compat/v1-overlap/model.bin", MUTATIONS / 5);
    survive_mutations_of_file(ORK_SOURCE_DIR "/tests/compat/v2/model.bin", MUTATIONS / 5);
    survive_mutations_of_file(ORK_SOURCE_DIR "/tests/compat/v2-pipelined/model.bin", MUTATIONS / 10);
    survive_mutations_of_file(ORK_SOURCE_DIR "/tests/fuzz/corpus/blob/packed-cache.bin", MUTATIONS / 10);
}

static void mutations_of_the_rk3576_sample(void **state) {
    (void)state;
    survive_mutations_of_file(ORK_SOURCE_DIR "/tests/fuzz/corpus/blob/rk3576-sample.bin", MUTATIONS / 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mutations_of_the_sample),
        cmocka_unit_test(mutations_of_the_rk3576_sample),
        cmocka_unit_test(mutations_of_compiled_blobs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
