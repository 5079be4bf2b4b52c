/* What lies behind an ork_compiler, and the one way into it that every public call takes. */
#ifndef ORK_COMPILER_INTERFACE_HANDLE_H
#define ORK_COMPILER_INTERFACE_HANDLE_H

#include "base/json.h"
#include "compiler/compile.h"
#include "frontend/lang/frontend.h"
#include "frontend/onnx/import.h"
#include "ir/graph/builder.h"

#include <ork/compiler.h>

/* Each is a bit, so that a call can name those that it accepts. */
enum handle_state {
    HANDLE_EMPTY = 1 << 0,
    HANDLE_BUILDING = 1 << 1,
    HANDLE_READ = 1 << 2,
    HANDLE_PLANNED = 1 << 3,
    HANDLE_COMPILED = 1 << 4,
    HANDLE_HOLDS_BLOB = 1 << 5, /* It has read a blob, and has no graph. */
    HANDLE_FAILED = 1 << 6,
};

/* The states in which the graph's values can be described. */
enum { HANDLE_SHOWS_GRAPH = HANDLE_BUILDING | HANDLE_READ | HANDLE_PLANNED | HANDLE_COMPILED };

/* Room for a long path and a sentence. It is fixed, since it must also hold "out of memory". */
enum { HANDLE_MESSAGE_BYTES = 2048 };

struct ork_compiler {
    struct pool pool;
    enum handle_state state;
    bool is_in_call;
    bool is_cancelled;
    bool call_has_message;
    char message[HANDLE_MESSAGE_BYTES];
    struct diag diag;

    ork_compiler_options given; /* Its texts are copies in the pool. */
    struct compile_options options;
    const char *source_file; /* Each is NULL unless it came from a file. */
    const char *target_file;

    struct weight_files files;
    struct weight_file *onnx; /* The model, if it is ONNX. Then there is no source. */
    struct onnx_options onnx_options;
    struct source source;
    struct frontend_options frontend; /* Those with which it was read. */
    struct settable_names settable;
    VEC(struct source) includes;
    struct graph graph;
    struct graph_builder builder; /* These two serve the calls that build a graph. */
    struct map meta_keys;
    struct module module;
    struct blob_sink blob;
    bool blob_is_on_disk;
    const struct scored_text *scored_text; /* Or NULL. */
    json_t *verdict;                       /* Of the last verification, or NULL. */
};

/* `scratch` is freed when the call ends, however it ends. */
typedef ork_status handle_work(ork_compiler *compiler, struct pool *scratch, void *arguments);

/* Runs `work` under a guard, if the compiler is in one of the `states`. */
ork_status handle_call(ork_compiler *compiler, unsigned states, handle_work *work, void *arguments);

/* A mistake of the calling program's, as an expression that is ORK_ERROR_ARGUMENT. */
#define HANDLE_REFUSE(compiler, ...) (diag_error(&(compiler)->diag, NO_SPAN, __VA_ARGS__), ORK_ERROR_ARGUMENT)

/* Copies a struct that starts with its `size`, from a caller of any release; the members that it lacks become
 * 0. `first_size` is the struct's size in its first release. False, with a message, if the size is wrong or a
 * member that this release lacks is set. */
bool handle_copy_struct(ork_compiler *compiler, const char *type, const void *given, size_t first_size,
                        void *copy, size_t size);

#define SIZE_THROUGH(type, member) (offsetof(type, member) + sizeof((type){0}.member))
/* `last` is the last member of the first release, and never changes. A NULL `given` stands for the defaults.
 */
#define HANDLE_COPY_STRUCT(compiler, type, last, given, copy) \
    handle_copy_struct(compiler, #type, given, SIZE_THROUGH(type, last), copy, sizeof(type))

/* A copy in the compiler's pool, or NULL for NULL. */
const char *handle_keep_text(ork_compiler *compiler, const char *text);

/* A stream whose text goes to the caller's writer. It is flushed and closed with the pool. */
FILE *handle_open_writer(struct pool *pool, ork_writer *writer, void *user);

#endif
