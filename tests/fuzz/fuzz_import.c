/* The importer: the input is a GGUF file, or else a folder's config.json. */
#include "frontend/models/import.h"
#include "tests/fuzz/weight_fuzz.h"

#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char folder[] = "/tmp/ork-fuzz-XXXXXX";
    if (!mkdtemp(folder)) abort();
    struct pool pool = {0};
    bool is_gguf = has_magic(data, size, "GGUF");
    const char *path = pool_printf(&pool, "%s/%s", folder, is_gguf ? "model.gguf" : "config.json");
    FILE *stream = fopen(path, "wb");
    if (!stream || fwrite(data, 1, size, stream) != size || fclose(stream) != 0) abort();

    const char *define = "HIDDEN=1";
    struct frontend_options options = {.defines = &define,
                                       .define_count = 1,
                                       .weights_path =
                                           is_gguf ? NULL : ORK_SOURCE_DIR "/tests/fixtures/models/llama3"};
    struct weight_files files = {.pool = &pool};
    struct diag diag = quiet_diag();
    struct source source;
    if (import_model(is_gguf ? path : folder, &options, &files, &source, &diag) == (diag.errors > 0)) abort();
    weight_files_close(&files);
    unlink(path);
    rmdir(folder);
    pool_free(&pool);
    return 0;
}
