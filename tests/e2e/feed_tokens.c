/* feed_tokens BLOB OUT SIZE,SIZE,... ID...: runs a decoder on the ids in pieces of those sizes, and writes
 * every run's last output to OUT. */
#include <ork/sim.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_TOKENS = 64, MAX_OUTPUT_BYTES = 1 << 17, FIRST_ID = 4 };

static int feed(ork_model *model, char *sizes, char **ids, FILE *out) {
    static char output[MAX_OUTPUT_BYTES];
    size_t outputs;
    if (ork_output_count(model, &outputs)) return 1;
    for (int32_t position = 0, count; *sizes; position += count, sizes += *sizes == ',') {
        int32_t piece[MAX_TOKENS];
        ork_tensor_info info = {.size = sizeof info};
        count = (int32_t)strtol(sizes, &sizes, 10);
        for (int32_t i = 0; i < count; i++) piece[i] = (int32_t)strtol(ids[position + i], NULL, 10);
        if (ork_set_dim(model, "T", count) || ork_set_input(model, "ids", piece, count * sizeof *piece) ||
            ork_set_input(model, "pos", &position, sizeof position) || ork_run(model) ||
            ork_output_at(model, outputs - 1, &info) || info.bytes > sizeof output ||
            ork_get_output(model, info.name, output, info.bytes))
            return 1;
        fwrite(output, 1, info.bytes, out);
    }
    return 0;
}

int main(int argc, char **argv) {
    ork_device *device = NULL;
    ork_model *model = NULL;
    FILE *out = argc > FIRST_ID ? fopen(argv[2], "wb") : NULL;
    if (!out) return 2;
    int failed = ork_sim_open(&device) || ork_model_load_file(device, argv[1], &model) ||
                 feed(model, argv[3], argv + FIRST_ID, out);
    if (failed) fprintf(stderr, "%s\n", ork_error_message());
    ork_model_free(model);
    ork_device_close(device);
    return fclose(out) || failed;
}
