#include "tools/orkc/driver.h"

#include "backend/inspect/listing.h"
#include "backend/inspect/report.h"
#include "compiler/compile.h"
#include "compiler/verify/verify.h"
#include "frontend/models/import.h"
#include "tools/orkc/progress.h"
#include "tools/support/output_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct driver {
    struct pool *pool;
    struct arguments *arguments;
    struct diag *diag;
    struct weight_files files;
    struct source source;
    struct graph graph;
    struct program program;
    struct output_file blob, plot, depfile;
};

static bool list_blob(struct driver *driver, int fd, const char *name) {
    struct blob_source source = {.fd = fd, .size = lseek(fd, 0, SEEK_END)};
    struct blob blob;
    if (blob_read(&source, &blob) != ORK_OK)
        return DIAG_FAIL(driver->diag, NO_SPAN, "%s: %s", name, ork_error_message());
    size_t step = driver->arguments->dump_step;
    bool exists = step == ALL_STEPS || step < blob.step_count;
    if (exists)
        print_listing(stdout, &blob, step);
    else
        diag_error(driver->diag, NO_SPAN, "there is no step %zu: the blob has %zu, counted from 0", step,
                   blob.step_count);
    blob_free(&blob);
    return exists;
}

/* Open, if `path` is a regular file that starts as a blob does; otherwise -1. */
static int open_if_blob(const char *path) {
    enum { ENOUGH_OF_THE_MAGIC = 4 };
    struct stat status;
    int fd = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    char start[ENOUGH_OF_THE_MAGIC];
    if (fd < 0 ||
        (pread(fd, start, sizeof start, 0) == sizeof start && memcmp(start, BLOB_MAGIC, sizeof start) == 0))
        return fd;
    close(fd);
    return -1;
}

static int run_on_blob(struct driver *driver, int fd) {
    const struct arguments *arguments = driver->arguments;
    if (arguments->dump && !arguments->compiling_option)
        return list_blob(driver, fd, arguments->source) ? EXIT_SUCCESS : EXIT_FAILURE;
    diag_error(driver->diag, NO_SPAN, "'%s' is a compiled blob, which only --dump applies to",
               arguments->source);
    if (arguments->compiling_option)
        diag_hint(driver->diag, "%s needs the source", arguments->compiling_option);
    return EXIT_USAGE;
}

static bool load_target(struct driver *driver) {
    struct compile_options *options = &driver->arguments->options;
    char error[1024];
    if (!target_load(driver->arguments->target, &options->target, error, sizeof error))
        return DIAG_FAIL(driver->diag, NO_SPAN, "%s", error);
    if (options->cores > options->target.cores)
        return DIAG_FAIL(driver->diag, NO_SPAN, "--cores is %d, but target %s has only %d", options->cores,
                         options->target.name, options->target.cores);
    if (!options->cores) options->cores = options->target.cores;
    return true;
}

/* "models/ffn.ork" gives "ffn.bin". */
static const char *default_output(struct pool *pool, const char *source) {
    char *resolved = realpath(source, NULL);
    const char *path = pool_printf(
        pool, "%s",
        resolved && (source[strlen(source) - 1] == '/' || source[strlen(source) - 1] == '.') ? resolved
                                                                                             : source);
    free(resolved);
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path, *dot = strrchr(name, '.');
    bool known_suffix = dot && (strcmp(dot, ".ork") == 0 || strcmp(dot, ".gguf") == 0);
    return pool_printf(pool, "%.*s.bin", (int)(known_suffix ? (size_t)(dot - name) : strlen(name)), name);
}

typedef VEC(const char *) path_list;

static path_list files_read(struct driver *driver) {
    path_list paths = {0};
    const struct arguments *arguments = driver->arguments;
    struct stat status;
    if (stat(arguments->source, &status) == 0 && S_ISREG(status.st_mode))
        VEC_PUSH(driver->pool, &paths, arguments->source);
    if (strcmp(arguments->target, "rk3588") != 0) VEC_PUSH(driver->pool, &paths, arguments->target);
    VEC_EACH (path, &driver->files.paths) VEC_PUSH(driver->pool, &paths, path);
    return paths;
}

/* A slip of the hand must not cost a source or a model. */
static bool check_destinations(struct driver *driver) {
    const struct arguments *arguments = driver->arguments;
    const char *destinations[] = {arguments->output, arguments->plot, arguments->depfile};
    path_list taken = files_read(driver);
    VEC_EACH (input, &arguments->inputs) VEC_PUSH(driver->pool, &taken, input.path);
    for (size_t i = 0; i < COUNT_OF(destinations); i++) {
        if (!destinations[i]) continue;
        VEC_EACH (path, &taken)
            if (output_would_replace(destinations[i], path))
                return DIAG_FAIL(driver->diag, NO_SPAN,
                                 "writing '%s' would replace a file that this command also reads or writes",
                                 destinations[i]);
        VEC_PUSH(driver->pool, &taken, destinations[i]);
    }
    return true;
}

static void print_for_make(FILE *stream, const char *path) {
    for (; *path; path++) {
        if (*path == ' ' || *path == '#') fputc('\\', stream);
        if (*path == '$') fputc('$', stream);
        fputc(*path, stream);
    }
}

static void write_dependencies(struct driver *driver, FILE *stream) {
    print_for_make(stream, driver->arguments->output);
    fputc(':', stream);
    path_list paths = files_read(driver);
    VEC_EACH (path, &paths) {
        fputs(" \\\n  ", stream);
        print_for_make(stream, path);
    }
    fputc('\n', stream);
}

static bool report_and_verify(struct driver *driver) {
    const struct arguments *arguments = driver->arguments;
    struct verification verification = {&driver->graph,          &driver->program,
                                        &arguments->options,     arguments->inputs.items,
                                        arguments->inputs.count, arguments->report != REPORT_NONE};
    json_t *errors = json_object(),
           *report = arguments->report
                         ? build_report(&driver->program, &arguments->options, arguments->position)
                         : NULL;
    bool passed =
        !arguments->verify || verify_blob(&verification, fileno(driver->blob.stream), errors, driver->diag);
    if (arguments->report == REPORT_JSON) {
        if (arguments->verify) json_object_set(report, "verify", errors);
        json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(7));
        fputc('\n', stdout);
    } else {
        if (report) print_report(stdout, report);
        if (report && arguments->verify) fputc('\n', stdout);
        print_errors(stdout, errors);
    }
    json_decref(report);
    json_decref(errors);
    return passed;
}

/* Nothing is replaced until all of it has been written. */
static bool commit_outputs(struct driver *driver) {
    struct output_file *files[] = {&driver->plot, &driver->depfile, &driver->blob};
    if (!output_finish_stdout(driver->diag)) return false;
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (files[i]->stream && (fflush(files[i]->stream) != 0 || ferror(files[i]->stream)))
            return output_commit(files[i], driver->diag);
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (files[i]->stream && !output_commit(files[i], driver->diag)) return false;
    return true;
}

/* Without a causal attention, the position changes nothing. */
static bool check_position(struct driver *driver) {
    int64_t keys = 0, position = driver->arguments->position;
    VEC_EACH (node, &driver->graph.nodes) {
        if (node->op != OP_ATTENTION || !node->operands[3]) continue;
        struct shape rows = {1, {axis_from_end(&node->operands[1]->shape, -2)}};
        keys = max_i64(keys, shape_largest_count(&driver->graph, &rows));
    }
    return !keys || position < keys ||
           DIAG_FAIL(driver->diag, NO_SPAN, "--position is %" PRId64 ", but the last position is %" PRId64,
                     position, keys - 1);
}

/* Once, since a model gives one type to hundreds of weights. */
static void warn_of_groups(const struct driver *driver) {
    VEC_EACH (node, &driver->graph.nodes) {
        const struct node *weight = node->op == OP_LINEAR ? node->operands[1] : NULL;
        if (!weight || weight->op != OP_WEIGHT || !weight->quantisation.group) continue;
        int64_t group = weight->quantisation.group;
        int64_t groups = divide_up(axis_from_end(&node->operands[0]->shape, -1).factor, group);
        if (groups == 1) continue;
        diag_warning(driver->diag, weight->span,
                     "%sg%" PRId64 " is slow on this NPU: it writes %" PRId64
                     " sums for each result, one for each group, and the host scales them all",
                     type_name(weight->type), group, groups);
        diag_hint(driver->diag,
                  "a type with groups can be slower than f16; --report gives the modelled time");
        return;
    }
}

static bool compile(struct driver *driver) {
    const struct arguments *arguments = driver->arguments;
    if (!check_position(driver) || !check_destinations(driver) ||
        !output_open(&driver->blob, arguments->output, driver->diag))
        return false;
    if (arguments->plot && !output_open(&driver->plot, arguments->plot, driver->diag)) return false;
    if (arguments->depfile && !output_open(&driver->depfile, arguments->depfile, driver->diag)) return false;
    struct progress_bar bar = {0};
    struct blob_sink sink = {.fd = fileno(driver->blob.stream),
                             .name = arguments->output ? arguments->output : "a temporary file",
                             .progress = isatty(STDERR_FILENO) ? show_progress : NULL,
                             .user = &bar};
    bool needs_blob = arguments->output || arguments->dump || arguments->verify;
    if (!compile_graph(&driver->graph, &arguments->options, needs_blob ? &sink : NULL, &driver->program,
                       driver->diag))
        return false;
    warn_of_groups(driver);
    if (arguments->dump && !list_blob(driver, sink.fd, sink.name)) return false;
    if (arguments->plot)
        draw_plot(driver->plot.stream, &driver->program, &arguments->options, arguments->position);
    if (arguments->depfile) write_dependencies(driver, driver->depfile.stream);
    return report_and_verify(driver) && weight_files_are_unchanged(&driver->files, driver->diag) &&
           commit_outputs(driver);
}

static bool run_on_source(struct driver *driver) {
    struct arguments *arguments = driver->arguments;
    struct frontend_options options = {arguments->defines.items, arguments->defines.count,
                                       arguments->weights};
    if (!load_target(driver)) return false;
    bool read = import_recognises(arguments->source)
                    ? import_model(arguments->source, &options, &driver->files, &driver->source, driver->diag)
                    : source_read(driver->pool, arguments->source, &driver->source, driver->diag);
    if (!read || !frontend_build(&driver->source, &options, &driver->files, &driver->graph, driver->diag))
        return false;
    if (arguments->emit_source) fwrite(driver->source.text, 1, driver->source.size, stdout);
    bool inspects = arguments->dump || arguments->options.dump_after || arguments->report ||
                    arguments->plot || arguments->verify;
    if (!arguments->output && !inspects) {
        if (arguments->emit_source) return true;
        arguments->output = default_output(driver->pool, arguments->source);
    }
    return compile(driver);
}

int run_orkc(struct pool *pool, struct arguments *arguments, struct diag *diag) {
    struct driver driver = {
        .pool = pool, .arguments = arguments, .diag = diag, .files.pool = pool, .graph.pool = pool};
    int fd = open_if_blob(arguments->source), status;
    if (fd >= 0) {
        status = run_on_blob(&driver, fd);
        close(fd);
    } else {
        status = run_on_source(&driver) ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    output_discard(&driver.blob);
    output_discard(&driver.plot);
    output_discard(&driver.depfile);
    weight_files_close(&driver.files);
    return status;
}
