/* overlap_client BLOB: runs a model on the simulator with its steps in turn, then overlapped, and then with
 * mirrors too. It fails unless all outputs have the same bytes. ThreadSanitizer sees the simulator's
 * accesses, so under it this also checks the schedule and the executor for races. */
#include "runtime/mirror/mirrors.h"

#include <ork/sim.h>
#include <stdio.h>
#include <stdlib.h>

enum { RUNS = 3, TOKEN_IDS = 50 };
enum manner { IN_TURN, OVERLAPPED, MIRRORED, MANNER_COUNT };

static void require(ork_status status) {
    if (status == ORK_OK) return;
    fprintf(stderr, "%s\n", ork_error_message());
    exit(1);
}

/* A lone integer is a position, which moves on by one row. The floats are small in every type. */
static void set_input(ork_model *model, size_t index, int run) {
    ork_tensor_info info = {.size = sizeof info};
    require(ork_input_at(model, index, &info));
    uint8_t *bytes = malloc(info.bytes);
    if (!bytes) abort();
    for (size_t i = 0; i < info.bytes; i++) bytes[i] = (uint8_t)(0x30 + (i * i + run) % 11);
    for (size_t i = 0; info.type == ORK_I32 && i < info.bytes / sizeof(int32_t); i++) {
        int32_t value = info.bytes == sizeof value ? run : (int32_t)(i * 7 + run) % TOKEN_IDS;
        memcpy(bytes + i * sizeof value, &value, sizeof value);
    }
    require(ork_set_input(model, info.name, bytes, info.bytes));
    free(bytes);
}

static void append_output(const ork_model *model, size_t index, FILE *outputs) {
    ork_tensor_info info = {.size = sizeof info};
    require(ork_output_at(model, index, &info));
    uint8_t *bytes = malloc(info.bytes);
    if (!bytes) abort();
    require(ork_get_output(model, info.name, bytes, info.bytes));
    fwrite(bytes, 1, info.bytes, outputs);
    free(bytes);
}

static void run_model(ork_model *model, int run, FILE *outputs) {
    size_t count = 0;
    require(ork_input_count(model, &count));
    for (size_t i = 0; i < count; i++) set_input(model, i, run);
    memset(model->work_ns, 0,
           model->blob->step_count * sizeof *model->work_ns); /* So no step counts as brief. */
    require(ork_run(model));
    require(ork_output_count(model, &count));
    for (size_t i = 0; i < count; i++) append_output(model, i, outputs);
}

/* The last run is a clone's. */
static void run_blob(const char *path, enum manner manner, FILE *outputs) {
    ork_device *device = NULL;
    ork_model *model = NULL;
    ork_model *clone = NULL;
    require(ork_sim_open(&device));
    device->lanes_apart = manner == MIRRORED;
    require(ork_model_load_file(device, path, &model));
    if (manner == IN_TURN) handoff_stop(&model->queue.handoff);
    const struct mirror_plan *plan = model->shared->mirror_plan;
    printf("thread %d, mirrors %d, in place %u\n", model->queue.handoff.started, plan != NULL,
           plan ? plan->in_place_count : 0);
    for (int run = 0; run < RUNS - 1; run++) run_model(model, run, outputs);
    require(ork_model_clone(model, &clone));
    require(ork_model_free(model));
    run_model(clone, RUNS - 1, outputs);
    require(ork_model_free(clone));
    require(ork_device_close(device));
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    char *bytes[MANNER_COUNT];
    size_t sizes[MANNER_COUNT];
    bool agree = true;
    for (enum manner manner = 0; manner < MANNER_COUNT; manner++) {
        FILE *outputs = open_memstream(&bytes[manner], &sizes[manner]);
        if (!outputs) abort();
        run_blob(argv[1], manner, outputs);
        fclose(outputs);
        agree &= sizes[manner] == sizes[IN_TURN] && memcmp(bytes[manner], bytes[IN_TURN], sizes[manner]) == 0;
    }
    for (enum manner manner = 0; manner < MANNER_COUNT; manner++) free(bytes[manner]);
    if (!agree) fputs("the outputs differ\n", stderr);
    return !agree;
}
