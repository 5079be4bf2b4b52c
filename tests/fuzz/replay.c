/* Stands in for libFuzzer: gives a fuzz target each file named, and each file under each folder named. */
#include "tests/fuzz/fuzz.h"

#include <ftw.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_OPEN_FOLDERS = 8 };

static int replayed;

static int replay_file(const char *path, const struct stat *status, int kind) {
    if (kind == FTW_D) return 0;
    FILE *file = fopen(path, "rb");
    if (!file) return -1;
    /* Exactly the file's size, so that a sanitizer sees a read past its end. */
    size_t size = (size_t)status->st_size;
    uint8_t *data = malloc(size ? size : 1);
    bool complete = data && fread(data, 1, size, file) == size;
    fclose(file);
    if (complete) {
        fprintf(stderr, "%s\n", path);
        LLVMFuzzerTestOneInput(data, size);
        replayed++;
    }
    free(data);
    return complete ? 0 : -1;
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (ftw(argv[i], replay_file, MAX_OPEN_FOLDERS) == 0) continue;
        perror(argv[i]);
        return 1;
    }
    printf("replayed %d inputs\n", replayed);
    return replayed > 0 ? 0 : 1;
}
