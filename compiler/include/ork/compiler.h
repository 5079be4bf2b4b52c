/* libork-compiler: turns source text, a model file or a built graph into a blob for libork.
 *
 * An ork_compiler serves one compile. Create it, give it a graph, compile that, take what you need, and free
 * it. Each is used by one thread at a time, and any number may work at once.
 *
 * No call exits or prints. The locale and the floating-point environment change no result; they are as the
 * caller left them during its callbacks and after each call. Running out of memory gives ORK_ERROR_NO_MEMORY.
 * After that, or after a failure to read or to compile, only ork_compiler_message and ork_compiler_free work.
 *
 * Where a struct has a `size`, set it to its sizeof. Zero in any other member asks for the default.
 * Texts and arrays are copied, unless a comment says otherwise. */
#ifndef ORK_COMPILER_H
#define ORK_COMPILER_H

#include <ork/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ork_compiler ork_compiler;

/* Callbacks run on the calling thread. They must return, and may use any compiler but the one that calls
 * them, which they can only cancel. What they are given lasts only until they return. */

typedef enum ork_severity {
    ORK_SEVERITY_ERROR = 0,
    ORK_SEVERITY_WARNING = 1,
    ORK_SEVERITY_NOTE = 2,
    ORK_SEVERITY_HINT = 3 /* A way out of the error or the warning before it. */
} ork_severity;

typedef struct ork_diagnostic {
    size_t size; /* Set by the library. */
    ork_severity severity;
    const char *file; /* NULL if it is about no source. */
    uint32_t line;    /* Lines and columns count from 1; 0 if unknown. */
    uint32_t column;
    const char *message;
    /* Whole lines for a terminal: the place, the message, the source line with a caret, and the calls that
     * led there. */
    const char *text;
} ork_diagnostic;

/* Takes the next piece of a text, which has no zero byte at its end. */
typedef void ork_writer(void *user, const char *bytes, size_t count);

typedef enum ork_mode { ORK_MODE_AUTO = 0, ORK_MODE_STREAM = 1, ORK_MODE_BATCH = 2 } ork_mode;

enum {
    ORK_COMPILE_PLAIN = 1,           /* No fusion and no search, as -O0. */
    ORK_COMPILE_RECORDED_FORMS = 2,  /* Only the forms of task that are known from boards. */
    ORK_COMPILE_COLOUR = 4,          /* A diagnostic's `text` has ANSI colours. */
    ORK_COMPILE_NO_PRECONDITION = 8, /* Round weights and rows as they are, as --no-precondition. */
    ORK_COMPILE_PIPELINE_OFF = 16,   /* Never cut the rows into pieces, as --pipeline off. */
    ORK_COMPILE_PIPELINE_ON = 32     /* Cut them wherever that can be done, as --pipeline on. */
};

typedef struct ork_compiler_options {
    size_t size;
    const char *target;         /* "rk3588", the default, "rk3576" or a YAML file. */
    const char *const *defines; /* Each "NAME=VALUE" overrides a const, a type or a dim's bound. */
    size_t define_count;
    const char *weights; /* Replaces the path in the source's `weights` statement. */
    uint32_t cores;      /* The most that the blob uses; by default 3 for the RK3588, and 1 for the RK3576. */
    ork_mode mode;       /* Of every product. */
    uint64_t flags;      /* ORK_COMPILE_* */
    int64_t position;    /* The cache position at which the report and the plot model attention. */

    void *user; /* For the three callbacks, any of which may be NULL. */
    void (*diagnose)(void *user, const ork_diagnostic *diagnostic);
    void (*progress)(void *user, double fraction); /* Of packing the weights; each packing ends with 1. */
    ork_writer *dump;                              /* Gets the IR after the pass `dump_after`. */
    const char *dump_after;                        /* A name from ork_compiler_pass_name, or "all". */

    /* A file of samples by which weights are smoothed and rounded: a .npz with an array for each input, or a
     * text for a language model. */
    const char *calibrate;
    /* From 4 to 8: each weight becomes i4 or i8, with at most this many bits on average outside a language
     * model's output projection. */
    double bits;
    /* Of the work that those two ask for; it ends with 1. It gets `user`, and may be NULL. */
    void (*calibration_progress)(void *user, double fraction);

    /* "rknpu" or "rocket": the kernel driver that the blob is tuned for and that the report prices. The blob
     * runs on both. The default is rknpu for the RK3588, and rocket for the RK3576. */
    const char *driver;

    /* Each "NAME=SIZE" sets a dim of the run that the report leads with and the plot draws. A dim that is
     * left out is at its bound. */
    const char *const *dims;
    size_t dim_count;
    /* The plot shows only the time of the layers whose names have this between dots, as "3" or
     * "layers.3.mlp". NULL for all. */
    const char *layer;

    /* For an ONNX model. Each "INPUT=1x3x224x224" gives sizes to the free axes of an input. */
    const char *const *shapes;
    size_t shape_count;
    /* For an ONNX model. Each "INPUT=MEANS/DEVIATIONS", as "image=124,116,104/58,57,57", makes an input of
     * floats [N, C, H, W] into one of u8 [N, H, W, C]. The model gets (pixel - mean) / deviation. */
    const char *const *pixels;
    size_t pixels_count;
} ork_compiler_options;

/* `options` may be NULL. Free `*created` even after a failure: it then holds the message, or is NULL if there
 * was no memory for it. */
ORK_API ork_status ork_compiler_create(const ork_compiler_options *options, ork_compiler **created);
/* NULL is allowed. Refused from inside one of the compiler's own callbacks. */
ORK_API ork_status ork_compiler_free(ork_compiler *compiler);
/* The first error of the last call that failed, as "FILE:LINE:COLUMN: message" if it has a place. NULL is
 * allowed. It lasts until the next call. */
ORK_API const char *ork_compiler_message(const ork_compiler *compiler);

/* Giving it a graph. Call one of these two once, or else build a graph with the calls at the end of this
 * file. A fault in the source or in a file gives ORK_ERROR_COMPILE. Weight files stay mapped until the
 * compiler is freed, so the process gets SIGBUS if one shrinks meanwhile. */

/* Messages and the blob call the text `name`, and its `weights` path is relative to that name's folder. It
 * can include only the texts of ork_compiler_add_include, and never a file. */
ORK_API ork_status ork_compiler_read_text(ork_compiler *compiler, const char *name, const char *text,
                                          size_t bytes);
/* A source, an ONNX model, a GGUF file or a Hugging Face folder; or a blob, which can only be listed. */
ORK_API ork_status ork_compiler_read_file(ork_compiler *compiler, const char *path);
/* Before either of those, any number of times: `include "NAME"` is to take this text, and open no file. */
ORK_API ork_status ork_compiler_add_include(ork_compiler *compiler, const char *name, const char *text,
                                            size_t bytes);
/* The paths of the files that were read: sources, target, samples, configuration and weights. NULL past the
 * last. They last as long as the compiler. */
ORK_API const char *ork_compiler_dependency(const ork_compiler *compiler, size_t index);

/* A tensor in the graph. It lasts as long as its compiler. */
typedef struct ork_value ork_value;

/* The graph's inputs, for ork_compiler_describe, and the names of its outputs. NULL past the last. */
ORK_API const ork_value *ork_compiler_input(const ork_compiler *compiler, size_t index);
ORK_API const char *ork_compiler_output_name(const ork_compiler *compiler, size_t index);

/* Compiling. Call one of these three once. */

/* The blob is in memory, and lasts as long as the compiler. ork_model_load takes it as it is. */
ORK_API ork_status ork_compiler_compile(ork_compiler *compiler, const void **blob, size_t *bytes);
/* The blob replaces the contents of a regular file, and is never whole in memory. `fd` is open with O_RDWR
 * and without O_APPEND, and stays the caller's to close at any time. Messages call the file `name`. */
ORK_API ork_status ork_compiler_compile_to_file(ork_compiler *compiler, int fd, const char *name);
/* Makes every decision but packs no weights and gives no blob, which is enough for the report and the plot.
 */
ORK_API ork_status ork_compiler_plan(ork_compiler *compiler);
/* Call this from one of the compiler's progress callbacks. Once that returns, the call in progress ends with
 * ORK_ERROR_CANCELLED, and the compiler can only be freed. */
ORK_API void ork_compiler_cancel(ork_compiler *compiler);

typedef struct ork_verify_options {
    size_t size;
    const char *const *inputs; /* Each is "NAME=FILE.npy". An input that is left out gets seeded values. */
    size_t input_count;
    uint64_t flags; /* ORK_VERIFY_* */
    /* Of scoring a text; it ends with 1. It gets the compiler's `user`, and may be NULL. */
    void (*progress)(void *user, double fraction);
} ork_verify_options;

enum { ORK_VERIFY_LAYERS = 1 /* Also compares each result of the NPU. */ };

/* From now on, ork_compiler_verify also scores a language model on this file of UTF-8 text: its perplexity,
 * and its KL divergence from and top-1 agreement with the graph in floats. The file is read at once, and this
 * may come before the compile. ORK_ERROR_VERIFY if the file or the graph does not suit; NULL takes it back.
 */
ORK_API ork_status ork_compiler_set_verify_text(ork_compiler *compiler, const char *path);
/* Runs the blob on the simulator, and the graph on a reference interpreter. ORK_ERROR_VERIFY if an output is
 * wrong or the runs could not be made. `options` may be NULL. */
ORK_API ork_status ork_compiler_verify(ork_compiler *compiler, const ork_verify_options *options);

/* Texts. The JSON report keeps its keys; the wording of the others may change between releases. */

typedef enum ork_text {
    ORK_TEXT_SOURCE = 0,      /* The source that was read, or that a model was turned into. */
    ORK_TEXT_REPORT = 1,      /* What was decided, and its modelled time. */
    ORK_TEXT_REPORT_JSON = 2, /* The same, with the figures of the last ork_compiler_verify. */
    ORK_TEXT_PLOT = 3,        /* The modelled timeline and the arenas, as SVG. */
    ORK_TEXT_VERDICT = 4      /* The figures of the last ork_compiler_verify; empty if it made no runs. */
} ork_text;

#define ORK_ALL_STEPS SIZE_MAX

ORK_API ork_status ork_compiler_write_text(ork_compiler *compiler, ork_text text, ork_writer *writer,
                                           void *user);
/* Lists one step of the blob, counted from 0, or ORK_ALL_STEPS, down to each register's fields. */
ORK_API ork_status ork_compiler_write_listing(ork_compiler *compiler, size_t step, ork_writer *writer,
                                              void *user);

/* These two need no compiler. The passes, in order; NULL past the last. */
ORK_API const char *ork_compiler_pass_name(size_t index);
/* 1 if the path is a regular file that starts as a blob does; otherwise 0. */
ORK_API int ork_compiler_is_blob(const char *path);

/* Building a graph, in place of reading one. Add dims, inputs, states and weights, then operations on them,
 * then outputs, and compile. docs/compiler.md lists the operations. A request that breaks a rule gives
 * ORK_ERROR_COMPILE and leaves the graph as it was, so you can go on with another. */

/* `factor`, times the run-time value of the dim if one is named. A concat or a pad may make a dim such as
 * "(T + 1)", which ork_compiler_describe shows, and which can then be named too. */
typedef struct ork_extent {
    int64_t factor;
    const char *dim;
} ork_extent;

typedef struct ork_shape {
    int32_t rank;
    ork_extent axes[ORK_MAX_RANK];
} ork_shape;

typedef struct ork_value_info {
    size_t size;
    const char *name;
    ork_type type;
    ork_shape shape;
    /* If not 0, the state is a ring: it has this many positions, and keeps the latest that its rows hold. */
    int64_t ring_positions;
} ork_value_info;

typedef struct ork_weight {
    size_t size;
    const char *name;
    ork_type type; /* In the blob. Floats that are declared ORK_I8 or ORK_I4 are quantised. */
    ork_shape shape;
    int64_t group; /* How many channels of a quantised weight share a scale; by default all of them. */
    /* Dense, row-major and aligned. They are not copied: keep them unchanged until the compiler is freed. */
    const void *values;
    size_t bytes;
    ork_type values_type;
} ork_weight;

typedef struct ork_operation {
    size_t size;
    const char *op;                   /* Such as "linear" or "add". */
    const ork_value *const *operands; /* An optional one may be NULL. */
    size_t operand_count;
    const char *name; /* For messages and the report; it may be NULL. */

    /* Each is for the operations that its comment names. For any other it must be 0. */
    ork_type type;       /* cast, as_weight */
    ork_shape shape;     /* reshape, arange, expand */
    double number;       /* number: its value; bound: the limit */
    double scale;        /* quantize; attention, by default 1 / sqrt(head); rope: the magnitude */
    double epsilon;      /* rmsnorm, layernorm, l2norm; 0 adds nothing */
    ork_type activation; /* linear: what floats become for an integer weight; by default ORK_I8 */
    int32_t right_is_kn; /* linear, matmul: the right operand is [K, N], and not [N, K] */
    int64_t head;        /* rope, attention: the size of one head */
    int32_t adjacent;    /* rope: the pairs are neighbours, and not half a head apart */
    int32_t axis;        /* each that works along an axis; counted from 0 */
    int64_t start;       /* slice, strided_slice */
    ork_extent length;   /* slice, strided_slice; top, bottom: how many */
    int32_t permutation[ORK_MAX_RANK]; /* transpose */
    int64_t group;                     /* as_weight: as in ork_weight */
    int64_t rotary;                    /* rope: how many elements of each head turn; by default all */
    int64_t window;                    /* attention */
    double softcap;                    /* attention */
    int64_t step;                      /* strided_slice */
    int64_t zero_point;                /* quantize */
    /* pad: for each axis; conv and the pools: for each axis after the channels */
    int32_t pad_before[ORK_MAX_RANK];
    int32_t pad_after[ORK_MAX_RANK];
    /* These are for the height and the width. A signal has only the first of each. */
    int32_t pool_size[2];  /* max_pool, avg_pool */
    int32_t stride[2];     /* conv, by default 1; the pools, by default their size; upsample: the factor */
    int32_t dilation[2];   /* conv and the pools; by default 1 */
    int32_t output_pad[2]; /* conv, if it is transposed */
    int32_t groups;        /* conv; by default 1 */
    int32_t transposed;    /* conv: it is the language's conv_transpose */
} ork_operation;

/* A size that is set at run time, from 1 to `bound`. */
ORK_API ork_status ork_compiler_add_dim(ork_compiler *compiler, const char *name, int64_t bound);
/* In these four, `*value` is NULL after a failure. A state starts as zeros, and persists from run to run. */
ORK_API ork_status ork_compiler_add_input(ork_compiler *compiler, const ork_value_info *input,
                                          const ork_value **value);
ORK_API ork_status ork_compiler_add_state(ork_compiler *compiler, const ork_value_info *state,
                                          const ork_value **value);
ORK_API ork_status ork_compiler_add_weight(ork_compiler *compiler, const ork_weight *weight,
                                           const ork_value **value);
ORK_API ork_status ork_compiler_add_operation(ork_compiler *compiler, const ork_operation *operation,
                                              const ork_value **value);
ORK_API ork_status ork_compiler_add_output(ork_compiler *compiler, const char *name, const ork_value *value);
/* A text for ork_get_meta. */
ORK_API ork_status ork_compiler_add_meta(ork_compiler *compiler, const char *key, const char *text);
/* Gives a value's name, which may be NULL, and its type and shape. The texts last as long as the compiler. */
ORK_API ork_status ork_compiler_describe(ork_compiler *compiler, const ork_value *value,
                                         ork_value_info *info);

#ifdef __cplusplus
}
#endif

#endif
