/* Why a node cannot be part of a graph. A front end may put a reason into its own words. */
#ifndef ORK_IR_GRAPH_REFUSAL_H
#define ORK_IR_GRAPH_REFUSAL_H

#include "base/pool.h"
#include "ir/graph/ops.h"

#define REFUSALS(X)                                                                                      \
    X(OP, "it is no operation")                                                                          \
    X(TYPE, "its type is none of f32, f16, bf16, i32, i8, i4, u8 and bool")                              \
    X(RANK, "its rank is out of range")                                                                  \
    X(SIZE, "an axis is no size")                                                                        \
    X(TOO_LARGE, "it has too many elements")                                                             \
    X(TOO_MANY_NODES, "the graph has too many operations")                                               \
    X(MISSING_OPERAND, "an operand is missing")                                                          \
    X(EXTRA_OPERAND, "it has too many operands")                                                         \
    X(FOREIGN_OPERAND, "an operand does not come before it in this graph")                               \
    X(OVERWRITTEN, "it reads a state as it was before a store")                                          \
    X(QUANTISED_WEIGHT, "only the right of a linear or the table of an embed may be a quantised weight") \
    X(NOT_FLOAT, "it takes and gives floats")                                                            \
    X(NOT_BOOL, "it takes bools")                                                                        \
    X(UNLIKE_TYPES, "it takes floats, or integers of one type and scale")                                \
    X(INTEGER_TYPE, "it has no arithmetic in this type")                                                 \
    X(I64, "only an input or a cast is i64, and only a cast reads one")                                  \
    X(NO_NAME, "it has no name")                                                                         \
    X(NAME_TAKEN, "its name is taken")                                                                   \
    X(TOO_MANY_DIMS, "the graph has too many dims")                                                      \
    X(NO_DATA, "it has no data")                                                                         \
    X(FLOATS_AS_I32, "floats cannot be declared i32, u8 or bool")                                        \
    X(INTEGER_RANGE, "it holds an integer that its type cannot")                                         \
    X(GROUP, "a group is a multiple of 32 channels of a quantised weight")                               \
    X(AS_WEIGHT, "it makes an i8 or i4 weight of a constant")                                            \
    X(STATE_DIM, "a state has no dim")                                                                   \
    X(RING_SHAPE, "a ring is a matrix with fewer rows than positions")                                   \
    X(RING_USE, "a ring can only be stored to, or be the keys or values of an attention")                \
    X(RING_ATTENTION, "it needs two like rings, a position and a window, and no mask")                   \
    X(RING_ROWS, "its ring has too few rows")                                                            \
    X(NUMBER, "its number is beyond f32's range")                                                        \
    X(BROADCAST, "its operands do not broadcast")                                                        \
    X(NO_ROWS, "it works over the last axis, but has none")                                              \
    X(AXIS, "its operand has no such axis")                                                              \
    X(SEGMENT, "its segment does not divide its rows")                                                   \
    X(EPSILON, "its epsilon is negative or not finite")                                                  \
    X(NORM_ROW, "its gain or shift is not a row of floats")                                              \
    X(LINEAR_OPERANDS, "it takes rows and a weight of rank 2")                                           \
    X(MATMUL_RANK, "its operands need ranks of 2 or more")                                               \
    X(F32_PRODUCT, "no product runs in f32")                                                             \
    X(I32_PRODUCT, "no product runs in i32, u8 or bool")                                                 \
    X(MIXED_PRODUCT, "it multiplies floats and integers")                                                \
    X(ZERO_POINT_PRODUCT, "only the left of a linear may have a zero point")                             \
    X(ACTIVATION, "its activations become i8 or i4")                                                     \
    X(K, "its operands differ in K")                                                                     \
    X(BATCHES, "its batch axes do not broadcast")                                                        \
    X(EXACT_BIAS, "an exact product takes no bias")                                                      \
    X(BIAS, "its bias is not N floats")                                                                  \
    X(IMAGE, "it takes [N, C, H, W] or [N, C, L], with no dim but in N")                                 \
    X(FEATURE_MAP, "it takes [N, H, W, C], with no dim but in N")                                        \
    X(MAP_TYPE, "it does not take values of this type")                                                  \
    X(FILTER_RANK, "its weights need the rank of its input, and no dim")                                 \
    X(FILTERS, "its weights are not a constant of its window's size")                                    \
    X(FILTER_TYPE, "its weights are not floats, or i8 without groups")                                   \
    X(CONV_GROUPS, "its groups do not divide its channels and its filters")                              \
    X(CONV_CHANNELS, "its weights are for another number of channels")                                   \
    X(CONV_BIAS, "its bias is not a float for each filter")                                              \
    X(WINDOW_STEPS, "a size, a stride or a dilation is less than 1")                                     \
    X(WINDOW_FIT, "its window and padding leave no result")                                              \
    X(POOL_PADDING, "a pool's padding is from 0 to less than its window")                                \
    X(HEAD_ROWS, "it takes rows of heads, with no dim in the last axis")                                 \
    X(BROKEN_HEAD, "its rows are not whole heads")                                                       \
    X(ODD_HEAD, "its heads are not whole pairs")                                                         \
    X(ROTARY, "it turns more than a head")                                                               \
    X(MAGNITUDE, "its magnitude is negative or not finite")                                              \
    X(POSITION, "its position is not one i32")                                                           \
    X(FREQUENCIES, "it needs an f32 constant with a frequency for each pair")                            \
    X(BLOCK, "its block is not a power of two from 4 to the length of its rows")                         \
    X(FACTORS, "it needs a block of factors for each run")                                               \
    X(RESHAPE, "its shape changes the number of elements, or moves a dim past other axes")               \
    X(PERMUTATION, "its axes are no permutation")                                                        \
    X(SLICE_OUTSIDE, "it reaches outside its operand")                                                   \
    X(SLICE_EMPTY, "it is empty")                                                                        \
    X(SLICE_START, "a start that scales needs the axis's dim")                                           \
    X(STEP, "a step is not 0, and needs an axis without a dim")                                          \
    X(TOP_COUNT, "its count is not from 1 to the least size of its axis")                                \
    X(GATHER_AXES, "its operands differ in their other axes")                                            \
    X(PAD_WIDTH, "a width is negative")                                                                  \
    X(PAD_VALUE, "its value does not broadcast, or varies along a padded axis")                          \
    X(PAD_DIM, "a padded axis would be no size")                                                         \
    X(CONCAT_TYPES, "its operands differ in type")                                                       \
    X(CONCAT_AXES, "its operands differ in their other axes")                                            \
    X(CONCAT_DIMS, "its size would be a sum of unlike dims")                                             \
    X(TABLE, "it takes a table of rank 2 without a scale")                                               \
    X(IDS, "it takes i32 ids")                                                                           \
    X(NO_STATE, "it writes to what is no state")                                                         \
    X(STORE_AXES, "its rows and its state differ past their first axes")                                 \
    X(STORE_TYPE, "its rows and its state differ in type")                                               \
    X(STORE_SCALE, "a state keeps no scale")                                                             \
    X(STORE_END, "its rows reach past its state's end")                                                  \
    X(KEYS_AND_VALUES, "its keys and values differ in shape")                                            \
    X(LEADING_AXES, "its operands differ in their leading axes")                                         \
    X(SHARED_HEADS, "its heads cannot be shared")                                                        \
    X(SCORE_SCALE, "the scale of its scores is negative or not finite")                                  \
    X(WINDOW, "its window is out of range")                                                              \
    X(SOFTCAP, "its softcap is not 0 or a positive, normal f32")                                         \
    X(MASK_SHAPE, "its mask does not broadcast to its scores")                                           \
    X(MASK_AXES, "its mask has only some of the leading axes")                                           \
    X(SCALE, "it has no scale that is a positive, normal f32")                                           \
    X(ZERO_POINT, "its zero point is not from -128 to 127")                                              \
    X(LIMIT, "its limit is not a positive number")

#define REFUSAL_ENUM(id, text) REFUSED_##id,
enum refusal_reason { NOT_REFUSED, REFUSALS(REFUSAL_ENUM) REFUSAL_END };

struct refusal {
    enum refusal_reason reason;
    const char *operand; /* The name of the operand at fault, or NULL. */
};

/* "an operand is missing (operand 'gain')" */
const char *refusal_text(struct pool *pool, struct refusal refusal);

#endif
