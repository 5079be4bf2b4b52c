/* Compiles a source in memory, runs the blob, and prints the result. It is both C and C++. */
#include <ork/compiler.h>
#include <ork/sim.h>

#include <stdio.h>
#include <string.h>

static const char source[] = "weights \"weights.npy\"\n"
                             "input x : f32[1, 4]\n"
                             "weight w : f16[2, 4] = \"w\"\n"
                             "output y = linear(x, w) * 0.5\n";

int main(void) {
    ork_compiler *compiler = NULL;
    const void *blob = NULL;
    size_t bytes = 0;
    /* The weights are looked for beside the source's name. */
    if (ork_compiler_create(NULL, &compiler) ||
        ork_compiler_read_text(compiler, "app/in-memory.ork", source, strlen(source)) ||
        ork_compiler_compile(compiler, &blob, &bytes)) {
        fprintf(stderr, "%s\n", ork_compiler_message(compiler));
        return 1;
    }
    const float x[4] = {1, 2, 3, 4};
    float y[2] = {0, 0};
    ork_device *device = NULL;
    ork_model *model = NULL;
    if (ork_sim_open(&device) || ork_model_load(device, blob, bytes, &model) || ork_compiler_free(compiler) ||
        ork_set_input(model, "x", x, sizeof x) || ork_run(model) || ork_get_output(model, "y", y, sizeof y)) {
        fprintf(stderr, "%s\n", ork_error_message());
        return 1;
    }
    ork_model_free(model);
    ork_device_close(device);
    printf("%g %g\n", y[0], y[1]);
    return 0;
}
