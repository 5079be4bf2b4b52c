#include "compiler/compile.h"

#include "backend/chips.h"
#include "base/system.h"
#include "npu/target_settings.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct compile_options default_compile_options(void) {
    struct compile_options options = {
        .mode = MODE_AUTO, .pipelining = PIPELINE_AUTO, .optimise = true, .precondition = true};
    char error[256];
    /* A built-in target is valid, so only a lack of memory can stop it. */
    if (!target_load(target_default_schema()->name, &options.target, error, sizeof error))
        pool_out_of_memory();
    options.cores = options.target.cores;
    return options;
}

bool compile_graph(const struct graph *graph, const struct compile_options *options,
                   const struct blob_sink *sink, struct module *module, struct diag *diag) {
    const struct chip *chip = find_chip(options->target.name);
    return passes_run(graph, options, chip, module, diag) && write_blob(module, sink, diag);
}

bool compile_to_memory(const struct graph *graph, const struct compile_options *options,
                       struct module *module, void **bytes, size_t *size, struct diag *diag) {
    struct pool scratch = {0};
    struct blob_sink sink = {0};
    bool compiled = open_nameless_sink(&scratch, false, &sink, diag) &&
                    compile_graph(graph, options, &sink, module, diag);
    if (compiled) {
        *size = blob_in_file(sink.fd).size;
        *bytes = pool_array(graph->pool, *size, 1);
        compiled = pread(sink.fd, *bytes, *size, 0) == (ssize_t)*size ||
                   DIAG_FAIL(diag, NO_SPAN, "cannot read %s back", sink.name);
    }
    pool_free(&scratch);
    return compiled;
}

bool open_nameless_sink(struct pool *pool, bool on_disk, struct blob_sink *sink, struct diag *diag) {
    sink->name = "a temporary file";
    sink->fd = on_disk ? open(P_tmpdir, O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR) : -1;
    if (sink->fd < 0) {
        sink->name = "a blob in memory";
        sink->fd = memfd_create("blob", MFD_CLOEXEC);
    }
    if (sink->fd < 0) return DIAG_FAIL(diag, NO_SPAN, "cannot make %s: %s", sink->name, system_error(errno));
    pool_own_descriptor(pool, sink->fd);
    return true;
}

struct blob_source blob_in_file(int fd) {
    struct stat status;
    return (struct blob_source){.fd = fd, .size = fstat(fd, &status) == 0 ? status.st_size : 0};
}
