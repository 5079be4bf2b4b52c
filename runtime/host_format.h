/* Host steps, as they lie in a blob's SECTION_HOST. Numbers in these enums are stored, so they never change.
 */
#ifndef ORK_RUNTIME_HOST_FORMAT_H
#define ORK_RUNTIME_HOST_FORMAT_H

#include "runtime/blob_format.h"

enum host_routine {
    ROUTINE_ROWS = 1,      /* struct host_rows, then its instructions */
    ROUTINE_COPY = 2,      /* struct host_copy */
    ROUTINE_REDUCE = 3,    /* struct host_reduce */
    ROUTINE_PACK = 4,      /* struct host_pack */
    ROUTINE_ATTENTION = 5, /* struct host_attention */
    ROUTINE_CHECK = 6,     /* struct host_check */
    ROUTINE_UNPACK = 7,    /* struct host_unpack */
    ROUTINE_APPEND = 8,    /* struct host_append */
    ROUTINE_SHARES = 9,    /* struct host_blocks */
    ROUTINE_MERGE = 10,    /* struct host_blocks */
    ROUTINE_POOLING = 11,  /* struct host_pooling */
    ROUTINE_SCAN = 12,     /* struct host_scan */
    ROUTINE_GATHER = 13,   /* struct host_gather */
    ROUTINE_CONVERT = 14,  /* struct host_convert */
    ROUTINE_END
};

/* Followed by `view_count` views, then `argument_bytes` (a multiple of 8) of the routine's arguments. */
struct host_call {
    uint32_t routine, view_count, argument_bytes, reserved;
};

enum { VIEW_WRITTEN = 1, VIEW_PAIRED = 2, HOST_MAX_VIEWS = 64, NO_VIEW = 0xff };
enum { PAIRED_RUN = 16 };

/* A tensor as a matrix of batches * rows rows, at the run's dims. Its "flat index" is row * columns + column.
 *
 * With panel_rows 0 it is dense and row-major, and the padded sizes are unused. Otherwise it is in the NPU's
 * 16-byte atoms:
 *
 *     [planes][strips][padded_batches][padded_rows / panel_rows][atoms of the strip][panel_rows][atom]
 *
 * That is rows for panel_rows 1, a panel for 8 or 16, and a cube for each tile for the tile's height. A
 * routine that writes such a view also zeroes all of its padding.
 *
 * A VIEW_PAIRED has i32 sums, an even panel_rows, and no strips. Only ROW_SUM reads it. A row's columns come
 * in pairs of runs of PAIRED_RUN, and each panel is
 *
 *     [pairs of runs][2 halves of the rows][4 atoms of a run][panel_rows / 2][2 runs][atom] */
struct host_view {
    uint32_t arena;
    uint16_t type, flags;
    uint64_t offset; /* A multiple of 16. */
    struct blob_size batches, rows, columns;
    uint32_t panel_rows, padded_batches, padded_rows, padded_columns;
    uint32_t planes; /* Partial sums, for ROW_SUM; otherwise 1. */
    /* 0 for one strip of all padded_columns. Otherwise the view lies in strips of this many columns, in whole
     * atoms; the last may be narrower. */
    uint32_t strip_columns;
};

/* ROUTINE_ROWS runs a small program once for each row, so that a chain of operations is one pass over memory.
 * A register holds one row, of floats or of int32 as the `type` of the instruction that set it says; a float
 * result is rounded to that type. `result` may be one of the operands. Operands have the result's columns
 * unless said. `a`, `b` and `c` are registers, and v0 to v2 the entries of `view`. */
#define ROW_OPS(X) /* id, stored number, name, register operands, traits */                                 \
    /* A row of v0, by `broadcast`; a view of one column fills the register. An integer view may be loaded  \
     * as a float type. */                                                                                  \
    X(LOAD, 1, "load", 0, ROW_MOVES_ONLY)                                                                   \
    /* `value` in every column. */                                                                          \
    X(CONSTANT, 2, "constant", 0, ROW_MOVES_ONLY)                                                           \
    /* The i32 v0[0] + column, saturated. */                                                                \
    X(ARANGE, 33, "arange", 0, 0)                                                                           \
    /* The row of v0 that the i32 at this row's flat index in v1 names. */                                  \
    X(GATHER, 3, "gather", 0, ROW_MOVES_ONLY)                                                               \
    /* The sum of v0's planes (i16, i32 or f32). See below. */                                              \
    X(SUM, 4, "sum_partials", 0, ROW_MOVES_ONLY)                                                            \
    /* a into this row of v0, which is a float view for floats and an integer view for integers. */         \
    X(STORE, 5, "store", 1, ROW_STORES | ROW_WRITES_VIEW | ROW_MOVES_ONLY)                                  \
    /* The same into row `row + v1[0]` of a dense v0, which is a ring if `ring_positions` is not 0. */      \
    X(STORE_AT, 6, "store_at", 1, ROW_STORES | ROW_WRITES_VIEW | ROW_MOVES_ONLY)                            \
    /* int8 values a, as int4 rows of v0: a >> 4 in row 2r, and (a & 15) - 8 in row 2r + 1. */              \
    X(STORE_NIBBLES, 7, "store_nibbles", 1, ROW_STORES | ROW_WRITES_VIEW)                                   \
    /* a in `type`. To an integer: nearest, ties to even, saturated; NaN gives 0. To bool: a != 0. */       \
    X(CAST, 8, "cast", 1, 0)                                                                                \
    /* a / value, cast to `type`. */                                                                        \
    X(QUANTISE, 9, "quantise", 1, 0)                                                                        \
    /* The same by this row's scale, max |a| / `count`, which goes to v0 (f32, one column). A row with an   \
     * infinity or a NaN gives zeros and the scale NaN. */                                                  \
    X(QUANTISE_ROW, 10, "quantise_row", 1, ROW_WRITES_VIEW | ROW_TWO_PASSES)                                \
    /* a / s, where s is 1 unless a finite row would overflow f16; then it is the power of two that brings  \
     * the row's largest magnitude to between 2^14 and 2^15. v0 (f32, one column) gets s * `value`. */      \
    X(NARROW_ROW, 35, "narrow_row", 1, ROW_WRITES_VIEW | ROW_TWO_PASSES)                                    \
    /* The norms work on each run of `count` columns, or the whole row for 0, with `value` as epsilon. Gain \
     * and shift are optional views of one such row. This one is a / sqrt(mean(a^2) + value) * v0. */       \
    X(RMSNORM, 27, "rmsnorm", 1, ROW_TWO_PASSES)                                                            \
    /* (a - mean) / sqrt(variance + value) * v0 + v1 */                                                     \
    X(LAYERNORM, 28, "layernorm", 1, ROW_TWO_PASSES)                                                        \
    /* a / sqrt(sum(a^2) + value) */                                                                        \
    X(L2NORM, 29, "l2norm", 1, ROW_TWO_PASSES)                                                              \
    /* With v0, columns past v0[0] + row % period take no part, whatever they hold, and give 0. A row that  \
     * is all minus infinity gives zeros. For `sliding`, see below. */                                      \
    X(SOFTMAX, 30, "softmax", 1, ROW_TWO_PASSES | ROW_TRANSCENDENTAL)                                       \
    /* Turns each head of `count` columns by (v0[0] + row % period) * v1[pair], v1 being f32. What is       \
     * turned is multiplied by `value`, unless that is 0. */                                                \
    X(ROPE, 31, "rope", 1, ROW_TWO_PASSES)                                                                  \
    /* For each run of `count` columns in turn: multiplies it by the next `count` of v0, and then by        \
     * Sylvester's Hadamard matrix. A last run that would be short is the last `count` columns instead.     \
     * ROW_TRANSPOSED takes the same steps backwards. */                                                    \
    X(HADAMARD, 34, "hadamard", 1, ROW_TWO_PASSES)                                                          \
    /* A bool: whether the outcome of comparing a with b is among the enum row_outcome in `count`. */       \
    X(COMPARE, 48, "compare", 2, 0)                                                                         \
    /* a where the integer b is not 0, or with a `count` of 0, where it is. Elsewhere zero bits. */         \
    X(KEEP, 49, "keep", 2, 0)                                                                               \
    /* The bits that a or b has. After two of the above, that is a choice. */                               \
    X(EITHER, 50, "either", 2, 0)                                                                           \
    /* a / value, rounded as a cast does, plus `zero_point`, and then saturated to i8. */                   \
    X(QUANTISE_ZERO, 51, "quantise_zero", 1, 0)                                                             \
    /* The float (a - zero_point) * value, of i8 a. */                                                      \
    X(DEQUANTISE, 52, "dequantise", 1, 0)                                                                   \
    ROW_INTEGER_OPS(X)                                                                                      \
    ROW_ARITHMETIC_OPS(X)

/* The row ops that take integers and give one. In i8 and u8 they wrap, and a result past i32 fails the run.
 * A quotient and a power are truncated, and a division by 0 gives 0. */
#define ROW_INTEGER_OPS(X)                        \
    X(INTEGER_ADD, 53, "int_add", 2, 0)           \
    X(INTEGER_SUBTRACT, 54, "int_subtract", 2, 0) \
    X(INTEGER_MULTIPLY, 55, "int_multiply", 2, 0) \
    X(INTEGER_DIVIDE, 56, "int_divide", 2, 0)     \
    X(INTEGER_MIN, 57, "int_min", 2, 0)           \
    X(INTEGER_MAX, 58, "int_max", 2, 0)           \
    X(INTEGER_NEGATE, 59, "int_negate", 1, 0)     \
    X(INTEGER_ABS, 60, "int_abs", 1, 0)           \
    X(INTEGER_POW, 61, "int_pow", 2, ROW_TRANSCENDENTAL)

/* The row ops that take floats and give a float, each column by itself, and use no view. */
#define ROW_ARITHMETIC_OPS(X)                            \
    X(ADD, 11, "add", 2, 0)                              \
    X(SUBTRACT, 12, "subtract", 2, 0)                    \
    X(MULTIPLY, 13, "multiply", 2, 0)                    \
    X(DIVIDE, 14, "divide", 2, 0)                        \
    X(MIN, 15, "min", 2, 0)                              \
    X(MAX, 16, "max", 2, 0)                              \
    X(NEGATE, 17, "negate", 1, 0)                        \
    X(RELU, 18, "relu", 1, 0)                            \
    X(SILU, 19, "silu", 1, ROW_TRANSCENDENTAL)           \
    X(GELU, 20, "gelu", 1, ROW_TRANSCENDENTAL)           \
    X(GELU_TANH, 21, "gelu_tanh", 1, ROW_TRANSCENDENTAL) \
    X(SIGMOID, 22, "sigmoid", 1, ROW_TRANSCENDENTAL)     \
    X(TANH, 23, "tanh", 1, ROW_TRANSCENDENTAL)           \
    X(EXP, 24, "exp", 1, ROW_TRANSCENDENTAL)             \
    X(SQRT, 25, "sqrt", 1, 0)                            \
    X(RSQRT, 26, "rsqrt", 1, 0)                          \
    X(ABS, 32, "abs", 1, 0)                              \
    X(LOG, 36, "log", 1, ROW_TRANSCENDENTAL)             \
    X(POW, 37, "pow", 2, ROW_TRANSCENDENTAL)             \
    X(SIN, 38, "sin", 1, ROW_TRANSCENDENTAL)             \
    X(COS, 39, "cos", 1, ROW_TRANSCENDENTAL)             \
    X(ERF, 40, "erf", 1, ROW_TRANSCENDENTAL)             \
    X(SOFTPLUS, 41, "softplus", 1, ROW_TRANSCENDENTAL)   \
    X(FLOOR, 42, "floor", 1, 0)                          \
    X(CEIL, 43, "ceil", 1, 0)                            \
    X(ROUND, 44, "round", 1, 0)                          \
    X(HARDSIGMOID, 45, "hardsigmoid", 1, 0)              \
    X(HARDSWISH, 46, "hardswish", 1, 0)                  \
    X(LEAKY_RELU, 47, "leaky_relu", 2, 0)

/* Floats are unordered if either is a NaN. */
enum row_outcome { OUTCOME_LESS = 1, OUTCOME_EQUAL = 2, OUTCOME_GREATER = 4, OUTCOME_UNORDERED = 8 };

enum row_op_traits {
    ROW_STORES = 1,         /* It sets no register. */
    ROW_WRITES_VIEW = 2,    /* It writes v0. */
    ROW_MOVES_ONLY = 4,     /* Its time is that of the bytes that it reads or writes. */
    ROW_TRANSCENDENTAL = 8, /* Each element takes an exponential, or as much work. */
    ROW_TWO_PASSES = 16,    /* It needs all of a row before it can give any column. */
};

#define ROW_OP_NUMBER(id, number, ...) ROW_##id = (number),
enum row_op { ROW_OPS(ROW_OP_NUMBER) };

/* Each file that reads this table gets a copy, so the names stay out of it. */
struct row_op_info {
    uint8_t registers; /* How many of `a` and `b` it reads. */
    uint8_t traits;
};

/* By stored number. The numbers run from 1 without a gap, and the compiler warns of one that is used twice.
 */
#define ROW_OP_INFO(id, number, name, ...) [number] = {__VA_ARGS__},
static const struct row_op_info row_op_infos[] = {ROW_OPS(ROW_OP_INFO)};

enum { ROW_OP_END = sizeof row_op_infos / sizeof *row_op_infos };

/* For a `switch`: ROW_ARITHMETIC_OPS(ROW_OP_CASE) is a label for each of those. */
#define ROW_OP_CASE(id, ...) case ROW_##id:

/* ROW_SUM takes the planes in groups of `count`. In each it adds them; with ROW_NIBBLES as 16 * row 2r + row
 * 2r + 1. Optional v1 (i32) is then added and optional v2 (f32) multiplied; both have a row for each group.
 * The groups' results are added. Integers are summed exactly, and an i32 result that does not fit fails the
 * run. For an i32 result, planes of f32 hold whole numbers. */
enum { ROW_NIBBLES = 1, ROW_ADJACENT_PAIRS = 2, ROW_TRANSPOSED = 4 };
enum { ROW_MAX_REGISTERS = 16, ROW_MAX_INSTRUCTIONS = 256 };

/* A state that keeps only its latest rows is a ring. Position p lies in row p % rows, and `ring_positions` is
 * how many positions there are. */

/* Which keys a query at position p sees. With a size, those are from p - size + 1 on; if it is not causal, p
 * is the query's index, and they go up to p + size - 1. */
struct host_window {
    uint32_t size; /* 0 for no window. */
    /* 0 if the columns or the packed rows start at key 0. Otherwise the number of all keys, and they start at
     * the first key that the first query sees. */
    uint32_t keys;
};

struct row_instruction {
    uint8_t op, type, flags;
    uint8_t result, a, b;
    uint8_t view[3]; /* NO_VIEW where unused. */
    /* ROW_LOAD: the program's rows are an array of `rank` axes, `shape`, and the view lacks (has size 1 on)
     * the axes whose bit is set in `broadcast`. With `broadcast` 0 a row is just that row of the view. */
    uint8_t rank, broadcast, reserved[5];
    uint32_t count;
    float value;
    struct blob_size columns, period;
    union {
        struct blob_size shape[ORK_MAX_RANK - 1];
        uint32_t ring_positions;    /* ROW_STORE_AT */
        struct host_window sliding; /* ROW_SOFTMAX */
        uint32_t turned;            /* ROW_ROPE: only so many columns of each head turn; 0 for all. */
        int8_t zero_point;          /* ROW_QUANTISE_ZERO and ROW_DEQUANTISE */
    };
};

struct host_rows {
    struct blob_size rows;
    uint32_t instruction_count, register_count;
};

/* Element (i0, i1, ...) is at flat index start - back + i0 * stride[0] + i1 * stride[1] + ... */
struct host_walk {
    struct blob_size start, back;
    struct blob_size stride[ORK_MAX_RANK];
};

/* View 0 to view 1: a transpose, slice, concatenation, reshape or broadcast. Floats convert; integers keep
 * their value. */
struct host_copy {
    uint32_t rank, reserved;
    struct blob_size shape[ORK_MAX_RANK];
    struct host_walk from, to;
};

enum convert_walk { WALK_FROM, WALK_TO, WALK_TABLE, CONVERT_WALKS };

/* The most axes, the most elements of a tile, and the most that it may have with its rows' padding. */
enum { CONVERT_AXES = 8, CONVERT_TILE = 6144, CONVERT_PADDED_TILE = 8192 };

struct convert_axis {
    uint32_t size, tile; /* A thread takes `tile` places along it at a time. */
    uint32_t stride[CONVERT_WALKS];
};

/* View 0 to view 1, along walks of flat indexes that each batch repeats further on. Both are floats, i8, u8
 * or i32. Without view 2, floats convert and integers keep their value. View 2 is f32, with factors in one
 * row and addends in another, and 3 spare columns. Then an element x becomes (x - from_zero) * factor +
 * addend, by the column that WALK_TABLE names. An integer result is that, cast to i16, plus `to_zero`, and
 * saturated. Floats have no zero. */
struct host_convert {
    struct blob_size batches;
    uint32_t batch_stride[2];
    uint32_t start[CONVERT_WALKS];
    int32_t from_zero;
    int16_t to_zero;
    uint16_t rank;
    uint32_t reserved;
    struct convert_axis axes[CONVERT_AXES];
};

/* View 0, by flat index as [outer][length][inner], summed over `length` into view 1. Both are float views. */
struct host_reduce {
    struct blob_size outer, length, inner;
    uint32_t mean, reserved;
};

enum host_scan_kind {
    SCAN_SUM = 0,         /* Sums of integers are i32, and one that does not fit fails the run. */
    SCAN_RUNNING_SUM = 1, /* The same at each place. */
    SCAN_BEST = 2,    /* The largest element, or the least. A NaN beats all, and the first of equals wins. */
    SCAN_INDEXES = 3, /* The i32 places of the `kept` best, in order. */
};

/* View 0, by flat index as [outer][length][inner], gives view 1 as [outer][kept][inner]. `kept` is 1 but for
 * indexes, and a running sum has `length` in its place. */
struct host_scan {
    struct blob_size outer, length, inner;
    uint16_t kind, least;
    uint32_t kept;
};

enum { GATHER_SOURCE, GATHER_RESULT, GATHER_PLACES, GATHER_VIEWS };

/* The source is [outer][length][inner], and the result [outer][count][inner]. The places along the axis are
 * `count` i32, or one for each element of the result. A negative one counts from the end, and one outside
 * the axis fails the run. All three views are dense. */
struct host_gather {
    struct blob_size outer, length, inner, count;
    uint32_t each_element, reserved;
};

/* Tap t of output place o reads input place o * stride + t * dilation - pad_before, if there is such a place.
 */
struct pooling_axis {
    uint32_t inputs, outputs, size, stride, dilation;
    uint32_t pad_before;
};

enum pooling_kind { POOLING_MAXIMUM = 0, POOLING_AVERAGE = 1 };

/* View 0 (floats, i8 or u8) to view 1. Each has a row for each pixel of each batch, and a column for each
 * channel. A maximum of no places is the type's least value. An average is a float: `scale` times the sum of
 * the window's values, less `zero_point` for each integer. */
struct host_pooling {
    struct blob_size batches;
    struct pooling_axis y, x;
    uint32_t kind;
    float scale;
    int32_t zero_point;
    uint32_t reserved;
};

/* A signal that runs down one column has the same bytes as one along a row, where the routine is quicker. */
static inline void pooling_turn_signal(struct host_pooling *pooling) {
    struct pooling_axis x = pooling->x;
    if (x.inputs > 1 || x.outputs > 1) return;
    pooling->x = pooling->y;
    pooling->y = x;
}

enum host_pack_limit { PACK_ALL = 0, PACK_LIMIT_FILTERS = 1, PACK_LIMIT_CHANNELS = 2 };

/* Packs view 0 as a product's weights into view 1, a dense row of f16, bf16 or i8:
 * [padded_batches][K slice][padded_filters / filter_group][slice's channels / 32][filter_group][32],
 * zero-padded. With a limit, filters or channels from view 2's i32 plus `limit_rows` on are zeros too. */
struct host_pack {
    uint32_t batch_rank, limit;
    struct blob_size batch_shape[ORK_MAX_RANK], batch_stride[ORK_MAX_RANK]; /* Strides are in flat indexes. */
    struct blob_size filters, filter_stride, channels, channel_stride, limit_rows;
    uint32_t padded_batches, padded_filters, padded_channels;
    uint32_t slice_channels; /* The last slice may be shorter. */
    uint32_t filter_group, reserved;
    /* Format 1 ends here. With a window, the limited axis is read from a matrix of `source_rows`, which is a
     * ring if that is fewer than the window's keys. */
    struct host_window window;
    uint32_t source_rows, reserved_too;
};

/* View 0 is one part of a matrix's packed weights: one batch in host_pack's layout, which holds the filters
 * from `first_filter` on. Each id in view 2 that names one of those gets it as its row of view 1, a dense
 * matrix of floats. The other rows are left to the other parts' calls. An id outside the whole matrix fails
 * the run. With `scale_channels`, the weights are i8 or packed i4, and are multiplied by view 3, which is f32
 * and has a row for each run of that many channels and a column for each of `all_filters`. */
struct host_unpack {
    uint32_t all_filters, first_filter;
    uint32_t padded_filters, padded_channels; /* Of the part. */
    uint32_t slice_channels, filter_group;
    uint32_t scale_channels, reserved;
};

/* Views: 0 queries, 1 keys, 2 values, 3 the result; each is `batches` matrices, one after another.
 * Query i sees keys 0 to position + i, or all of them without a position; one that sees none gives zeros. */
struct host_attention {
    struct blob_size batches, queries, keys;
    uint32_t head, query_heads, key_heads;
    float scale;
    uint8_t position_view, mask_view; /* NO_VIEW where unused. */
    /* If not 0, the keys and the values are packed caches with this in their struct cache_layout. */
    uint8_t block_shift, reserved[5];
    struct blob_size mask_stride[4]; /* In flat indexes, for a batch, a head, a query and a key. */
    /* Format 1 ends here. */
    uint32_t window;         /* As the size of a struct host_window. */
    uint32_t ring_positions; /* If not 0, the keys and the values are rings of `keys` rows. */
    float softcap;           /* If not 0, a scaled score s becomes softcap * tanh(s / softcap). */
    uint32_t reserved_too;
};

enum { APPEND_ROWS, APPEND_CACHE, APPEND_POSITION, APPEND_VIEWS };

/* Stores dense rows of f16 in a packed cache, from an i32 position on. The view of a packed cache is a dense
 * matrix of f16 whose rows are padded to whole blocks. No other routine may write one. */
struct host_append {
    struct cache_layout layout;
    uint32_t positions;
};

enum {
    BLOCKS_SUMS,     /* From the NPU, in f16 or f32: the scores, or each run's sum of shares times values. */
    BLOCKS_SHARES,   /* For the NPU, in f16. */
    BLOCKS_WEIGHTS,  /* Two f32 for each run, dense. */
    BLOCKS_POSITION, /* Query i sees the keys up to this i32 plus i. */
    BLOCKS_CACHE,    /* The keys, or the values. */
    BLOCKS_QUERIES,  /* ROUTINE_SHARES: what the NPU read, with a batch for each of all key heads. */
    BLOCKS_SCALES,   /* ROUTINE_SHARES, optional: an f32 for each query, in place of `scale`. */
    BLOCKS_RESULT = BLOCKS_QUERIES, /* ROUTINE_MERGE: a row for each query, with all heads. */
};

/* The host's part of an attention whose two products the NPU takes over a packed cache, block by block. The
 * NPU's matrices lie in rows, as [block][key head][query][group], and each such row is a *run*.
 * ROUTINE_SHARES turns each run's scores into exponentials, by that run's own peak. ROUTINE_MERGE brings the
 * runs of a query head to one peak, adds them and divides by their shares' total. In the blocks that the NPU
 * may reach, the shares are 0 in the padding and for each key that a query does not see. Where the NPU's
 * result is not finite, each routine computes it again from the cache. */
struct host_blocks {
    struct blob_size queries;
    struct cache_layout layout;
    uint32_t keys;
    uint32_t first_head, heads, all_heads; /* Key heads. */
    uint32_t group;                        /* The query heads on each. */
    float scale, softcap;                  /* As in struct host_attention. */
};

enum host_check_subject { CHECK_ID = 0, CHECK_POSITION = 1 };

/* Fails the run unless every i32 v in view 0 has 0 <= v and v + span <= limit.
 * The compiler puts all checks before the first write to any state. */
struct host_check {
    struct blob_size span, limit;
    uint32_t subject, reserved;
};

#endif
