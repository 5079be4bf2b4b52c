#include "passes/graph/precondition/rotation.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

/* A run of 256 shrinks an outlier 16 times. Longer ones gain little on real models, and take more passes. */
enum { LONGEST_BLOCK = 256 };
/* Two, since the packer's threads are at both sides of a border at once. */
enum { BAND_COUNT = 2 };

/* Filters that are mixed with each other, after that and before their channels are. */
struct band {
    const struct rotated_weight *owner;
    int64_t first;
    float *values;
};

struct band_cache {
    pthread_mutex_t lock;
    struct band bands[BAND_COUNT];
    int oldest;
    int64_t capacity; /* Of each band, in values. */
};

struct rotated_data {
    struct tensor_data data;
    struct rotated_weight weight;
};

/* Half the longest block is taken where that saves an overlapping run. */
static int64_t block_for(int64_t channels) {
    if (channels % LONGEST_BLOCK == LONGEST_BLOCK / 2) return LONGEST_BLOCK / 2;
    int64_t block = LONGEST_BLOCK;
    while (block > channels) block /= 2;
    return block;
}

/* The signs keep a row that is like one of the matrix's own, such as a constant one, from becoming a single
 * outlier. */
struct hadamard make_rotation(struct pool *pool, int64_t channels, const float *scales) {
    struct hadamard rotation = {.channels = channels, .block = block_for(channels)};
    int64_t count = round_up(channels, rotation.block);
    const uint64_t seed = 1;
    float *factors = data_read_all(pool, data_random_floats(pool, "signs", 1, &count, seed, 1));
    float size = 1 / sqrtf((float)rotation.block);
    for (int64_t i = 0; i < count; i++) {
        int64_t run = i / rotation.block;
        int64_t channel = hadamard_run_start(&rotation, run) + i % rotation.block;
        factors[i] = copysignf(size, factors[i]);
        bool is_mixed_already = channel < run * rotation.block;
        if (scales && !is_mixed_already) factors[i] *= scales[channel];
    }
    rotation.factors = factors;
    return rotation;
}

struct band_cache *new_band_cache(struct pool *pool) {
    struct band_cache *cache = POOL_NEW(pool, struct band_cache);
    cache->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    return cache;
}

/* The caller holds the lock. */
static const float *mixed_filter(const struct rotated_weight *weight, int64_t filter) {
    struct band_cache *cache = weight->cache;
    int64_t first;
    struct hadamard piece = hadamard_piece(&weight->filters, filter, &first);
    int64_t offset = (filter - first) * weight->channels.channels;
    for (int i = 0; i < BAND_COUNT; i++)
        if (cache->bands[i].owner == weight && cache->bands[i].first == first)
            return cache->bands[i].values + offset;

    struct band *band = &cache->bands[cache->oldest];
    cache->oldest = (cache->oldest + 1) % BAND_COUNT;
    band->owner = weight;
    band->first = first;
    data_read_filters(weight->base, weight->is_kn, first, piece.channels, band->values);
    hadamard_columns(&piece, band->values, weight->channels.channels);
    return band->values + offset;
}

/* Some channels of a filter, before those are rotated. */
static void read_channels(const struct rotated_weight *weight, int64_t filter, int64_t first, int64_t count,
                          float *values) {
    const struct tensor_data *base = weight->base;
    if (weight->filters.factors) {
        pthread_mutex_lock(&weight->cache->lock);
        memcpy(values, mixed_filter(weight, filter) + first, count * sizeof *values);
        pthread_mutex_unlock(&weight->cache->lock);
    } else if (weight->is_kn) {
        for (int64_t i = 0; i < count; i++)
            base->read(base, (first + i) * base->shape[1] + filter, 1, values + i);
    } else {
        base->read(base, filter * base->shape[1] + first, count, values);
    }
}

static void read_whole_filters(const struct rotated_weight *weight, int64_t first, int64_t count,
                               float *values) {
    int64_t channels = weight->channels.channels;
    if (weight->filters.factors)
        for (int64_t i = 0; i < count; i++)
            read_channels(weight, first + i, 0, channels, values + i * channels);
    else
        data_read_filters(weight->base, weight->is_kn, first, count, values);
    for (int64_t i = 0; i < count; i++) hadamard_row(&weight->channels, values + i * channels);
}

/* Reads up to `most` values from `channel` on, and says how many. */
static int64_t read_part_of_filter(const struct rotated_weight *weight, int64_t filter, int64_t channel,
                                   int64_t most, float *values) {
    int64_t first;
    struct hadamard piece = hadamard_piece(&weight->channels, channel, &first);
    float whole[2 * LONGEST_BLOCK];
    read_channels(weight, filter, first, piece.channels, whole);
    hadamard_row(&piece, whole);
    int64_t count = min_i64(most, first + piece.channels - channel);
    memcpy(values, whole + (channel - first), count * sizeof *values);
    return count;
}

static void read_rotated(const struct tensor_data *data, int64_t first, int64_t count, float *values) {
    const struct rotated_weight *weight = &((const struct rotated_data *)data)->weight;
    int64_t channels = weight->channels.channels;
    for (int64_t done = 0; done < count;) {
        int64_t filter = (first + done) / channels, channel = (first + done) % channels;
        int64_t filters = channel == 0 ? (count - done) / channels : 0;
        if (filters) {
            read_whole_filters(weight, filter, filters, values + done);
            done += filters * channels;
        } else {
            done += read_part_of_filter(weight, filter, channel, count - done, values + done);
        }
    }
}

static void make_room(struct pool *pool, const struct rotated_weight *weight) {
    struct band_cache *cache = weight->cache;
    int64_t first;
    struct hadamard tallest = hadamard_piece(&weight->filters, weight->filters.channels - 1, &first);
    int64_t needed = tallest.channels * weight->channels.channels;
    if (needed <= cache->capacity) return;
    cache->capacity = needed;
    for (int i = 0; i < BAND_COUNT; i++)
        cache->bands[i] = (struct band){.values = POOL_ARRAY(pool, float, needed)};
}

const struct tensor_data *rotated_data(struct pool *pool, struct rotated_weight weight) {
    if (weight.filters.factors) make_room(pool, &weight);
    const struct tensor_data *base = weight.base;
    struct rotated_data *rotated = POOL_NEW(pool, struct rotated_data);
    rotated->data = (struct tensor_data){.name = base->name,
                                         .rank = 2,
                                         .shape = {base->shape[weight.is_kn], base->shape[!weight.is_kn]},
                                         .read = read_rotated};
    rotated->weight = weight;
    return &rotated->data;
}
