/* Every sample file gives the values that its format's own library reads. */
#include "frontend/weights/weights.h"
#include "tests/unit/unit.h"

#include <glob.h>
#include <string.h>

enum { ROWS = 24, COLUMNS = 512, COUNT = ROWS * COLUMNS };

/* Not through the reader under test: the values are the end of the file. */
static void load_expected(const char *path, float *values) {
    FILE *stream = fopen(path, "rb");
    assert_non_null(stream);
    assert_int_equal(fseek(stream, -(long)(COUNT * sizeof *values), SEEK_END), 0);
    assert_int_equal(fread(values, sizeof *values, COUNT, stream), COUNT);
    fclose(stream);
}

static void check_values(const struct tensor_data *data, const float *expected) {
    static float values[COUNT];
    static int32_t integers[COUNT];
    /* Whole, and in pieces that start and end inside blocks. */
    static const int64_t pieces[] = {COUNT, 1, 37, 601};
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        memset(values, 0xff, sizeof values);
        for (int64_t first = 0; first < COUNT; first += pieces[i])
            data->read(data, first, min_i64(pieces[i], COUNT - first), values + first);
        assert_memory_equal(values, expected, sizeof values);
    }
    if (data->is_integer) data->read_integers(data, 0, COUNT, integers);
    for (int i = 0; i < COUNT; i++) {
        assert_true((float)weight_tensor_element(data, i) == expected[i]);
        if (data->is_integer) assert_true(integers[i] == expected[i]);
    }
}

static void check_sample(struct weight_files *files, const char *path, const float *expected) {
    struct diag diag = {.stream = stderr};
    print_message("%s\n", strrchr(path, '/') + 1);
    struct weight_file *file = weight_file_open(files, path, &diag, NO_SPAN);
    assert_non_null(file);
    const struct tensor_data *data = weight_file_tensor(file, "w", &diag, NO_SPAN);
    assert_non_null(data);
    assert_int_equal(data->rank, 2);
    assert_int_equal(data->shape[0], ROWS);
    assert_int_equal(data->shape[1], COLUMNS);
    assert_int_equal(data->is_integer, strstr(strrchr(path, '/'), "_i8") != NULL);
    check_values(data, expected);
    if (weight_file_count(file) == 1) return;
    data = weight_file_tensor(file, "b", &diag, NO_SPAN);
    assert_non_null(data);
    assert_int_equal(data_count(data), ROWS);
    for (int i = 0; i < ROWS; i++) assert_true(weight_tensor_element(data, i) == i);
}

static void every_sample_gives_its_expected_values(void **state) {
    (void)state;
    need_shared();
    static const char *const endings[] = {"safetensors", "safetensors.index.json", "gguf", "npy", "npz"};
    static float expected[COUNT];
    struct pool pool = {0};
    struct weight_files files = {.pool = &pool};
    glob_t found;
    assert_int_equal(glob(ORK_SHARED "/formats/*.expect.npy", 0, NULL, &found), 0);
    size_t checked = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        load_expected(found.gl_pathv[i], expected);
        int stem = (int)(strlen(found.gl_pathv[i]) - strlen("expect.npy"));
        for (size_t e = 0; e < COUNT_OF(endings); e++) {
            const char *path = pool_printf(&pool, "%.*s%s", stem, found.gl_pathv[i], endings[e]);
            if (access(path, F_OK) != 0) continue;
            check_sample(&files, path, expected);
            checked++;
        }
    }
    assert_int_equal(checked, found.gl_pathc);
    assert_int_equal(files.paths.count, checked + 2); /* The two shards. */
    globfree(&found);
    weight_files_close(&files);
    pool_free(&pool);
}

static void the_other_block_types_match_the_gguf_library(void **state) {
    (void)state;
    struct pool pool = {0};
    struct weight_files files = {.pool = &pool};
    struct diag diag = {.stream = stderr};
    struct weight_file *both[] = {
        weight_file_open(&files, ORK_SOURCE_DIR "/tests/fixtures/models/blocks.gguf", &diag, NO_SPAN),
        weight_file_open(&files, ORK_SOURCE_DIR "/tests/fixtures/models/blocks.npz", &diag, NO_SPAN)};
    assert_int_equal(diag.errors, 0);
    assert_int_equal(weight_file_count(both[0]), 5);
    for (size_t i = 0; i < weight_file_count(both[0]); i++) {
        float values[2][COLUMNS] = {0};
        for (int side = 0; side < 2; side++) {
            const struct tensor_data *data =
                weight_file_tensor(both[side], weight_file_name(both[0], i), &diag, NO_SPAN);
            assert_non_null(data);
            assert_in_range(data_count(data), 128, COLUMNS);
            data->read(data, 0, data_count(data), values[side]);
        }
        assert_memory_equal(values[0], values[1], sizeof values[0]);
    }
    weight_files_close(&files);
    pool_free(&pool);
}

static void wide_integers_are_exact_or_saturate(void **state) {
    (void)state;
    static const char header[] = "\x93NUMPY\1\0\x35\0{'descr':'<i8','fortran_order':False,'shape':(4,)}   ";
    static const int64_t stored[] = {(1 << 24) + 1, INT32_MIN, INT64_MAX, INT64_MIN};
    static const int32_t expected[] = {(1 << 24) + 1, INT32_MIN, INT32_MAX, INT32_MIN};
    char bytes[sizeof header - 1 + sizeof stored]; /* The values lie at an odd address. */
    memcpy(mempcpy(bytes, header, sizeof header - 1), stored, sizeof stored);
    struct pool pool = {0};
    struct weight_files files = {.pool = &pool};
    struct diag diag = {.stream = stderr};
    struct weight_file *file =
        weight_file_from_bytes(&files, "wide.npy", bytes, sizeof bytes, &diag, NO_SPAN);
    assert_non_null(file);
    const struct tensor_data *data = weight_file_tensor(file, "any name", &diag, NO_SPAN);
    int32_t values[COUNT_OF(expected)];
    data->read_integers(data, 0, COUNT_OF(values), values);
    assert_memory_equal(values, expected, sizeof expected);
    weight_files_close(&files);
    pool_free(&pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_sample_gives_its_expected_values),
        cmocka_unit_test(the_other_block_types_match_the_gguf_library),
        cmocka_unit_test(wide_integers_are_exact_or_saturate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
