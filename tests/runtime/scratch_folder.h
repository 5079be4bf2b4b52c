/* A cmocka fixture whose state is the path of a new, empty folder. */
#ifndef ORK_TESTS_RUNTIME_SCRATCH_FOLDER_H
#define ORK_TESTS_RUNTIME_SCRATCH_FOLDER_H

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline int scratch_folder_make(void **state) {
    static char path[32];
    snprintf(path, sizeof path, "/tmp/ork-test-XXXXXX");
    *state = mkdtemp(path);
    return *state ? 0 : -1;
}

static inline int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static inline int scratch_folder_remove(void **state) {
    return nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, scratch_folder_make, scratch_folder_remove)

#endif
