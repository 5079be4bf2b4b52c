/* Proves from a task's words alone what memory it can touch. */
#include "npu/rk3588/geometry.h"
#include "npu/rk3588/isa.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

_Static_assert((int)RK3588_STREAM_COUNT <= (int)NPU_MAX_STREAMS, "a task's streams fit its bounds");

/* They belong to the driver, but for the last, whose effect is unknown. */
static const uint8_t forbidden_registers[] = {REG_CNA_S_STATUS,          REG_CNA_S_POINTER,
                                              REG_CNA_OPERATION_ENABLE,  REG_CNA_CLK_GATE,
                                              REG_CORE_S_STATUS,         REG_CORE_S_POINTER,
                                              REG_CORE_OPERATION_ENABLE, REG_CORE_MAC_GATING,
                                              REG_DPU_S_STATUS,          REG_RDMA_S_STATUS,
                                              REG_DPU_OPERATION_ENABLE,  REG_RDMA_OPERATION_ENABLE,
                                              REG_PPU_S_STATUS,          REG_PPU_OPERATION_ENABLE,
                                              REG_PPU_RDMA_S_STATUS,     REG_PPU_RDMA_OPERATION_ENABLE,
                                              REG_PPU_RDMA_UNNAMED_7038};

static const uint8_t address_registers[] = {
    REG_CNA_FEATURE_DATA_ADDR, REG_CNA_DCOMP_ADDR0,   REG_DPU_DST_BASE_ADDR,
    REG_RDMA_SRC_BASE_ADDR,    REG_RDMA_BS_BASE_ADDR, REG_RDMA_BN_BASE_ADDR,
    REG_RDMA_EW_BASE_ADDR,     REG_PPU_DST_BASE_ADDR, REG_PPU_RDMA_SRC_BASE_ADDR};

/* By register; worked out once. */
static struct {
    uint32_t field_bits;
    bool forbidden, holds_address;
} traits[RK3588_REGISTER_COUNT];

struct task_proof {
    struct rk3588_task decoded;
    uint32_t word_of[RK3588_REGISTER_COUNT]; /* The index of the word that wrote each register. */
    char *reason;
};

static void describe_registers(void) {
    for (enum rk3588_field field = 0; field < RK3588_FIELD_COUNT; field++)
        traits[rk3588_fields[field].reg].field_bits |= rk3588_field_max(field) << rk3588_fields[field].low;
    traits[REG_DPU_LUT_ACCESS_DATA].field_bits = UINT32_MAX; /* Entries are sign-extended. */
    for (size_t i = 0; i < sizeof forbidden_registers; i++) traits[forbidden_registers[i]].forbidden = true;
    for (size_t i = 0; i < sizeof address_registers; i++) traits[address_registers[i]].holds_address = true;
}

__attribute__((format(printf, 2, 3))) static bool refuse(const struct task_proof *proof, const char *format,
                                                         ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(proof->reason, NPU_REASON_BYTES, format, arguments);
    va_end(arguments);
    return false;
}

static bool may_write(uint32_t enable, enum rk3588_register reg) {
    return !traits[reg].forbidden && rk3588_block_enabled(enable, rk3588_registers[reg].block);
}

/* A block's registers go to the group that its pointer selects, so the pointer comes first. With any other
 * value the task could start from another's registers. CNA's and CORE's pointers are the driver's. */
static bool is_in_order(const bool written[RK3588_REGISTER_COUNT], enum rk3588_register reg, uint32_t value) {
    static const uint8_t pointers[RK3588_BLOCK_COUNT] = {[RK3588_DPU] = REG_DPU_S_POINTER,
                                                         [RK3588_RDMA] = REG_RDMA_S_POINTER,
                                                         [RK3588_PPU] = REG_PPU_S_POINTER,
                                                         [RK3588_PPU_RDMA] = REG_PPU_RDMA_S_POINTER};
    enum rk3588_block block = rk3588_registers[reg].block;
    if (block >= RK3588_DPU && reg == pointers[block])
        return !written[reg] &&
               (value == RK3588_ALTERNATE_GROUPS || (value == RK3588_FIRST_GROUP && block <= RK3588_RDMA));
    if (block >= RK3588_DPU && !written[pointers[block]]) return false;
    return !written[reg] || reg == REG_DPU_LUT_ACCESS_CFG || reg == REG_DPU_LUT_ACCESS_DATA;
}

/* Each register of the enabled blocks just once, since an inherited value could point anywhere. */
static bool check_words(struct task_proof *proof, struct npu_words task) {
    struct rk3588_task *decoded = &proof->decoded;
    for (uint32_t i = 0; i < task.count; i++) {
        uint64_t word = task.items[i];
        enum rk3588_register reg = rk3588_word_register(word);
        uint32_t value = npu_word_value(word);
        if (reg == RK3588_REGISTER_COUNT || !may_write(decoded->enable, reg))
            return refuse(proof, "has the word %#018" PRIx64 ", which writes no register that it may write",
                          word);
        if (!is_in_order(decoded->written, reg, value))
            return refuse(proof, "writes register %#x twice, or without its block's pointer at 0xe",
                          npu_word_offset(word));
        if (value & ~traits[reg].field_bits)
            return refuse(proof, "sets bits of unknown effect in register %#x", npu_word_offset(word));
        decoded->regs.value[reg] = value;
        decoded->written[reg] = true;
        proof->word_of[reg] = i;
    }
    for (enum rk3588_register reg = 0; reg < RK3588_REGISTER_COUNT; reg++)
        if (may_write(decoded->enable, reg) && !decoded->written[reg])
            return refuse(proof, "does not write register %#x", rk3588_registers[reg].offset);
    return true;
}

static uint32_t offset_of_field(enum rk3588_field field) {
    return rk3588_registers[rk3588_fields[field].reg].offset;
}

static bool check_features(const struct task_proof *proof, bool starts_job) {
    const struct rk3588_regs *regs = &proof->decoded.regs;
    enum rk3588_field field = rk3588_unknown_feature(&proof->decoded);
    if (field != RK3588_FIELD_COUNT)
        return refuse(proof, "turns on a feature of unknown reach in register %#x", offset_of_field(field));
    int64_t expected;
    field = rk3588_contradicting_size(&proof->decoded, &expected);
    if (field != RK3588_FIELD_COUNT)
        return refuse(proof, "contradicts its own sizes in register %#x", offset_of_field(field));
    if (regs->value[REG_DPU_S_POINTER] != regs->value[REG_RDMA_S_POINTER])
        return refuse(proof, "takes its DPU's registers from one group and their operands' from another");
    if (starts_job && (rk3588_get(regs, CNA_DATA_REUSE) || rk3588_get(regs, CNA_WEIGHT_REUSE)))
        return refuse(proof, "reuses what another job left in CBUF");
    return true;
}

static void count_work(const struct rk3588_regs *regs, const struct rk3588_access *access,
                       struct npu_task_bounds *bounds) {
    if (access->stream == RK3588_STREAM_WEIGHTS)
        bounds->macs +=
            rk3588_dpu_pixels(regs) * (access->bytes * 8 / rk3588_get_bits(regs, CNA_IN_PRECISION));
    bool reused = (access->stream == RK3588_STREAM_FEATURE && rk3588_get(regs, CNA_DATA_REUSE)) ||
                  (access->stream == RK3588_STREAM_WEIGHTS && rk3588_get(regs, CNA_WEIGHT_REUSE));
    if (access->stream == RK3588_STREAM_OUTPUT)
        bounds->bytes_written += access->bytes;
    else if (!reused)
        bounds->bytes_read += access->bytes;
}

static void list_streams(const struct task_proof *proof, struct npu_task_bounds *bounds) {
    const struct rk3588_task *task = &proof->decoded;
    struct rk3588_access accesses[RK3588_STREAM_COUNT];
    *bounds = (struct npu_task_bounds){.stream_count = rk3588_task_accesses(task, accesses)};
    for (int i = 0; i < bounds->stream_count; i++) {
        const struct rk3588_access *access = &accesses[i];
        struct rk3588_walk walk;
        rk3588_stream_walk(task, access->stream, &walk);
        bounds->streams[i] = (struct npu_stream){
            .address_word = proof->word_of[access->base],
            .written = access->stream == RK3588_STREAM_OUTPUT,
            .begin = access->begin,
            .end = access->end,
            .region = rk3588_walk_region(&walk, task->regs.value[access->base] / NPU_ATOM_BYTES)};
        count_work(&task->regs, access, bounds);
    }
}

bool rk3588_bound_task(struct npu_words task, uint32_t enable, bool starts_job,
                       struct npu_task_bounds *bounds, char reason[NPU_REASON_BYTES]) {
    static pthread_once_t described = PTHREAD_ONCE_INIT;
    pthread_once(&described, describe_registers);
    struct task_proof proof = {.decoded.enable = enable, .reason = reason};
    if (enable != NPU_ENABLE_CONVOLUTION && enable != NPU_ENABLE_DPU_ALONE && enable != NPU_ENABLE_POOLING)
        return refuse(&proof, "has the unsupported enable mask %#x", enable);
    if (!check_words(&proof, task) || !check_features(&proof, starts_job)) return false;
    list_streams(&proof, bounds);
    return true;
}

bool rk3588_holds_address(uint64_t word) {
    return traits[rk3588_word_register(word)].holds_address;
}
