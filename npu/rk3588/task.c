#include "npu/rk3588/task.h"

#include "npu/rk3588/geometry.h"

#include <string.h>

/* Programs write registers in rising order, so the one after the last is usually right. */
static enum npu_register register_of(uint64_t word, enum npu_register last) {
    enum npu_register reg = last + 1;
    if (reg >= NPU_REGISTER_COUNT || npu_registers[reg].offset != npu_word_offset(word))
        reg = npu_register_at(npu_word_offset(word));
    if (reg == NPU_REGISTER_COUNT || npu_word_target(npu_word(reg, 0)) != npu_word_target(word))
        return NPU_REGISTER_COUNT;
    return reg;
}

enum npu_register npu_word_register(uint64_t word) {
    return register_of(word, NPU_REGISTER_COUNT);
}

static void store_register(struct npu_task *task, enum npu_register reg, uint32_t value) {
    const uint64_t fnv_prime = 0x100000001b3;
    task->regs.value[reg] = value;
    task->written[reg] = true;
    if (reg != REG_DPU_LUT_ACCESS_DATA || !npu_get(&task->regs, DPU_LUT_ACCESS_TYPE)) return;
    task->table_writes++;
    task->table_hash = (task->table_hash ^ (uint64_t)task->regs.value[REG_DPU_LUT_ACCESS_CFG] << 32 ^ value ^
                        task->table_hash >> 29) *
                       fnv_prime;
}

static void decode_control(struct npu_task *task, uint64_t word) {
    uint16_t target = npu_word_target(word), offset = npu_word_offset(word);
    if (target == NPU_TARGET_PC && offset == NPU_PC_BASE_ADDRESS) {
        task->next_address = npu_word_value(word);
    } else if (target == NPU_TARGET_PC && offset == NPU_PC_REGISTER_AMOUNTS) {
        /* The vendor keeps a count of cores in the upper half. */
        uint32_t amount = npu_word_value(word) & 0xffff;
        task->next_words = amount ? 2 * (amount + 1) : 0;
    } else if (!npu_word_is_padding(word)) {
        task->stray_words++;
    }
}

void npu_decode(const uint64_t *words, size_t count, const struct npu_regs *inherited,
                struct npu_task *task) {
    struct npu_regs start = inherited ? *inherited : (struct npu_regs){0};
    memset(task, 0, sizeof *task);
    task->regs = start;
    enum npu_register reg = NPU_REGISTER_COUNT;
    while (task->word_count < count) {
        uint64_t word = words[task->word_count++];
        if (npu_word_is_enable(word)) {
            task->enable = npu_word_value(word);
            break;
        }
        reg = register_of(word, reg);
        if (reg == NPU_REGISTER_COUNT)
            decode_control(task, word);
        else
            store_register(task, reg, npu_word_value(word));
    }
    if (!task->next_words) task->next_address = 0;
}

static uint64_t moved_bytes(const struct npu_task *task, const struct npu_walk *walk) {
    const struct npu_regs *regs = &task->regs;
    if (walk->base != REG_DPU_DST_BASE_ADDR)
        return walk->surfaces.count * walk->lines.count * walk->width * NPU_ATOM_BYTES;
    return npu_surfaces(npu_get_size(regs, DPU_CHANNEL), npu_get_bits(regs, DPU_OUT_PRECISION)) *
           npu_dpu_pixels(regs) * NPU_ATOM_BYTES;
}

int npu_task_accesses(const struct npu_task *task, struct npu_access accesses[NPU_STREAM_COUNT]) {
    int64_t expected;
    bool understood = npu_enable_is_known(task->enable) && npu_unknown_feature(task) == NPU_FIELD_COUNT &&
                      npu_contradicting_size(task, &expected) == NPU_FIELD_COUNT;
    int count = 0;
    for (enum npu_stream stream = 0; stream < NPU_STREAM_COUNT; stream++) {
        struct npu_walk walk;
        if (!npu_stream_walk(task, stream, &walk)) continue;
        struct npu_access *access = &accesses[count++];
        *access = (struct npu_access){stream, walk.base, NPU_UNBOUNDED_BEGIN, NPU_UNBOUNDED_END,
                                      moved_bytes(task, &walk)};
        if (!understood) continue;
        /* Whether the chip drops an address's low bits is unknown: cover both. */
        uint32_t address = task->regs.value[walk.base];
        npu_walk_span(&walk, &access->begin, &access->end);
        access->begin += address - address % NPU_ATOM_BYTES;
        access->end += address;
    }
    return count;
}
