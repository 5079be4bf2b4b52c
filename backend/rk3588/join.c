#include "backend/rk3588/join.h"

#include "backend/rk3588/cbuf.h"

enum { HIGH_NIBBLE_WEIGHT = 16 };

static int64_t joiner_bytes(int64_t slices) {
    return packed_bytes(ORK_I16, slices * JOIN_WIDTH * JOIN_COLUMNS * JOIN_COLUMNS);
}

/* All of the weights must fit beside the sums, so that each task can keep those of the one before. */
bool rk3588_can_join(const struct target *target, int64_t slices, int64_t rows) {
    if (slices < 2 || slices > MOST_JOINED_SLICES || rows % JOIN_WIDTH) return false;
    int64_t weight_banks =
        max_i64(target->min_weight_banks, divide_up(joiner_bytes(slices), target->bank_bytes));
    return cbuf_data_banks(target, ORK_I16, rows, slices, JOIN_COLUMNS) + weight_banks <= target->banks;
}

/* [filter groups][channel groups][slice][nibble][filter][channel] */
const void *rk3588_make_joiner(struct pool *pool, int64_t slices, int64_t *bytes) {
    enum { CHANNEL_GROUPS = JOIN_COLUMNS / JOIN_CHANNEL_GROUP };
    *bytes = joiner_bytes(slices);
    int16_t(*blocks)[JOIN_FILTER_GROUP][JOIN_CHANNEL_GROUP] = pool_array(pool, *bytes, 1);
    int64_t taps = slices * JOIN_WIDTH;
    for (int column = 0; column < JOIN_COLUMNS; column++) {
        int groups_before = column / JOIN_FILTER_GROUP * CHANNEL_GROUPS + column / JOIN_CHANNEL_GROUP;
        for (int64_t tap = 0; tap < taps; tap++)
            blocks[groups_before * taps + tap][column % JOIN_FILTER_GROUP][column % JOIN_CHANNEL_GROUP] =
                tap % JOIN_WIDTH == 0 ? HIGH_NIBBLE_WEIGHT : 1;
    }
    return blocks;
}
