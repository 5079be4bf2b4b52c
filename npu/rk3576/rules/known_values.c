#include "npu/rk3576/rules/known_values.h"

#include "base/numbers.h"

#include <string.h>

#define NO_FLOOR 0x80000000
#define NO_CEILING 0x7fffffff

/* A register that no table here names is 0. */
struct rk3576_setting {
    uint32_t reg, value;
};

static const struct rk3576_setting of_every_kind[] = {
    {REG_CNA_UNDECODED_1010, 0xfff},    {REG_CNA_CBUF_WEIGHT_START, 0x40000000},
    {REG_CNA_CVT_CON1, 0x10001},        {REG_CNA_CVT_CON2, 0x10001},
    {REG_CNA_DMA_CON0, 0xf000f},        {REG_DPU_BN_CFG, 0x903},
    {REG_DPU_EW_CVT_SCALE_VALUE, 1},    {REG_DPU_WDMA_MASK, 0x40ffff},
    {REG_DPU_BS_MIN, NO_FLOOR},         {REG_DPU_BS_MIN_1, NO_FLOOR},
    {REG_DPU_BN_MIN, NO_FLOOR},         {REG_DPU_BN_MIN_1, NO_FLOOR},
    {REG_DPU_EW_MIN, NO_FLOOR},         {REG_DPU_OUT_MIN, NO_FLOOR},
    {REG_DPU_BS_MAX, NO_CEILING},       {REG_DPU_BS_MAX_1, NO_CEILING},
    {REG_DPU_BN_MAX, NO_CEILING},       {REG_DPU_BN_MAX_1, NO_CEILING},
    {REG_DPU_EW_MAX, NO_CEILING},       {REG_DPU_OUT_MAX, NO_CEILING},
    {REG_PPU_OPERATION_MODE_CFG, 0x10}, {REG_PPU_RDMA_UNDECODED_7030, 0x40},
};

// clang-format off
static const struct {
    uint32_t reg, values[RK3576_KIND_COUNT];
} by_kind[] = {
    /*                          conv        depthwise   image       int32       floatconv
     *                          float       w4          copy        load */
    {REG_CNA_CONV_CON1,         {0,          1,          0x20000006, 0,          0x200120,
                                 0x20200120, 0x20600120}},
    {REG_CNA_CVT_CON0,          {0xb,        0xb,        0,          0xb,        0xb,
                                 0xb,        0xb}},
    {REG_CORE_MISC_CFG,         {0x10000001, 0x1000000a, 0x10000081, 0x10000001, 0x10000200,
                                 0x10000200, 0x10000200}},
    {REG_DPU_FEATURE_MODE_CFG,  {0x40000004, 0x4000000c, 0x40000004, 0x40000004, 0x40000004,
                                 0x40000004, 0x40000004, 5,          5}},
    {REG_DPU_DATA_FORMAT,       {0,          0,          0,          0xa0000002, 0xa0000002,
                                 0xa0000002, 0xa0000002, 0,          0}},
    {REG_DPU_WDMA_SIZE_0,       {0x710,      0x310,      0x710,      0x310,      0x310,
                                 0x310,      0x310,      0xf00,      0xf00}},
    {REG_DPU_UNDECODED_4038,    {0x120080,   0x100092,   0x120080,   0x53,       0x53,
                                 0x53,       0x53,       0x100012,   0x53}},
    {REG_DPU_BS_CFG,            {1,          0,          1,          2,          2,
                                 2,          2,          0,          2}},
    {REG_DPU_BS_OW_CFG,         {0x80011111, 0x13033,    0x80011111, 0x23333,    0x23333,
                                 0x23333,    0x23333,    0,          0x20000}},
    {REG_DPU_EW_CFG,            {0x10041c1,  0x10041c1,  0x10041c1,  0x10041c1,  0x10041c1,
                                 0x10041c1,  0x10041c1,  0x8002c0c0, 0x10041c1}},
    {REG_DPU_OUT_CVT_SCALE,     {0,          0,          0,          1,          1,
                                 1,          1,          0x10000,    0x10001}},
    {REG_DPU_UNDECODED_40C0,    {0x4440100,  0x4440100,  0x4440100,  0x4440100,  0x4440100,
                                 0x4440100,  0x4440100,  0x4440000,  0x4440000}},
    {REG_DPU_LUT_CFG,           {[RK3576_LOAD] = 0xff0000}},
    {REG_RDMA_BRDMA_CFG,        {0x710,      0x510,      0x710,      0x710,      0x710,
                                 0x710,      0x710,      0x1a,       0}},
    {REG_RDMA_ERDMA_CFG,        {0x41,       0x41,       0x41,       0x41,       1,
                                 0x41,       0x41,       0x40000044, 1}},
    {REG_RDMA_FEATURE_MODE_CFG, {0x40000010, 0x40000012, 0x40000010, 0x40000010, 0x40010050,
                                 0x40000010, 0x40000010, 9,          9}},
};

/* The fields that vary. The simulator reads some, modelled.c restricts some, and the rest only repeat a size. */
static const uint16_t in_every_kind[] = {
    CNA_CONV_Y_STRIDE, CNA_CONV_X_STRIDE, CNA_WEIGHT_WIDTH, CNA_WEIGHT_HEIGHT, CNA_WEIGHT_KERNELS,
    CNA_WEIGHT_BYTES, CNA_WEIGHT_BYTES_PER_KERNEL, CNA_KERNEL_SPAN, CNA_DECOMPRESS_ADDR0,
    CNA_DATAIN_WIDTH, CNA_DATAIN_HEIGHT, CNA_DATAIN_CHANNEL, CNA_DMA_WIDTH, CNA_DMA_HEIGHT, CNA_DMA_CHANNEL,
    CNA_WIDTH_0, CNA_WIDTH_1, CNA_LINE_PIXELS, CNA_SURF_PIXELS, CNA_DATAOUT_WIDTH, CNA_DATAOUT_ATOMICS,
    CNA_FEATURE_BASE_ADDR, CNA_LINE_STRIDE, CNA_SURF_STRIDE,
    CNA_PAD_TOP, CNA_PAD_LEFT, CNA_PAD_BOTTOM, CNA_PAD_RIGHT, CNA_PAD_VALUE,
    CNA_TOTAL_ENTRIES, CNA_DATA_ENTRIES, CNA_LINE_ENTRIES,
    CNA_SECOND_WINDOW, CNA_DATA_BANKS, CNA_DATA_START, CNA_DATA_READ_START, CNA_DATA_END,
    CNA_WEIGHT_START_BANK, CNA_WEIGHT_END_BANK, CBUF_START_ENTRY, CBUF_START_BANK_TIMES_8,
    CORE_DATAOUT_WIDTH, CORE_DATAOUT_HEIGHT, CORE_DATAOUT_CHANNEL,
    DPU_WIDTH, DPU_HEIGHT, DPU_CHANNEL, DPU_WIDTH_WDMA, DPU_HEIGHT_WDMA, DPU_CHANNEL_WDMA,
    DPU_DST_BASE_ADDR, DPU_DST_SURF_STRIDE, DPU_NOTCH, DPU_SURF_ADD, RDMA_WIDTH, RDMA_HEIGHT, RDMA_CHANNEL,
    PPU_CUBE_IN_WIDTH, PPU_CUBE_IN_HEIGHT, PPU_CUBE_IN_CHANNEL,
    PPU_CUBE_OUT_WIDTH, PPU_CUBE_OUT_HEIGHT, PPU_CUBE_OUT_CHANNEL, PPU_EXCLUDE_PAD, PPU_POOLING_METHOD,
    PPU_KERNEL_WIDTH, PPU_KERNEL_HEIGHT, PPU_KERNEL_STRIDE_WIDTH, PPU_KERNEL_STRIDE_HEIGHT,
    PPU_RECIP_KERNEL_WIDTH, PPU_RECIP_KERNEL_HEIGHT, PPU_PAD_TOP, PPU_PAD_LEFT, PPU_PAD_BOTTOM, PPU_PAD_RIGHT,
    PPU_PAD_VALUE_1, PPU_PAD_VALUE_2, PPU_PAD_VALUE_3, PPU_PAD_VALUE_4, PPU_DST_SURF_STRIDE, PPU_INDEX_ADD,
    PPU_RDMA_CUBE_IN_WIDTH, PPU_RDMA_CUBE_IN_HEIGHT, PPU_RDMA_CUBE_IN_CHANNEL,
    PPU_RDMA_SRC_BASE_ADDR, PPU_RDMA_SRC_LINE_STRIDE, PPU_RDMA_SRC_SURF_STRIDE};
static const uint16_t in_convolutions[] = {RDMA_BS_BASE_ADDR, RDMA_BS_SHIFT_ADDR};
static const uint16_t in_int8_results[] = {DPU_OUT_CVT_OFFSET, DPU_OUT_CVT_SCALE, DPU_OUT_CVT_SHIFT};
static const uint16_t in_clamps[] = {DPU_BN_BYPASS, DPU_BN_MIN, DPU_BN_MAX, DPU_BN_MIN_1, DPU_BN_MAX_1};
static const uint16_t in_images[] = {
    CNA_ARGB_IN, CNA_CVT_TRUNCATE_0, CNA_CVT_TRUNCATE_1, CNA_CVT_TRUNCATE_2, CNA_CVT_TRUNCATE_3,
    CNA_CVT_SCALE0, CNA_CVT_SCALE1, CNA_CVT_SCALE2, CNA_CVT_SCALE3};
static const uint16_t in_lookups[] = {
    DPU_LUT_LE_INDEX_SELECT, DPU_LUT_LE_START_0, DPU_LUT_LE_START_1, DPU_LUT_LE_START_2, DPU_LUT_LE_START_3,
    DPU_LUT_LO_INDEX_SELECT, DPU_LUT_LO_END_0, DPU_LUT_LO_END_1, DPU_LUT_LO_END_2, DPU_LUT_LO_END_3,
    DPU_LUT_LOW, DPU_LUT_LOW_1, DPU_LUT_LOW_2, DPU_LUT_HIGH, DPU_LUT_HIGH_1, DPU_LUT_HIGH_2};
static const uint16_t in_copies[] = {
    DPU_EW_OP_CVT_OFFSET, DPU_EW_OP_CVT_SCALE, DPU_EW_OP_CVT_SHIFT, RDMA_EW_BASE_ADDR, RDMA_EW_SURF_STRIDE};
static const uint16_t in_loads[] = {DPU_LUT_ACCESS_TYPE, DPU_LUT_TABLE_ID, DPU_LUT_ADDR};
// clang-format on

/* modelled.c judges the pointers, memory.c the address, and only the low half of an entry counts. */
static const uint8_t free_registers[] = {
    REG_CNA_S_POINTER, REG_CORE_S_POINTER,     REG_DPU_S_POINTER,     REG_RDMA_S_POINTER,
    REG_PPU_S_POINTER, REG_PPU_RDMA_S_POINTER, REG_PPU_DST_BASE_ADDR, REG_DPU_LUT_ACCESS_DATA};

static void let_vary(struct rk3576_known_values *known, enum rk3576_field field) {
    known->variable.value[rk3576_fields[field].reg] |= rk3576_field_max(field) << rk3576_fields[field].low;
}

static void let_all_vary(struct rk3576_known_values *known, const uint16_t *fields, size_t count) {
    for (size_t i = 0; i < count; i++) let_vary(known, fields[i]);
}

#define LET_ALL_VARY(known, fields) let_all_vary(known, fields, COUNT_OF(fields))

void rk3576_find_known_values(enum rk3576_kind kind, bool looks_up, struct rk3576_known_values *known) {
    memset(known, 0, sizeof *known);
    uint32_t *fixed = known->fixed.value;
    for (size_t i = 0; i < COUNT_OF(of_every_kind); i++) fixed[of_every_kind[i].reg] = of_every_kind[i].value;
    for (size_t i = 0; i < COUNT_OF(by_kind); i++) fixed[by_kind[i].reg] = by_kind[i].values[kind];
    if (looks_up) {
        fixed[REG_DPU_EW_CFG] = 0x1004140;
        fixed[REG_DPU_LUT_CFG] = 0x2000006;
        fixed[REG_RDMA_NRDMA_CFG] = 0x1a;
        LET_ALL_VARY(known, in_lookups);
    }

    for (size_t i = 0; i < COUNT_OF(free_registers); i++)
        known->variable.value[free_registers[i]] = UINT32_MAX;
    LET_ALL_VARY(known, in_every_kind);
    if (rk3576_convolves(kind))
        LET_ALL_VARY(known, in_convolutions);
    else
        let_vary(known, RDMA_SRC_BASE_ADDR);
    if (rk3576_requantises(kind) || kind == RK3576_COPY) LET_ALL_VARY(known, in_int8_results);
    if (rk3576_requantises(kind)) LET_ALL_VARY(known, in_clamps);
    if (kind == RK3576_CONV || kind == RK3576_DEPTHWISE || kind == RK3576_INT32)
        let_vary(known, CNA_GROUP_LINE_OFF);
    if (kind == RK3576_DEPTHWISE) let_vary(known, DPU_SIZE_E_LAST);
    if (kind == RK3576_IMAGE) LET_ALL_VARY(known, in_images);
    if (kind == RK3576_FLOAT) let_vary(known, CORE_PROC_PRECISION);
    if (kind == RK3576_COPY) LET_ALL_VARY(known, in_copies);
    if (kind == RK3576_LOAD) LET_ALL_VARY(known, in_loads);
}
