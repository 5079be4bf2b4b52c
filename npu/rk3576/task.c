#include "npu/rk3576/task.h"

#include <string.h>

/* The block that a word to this register starts, as a bit of an enable mask; 0 for a setting. */
static uint32_t started_block(enum rk3576_register reg) {
    switch ((int)reg) {
    case REG_CNA_OPERATION_ENABLE: return NPU_ENABLE_CNA;
    case REG_CORE_OPERATION_ENABLE: return NPU_ENABLE_CORE;
    case REG_DPU_OPERATION_ENABLE: return NPU_ENABLE_DPU;
    case REG_RDMA_OPERATION_ENABLE: return NPU_ENABLE_RDMA;
    default: return 0;
    }
}

/* The table's address counts up with each entry. */
static void store_entry(struct rk3576_task *task, uint32_t value) {
    uint32_t half = rk3576_get(&task->regs, DPU_LUT_TABLE_ID);
    uint32_t index = rk3576_get(&task->regs, DPU_LUT_ADDR);
    task->table_writes++;
    if (index >= RK3576_TABLE_ENTRIES) return;
    task->table[half][index] = (int16_t)value;
    if (index == task->table_filled[half]) task->table_filled[half]++;
    rk3576_set(&task->regs, DPU_LUT_ADDR, index + 1);
}

static void take_word(struct rk3576_task *task, uint64_t word) {
    enum rk3576_register reg = rk3576_word_register(word);
    uint32_t value = npu_word_value(word);
    if (npu_word_is_enable(word)) {
        task->ending = RK3576_TRAILER;
        task->enable = value;
    } else if (reg == RK3576_REGISTER_COUNT) {
        if (!npu_read_link(word, &task->next_address, &task->next_words) && !npu_word_is_padding(word))
            task->stray_words++;
    } else if (!started_block(reg)) {
        task->regs.value[reg] = value;
        task->written[reg] = true;
        task->list_words = task->word_count;
        if (reg == REG_DPU_LUT_ACCESS_DATA && rk3576_get(&task->regs, DPU_LUT_ACCESS_TYPE))
            store_entry(task, value);
    } else if (value == NPU_ENABLE_CONVOLUTION) {
        task->started_blocks |= started_block(reg);
    } else {
        task->stray_words++;
    }
}

void rk3576_decode(const uint64_t *words, size_t count, struct rk3576_task *task) {
    memset(task, 0, sizeof *task);
    task->words = words;
    while (task->word_count < count && task->ending == RK3576_NO_ENDING) {
        take_word(task, words[task->word_count++]);
        if (task->started_blocks != NPU_ENABLE_CONVOLUTION) continue;
        task->ending = RK3576_BLOCK_STARTS;
        task->enable = task->started_blocks;
    }
    if (task->ending != RK3576_TRAILER) task->next_words = 0;
    if (!task->next_words) task->next_address = 0;
    task->shape = rk3576_read_shape(&task->regs, task->enable);
}
