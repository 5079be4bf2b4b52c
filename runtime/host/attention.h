/* What the parts of ROUTINE_ATTENTION share.
 *
 * A "row" is one head of one query. The rows that share a key head go through its keys together, a block at a
 * time, each keeping a running softmax, so keys and values are fetched once for many rows and no scratch
 * grows with their number. Each row has one place in a vector, so every sum runs in the order of its channels
 * or keys: a row's bits depend neither on which rows it is with, nor on how the keys lie. */
#ifndef ORK_RUNTIME_HOST_ATTENTION_H
#define ORK_RUNTIME_HOST_ATTENTION_H

#include "runtime/host/call.h"
#include "runtime/host/lines.h"

enum { QUERIES, KEYS, VALUES, RESULT };
enum { MASK_BATCH, MASK_HEAD, MASK_QUERY, MASK_KEY, MASK_AXES };
enum {
    KEY_BLOCK = 64, /* As floats, 64 keys of 128 columns take half of a Cortex-A76's first-level cache. */
    MAX_ROWS = 128, /* Enough that converting a block of keys costs little beside using it. */
    BAND_VECTORS = 2,
    BAND = BAND_VECTORS * SLOTS, /* Rows that are multiplied at once, */
    OCTET = 8, /* by so many keys, or channels of values. That fills half of the registers. */
};

struct resolved_attention {
    const struct resolved_view *views, *mask;
    size_t batches, queries, keys, head, padded_head, key_heads, group;
    size_t mask_stride[MASK_AXES];
    size_t item_queries, item_heads;
    size_t positions;  /* How many keys there are. A ring has rows for only the latest `keys` of them. */
    size_t block_keys; /* KEY_BLOCK, unless a packed cache has shorter blocks. */
    int64_t position;
    bool causal;
    uint8_t block_shift; /* Of packed caches; otherwise 0. */
    uint32_t window;
    float scale, softcap;
};

/* Keys that are used together. Its rows start at a multiple of `block_keys`, and do not go round a ring. */
struct key_block {
    size_t first, count;
    size_t row; /* Of the first, within its batch. */
};

/* The arrays have BAND slots, one a row, for each channel or key. */
struct attention_band {
    slot *queries, *sums;
    slot *weights;                  /* For the keys of one block; scores at first. */
    struct key_range seen;          /* The keys of that block that any of the rows sees. */
    size_t rows;                    /* The last stands in for those that a band lacks. */
    size_t row[BAND], column[BAND]; /* Where each starts, in the queries and in the result. */
    struct key_range visible[BAND]; /* Neither end falls from one row to the next. */
    size_t mask_start[BAND];
    bool has_sums; /* Until then they hold anything. */
    f32x4 peak[BAND_VECTORS], total[BAND_VECTORS];
    f32x4 shrink[BAND_VECTORS]; /* Brings the sums so far to the scale of the block's weights. */
};

/* One thread's share: some heads of some queries. */
struct attention_item {
    const struct resolved_attention *attention;
    size_t batch, key_head;
    size_t first_query, queries, first_head, heads;
    size_t rows, band_count;
    slot *converted; /* A block of keys or values, as floats. */
    struct attention_band bands[MAX_ROWS / BAND];
};

/* The block that holds `key`. */
INLINE struct key_block key_block_around(const struct resolved_attention *attention, size_t key) {
    size_t before = key % attention->keys % attention->block_keys;
    size_t row = key % attention->keys - before;
    return (struct key_block){key - before, smaller(attention->block_keys, attention->keys - row), row};
}

/* By three perfect shuffles. */
INLINE void transpose_halves(i16x8 square[OCTET]) {
    UNROLLED (round, 3) {
        i16x8 mixed[OCTET];
        UNROLLED (k, OCTET / 2) interleave_halves(square[k], square[k + OCTET / 2], &mixed[2 * k]);
        UNROLLED (k, OCTET) square[k] = mixed[k];
    }
}

/* With the attention's scale. */
void host_attention_load_queries(const struct attention_item *item, const struct attention_band *band);

/* Says whether the first row's sums are finite. It has taken each value that any row of the band sees, so it
 * shows if one of those is not. */
bool host_attention_store_results(const struct attention_item *item, const struct attention_band *band);

/* Adds a block's values, by their weights, to the sums of all rows. A value that only other rows of its band
 * see reaches a row with the weight 0. */
void host_attend_to_block(struct attention_item *item, struct key_block block);

/* Turns a band's scores into weights. */
void host_attention_softmax(const struct resolved_attention *attention, struct attention_band *band,
                            struct key_block block);

#endif
