#include "compiler/interface/handle.h"

#include "base/guard.h"
#include "base/system.h"
#include "npu/target_settings.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A larger `size` is taken for one that was never set. */
enum { LARGEST_STRUCT_BYTES = 4096 };
/* A target's error has a path, a line and a sentence. */
enum { TARGET_ERROR_BYTES = 1024 };

static const char no_memory[] = "out of memory";

struct delivery {
    const ork_compiler_options *given;
    ork_diagnostic diagnostic;
};

static void call_diagnose(void *argument) {
    const struct delivery *delivery = argument;
    delivery->given->diagnose(delivery->given->user, &delivery->diagnostic);
}

static void keep_message(ork_compiler *compiler, const struct diagnostic *from) {
    char *message = compiler->message;
    size_t size = sizeof compiler->message;
    if (from->file && from->line && from->column)
        snprintf(message, size, "%s:%u:%u: %s", from->file, from->line, from->column, from->message);
    else if (from->file)
        snprintf(message, size, "%s: %s", from->file, from->message);
    else
        snprintf(message, size, "%s", from->message);
    compiler->call_has_message = true;
}

static void deliver(void *user, const struct diagnostic *from) {
    static const ork_severity severities[] = {
        [SEVERITY_ERROR] = ORK_SEVERITY_ERROR,
        [SEVERITY_WARNING] = ORK_SEVERITY_WARNING,
        [SEVERITY_NOTE] = ORK_SEVERITY_NOTE,
        [SEVERITY_HINT] = ORK_SEVERITY_HINT,
    };
    ork_compiler *compiler = user;
    if (from->severity == SEVERITY_ERROR && !compiler->call_has_message) keep_message(compiler, from);
    struct delivery delivery = {
        .given = &compiler->given,
        .diagnostic = {.size = sizeof(ork_diagnostic),
                       .severity = severities[from->severity],
                       .file = from->file,
                       .line = from->line,
                       .column = from->column,
                       .message = from->message,
                       .text = from->text},
    };
    if (compiler->given.diagnose) guard_call_back(call_diagnose, &delivery);
}

/* It allocates nothing, and runs outside the guard. */
static ork_status fail_for_memory(ork_compiler *compiler) {
    static const ork_diagnostic diagnostic = {.size = sizeof diagnostic,
                                              .severity = ORK_SEVERITY_ERROR,
                                              .message = no_memory,
                                              .text = "error: out of memory\n"};
    compiler->state = HANDLE_FAILED;
    memcpy(compiler->message, no_memory, sizeof no_memory);
    if (compiler->given.diagnose) compiler->given.diagnose(compiler->given.user, &diagnostic);
    return ORK_ERROR_NO_MEMORY;
}

static ork_status fail_as_cancelled(ork_compiler *compiler) {
    compiler->state = HANDLE_FAILED;
    snprintf(compiler->message, sizeof compiler->message, "cancelled");
    return ORK_ERROR_CANCELLED;
}

static const char *describe_state(enum handle_state state) {
    switch (state) {
    case HANDLE_EMPTY: return "has been given no graph";
    case HANDLE_BUILDING: return "holds a graph that is being built, and has not compiled it";
    case HANDLE_READ: return "has read a source, and has not compiled it";
    case HANDLE_PLANNED: return "has planned its graph, and has no blob";
    case HANDLE_COMPILED: return "has compiled its graph already";
    case HANDLE_HOLDS_BLOB: return "has read a blob, which can only be listed";
    case HANDLE_FAILED: break;
    }
    return "has failed, and can only be freed";
}

struct pending_call {
    ork_compiler *compiler;
    unsigned states;
    handle_work *work;
    void *arguments;
    ork_status status;
};

static void make_call(void *argument) {
    struct pending_call *call = argument;
    ork_compiler *compiler = call->compiler;
    if (!(compiler->state & call->states)) {
        call->status = HANDLE_REFUSE(compiler, "this call is out of order: the compiler %s",
                                     describe_state(compiler->state));
        return;
    }
    struct pool scratch = {0};
    call->status = call->work(compiler, &scratch, call->arguments);
    pool_free(&scratch);
}

ork_status handle_call(ork_compiler *compiler, unsigned states, handle_work *work, void *arguments) {
    if (!compiler || compiler->is_in_call) return ORK_ERROR_ARGUMENT;
    compiler->is_in_call = true;
    compiler->call_has_message = false;
    struct pending_call call = {compiler, states, work, arguments, ORK_OK};
    if (!guard_run(make_call, &call))
        call.status = compiler->is_cancelled ? fail_as_cancelled(compiler) : fail_for_memory(compiler);
    compiler->is_in_call = false;
    return call.status;
}

bool handle_copy_struct(ork_compiler *compiler, const char *type, const void *given, size_t first_size,
                        void *copy, size_t size) {
    memset(copy, 0, size);
    if (!given) return true;
    size_t given_size = *(const size_t *)given;
    if (given_size < first_size || given_size > LARGEST_STRUCT_BYTES)
        return DIAG_FAIL(&compiler->diag, NO_SPAN, "a struct's size is %zu; set it to sizeof(%s)", given_size,
                         type);
    for (size_t i = size; i < given_size; i++)
        if (((const uint8_t *)given)[i] != 0)
            return DIAG_FAIL(
                &compiler->diag, NO_SPAN,
                "an %s sets a member that libork-compiler " ORK_VERSION " lacks; update the library", type);
    memcpy(copy, given, given_size < size ? given_size : size);
    return true;
}

struct writer_cookie {
    ork_writer *writer;
    void *user;
    const char *bytes;
    size_t count;
};

static void call_writer(void *argument) {
    const struct writer_cookie *cookie = argument;
    cookie->writer(cookie->user, cookie->bytes, cookie->count);
}

static ssize_t write_to_caller(void *argument, const char *bytes, size_t count) {
    struct writer_cookie *cookie = argument;
    cookie->bytes = bytes;
    cookie->count = count;
    guard_call_back(call_writer, cookie);
    return (ssize_t)count;
}

FILE *handle_open_writer(struct pool *pool, ork_writer *writer, void *user) {
    struct writer_cookie *cookie = POOL_NEW(pool, struct writer_cookie);
    *cookie = (struct writer_cookie){.writer = writer, .user = user};
    FILE *stream = fopencookie(cookie, "w", (cookie_io_functions_t){.write = write_to_caller});
    if (!stream) pool_out_of_memory();
    pool_own_stream(pool, stream);
    return stream;
}

static bool names_a_pass(const char *name) {
    for (size_t i = 0; pass_name(i); i++)
        if (strcmp(name, pass_name(i)) == 0) return true;
    return strcmp(name, "all") == 0;
}

/* NPU_DRIVER_COUNT if there is none of that name. */
static enum npu_driver find_driver(const char *name) {
    enum npu_driver driver = 0;
    while (driver < NPU_DRIVER_COUNT && strcmp(name, npu_driver_name(driver)) != 0) driver++;
    return driver;
}

static ork_status check_settings(ork_compiler *compiler, const char *what, const char *const *settings,
                                 size_t count) {
    for (size_t i = 0; i < count; i++) {
        const char *setting = settings ? settings[i] : NULL;
        if (!setting || *setting == '=' || !strchr(setting, '='))
            return HANDLE_REFUSE(compiler, "%s %zu is not of the form NAME=VALUE", what, i);
    }
    return ORK_OK;
}

static ork_status check_options(ork_compiler *compiler) {
    const ork_compiler_options *given = &compiler->given;
    const uint64_t pipeline_flags = ORK_COMPILE_PIPELINE_OFF | ORK_COMPILE_PIPELINE_ON;
    const uint64_t known_flags = pipeline_flags | ORK_COMPILE_PLAIN | ORK_COMPILE_RECORDED_FORMS |
                                 ORK_COMPILE_COLOUR | ORK_COMPILE_NO_PRECONDITION;
    if (given->flags & ~known_flags)
        return HANDLE_REFUSE(compiler, "the flags %#" PRIx64 " are unknown", given->flags & ~known_flags);
    if (given->mode != ORK_MODE_AUTO && given->mode != ORK_MODE_STREAM && given->mode != ORK_MODE_BATCH)
        return HANDLE_REFUSE(compiler, "mode %d is none of ORK_MODE_AUTO, _STREAM and _BATCH",
                             (int)given->mode);
    if ((given->flags & pipeline_flags) == pipeline_flags)
        return HANDLE_REFUSE(compiler, "pipelining cannot be both on and off");
    if (given->driver && find_driver(given->driver) == NPU_DRIVER_COUNT)
        return HANDLE_REFUSE(compiler, "the driver must be rknpu or rocket, not '%s'", given->driver);
    if (given->position < 0 || given->position > INT32_MAX)
        return HANDLE_REFUSE(compiler, "the position is %" PRId64 ", but must be from 0 to %d",
                             given->position, INT32_MAX);
    if (!given->dump != !given->dump_after)
        return HANDLE_REFUSE(compiler, "set both dump and dump_after, or neither");
    if (given->dump_after && !names_a_pass(given->dump_after))
        return HANDLE_REFUSE(compiler, "there is no pass '%s' to dump after", given->dump_after);
    if (given->weights && !*given->weights)
        return HANDLE_REFUSE(compiler, "the path of the weights is empty");
    if (given->calibrate && !*given->calibrate)
        return HANDLE_REFUSE(compiler, "the path of the samples is empty");
    if (given->bits != 0 && !(given->bits >= 4 && given->bits <= 8))
        return HANDLE_REFUSE(compiler, "bits is %g, but must be from 4 to 8", given->bits);
    if (given->layer && !*given->layer) return HANDLE_REFUSE(compiler, "the name of the layer is empty");
    ork_status status = check_settings(compiler, "define", given->defines, given->define_count);
    if (status == ORK_OK) status = check_settings(compiler, "shape", given->shapes, given->shape_count);
    if (status == ORK_OK)
        status = check_settings(compiler, "pixel setting", given->pixels, given->pixels_count);
    return status == ORK_OK ? check_settings(compiler, "dim", given->dims, given->dim_count) : status;
}

const char *handle_keep_text(ork_compiler *compiler, const char *text) {
    return text ? pool_printf(&compiler->pool, "%s", text) : NULL;
}

static const char *const *keep_list(ork_compiler *compiler, const char *const *texts, size_t count) {
    const char **kept = POOL_ARRAY(&compiler->pool, const char *, count);
    for (size_t i = 0; i < count; i++) kept[i] = handle_keep_text(compiler, texts[i]);
    return kept;
}

static void keep_texts(ork_compiler *compiler) {
    ork_compiler_options *given = &compiler->given;
    given->defines = keep_list(compiler, given->defines, given->define_count);
    given->dims = keep_list(compiler, given->dims, given->dim_count);
    given->shapes = keep_list(compiler, given->shapes, given->shape_count);
    given->pixels = keep_list(compiler, given->pixels, given->pixels_count);
    given->layer = handle_keep_text(compiler, given->layer);
    given->target = handle_keep_text(compiler, given->target ? given->target : target_default_schema()->name);
    given->driver = handle_keep_text(compiler, given->driver);
    given->weights = handle_keep_text(compiler, given->weights);
    given->calibrate = handle_keep_text(compiler, given->calibrate);
    given->dump_after = handle_keep_text(compiler, given->dump_after);
}

static ork_status translate_options(ork_compiler *compiler) {
    static const enum npu_mode modes[] = {
        [ORK_MODE_AUTO] = MODE_AUTO, [ORK_MODE_STREAM] = NPU_MODE_STREAM, [ORK_MODE_BATCH] = NPU_MODE_BATCH};
    const ork_compiler_options *given = &compiler->given;
    struct compile_options *options = &compiler->options;
    char error[TARGET_ERROR_BYTES];
    if (!target_load(given->target, &options->target, error, sizeof error)) {
        if (errno == ENOMEM) pool_out_of_memory();
        return HANDLE_REFUSE(compiler, "%s", error);
    }
    if (given->cores > (uint32_t)options->target.cores)
        return HANDLE_REFUSE(compiler, "--cores is %u, but target %s has only %d", given->cores,
                             options->target.name, options->target.cores);
    if (!target_find_schema(given->target)) compiler->target_file = given->target;
    if (given->driver) options->target.driver = find_driver(given->driver);
    options->cores = given->cores ? (int)given->cores : options->target.default_cores;
    options->mode = modes[given->mode];
    options->optimise = !(given->flags & ORK_COMPILE_PLAIN);
    options->pipelining = options->optimise ? PIPELINE_AUTO : PIPELINE_OFF;
    if (given->flags & ORK_COMPILE_PIPELINE_OFF) options->pipelining = PIPELINE_OFF;
    if (given->flags & ORK_COMPILE_PIPELINE_ON) options->pipelining = PIPELINE_ON;
    options->precondition = !(given->flags & ORK_COMPILE_NO_PRECONDITION);
    options->recorded_only = given->flags & ORK_COMPILE_RECORDED_FORMS;
    return ORK_OK;
}

static ork_status take_options(ork_compiler *compiler, struct pool *scratch, void *options) {
    (void)scratch;
    compiler->state = HANDLE_FAILED;
    if (!HANDLE_COPY_STRUCT(compiler, ork_compiler_options, dump_after, options, &compiler->given))
        return ORK_ERROR_ARGUMENT;
    compiler->diag.colour = compiler->given.flags & ORK_COMPILE_COLOUR;
    ork_status status = check_options(compiler);
    if (status != ORK_OK) return status;
    keep_texts(compiler);
    status = translate_options(compiler);
    if (status == ORK_OK) compiler->state = HANDLE_EMPTY;
    return status;
}

/* The pool is first used in a call of its own. It then belongs to no later call, and no unwinding frees it.
 */
static void start_pool(void *pool) {
    pool_array(pool, 1, 1);
}

ork_status ork_compiler_create(const ork_compiler_options *options, ork_compiler **created) {
    if (!created) return ORK_ERROR_ARGUMENT;
    *created = NULL;
    struct pool pool = {0};
    if (!pool_try(start_pool, &pool)) return ORK_ERROR_NO_MEMORY;
    ork_compiler *compiler = calloc(1, sizeof *compiler);
    if (!compiler) {
        pool_free(&pool);
        return ORK_ERROR_NO_MEMORY;
    }
    compiler->pool = pool;
    compiler->state = HANDLE_EMPTY;
    compiler->diag = (struct diag){.deliver = deliver, .user = compiler};
    compiler->files.pool = &compiler->pool;
    compiler->graph.pool = &compiler->pool;
    compiler->builder.graph = &compiler->graph;
    *created = compiler;
    return handle_call(compiler, HANDLE_EMPTY, take_options, (void *)options);
}

ork_status ork_compiler_free(ork_compiler *compiler) {
    if (!compiler) return ORK_OK;
    if (compiler->is_in_call) return ORK_ERROR_ARGUMENT;
    pool_free(&compiler->pool);
    free(compiler);
    return ORK_OK;
}

const char *ork_compiler_message(const ork_compiler *compiler) {
    return compiler ? compiler->message : no_memory;
}

const char *ork_compiler_pass_name(size_t index) {
    return pass_name(index);
}
