/* The public calls that read a source, a model or a blob. */
#include "base/system.h"
#include "compiler/interface/handle.h"
#include "frontend/models/import.h"
#include "frontend/onnx/import.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_regular_file(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

int ork_compiler_is_blob(const char *path) {
    /* The rest of the magic number shows damage in transfer, which the blob's reader explains. */
    enum { ENOUGH_OF_THE_MAGIC = 4 };
    int fd = path && is_regular_file(path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0) return 0;
    char start[ENOUGH_OF_THE_MAGIC];
    bool is_blob =
        read(fd, start, sizeof start) == sizeof start && memcmp(start, BLOB_MAGIC, sizeof start) == 0;
    close(fd);
    return is_blob;
}

static struct frontend_options frontend_options_of(const ork_compiler *compiler) {
    const ork_compiler_options *given = &compiler->given;
    return (struct frontend_options){.defines = given->defines,
                                     .define_count = given->define_count,
                                     .weights_path = given->weights,
                                     .includes = compiler->includes.items,
                                     .include_count = compiler->includes.count};
}

static ork_status build_graph(ork_compiler *compiler, bool includes_files) {
    if (compiler->given.shape_count) {
        diag_error(&compiler->diag, NO_SPAN, "--shape is for ONNX models; -D sets the sizes of any other");
        return ORK_ERROR_COMPILE;
    }
    if (compiler->given.pixels_count) {
        diag_error(&compiler->diag, NO_SPAN,
                   "--pixels is for ONNX models; a source declares a u8 input itself");
        return ORK_ERROR_COMPILE;
    }
    compiler->frontend = frontend_options_of(compiler);
    compiler->frontend.includes_files = includes_files;
    struct frontend_options options = compiler->frontend;
    options.settable = &compiler->settable;
    if (!frontend_build(&compiler->source, &options, &compiler->files, &compiler->graph, &compiler->diag))
        return ORK_ERROR_COMPILE;
    compiler->state = HANDLE_READ;
    return ORK_OK;
}

static struct source keep_source(ork_compiler *compiler, const struct source *given) {
    char *text = pool_array(&compiler->pool, given->size < SIZE_MAX ? given->size + 1 : SIZE_MAX, 1);
    memcpy(text, given->text, given->size);
    return (struct source){pool_printf(&compiler->pool, "%s", given->path), text, given->size};
}

static ork_status add_include(ork_compiler *compiler, struct pool *scratch, void *arguments) {
    (void)scratch;
    const struct source *given = arguments;
    if (!given->path || !given->text) return HANDLE_REFUSE(compiler, "an include needs a name and a text");
    VEC_EACH (earlier, &compiler->includes)
        if (strcmp(earlier.path, given->path) == 0)
            return HANDLE_REFUSE(compiler, "there is already an include named '%s'", given->path);
    struct source kept = keep_source(compiler, given);
    VEC_PUSH(&compiler->pool, &compiler->includes, kept);
    return ORK_OK;
}

ork_status ork_compiler_add_include(ork_compiler *compiler, const char *name, const char *text,
                                    size_t bytes) {
    return handle_call(compiler, HANDLE_EMPTY, add_include, &(struct source){name, text, bytes});
}

static ork_status read_text(ork_compiler *compiler, struct pool *scratch, void *arguments) {
    (void)scratch;
    const struct source *given = arguments;
    if (!given->path || !given->text) return HANDLE_REFUSE(compiler, "a source needs a name and a text");
    compiler->state = HANDLE_FAILED;
    compiler->source = keep_source(compiler, given);
    return build_graph(compiler, false);
}

ork_status ork_compiler_read_text(ork_compiler *compiler, const char *name, const char *text, size_t bytes) {
    return handle_call(compiler, HANDLE_EMPTY, read_text, &(struct source){name, text, bytes});
}

static ork_status open_blob(ork_compiler *compiler, const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        diag_error(&compiler->diag, NO_SPAN, "cannot open '%s': %s", path, system_error(errno));
        return ORK_ERROR_IO;
    }
    pool_own_descriptor(&compiler->pool, fd);
    compiler->blob = (struct blob_sink){.fd = fd, .name = path};
    compiler->state = HANDLE_HOLDS_BLOB;
    return ORK_OK;
}

/* With `bits`, a model is imported as with W=i8, so that its output projection and a tied table are i8. */
static void quantise_by_default(ork_compiler *compiler) {
    ork_compiler_options *given = &compiler->given;
    const char **defines = POOL_ARRAY(&compiler->pool, const char *, given->define_count + 1);
    for (size_t i = 0; i < given->define_count; i++) {
        if (strncmp(given->defines[i], "W=", strlen("W=")) == 0) return;
        defines[i] = given->defines[i];
    }
    defines[given->define_count++] = "W=i8";
    given->defines = defines;
}

static ork_status read_onnx_model(ork_compiler *compiler, const char *path) {
    static const char *const settable[] = {"W"};
    const ork_compiler_options *given = &compiler->given;
    if (given->weights) {
        diag_error(&compiler->diag, NO_SPAN, "--weights is not for an ONNX model, which holds its own");
        return ORK_ERROR_COMPILE;
    }
    if (given->bits) quantise_by_default(compiler);
    struct onnx_options options = {given->defines,     given->define_count, given->shapes,
                                   given->shape_count, given->pixels,       given->pixels_count};
    struct weight_file *file = weight_file_open(&compiler->files, path, &compiler->diag, NO_SPAN);
    if (!file || !onnx_import(file, &options, &compiler->graph, &compiler->diag)) return ORK_ERROR_COMPILE;
    compiler->source_file = NULL; /* The weight files list it. */
    compiler->settable = (struct settable_names){settable, COUNT_OF(settable)};
    compiler->onnx = file;
    compiler->onnx_options = options;
    compiler->state = HANDLE_READ;
    return ORK_OK;
}

static ork_status read_file(ork_compiler *compiler, struct pool *scratch, void *given_path) {
    (void)scratch;
    if (!given_path) return HANDLE_REFUSE(compiler, "the path is NULL");
    compiler->state = HANDLE_FAILED;
    const char *path = pool_printf(&compiler->pool, "%s", (const char *)given_path);
    if (is_regular_file(path)) compiler->source_file = path;
    if (ork_compiler_is_blob(path)) return open_blob(compiler, path);
    if (onnx_recognises(path)) return read_onnx_model(compiler, path);
    bool is_model = import_recognises(path);
    if (is_model && compiler->given.bits) quantise_by_default(compiler);
    struct frontend_options options = frontend_options_of(compiler);
    bool has_source = is_model
                          ? import_model(path, &options, &compiler->files, &compiler->source, &compiler->diag)
                          : source_read(&compiler->pool, path, &compiler->source, &compiler->diag);
    return has_source ? build_graph(compiler, !is_model) : ORK_ERROR_COMPILE;
}

ork_status ork_compiler_read_file(ork_compiler *compiler, const char *path) {
    return handle_call(compiler, HANDLE_EMPTY, read_file, (void *)path);
}

const char *ork_compiler_dependency(const ork_compiler *compiler, size_t index) {
    if (!compiler || compiler->state == HANDLE_FAILED) return NULL;
    const char *first[] = {compiler->source_file, compiler->target_file, compiler->given.calibrate};
    for (size_t i = 0; i < COUNT_OF(first); i++) {
        if (!first[i]) continue;
        if (index == 0) return first[i];
        index--;
    }
    return index < compiler->files.paths.count ? compiler->files.paths.items[index] : NULL;
}

static bool has_graph(const ork_compiler *compiler) {
    return compiler && (compiler->state & HANDLE_SHOWS_GRAPH);
}

const ork_value *ork_compiler_input(const ork_compiler *compiler, size_t index) {
    if (!has_graph(compiler)) return NULL;
    size_t seen = 0;
    VEC_EACH (node, &compiler->graph.nodes)
        if (node->op == OP_INPUT && seen++ == index) return (const ork_value *)node;
    return NULL;
}

const char *ork_compiler_output_name(const ork_compiler *compiler, size_t index) {
    if (!has_graph(compiler) || index >= compiler->graph.outputs.count) return NULL;
    return compiler->graph.outputs.items[index].name;
}
