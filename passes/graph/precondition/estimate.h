/* What is estimated, without data, of each channel of a value.
 *
 * There are two views of it. `power` follows from taking all channels as independent, and so is steady, but
 * misses the outliers that many channels build up together. `probes` are a few made-up rows that go through
 * the real weights, and so find those, but are too few to wake every channel. */
#ifndef ORK_PASSES_GRAPH_PRECONDITION_ESTIMATE_H
#define ORK_PASSES_GRAPH_PRECONDITION_ESTIMATE_H

#include "passes/graph/precondition/preconditioner.h"

/* Each costs a multiplication for every weight. On SmolLM2-135M, 32 do hardly better. */
enum { PROBE_COUNT = 8 };

struct channel {
    double power;
    float probes[PROBE_COUNT];
};

/* Channel i is channels[i % count], so that one can serve for all. */
struct estimate {
    int64_t count;
    const struct channel *channels;
};

static inline struct channel channel_of(struct estimate estimate, int64_t index) {
    return estimate.channels[index % estimate.count];
}

/* estimate_weights.c */
/* Of a weight as a value, whose rows have `count` channels. */
void estimate_weight(const struct tensor_data *data, struct channel *channels, int64_t count);
/* Of a LINEAR's sums. Adds the weight's powers to `group`, unless that is NULL. */
struct estimate estimate_sums(struct pool *pool, const struct node *product, struct estimate left,
                              struct product_group *group);

#endif
