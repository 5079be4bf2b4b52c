/* Proves from their registers that a blob's tasks touch only its own arenas. On rknpu the address space is
 * shared with other processes, and the chip checks nothing. */
#include "npu/rk3588/geometry.h"
#include "runtime/blob_check.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MAX_TASK_WORDS = RK3588_REGISTER_COUNT + 2 * (RK3588_TABLE_ENTRIES + 1),
    POINTER_PINGPONG = 0xe, /* Any other value could start the task from another's registers. */
    UNUSED_ARENA_BYTES = 32 << 20,
};

/* They belong to the kernel driver. */
static const uint8_t forbidden_registers[] = {
    REG_CNA_S_STATUS,  REG_CNA_S_POINTER,  REG_CNA_OPERATION_ENABLE,  REG_CNA_CLK_GATE,
    REG_CORE_S_STATUS, REG_CORE_S_POINTER, REG_CORE_OPERATION_ENABLE, REG_CORE_MAC_GATING,
    REG_DPU_S_STATUS,  REG_RDMA_S_STATUS,  REG_DPU_OPERATION_ENABLE,  REG_RDMA_OPERATION_ENABLE};

static const uint8_t address_registers[] = {
    REG_CNA_FEATURE_DATA_ADDR, REG_CNA_DCOMP_ADDR0,   REG_DPU_DST_BASE_ADDR, REG_RDMA_SRC_BASE_ADDR,
    REG_RDMA_BS_BASE_ADDR,     REG_RDMA_BN_BASE_ADDR, REG_RDMA_EW_BASE_ADDR};

struct checker {
    struct blob *blob;
    uint32_t field_bits[RK3588_REGISTER_COUNT];
    bool forbidden[RK3588_REGISTER_COUNT], holds_address[RK3588_REGISTER_COUNT];
    uint64_t words_checked;
    /* Of the task at hand. */
    const struct blob_task *task;
    struct rk3588_task decoded;
    uint32_t arena_of[RK3588_REGISTER_COUNT];
};

/* The caller adds the step and the task. */
#define REFUSE(...) ork_fail(ORK_ERROR_BLOB, __VA_ARGS__)

static ork_status check_entry(struct checker *checker) {
    const struct blob *blob = checker->blob;
    const struct blob_task *task = checker->task;
    if (!blob_has_string(blob, task->form) || !blob_has_string(blob, task->note) ||
        !blob_has_string(blob, task->origin.file))
        return REFUSE("has texts outside the strings");
    if ((task->flags & ~TASK_MAY_START_JOB) || task->reserved) return REFUSE("has an unknown flag");
    if (task->enable != RK3588_ENABLE_CONVOLUTION && task->enable != RK3588_ENABLE_DPU_ALONE)
        return REFUSE("has the unsupported enable mask %#x", task->enable);
    if (task->word_count > MAX_TASK_WORDS ||
        !range_fits(task->first_word, task->word_count, blob->word_count))
        return REFUSE("has too many words, or words outside their section");
    checker->words_checked += task->word_count;
    if (checker->words_checked > blob->word_count) return REFUSE("shares its words with another task");
    if (!range_fits(task->first_relocation, task->relocation_count, blob->relocation_count))
        return REFUSE("has relocations outside their section");
    return ORK_OK;
}

static bool may_write(const struct checker *checker, enum rk3588_register reg) {
    return !checker->forbidden[reg] &&
           rk3588_block_enabled(checker->task->enable, rk3588_registers[reg].block);
}

/* A block's registers go to the group that its pointer selects, so the pointer comes first. */
static bool is_in_order(const bool written[RK3588_REGISTER_COUNT], enum rk3588_register reg, uint32_t value) {
    if (reg == REG_DPU_S_POINTER || reg == REG_RDMA_S_POINTER)
        return value == POINTER_PINGPONG && !written[reg];
    if (rk3588_registers[reg].block == RK3588_DPU && !written[REG_DPU_S_POINTER]) return false;
    if (rk3588_registers[reg].block == RK3588_RDMA && !written[REG_RDMA_S_POINTER]) return false;
    return !written[reg] || reg == REG_DPU_LUT_ACCESS_CFG || reg == REG_DPU_LUT_ACCESS_DATA;
}

/* Each register of the enabled blocks just once, since an inherited value could point anywhere. */
static ork_status check_words(struct checker *checker) {
    const struct blob_task *task = checker->task;
    struct rk3588_task *decoded = &checker->decoded;
    *decoded = (struct rk3588_task){.enable = task->enable};
    for (uint32_t i = 0; i < task->word_count; i++) {
        uint64_t word = checker->blob->words[task->first_word + i];
        enum rk3588_register reg = rk3588_word_register(word);
        uint32_t value = rk3588_word_value(word);
        if (reg == RK3588_REGISTER_COUNT || !may_write(checker, reg))
            return REFUSE("has the word %#018" PRIx64 ", which writes no register that it may write", word);
        if (!is_in_order(decoded->written, reg, value))
            return REFUSE("writes register %#x twice, or without its block's pointer at 0xe",
                          rk3588_word_offset(word));
        if (value & ~checker->field_bits[reg])
            return REFUSE("sets bits of unknown effect in register %#x", rk3588_word_offset(word));
        decoded->regs.value[reg] = value;
        decoded->written[reg] = true;
    }
    for (enum rk3588_register reg = 0; reg < RK3588_REGISTER_COUNT; reg++)
        if (may_write(checker, reg) && !decoded->written[reg])
            return REFUSE("does not write register %#x", rk3588_registers[reg].offset);
    return ORK_OK;
}

static ork_status check_features(const struct checker *checker, bool starts_lane) {
    const struct rk3588_regs *regs = &checker->decoded.regs;
    int64_t expected;
    enum rk3588_field field = rk3588_unknown_feature(&checker->decoded);
    if (field != RK3588_FIELD_COUNT)
        return REFUSE("turns on a feature of unknown reach in register %#x",
                      rk3588_registers[rk3588_fields[field].reg].offset);
    field = rk3588_contradicting_size(&checker->decoded, &expected);
    if (field != RK3588_FIELD_COUNT)
        return REFUSE("contradicts its own sizes in register %#x",
                      rk3588_registers[rk3588_fields[field].reg].offset);
    if ((starts_lane || (checker->task->flags & TASK_MAY_START_JOB)) &&
        (rk3588_get(regs, CNA_DATA_REUSE) || rk3588_get(regs, CNA_WEIGHT_REUSE)))
        return REFUSE("reuses what another job left in CBUF");
    return ORK_OK;
}

static ork_status check_relocations(struct checker *checker) {
    const struct blob *blob = checker->blob;
    const struct blob_task *task = checker->task;
    for (size_t i = 0; i < sizeof address_registers; i++) checker->arena_of[address_registers[i]] = BLOB_NONE;
    for (uint32_t i = 0; i < task->relocation_count; i++) {
        const struct blob_relocation *relocation = &blob->relocations[task->first_relocation + i];
        if (relocation->word >= task->word_count || (i > 0 && relocation->word <= relocation[-1].word))
            return REFUSE("has a relocation outside its words, or out of order");
        uint64_t word = blob->words[task->first_word + relocation->word];
        enum rk3588_register reg = rk3588_word_register(word);
        if (!checker->holds_address[reg])
            return REFUSE("relocates register %#x, which holds no address", rk3588_word_offset(word));
        if (relocation->arena >= blob->arena_count ||
            !arena_is_on_device(blob->arenas[relocation->arena].kind))
            return REFUSE("has a relocation into no arena of the NPU's");
        if (rk3588_word_value(word) % NPU_ATOM_BYTES ||
            rk3588_word_value(word) > blob->arenas[relocation->arena].size)
            return REFUSE("has an address in register %#x that is misaligned or outside its arena",
                          rk3588_word_offset(word));
        checker->arena_of[reg] = relocation->arena;
    }
    return ORK_OK;
}

static void count_work(const struct rk3588_regs *regs, const struct rk3588_access *access,
                       struct blob_footprint *footprint) {
    if (access->stream == RK3588_STREAM_WEIGHTS)
        footprint->macs +=
            rk3588_dpu_pixels(regs) * (access->bytes * 8 / rk3588_get_bits(regs, CNA_IN_PRECISION));
    bool reused = (access->stream == RK3588_STREAM_FEATURE && rk3588_get(regs, CNA_DATA_REUSE)) ||
                  (access->stream == RK3588_STREAM_WEIGHTS && rk3588_get(regs, CNA_WEIGHT_REUSE));
    if (access->stream == RK3588_STREAM_OUTPUT)
        footprint->bytes_written += access->bytes;
    else if (!reused)
        footprint->bytes_read += access->bytes;
}

static ork_status check_accesses(const struct checker *checker, struct blob_footprint *footprint) {
    struct blob *blob = checker->blob;
    struct rk3588_access accesses[RK3588_STREAM_COUNT];
    int count = rk3588_task_accesses(&checker->decoded, accesses);
    for (int i = 0; i < count; i++) {
        const struct rk3588_access *access = &accesses[i];
        uint32_t index = checker->arena_of[access->base], offset = rk3588_registers[access->base].offset;
        if (index == BLOB_NONE) return REFUSE("uses the address in register %#x with no relocation", offset);
        const struct blob_arena *arena = &blob->arenas[index];
        bool written = access->stream == RK3588_STREAM_OUTPUT;
        if (access->begin >= access->end) return REFUSE("moves no bytes through register %#x", offset);
        if (access->begin < 0 || access->end > (int64_t)arena->size)
            return REFUSE("reaches outside its arena: register %#x spans bytes %" PRId64 " to %" PRId64
                          " of '%.64s', which has %" PRIu64,
                          offset, access->begin, access->end, blob_string(blob, arena->name), arena->size);
        if (written && arena->kind != ARENA_SCRATCH && arena->kind != ARENA_FROM_NPU)
            return REFUSE("writes arena '%.64s', which the NPU may only read",
                          blob_string(blob, arena->name));
        blob->uses[blob->use_count++] = (struct blob_use){index, access->begin, access->end, written};
        count_work(&checker->decoded.regs, access, footprint);
    }
    return ORK_OK;
}

static ork_status check_task(struct checker *checker, bool starts_lane, struct blob_footprint *footprint) {
    TRY(check_entry(checker));
    TRY(check_words(checker));
    TRY(check_features(checker, starts_lane));
    TRY(check_relocations(checker));
    return check_accesses(checker, footprint);
}

static int compare_uses(const void *left, const void *right) {
    const struct blob_use *a = left, *b = right;
    if (a->arena != b->arena) return a->arena < b->arena ? -1 : 1;
    if (a->written != b->written) return a->written - b->written;
    return (a->begin > b->begin) - (a->begin < b->begin);
}

static size_t merge_uses(struct blob_use *uses, size_t count) {
    qsort(uses, count, sizeof *uses, compare_uses);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct blob_use *last = kept ? &uses[kept - 1] : NULL;
        if (!last || last->arena != uses[i].arena || last->written != uses[i].written ||
            last->end < uses[i].begin)
            uses[kept++] = uses[i];
        else if (uses[i].end > last->end)
            last->end = uses[i].end;
    }
    return kept;
}

static ork_status check_submit(struct checker *checker, size_t index) {
    struct blob *blob = checker->blob;
    const struct blob_step *step = &blob->steps[index];
    struct blob_footprint *footprint = &blob->footprints[index];
    footprint->first_use = blob->use_count;
    uint32_t number = 0;
    for (int lane = 0; lane < NPU_MAX_CORES; lane++)
        for (uint32_t i = 0; i < step->lane_tasks[lane]; i++, number++) {
            checker->task = &blob->tasks[step->first_task + number];
            if (check_task(checker, i == 0, footprint) != ORK_OK)
                return BLOB_DAMAGED("step %zu, task %u %s", index, number, ork_error_message());
        }
    footprint->use_count =
        merge_uses(blob->uses + footprint->first_use, blob->use_count - footprint->first_use);
    blob->use_count = footprint->first_use + footprint->use_count;
    return ORK_OK;
}

/* The loader pins and clears all of an arena, so a few bytes of a blob must not ask for gigabytes in vain. */
static ork_status check_arenas_are_used(const struct blob *blob) {
    uint32_t *reach = calloc(blob->arena_count + 1, sizeof *reach);
    if (!reach) return BLOB_NO_MEMORY();
    for (size_t i = 0; i < blob->use_count; i++)
        if (blob->uses[i].end > reach[blob->uses[i].arena]) reach[blob->uses[i].arena] = blob->uses[i].end;
    uint64_t size = 0, used = 0;
    for (size_t i = 0; i < blob->arena_count; i++)
        if (arena_is_on_device(blob->arenas[i].kind) && !arena_is_constant(blob->arenas[i].kind)) {
            size += blob->arenas[i].size;
            used += reach[i];
        }
    free(reach);
    if (size > 2 * used + UNUSED_ARENA_BYTES)
        return BLOB_DAMAGED("its arenas ask for %" PRIu64
                            " bytes of working memory, and its tasks reach %" PRIu64,
                            size, used);
    return ORK_OK;
}

static void describe_registers(struct checker *checker) {
    for (enum rk3588_field field = 0; field < RK3588_FIELD_COUNT; field++)
        checker->field_bits[rk3588_fields[field].reg] |= rk3588_field_max(field) << rk3588_fields[field].low;
    checker->field_bits[REG_DPU_LUT_ACCESS_DATA] = UINT32_MAX; /* Entries are sign-extended. */
    for (size_t i = 0; i < sizeof forbidden_registers; i++) checker->forbidden[forbidden_registers[i]] = true;
    for (size_t i = 0; i < sizeof address_registers; i++) checker->holds_address[address_registers[i]] = true;
}

ork_status blob_check_tasks(struct blob *blob) {
    blob->footprints = calloc(blob->step_count + 1, sizeof *blob->footprints);
    blob->uses = calloc(blob->task_count * RK3588_STREAM_COUNT + 1, sizeof *blob->uses);
    if (!blob->footprints || !blob->uses) return BLOB_NO_MEMORY();
    struct checker checker = {.blob = blob};
    describe_registers(&checker);
    for (size_t i = 0; i < blob->step_count; i++)
        if (blob->steps[i].kind == STEP_SUBMIT) TRY(check_submit(&checker, i));
    return check_arenas_are_used(blob);
}
