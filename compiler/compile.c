#include "compiler/compile.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

struct compile_options default_compile_options(void) {
    struct compile_options options = {.mode = MODE_AUTO, .optimise = true, .dump = stdout};
    char error[256];
    target_load("rk3588", &options.target, error, sizeof error);
    options.cores = options.target.cores;
    return options;
}

bool compile_graph(const struct graph *graph, const struct compile_options *options,
                   const struct blob_sink *sink, struct program *program, struct diag *diag) {
    return passes_run(graph, options, program, diag) && write_blob(program, &options->target, sink, diag);
}

bool compile_to_memory(const struct graph *graph, const struct compile_options *options,
                       struct program *program, void **bytes, size_t *size, struct diag *diag) {
    struct blob_sink sink = {.fd = memfd_create("blob", MFD_CLOEXEC), .name = "a blob in memory"};
    if (sink.fd < 0) return DIAG_FAIL(diag, NO_SPAN, "cannot make %s: %s", sink.name, strerror(errno));
    bool compiled = compile_graph(graph, options, &sink, program, diag);
    if (compiled) {
        *size = lseek(sink.fd, 0, SEEK_END);
        *bytes = pool_array(graph->pool, *size, 1);
        compiled = pread(sink.fd, *bytes, *size, 0) == (ssize_t)*size ||
                   DIAG_FAIL(diag, NO_SPAN, "cannot read %s back", sink.name);
    }
    close(sink.fd);
    return compiled;
}
