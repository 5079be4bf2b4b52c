/* Which parts of feature maps some tasks of a spatial kernel touch. */
#ifndef ORK_IR_SCHEDULE_MAP_TOUCHES_H
#define ORK_IR_SCHEDULE_MAP_TOUCHES_H

#include "ir/schedule/spatial.h"
#include "ir/schedule/spatial_work.h"

/* Whole lines, and with the channels that the chip adds. */
struct map_touch {
    const struct tensor *tensor; /* NULL for an operand that the kernel does not have. */
    struct axis_part batches, pixels, channels;
};

enum { TOUCH_INPUT, TOUCH_OPERAND, TOUCH_OUTPUT, TOUCH_COUNT };

struct map_touches {
    struct map_touch of[TOUCH_COUNT];
};

/* A tile of stacked bands counts as the whole map, and one that reads a pair as all of the channels. */
struct map_touches touches_of_tile(const struct spatial_kernel *spatial, const struct spatial_tile *tile,
                                   struct axis_part batches);
/* Makes `all` the least that holds `more` too. Both are of one kernel. */
void widen_touches(struct map_touches *all, const struct map_touches *more);

bool touches_meet(const struct map_touch *a, const struct map_touch *b);
/* Whether one of the two writes what the other touches. */
bool touches_conflict(const struct map_touches *a, const struct map_touches *b);

/* Of the elements that it touches. */
int64_t touch_bytes(const struct map_touch *touch);
/* Where a pixel's channel lies in the tensor's buffer. The channel is the first of an atom, or of an image.
 */
int64_t map_offset(const struct tensor *tensor, int64_t batch, int64_t pixel, int64_t channel);
/* Of the first byte that it touches, and of the one after the last. */
int64_t touch_begin(const struct map_touch *touch);
int64_t touch_end(const struct map_touch *touch);

#endif
