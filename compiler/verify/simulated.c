#include "compiler/verify/simulated.h"

#include "compiler/compile.h"
#include "compiler/runtime_status.h"
#include "runtime/load.h"

#include <ork/sim.h>

static void free_model(void *model) {
    ork_model_free(model);
}

static void close_device(void *device) {
    ork_device_close(device);
}

bool open_simulator(struct pool *owner, ork_device **device, struct diag *diag) {
    if (!runtime_succeeded(diag, ork_sim_open(device))) return false;
    pool_defer(owner, close_device, *device);
    return true;
}

/* ORK_STEP and ORK_RECORD are for the caller's own runs, so they are not read here. */
bool load_blob(int fd, ork_device *device, struct pool *owner, ork_model **model, struct diag *diag) {
    struct blob_source source = blob_in_file(fd);
    if (!runtime_succeeded(diag, model_load(device, &source, (struct load_options){0}, model))) return false;
    pool_defer(owner, free_model, *model);
    return true;
}

bool load_variant(const struct verification *verification, const struct graph *graph, ork_device *device,
                  struct pool *owner, ork_model **model, struct diag *diag) {
    struct compile_options options = *verification->options;
    options.dump_after = NULL;
    /* The graph has the prepared weights already. */
    options.was_preconditioned = options.precondition;
    options.precondition = false;
    options.calibration = NULL;
    struct pool scratch = {0};
    struct blob_sink sink = {0};
    struct module module;
    bool loaded = open_nameless_sink(&scratch, verification->on_disk, &sink, diag) &&
                  compile_graph(graph, &options, &sink, &module, diag) &&
                  load_blob(sink.fd, device, owner, model, diag);
    pool_free(&scratch);
    return loaded;
}
