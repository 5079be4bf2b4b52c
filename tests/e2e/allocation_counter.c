/* Runs a blob on zeros, and prints how often anything in the process, libc included, allocated meanwhile. */
#include <ork/sim.h>

#include <stdio.h>
#include <stdlib.h>

static _Atomic long allocations;

// NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name): glibc's
// names.
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);

ORK_API void *malloc(size_t size) {
    allocations++;
    return __libc_malloc(size);
}

ORK_API void *calloc(size_t count, size_t size) {
    allocations++;
    return __libc_calloc(count, size);
}

ORK_API void *realloc(void *block, size_t size) {
    allocations++;
    return __libc_realloc(block, size);
}
// NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)

int main(int argc, char **argv) {
    static const char zeros[1 << 20];
    ork_device *device = NULL;
    ork_model *model = NULL;
    if (argc != 2 || ork_sim_open(&device) || ork_model_load_file(device, argv[1], &model)) return 1;
    long loading = allocations;
    ork_tensor_info info = {.size = sizeof info};
    for (size_t i = 0; ork_input_at(model, i, &info) == ORK_OK; i++)
        if (info.bytes > sizeof zeros || ork_set_input(model, info.name, zeros, info.bytes)) return 1;
    if (ork_run(model)) return 1;
    printf("%ld %ld\n", loading, allocations - loading);
    return ork_model_free(model) || ork_device_close(device);
}
