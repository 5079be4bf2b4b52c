/* Any bytes as a GGUF file or a tokenizer.json, whose vocabulary is read and used. */
#include "frontend/vocabulary/vocabulary.h"
#include "tests/fuzz/vocabulary_fuzz.h"
#include "tests/fuzz/weight_fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int fd = memfd_create("vocabulary", 0);
    if (fd < 0 || write(fd, data, size) != (ssize_t)size) abort();
    struct pool pool = {0};
    struct weight_files files = {.pool = &pool};
    struct diag diag = quiet_diag();
    struct vocabulary_request request = {.path = pool_printf(&pool, "/proc/self/fd/%d", fd)};
    struct packed_vocabulary packed;
    bool is_read = vocabulary_read(&pool, &files, request, &packed, &diag);
    if (is_read == (diag.errors > 0)) abort();
    if (is_read) use_vocabulary(packed.bytes, packed.size);
    pool_free(&pool);
    close(fd);
    return 0;
}
