/* One simulated core, as its blocks see it. A task reaches them only if the checker found nothing in it that
 * hangs or is unknown, and with all its streams mapped; they rely on both. */
#ifndef ORK_NPU_RK3588_SIM_CORE_H
#define ORK_NPU_RK3588_SIM_CORE_H

#include "npu/rk3588/register_file.h"
#include "npu/rk3588/rules.h"
#include "npu/rk3588/stages.h"
#include "npu/sim/strips.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

enum { SIM_CBUF_BYTES = RK3588_BANKS * RK3588_BANK_BYTES };

struct sim_stream {
    bool active;
    struct rk3588_region region;
    uint8_t *origin; /* The host address of the region's origin. */
};

/* Half of the look-up table, with the registers that place it. */
struct sim_table_half {
    const int16_t *entries;
    int64_t start, span;
    int index_bits;
    struct sim_table_end {
        int32_t scale;
        int shift;
        bool doubtful;
        enum rk3588_field field;
    } below, above;
};

/* What the DPU keeps while a task runs. */
struct sim_dpu {
    bool floating, table_reported, wrap_reported;
    struct sim_table_half halves[2];
    int64_t first_pixel, pixel_count;
    /* Where each pixel of the chunk lies in a surface, in bytes. */
    int64_t main_offsets[SIM_CHUNK], operand_offsets[SIM_CHUNK], output_offsets[SIM_CHUNK];
    _Alignas(64) union sim_block values, operand;
    union {
        uint8_t packed[2 * SIM_BLOCK_VALUES];
        int16_t packed_halves[SIM_BLOCK_VALUES];
        uint16_t packed_bits[SIM_BLOCK_VALUES];
    };
};

struct sim_core {
    struct rk3588_register_file registers;
    int16_t table[2][RK3588_TABLE_ENTRIES];
    uint32_t table_access; /* LUT_ACCESS_CFG, whose address counts up. */
    _Alignas(64) uint8_t cbuf[SIM_CBUF_BYTES];

    bool rounds_tables_to_nearest;
    const struct sim_loops *loops;
    struct rk3588_checker checker;
    struct rk3588_task task;
    struct sim_stream streams[RK3588_STREAM_COUNT];
    struct sim_dpu dpu;
    _Alignas(64) uint8_t rows[SIM_ROW_BYTES];
    double panel[SIM_PANEL_STEPS * SIM_STRIP], sums[SIM_BLOCK_VALUES];
};

static inline uint8_t *sim_surface(const struct sim_stream *stream, int64_t surface) {
    return stream->origin + npu_axis_offset(&stream->region.walk.surfaces, surface) * NPU_ATOM_BYTES;
}

/* The bytes from the start of a surface to a pixel. */
static inline int64_t sim_pixel_offset(const struct rk3588_walk *walk, int64_t y, int64_t x) {
    return (npu_axis_offset(&walk->lines, y) + x) * NPU_ATOM_BYTES;
}

/* Hands integer sums that were too wide for int32 to the DPU. */
static inline void sim_saturate_sums(struct sim_core *core) {
    for (int64_t i = 0; i < core->dpu.pixel_count * SIM_STRIP; i++)
        core->dpu.values.whole[i] = (int32_t)MAX((double)INT32_MIN, MIN(core->sums[i], (double)INT32_MAX));
}

/* Channels from `channels` on have no filter. They are 0, even in a row that is not finite. */
static inline void sim_clear_spare_channels(struct sim_core *core, int64_t channels) {
    for (int64_t pixel = 0; channels < SIM_STRIP && pixel < core->dpu.pixel_count; pixel++)
        for (int64_t i = channels; i < SIM_STRIP; i++) core->dpu.values.whole[pixel * SIM_STRIP + i] = 0;
}

/* One element of 8 or 16 bits. */
double rk3588_sim_element(const uint8_t *bytes, enum rk3588_precision type, int64_t index);

void rk3588_sim_run_convolution(struct sim_core *core);
void rk3588_sim_run_dpu_alone(struct sim_core *core);
void rk3588_sim_run_upsampling(struct sim_core *core);
void rk3588_sim_run_pooling(struct sim_core *core);

/* The DPU's part of a task: start once, then for each chunk of pixels select it, and finish each strip of it.
 */
void rk3588_sim_dpu_start(struct sim_core *core);
void rk3588_sim_dpu_select(struct sim_core *core, int64_t first_pixel, int64_t count);
/* Takes `dpu.values` through every stage and into memory. */
void rk3588_sim_dpu_finish(struct sim_core *core, int64_t first_channel);
/* The output converter, on `dpu.values`. Tells whether they are floats afterwards. Channels from `channels`
 * on are padding, and raise no finding. */
bool rk3588_sim_convert(struct sim_core *core, int channels);
/* What the DPU adds to each weight of a filter. */
int32_t rk3588_sim_weight_offset(const struct sim_core *core, int64_t channel);

/* The DPU's streams, for the selected chunk. */
void rk3588_sim_read_strip(struct sim_core *core, enum rk3588_stream stream, enum rk3588_precision type,
                           int64_t first_channel, union sim_block *block);
/* Widens the elements of 8 or 16 bits in `dpu.packed` to floats or integers. */
void rk3588_sim_widen_strip(struct sim_core *core, enum rk3588_precision type, union sim_block *block);
/* `dpu.values` holds floats if `real`, and otherwise integers, which saturate. */
void rk3588_sim_write_strip(struct sim_core *core, int64_t first_channel, bool real);

void rk3588_sim_table_load(struct sim_core *core, const uint64_t *words, size_t count);
void rk3588_sim_table_start(struct sim_core *core);
/* Replaces indexes in `dpu.values` by entries, as floats or integers as they were. Channels from `channels`
 * on are padding, and raise no finding. */
void rk3588_sim_table_apply(struct sim_core *core, int channels);

#endif
