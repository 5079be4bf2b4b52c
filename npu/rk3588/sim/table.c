/* The DPU's look-up table. */
#include "base/half.h"
#include "npu/rk3588/sim/core.h"

#include <math.h>
#include <stdlib.h>

enum { LE, LO, INTERVALS = RK3588_TABLE_ENTRIES - 1 };

void rk3588_sim_table_load(struct sim_core *core, const uint64_t *words, size_t count) {
    const uint32_t address_mask = rk3588_field_max(DPU_LUT_ADDR);
    const uint64_t value_bits = (uint64_t)UINT32_MAX << 16;
    const uint64_t configure = rk3588_word(REG_DPU_LUT_ACCESS_CFG, 0);
    const uint64_t store = rk3588_word(REG_DPU_LUT_ACCESS_DATA, 0);
    for (size_t i = 0; i < count; i++) {
        uint32_t access = core->table_access;
        uint32_t address = access & address_mask;
        if ((words[i] & ~value_bits) == configure) core->table_access = npu_word_value(words[i]);
        bool is_write = access >> rk3588_fields[DPU_LUT_ACCESS_TYPE].low & 1;
        if ((words[i] & ~value_bits) != store || !is_write || address >= RK3588_TABLE_ENTRIES) continue;
        uint32_t half = access >> rk3588_fields[DPU_LUT_TABLE_ID].low & 1;
        core->table[half][address] = (int16_t)npu_word_value(words[i]);
        core->table_access++;
    }
}

/* Whether the entries from `end` inwards have all but stopped changing. */
static bool is_flat(const int16_t *entries, int64_t end, int inwards) {
    enum { FLAT_STEPS = 3 }; /* One flat step alone could be a turning point. */
    for (int step = 0; step < FLAT_STEPS; step++, end += inwards)
        if (end + inwards >= 0 && abs(entries[end] - entries[end + inwards]) > 1) return false;
    return true;
}

static struct sim_table_end read_end(const struct rk3588_regs *regs, enum rk3588_field scale,
                                     enum rk3588_field shift, bool flat) {
    /* A board has shown this slope in fp32, and the vendor's int8 SiLU relies on it. */
    enum rk3588_precision processing = rk3588_get(regs, DPU_PROC_PRECISION);
    bool proved =
        scale == DPU_LUT_LO_SLOPE_OFLOW_SCALE && (processing == RK3588_FP32 || processing == RK3588_INT8);
    return (struct sim_table_end){rk3588_get_signed(regs, scale), (int)rk3588_get(regs, shift),
                                  rk3588_get(regs, scale) ? !proved : !flat, scale};
}

void rk3588_sim_table_start(struct sim_core *core) {
    static const struct {
        enum rk3588_field start, end, index_bits, below_scale, below_shift, above_scale, above_shift;
    } fields[] = {
        [LE] = {DPU_LUT_LE_START, DPU_LUT_LE_END, DPU_LUT_LE_INDEX_SELECT, DPU_LUT_LE_SLOPE_UFLOW_SCALE,
                DPU_LUT_LE_SLOPE_UFLOW_SHIFT, DPU_LUT_LE_SLOPE_OFLOW_SCALE, DPU_LUT_LE_SLOPE_OFLOW_SHIFT},
        [LO] = {DPU_LUT_LO_START, DPU_LUT_LO_END, DPU_LUT_LO_INDEX_SELECT, DPU_LUT_LO_SLOPE_UFLOW_SCALE,
                DPU_LUT_LO_SLOPE_UFLOW_SHIFT, DPU_LUT_LO_SLOPE_OFLOW_SCALE, DPU_LUT_LO_SLOPE_OFLOW_SHIFT},
    };
    const struct rk3588_regs *regs = &core->task.regs;
    for (int i = LE; i <= LO; i++) {
        struct sim_table_half *half = &core->dpu.halves[i];
        half->entries = core->table[i];
        half->start = rk3588_get_signed(regs, fields[i].start);
        half->index_bits = (int)rk3588_get(regs, fields[i].index_bits);
        half->span = (int64_t)INTERVALS << half->index_bits;
        int64_t declared = rk3588_get_signed(regs, fields[i].end) - half->start;
        if (declared > 0 && declared < half->span) half->span = declared;
        half->below =
            read_end(regs, fields[i].below_scale, fields[i].below_shift, is_flat(half->entries, 0, 1));
        half->above = read_end(regs, fields[i].above_scale, fields[i].above_shift,
                               is_flat(half->entries, half->span >> half->index_bits, -1));
    }
}

/* Float processing rounds down. Nobody has checked integer processing, which is taken to round to nearest. */
static inline int64_t drop_fraction(const struct sim_core *core, int64_t value, int bits) {
    return core->dpu.floating && !core->rounds_tables_to_nearest ? value >> bits
                                                                 : sim_shift(value, bits, false);
}

static inline int32_t interpolate(const struct sim_core *core, const struct sim_table_half *half,
                                  int64_t offset) {
    int64_t step = INT64_C(1) << half->index_bits;
    int64_t entry = MIN(offset >> half->index_bits, INTERVALS - 1);
    int64_t left = half->entries[entry];
    int64_t right = half->entries[entry + 1];
    return (int32_t)drop_fraction(core, left * step + (right - left) * (offset - entry * step),
                                  half->index_bits);
}

static int32_t extrapolate(struct sim_core *core, const struct sim_table_half *half, int64_t offset,
                           bool report) {
    const struct sim_table_end *end = offset < 0 ? &half->below : &half->above;
    int64_t edge = offset < 0 ? 0 : half->span;
    if (report && end->doubtful && !core->dpu.table_reported) {
        core->dpu.table_reported = true;
        rk3588_report(&core->checker, RULE_TABLE_RANGE, NPU_RISKY, end->field,
                      "the table index %" PRId64 " lies beyond the end at %" PRId64 ", where %s",
                      half->start + offset, half->start + edge,
                      end->scale ? "no board has confirmed this slope" : "the entries are still changing");
    }
    int64_t at_edge = interpolate(core, half, edge);
    int64_t scaled = at_edge * (INT64_C(1) << end->shift) + (offset - edge) * end->scale;
    int64_t value = drop_fraction(core, scaled, end->shift);
    /* Only LE is ever left at its lower end, and that slope takes no result under 0. */
    if (offset < 0) value = MAX(value, MIN(at_edge, 0));
    return sim_saturate(value, INT32_MIN, INT32_MAX);
}

static inline int32_t look_up(struct sim_core *core, int64_t index, bool report) {
    const struct sim_table_half *half = &core->dpu.halves[index >= core->dpu.halves[LO].start];
    int64_t offset = index - half->start;
    return offset >= 0 && offset <= half->span ? interpolate(core, half, offset)
                                               : extrapolate(core, half, offset, report);
}

void rk3588_sim_table_apply(struct sim_core *core, int channels) {
    union sim_block *values = &core->dpu.values;
    const float limit = rk3588_get(&core->task.regs, DPU_PROC_PRECISION) == RK3588_FP16 ? F16_MAX : 0x1p31f;
    for (int64_t i = 0; i < core->dpu.pixel_count * SIM_STRIP; i++) {
        bool in_use = i % SIM_STRIP < channels;
        if (!core->dpu.floating) {
            values->whole[i] = look_up(core, values->whole[i], in_use);
            continue;
        }
        /* The chip looks up NaN as +infinity. A value that is already lost needs no finding. */
        float index = isnan(values->real[i]) ? INFINITY : values->real[i];
        values->real[i] =
            (float)look_up(core, llrintf(MAX(-limit, MIN(index, limit))), in_use && !isinf(index));
    }
}
