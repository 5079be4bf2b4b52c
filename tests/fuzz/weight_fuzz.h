/* What the fuzz targets of the weight readers share. */
#ifndef ORK_TESTS_FUZZ_WEIGHT_FUZZ_H
#define ORK_TESTS_FUZZ_WEIGHT_FUZZ_H

#include "frontend/weights/weights.h"

#include <stdlib.h>
#include <string.h>

/* Messages are still formatted, but go nowhere. */
static inline struct diag quiet_diag(void) {
    static FILE *nowhere;
    if (!nowhere) nowhere = fopen("/dev/null", "w");
    return (struct diag){.stream = nowhere};
}

static inline bool has_magic(const uint8_t *data, size_t size, const char *magic) {
    return size >= strlen(magic) && memcmp(data, magic, strlen(magic)) == 0;
}

static inline void read_both_ends(const struct tensor_data *data) {
    enum { PIECE = 300 };
    float floats[PIECE];
    int32_t integers[PIECE];
    int64_t count = min_i64(PIECE, data_count(data)), starts[] = {0, data_count(data) - count};
    for (size_t i = 0; count && i < COUNT_OF(starts); i++) {
        data->read(data, starts[i], count, floats);
        if (data->is_integer) data->read_integers(data, starts[i], count, integers);
        weight_tensor_element(data, starts[i]);
    }
}

/* Returns how many could not be had. */
static inline int read_tensors(struct weight_file *file, struct diag *diag) {
    enum { MOST_TENSORS = 32 };
    int failures = 0;
    for (size_t i = 0; i <= weight_file_count(file) && i < MOST_TENSORS; i++) {
        const char *name = i < weight_file_count(file) ? weight_file_name(file, i) : "missing";
        const struct tensor_data *data = weight_file_tensor(file, name, diag, NO_SPAN);
        if (data) read_both_ends(data);
        failures += !data;
    }
    return failures;
}

/* Opens the bytes and reads the tensors, as they are stored and then as a model's. Every failure must come
 * with a message, and only a failure. */
static inline int fuzz_weight_file(const char *path, const uint8_t *bytes, size_t size) {
    struct pool pool = {0};
    struct weight_files files = {.pool = &pool};
    struct diag diag = quiet_diag();
    struct weight_file *file = weight_file_from_bytes(&files, path, bytes, size, &diag, NO_SPAN);
    int failures = file ? read_tensors(file, &diag) : 1;
    if (file) failures += weight_file_as_model(file, NULL, &diag) ? read_tensors(file, &diag) : 1;
    if (failures != diag.errors) abort();
    weight_files_close(&files);
    pool_free(&pool);
    return 0;
}

#endif
