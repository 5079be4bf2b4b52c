/* The public calls that compile a graph and verify its blob. */
#include "base/guard.h"
#include "base/system.h"
#include "compiler/advice.h"
#include "compiler/calibrate/calibrate.h"
#include "compiler/interface/inspect.h"
#include "compiler/size_hints.h"
#include "compiler/verify/score.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { HAS_GRAPH = HANDLE_BUILDING | HANDLE_READ };

struct progress_report {
    ork_compiler *compiler;
    void (*callback)(void *user, double fraction);
    double fraction;
};

static void call_progress(void *argument) {
    const struct progress_report *report = argument;
    report->callback(report->compiler->given.user, report->fraction);
}

void ork_compiler_cancel(ork_compiler *compiler) {
    if (compiler && compiler->is_in_call) compiler->is_cancelled = true;
}

static void report_progress(struct progress_report *progress) {
    if (!progress->compiler->is_cancelled) guard_call_back(call_progress, progress);
    /* A lack of memory can end the work at any point and leave nothing behind, so this goes the same way. */
    if (progress->compiler->is_cancelled) pool_out_of_memory();
}

static void report_packing(void *user, double fraction) {
    ork_compiler *compiler = user;
    report_progress(&(struct progress_report){compiler, compiler->given.progress, fraction});
}

static void report_calibration(void *user, double fraction) {
    ork_compiler *compiler = user;
    report_progress(&(struct progress_report){compiler, compiler->given.calibration_progress, fraction});
}

static const struct calibration_hooks *calibration_of(ork_compiler *compiler, struct pool *scratch) {
    ork_compiler_options *given = &compiler->given;
    struct calibration_request request = {.path = given->calibrate,
                                          .bits = given->bits,
                                          .files = &compiler->files,
                                          .diag = &compiler->diag,
                                          .progress = given->calibration_progress ? report_calibration : NULL,
                                          .user = compiler};
    return calibration_hooks_for(scratch, &request);
}

static void hint_if_too_large(ork_compiler *compiler) {
    if (!compiler->module.is_too_large) return;
    struct refused_model model = {.source = compiler->source.text ? &compiler->source : NULL,
                                  .frontend = &compiler->frontend,
                                  .files = &compiler->files,
                                  .graph = &compiler->graph,
                                  .options = &compiler->options,
                                  .module = &compiler->module,
                                  .has_fixed_types = compiler->given.bits != 0};
    hint_at_sizes(&model, &compiler->diag);
}

/* Into the compiler's sink, if `packs`. */
static ork_status compile(ork_compiler *compiler, struct pool *scratch, bool packs) {
    ork_compiler_options *given = &compiler->given;
    compiler->state = HANDLE_FAILED;
    if (compiler->graph.outputs.count == 0) {
        diag_error(&compiler->diag, NO_SPAN, "the graph has no output");
        return ORK_ERROR_COMPILE;
    }
    if (!compiler->source.text && !compiler->onnx && (given->define_count || given->weights))
        diag_warning(&compiler->diag, NO_SPAN,
                     "the options 'defines' and 'weights' do nothing to a built graph");
    if (!check_position(&compiler->graph, given->position, &compiler->diag)) return ORK_ERROR_COMPILE;
    if (!check_inspection(compiler, scratch)) return ORK_ERROR_COMPILE;
    struct compile_options options = compiler->options;
    options.calibration = calibration_of(compiler, scratch);
    if (given->dump) {
        options.dump_after = given->dump_after;
        options.dump = handle_open_writer(scratch, given->dump, given->user);
        /* By lines, so that a dump and the diagnostics arrive in the order in which they were made. */
        setlinebuf(options.dump);
    }
    struct blob_sink sink = compiler->blob;
    sink.progress = given->progress ? report_packing : NULL;
    sink.user = compiler;
    if (!compile_graph(&compiler->graph, &options, packs ? &sink : NULL, &compiler->module,
                       &compiler->diag)) {
        hint_if_too_large(compiler);
        return ORK_ERROR_COMPILE;
    }
    note_large_model(scratch, &compiler->module, &compiler->diag);
    warn_of_groups(&compiler->graph, &compiler->diag);
    if (!weight_files_are_unchanged(&compiler->files, &compiler->diag)) return ORK_ERROR_COMPILE;
    compiler->state = packs ? HANDLE_COMPILED : HANDLE_PLANNED;
    return ORK_OK;
}

static ork_status plan(ork_compiler *compiler, struct pool *scratch, void *arguments) {
    (void)arguments;
    return compile(compiler, scratch, false);
}

ork_status ork_compiler_plan(ork_compiler *compiler) {
    return handle_call(compiler, HAS_GRAPH, plan, NULL);
}

struct mapped_blob {
    void *bytes;
    size_t size;
};

static void unmap_blob(void *argument) {
    const struct mapped_blob *mapped = argument;
    munmap(mapped->bytes, mapped->size);
}

struct blob_results {
    const void **blob;
    size_t *bytes;
};

static ork_status compile_in_memory(ork_compiler *compiler, struct pool *scratch, void *arguments) {
    const struct blob_results *results = arguments;
    if (!results->blob || !results->bytes)
        return HANDLE_REFUSE(compiler, "there is no place for the blob or its size");
    *results->blob = NULL;
    *results->bytes = 0;
    compiler->state = HANDLE_FAILED;
    if (!open_nameless_sink(&compiler->pool, false, &compiler->blob, &compiler->diag)) return ORK_ERROR_IO;
    ork_status status = compile(compiler, scratch, true);
    if (status != ORK_OK) return status;
    struct mapped_blob *mapped = POOL_NEW(&compiler->pool, struct mapped_blob);
    mapped->size = blob_in_file(compiler->blob.fd).size;
    mapped->bytes = mmap(NULL, mapped->size, PROT_READ, MAP_PRIVATE, compiler->blob.fd, 0);
    if (mapped->bytes == MAP_FAILED) pool_out_of_memory();
    pool_defer(&compiler->pool, unmap_blob, mapped);
    *results->blob = mapped->bytes;
    *results->bytes = mapped->size;
    return ORK_OK;
}

ork_status ork_compiler_compile(ork_compiler *compiler, const void **blob, size_t *bytes) {
    return handle_call(compiler, HAS_GRAPH, compile_in_memory, &(struct blob_results){blob, bytes});
}

/* The blob is written out of order, and read back for its checksums. */
static bool suits_a_blob(int fd) {
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) return false;
    return (fcntl(fd, F_GETFL) & (O_ACCMODE | O_APPEND)) == O_RDWR;
}

static ork_status compile_to_file(ork_compiler *compiler, struct pool *scratch, void *arguments) {
    const struct blob_sink *given = arguments;
    if (!given->name) return HANDLE_REFUSE(compiler, "the blob's file needs a name");
    if (!suits_a_blob(given->fd))
        return HANDLE_REFUSE(compiler, "'%s' must be a regular file, open with O_RDWR and without O_APPEND",
                             given->name);
    compiler->state = HANDLE_FAILED;
    int fd = fcntl(given->fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0) {
        diag_error(&compiler->diag, NO_SPAN, "cannot write '%s': %s", given->name, system_error(errno));
        return ORK_ERROR_IO;
    }
    pool_own_descriptor(&compiler->pool, fd);
    compiler->blob = (struct blob_sink){.fd = fd, .name = pool_printf(&compiler->pool, "%s", given->name)};
    compiler->blob_is_on_disk = true;
    return compile(compiler, scratch, true);
}

ork_status ork_compiler_compile_to_file(ork_compiler *compiler, int fd, const char *name) {
    return handle_call(compiler, HAS_GRAPH, compile_to_file, &(struct blob_sink){.fd = fd, .name = name});
}

static ork_status set_verify_text(ork_compiler *compiler, struct pool *scratch, void *path) {
    (void)scratch;
    struct scored_text *text = path ? POOL_NEW(&compiler->pool, struct scored_text) : NULL;
    if (text && !read_scored_text(&compiler->graph, path, text, &compiler->diag)) return ORK_ERROR_VERIFY;
    compiler->scored_text = text;
    return ORK_OK;
}

ork_status ork_compiler_set_verify_text(ork_compiler *compiler, const char *path) {
    return handle_call(compiler, HANDLE_READ | HANDLE_COMPILED, set_verify_text, (void *)path);
}

static void report_scoring(void *report, double fraction) {
    ((struct progress_report *)report)->fraction = fraction;
    report_progress(report);
}

static bool score_if_asked(ork_compiler *compiler, const struct verification *verification,
                           const ork_verify_options *options) {
    if (!compiler->scored_text) return true;
    struct progress_report report = {.compiler = compiler, .callback = options->progress};
    struct score_progress progress = {options->progress ? report_scoring : NULL, &report};
    return score_text(verification, compiler->scored_text, progress, compiler->verdict, &compiler->diag);
}

static ork_status verify(ork_compiler *compiler, struct pool *scratch, void *given) {
    ork_verify_options options;
    if (!HANDLE_COPY_STRUCT(compiler, ork_verify_options, flags, given, &options)) return ORK_ERROR_ARGUMENT;
    uint64_t unknown_flags = options.flags & ~(uint64_t)ORK_VERIFY_LAYERS;
    if (unknown_flags) return HANDLE_REFUSE(compiler, "the flags %#" PRIx64 " are unknown", unknown_flags);
    struct named_file *inputs = POOL_ARRAY(scratch, struct named_file, options.input_count);
    for (size_t i = 0; i < options.input_count; i++)
        if (!options.inputs || !options.inputs[i] ||
            !named_file_parse(scratch, options.inputs[i], &inputs[i]))
            return HANDLE_REFUSE(compiler, "input %zu is not of the form NAME=FILE.npy", i);
    /* A copy with a pool of its own, so that verifying many times takes no more memory than once. */
    struct graph graph = compiler->graph;
    graph.pool = scratch;
    struct verification verification = {.graph = &graph,
                                        .module = &compiler->module,
                                        .options = &compiler->options,
                                        .inputs = inputs,
                                        .input_count = options.input_count,
                                        .each_layer = options.flags & ORK_VERIFY_LAYERS,
                                        .on_disk = compiler->blob_is_on_disk};
    compiler->verdict = json_new_object(&compiler->pool);
    bool passed = verify_blob(&verification, compiler->blob.fd, compiler->verdict, &compiler->diag);
    /* Even after a failure on seeded inputs, it is worth knowing how the blob does on real ones. */
    passed &= score_if_asked(compiler, &verification, &options);
    passed = passed && weight_files_are_unchanged(&compiler->files, &compiler->diag);
    return passed ? ORK_OK : ORK_ERROR_VERIFY;
}

ork_status ork_compiler_verify(ork_compiler *compiler, const ork_verify_options *options) {
    return handle_call(compiler, HANDLE_COMPILED, verify, (void *)options);
}
