/* Runs layer.ork, whose weights all have one value, and checks the result. It is both C and C++. */
#include <ork/runtime.h>
#include <ork/sim.h>

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s BLOB WEIGHT\n", argv[0]);
        return 2;
    }
    const float x[4] = {1, 2, 3, 4}, expected = 10 * strtof(argv[2], NULL);
    float y[2] = {0, 0};
    ork_device *device = NULL;
    ork_model *model = NULL;
    if (ork_sim_open(&device) || ork_model_load_file(device, argv[1], &model) ||
        ork_set_input(model, "x", x, sizeof x) || ork_run(model) || ork_get_output(model, "y", y, sizeof y)) {
        fprintf(stderr, "%s\n", ork_error_message());
        return 1;
    }
    ork_model_free(model);
    ork_device_close(device);
    printf("%s: got %g and %g, expected %g\n", argv[0], y[0], y[1], expected);
    return y[0] == expected && y[1] == expected ? 0 : 1;
}
