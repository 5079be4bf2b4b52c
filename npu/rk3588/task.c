/* Decodes a task's words, and bounds what it touches. */
#include "npu/rk3588/task.h"

#include "npu/rk3588/geometry.h"

#include <string.h>

/* Programs write registers in rising order, so the one after the last is usually right. */
static enum rk3588_register register_of(uint64_t word, enum rk3588_register last) {
    enum rk3588_register reg = last + 1;
    if (reg >= RK3588_REGISTER_COUNT || rk3588_registers[reg].offset != npu_word_offset(word))
        reg = rk3588_register_at(npu_word_offset(word));
    if (reg == RK3588_REGISTER_COUNT || npu_word_target(rk3588_word(reg, 0)) != npu_word_target(word))
        return RK3588_REGISTER_COUNT;
    return reg;
}

enum rk3588_register rk3588_word_register(uint64_t word) {
    return register_of(word, RK3588_REGISTER_COUNT);
}

static void store_register(struct rk3588_task *task, enum rk3588_register reg, uint32_t value) {
    const uint64_t fnv_prime = 0x100000001b3;
    task->regs.value[reg] = value;
    task->written[reg] = true;
    if (reg != REG_DPU_LUT_ACCESS_DATA || !rk3588_get(&task->regs, DPU_LUT_ACCESS_TYPE)) return;
    task->table_writes++;
    task->table_hash = (task->table_hash ^ (uint64_t)task->regs.value[REG_DPU_LUT_ACCESS_CFG] << 32 ^ value ^
                        task->table_hash >> 29) *
                       fnv_prime;
}

void rk3588_decode(const uint64_t *words, size_t count, const struct rk3588_regs *inherited,
                   struct rk3588_task *task) {
    struct rk3588_regs start = inherited ? *inherited : (struct rk3588_regs){0};
    memset(task, 0, sizeof *task);
    task->regs = start;
    enum rk3588_register reg = RK3588_REGISTER_COUNT;
    while (task->word_count < count) {
        uint64_t word = words[task->word_count++];
        if (npu_word_is_enable(word)) {
            task->enable = npu_word_value(word);
            break;
        }
        reg = register_of(word, reg);
        if (reg != RK3588_REGISTER_COUNT)
            store_register(task, reg, npu_word_value(word));
        else if (!npu_read_link(word, &task->next_address, &task->next_words) && !npu_word_is_padding(word))
            task->stray_words++;
    }
    if (!task->next_words) task->next_address = 0;
}

static uint64_t moved_bytes(const struct rk3588_task *task, const struct rk3588_walk *walk) {
    const struct rk3588_regs *regs = &task->regs;
    if (walk->base != REG_DPU_DST_BASE_ADDR || rk3588_upsamples(task))
        return walk->surfaces.count * walk->lines.count * walk->width * NPU_ATOM_BYTES;
    return rk3588_surfaces(rk3588_get_size(regs, DPU_CHANNEL), rk3588_get_bits(regs, DPU_OUT_PRECISION)) *
           rk3588_dpu_pixels(regs) * NPU_ATOM_BYTES;
}

int rk3588_task_accesses(const struct rk3588_task *task, struct rk3588_access accesses[RK3588_STREAM_COUNT]) {
    int64_t expected;
    bool understood = rk3588_enable_is_known(task->enable) &&
                      rk3588_unknown_feature(task) == RK3588_FIELD_COUNT &&
                      rk3588_contradicting_size(task, &expected) == RK3588_FIELD_COUNT;
    int count = 0;
    for (enum rk3588_stream stream = 0; stream < RK3588_STREAM_COUNT; stream++) {
        struct rk3588_walk walk;
        if (!rk3588_stream_walk(task, stream, &walk)) continue;
        struct rk3588_access *access = &accesses[count++];
        *access = (struct rk3588_access){stream, walk.base, RK3588_UNBOUNDED_BEGIN, RK3588_UNBOUNDED_END,
                                         moved_bytes(task, &walk)};
        if (!understood) continue;
        /* Whether the chip drops an address's low bits is unknown: cover both. */
        uint32_t address = task->regs.value[walk.base];
        rk3588_walk_span(&walk, &access->begin, &access->end);
        access->begin += address - address % NPU_ATOM_BYTES;
        access->end += address;
    }
    return count;
}
