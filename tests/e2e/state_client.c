/* state_client BLOB ROUNDS: puts a language model through the same seeded calls on the NPU and on the
 * simulator, and fails unless their logits and states keep the same bytes. The simulator has no CPU cache, so
 * under the strict virtual kernel this finds a write to a packed cache that no sync follows. */
#include <ork/sim.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ON_NPU, ON_SIMULATOR, SIDES };
enum { TOKEN_IDS = 50, MOST_ROWS = 512, MOST_PART_BYTES = 700 };

struct trial {
    ork_model *models[SIDES];
    uint8_t *buffers[SIDES]; /* Each holds a whole state, or the logits. */
    size_t state_bytes;
    size_t chunk, positions;
    uint32_t seed;
};

static void require(ork_status status) {
    if (status == ORK_OK) return;
    fprintf(stderr, "%s\n", ork_error_message());
    exit(1);
}

static void require_same(const struct trial *trial, size_t bytes, const char *what) {
    if (memcmp(trial->buffers[0], trial->buffers[1], bytes) == 0) return;
    fprintf(stderr, "%s differ\n", what);
    exit(1);
}

static size_t random_below(struct trial *trial, size_t end) {
    trial->seed = trial->seed * 1664525 + 1013904223;
    return (trial->seed >> 8) % end;
}

/* As f16 they are below 1, whichever byte comes first. */
static const uint8_t *random_bytes(struct trial *trial, size_t count) {
    for (size_t i = 0; i < count; i++) trial->buffers[0][i] = (uint8_t)(0x30 + random_below(trial, 12));
    return trial->buffers[0];
}

/* Running again at the same position must make up for whatever a failed submit has left. */
static ork_status run(ork_model *model, const int32_t *ids, size_t rows, int32_t position) {
    require(ork_set_dim(model, "T", (int64_t)rows));
    require(ork_set_input(model, "ids", ids, rows * sizeof *ids));
    require(ork_set_input(model, "pos", &position, sizeof position));
    ork_status status = ork_run(model);
    if (status != ORK_ERROR_TIMEOUT && status != ORK_ERROR_DEVICE) return status;
    puts("ran again");
    return ork_run(model);
}

static void run_both(struct trial *trial, size_t rows, size_t position) {
    int32_t ids[MOST_ROWS];
    for (size_t i = 0; i < rows; i++) ids[i] = (int32_t)random_below(trial, TOKEN_IDS);
    ork_tensor_info info = {.size = sizeof info};
    for (int side = 0; side < SIDES; side++) {
        require(run(trial->models[side], ids, rows, (int32_t)position));
        require(ork_output_at(trial->models[side], 0, &info));
        if (info.bytes > trial->state_bytes) abort();
        require(ork_get_output(trial->models[side], info.name, trial->buffers[side], info.bytes));
    }
    require_same(trial, info.bytes, "the logits");
}

static void set_state(struct trial *trial) {
    const uint8_t *bytes = random_bytes(trial, trial->state_bytes);
    for (int side = 0; side < SIDES; side++)
        require(ork_set_state(trial->models[side], bytes, trial->state_bytes));
}

/* In the first half, which the next run does not store to. */
static void write_part(struct trial *trial) {
    size_t count = 0;
    require(ork_state_count(trial->models[0], &count));
    size_t index = random_below(trial, count);
    ork_state_info info = {.size = sizeof info};
    require(ork_state_at(trial->models[0], index, &info));
    size_t size = 1 + random_below(trial, MOST_PART_BYTES);
    size_t offset = random_below(trial, info.rows * info.row_bytes / 2);
    const uint8_t *bytes = random_bytes(trial, size);
    for (int side = 0; side < SIDES; side++)
        require(ork_write_state(trial->models[side], index, offset, bytes, size));
}

static void reset_state(struct trial *trial) {
    for (int side = 0; side < SIDES; side++) require(ork_reset_state(trial->models[side]));
}

static void replace_with_clones(struct trial *trial) {
    for (int side = 0; side < SIDES; side++) {
        ork_model *original = trial->models[side];
        require(ork_model_clone(original, &trial->models[side]));
        require(ork_model_free(original));
    }
}

/* The host takes this attention, so no submit reads the cache after the store. */
static void decode_early(struct trial *trial) {
    run_both(trial, 1, random_below(trial, 4));
}

/* Only the last piece is at fault. The simulator sits these out, so a store by an earlier piece would show.
 */
static void fail_runs(struct trial *trial) {
    int32_t ids[MOST_ROWS] = {0};
    ork_model *model = trial->models[ON_NPU];
    if (run(model, ids, trial->chunk, (int32_t)(trial->positions - trial->chunk + 1)) != ORK_ERROR_RANGE)
        abort();
    ids[trial->chunk - 1] = INT32_MAX;
    if (run(model, ids, trial->chunk, 0) != ORK_ERROR_RANGE) abort();
}

static void run_anywhere(struct trial *trial) {
    size_t rows = 1 + random_below(trial, trial->chunk);
    run_both(trial, rows, random_below(trial, trial->positions - rows + 1));
}

/* Each change is followed by a run that sees every row, but whose own stores clean only the last block. */
static void take_round(struct trial *trial) {
    static void (*const changes[])(struct trial *) = {
        set_state, write_part, replace_with_clones, decode_early, run_anywhere, fail_runs, reset_state};
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
        changes[i](trial);
        size_t rows = 1 + random_below(trial, trial->chunk);
        run_both(trial, rows, trial->positions - rows);
        for (int side = 0; side < SIDES; side++)
            require(ork_get_state(trial->models[side], trial->buffers[side], trial->state_bytes));
        require_same(trial, trial->state_bytes, "the states");
    }
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    struct trial trial = {0};
    ork_device *devices[SIDES];
    require(ork_device_open(NULL, &devices[ON_NPU]));
    require(ork_sim_open(&devices[ON_SIMULATOR]));
    for (int side = 0; side < SIDES; side++) {
        require(ork_model_load_file(devices[side], argv[1], &trial.models[side]));
        require(ork_state_size(trial.models[side], &trial.state_bytes));
        trial.buffers[side] = malloc(trial.state_bytes);
        if (!trial.buffers[side]) abort();
    }
    ork_dim_info dim = {.size = sizeof dim};
    ork_state_info cache = {.size = sizeof cache};
    require(ork_dim_at(trial.models[0], 0, &dim));
    require(ork_state_at(trial.models[0], 0, &cache));
    if (dim.bound > MOST_ROWS) abort();
    trial.chunk = (size_t)dim.bound;
    trial.positions = cache.positions;

    for (long round = strtol(argv[2], NULL, 10); round > 0; round--) take_round(&trial);
    for (int side = 0; side < SIDES; side++) {
        free(trial.buffers[side]);
        require(ork_model_free(trial.models[side]));
        require(ork_device_close(devices[side]));
    }
    return 0;
}
