/* application BLOB DEVICE HABIT: uses a model with an f32 input x and an f32 output y as applications do.
 * DEVICE is sim or npu. Prints a line for each call that fails, and a checksum of y after each good run. */
#include <fenv.h>
#include <ork/sim.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *blob;
static bool is_simulated;
static ork_device *device;
static ork_model *model;

static bool works(ork_status status) {
    if (status != ORK_OK) printf("%s\n", ork_error_message());
    fflush(stdout);
    return status == ORK_OK;
}

/* The inputs are small integers, which are exact in any rounding mode. */
static void run(ork_model *runner, int seed) {
    static _Thread_local union {
        float values[1 << 16];
        uint32_t words[1 << 16];
    } data;
    ork_tensor_info x = {.size = sizeof x}, y = {.size = sizeof y};
    if (ork_input_at(runner, 0, &x) || ork_output_at(runner, 0, &y) || x.bytes + y.bytes > sizeof data)
        abort();
    for (size_t i = 0; i < x.bytes / sizeof(float); i++) data.values[i] = (float)((i * 7 + seed) % 5) - 2;
    if (!works(ork_set_input(runner, "x", &data, x.bytes)) || !works(ork_run(runner)) ||
        !works(ork_get_output(runner, "y", &data, y.bytes)))
        return;
    uint32_t checksum = 0;
    for (size_t i = 0; i < y.bytes / sizeof(float); i++) checksum = checksum * 31 + data.words[i];
    printf("%08x\n", checksum);
    fflush(stdout);
}

static void use_in_a_child(void) {
    pid_t child = fork();
    if (child == 0) {
        ork_model *clone = NULL, *own = NULL;
        run(model, 0);
        if (works(ork_model_clone(model, &clone))) run(clone, 0);
        if (works(ork_model_load_file(device, blob, &own))) run(own, 0);
        _exit(ork_model_free(model) || ork_model_free(clone) || ork_model_free(own) ||
              ork_device_close(device));
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child || status != 0) abort();
}

static bool open_device(ork_device **opened) {
    return works(is_simulated ? ork_sim_open(opened) : ork_device_open(NULL, opened));
}

/* On the given device, or else on one of its own. */
static void *load_run_and_free(void *shared_device) {
    ork_device *own_device = NULL;
    if (!shared_device && !open_device(&own_device)) abort();
    ork_model *own = NULL;
    if (works(ork_model_load_file(shared_device ? shared_device : own_device, blob, &own)))
        for (int i = 0; i < 8; i++) run(own, 0);
    if (ork_model_free(own) || ork_device_close(own_device)) abort();
    return NULL;
}

static void use_in_threads(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        if (pthread_create(&threads[i], NULL, load_run_and_free, i % 2 ? device : NULL)) abort();
    ork_model *clone = NULL;
    if (works(ork_model_clone(model, &clone))) run(clone, 0);
    ork_model_free(clone);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    blob = argv[1];
    int rounding = strcmp(argv[3], "rounds-up") == 0 ? FE_UPWARD : FE_TONEAREST;
    fesetround(rounding);
    is_simulated = strcmp(argv[2], "sim") == 0;
    if (!open_device(&device) || !works(ork_model_load_file(device, blob, &model))) return 1;
    for (int seed = 0; seed < 3; seed++) {
        run(model, seed);
        if (seed == 0 && strcmp(argv[3], "forks") == 0) use_in_a_child();
        if (seed == 0 && strcmp(argv[3], "threads") == 0) use_in_threads();
    }
    return ork_model_free(model) || ork_device_close(device) || fegetround() != rounding;
}
