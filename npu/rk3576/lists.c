/* Which registers each form writes, in which order, and how it ends. */
#include "npu/rk3576/form.h"

struct word_list {
    const struct rk3576_regs *regs;
    uint64_t *words;
    uint32_t count;
};

static void put(struct word_list *list, enum rk3576_register reg, uint32_t value) {
    list->words[list->count++] = rk3576_word(reg, value);
}

static void put_range(struct word_list *list, enum rk3576_register first, enum rk3576_register last) {
    for (enum rk3576_register reg = first; reg <= last; reg++) put(list, reg, list->regs->value[reg]);
}

static void put_one(struct word_list *list, enum rk3576_register reg) {
    put_range(list, reg, reg);
}

static void put_table(struct word_list *list, const int16_t *table) {
    for (int half = 0; half < 2; half++) {
        uint32_t access = 1U << rk3576_fields[DPU_LUT_ACCESS_TYPE].low;
        put(list, REG_DPU_LUT_ACCESS_CFG, access | half << rk3576_fields[DPU_LUT_TABLE_ID].low);
        for (int i = 0; i < RK3576_TABLE_ENTRIES; i++)
            put(list, REG_DPU_LUT_ACCESS_DATA, table ? (uint16_t)*table++ : 0);
    }
}

uint32_t rk3576_write_words(const struct rk3576_form *form, const struct rk3576_regs *regs, uint64_t *words) {
    struct word_list list = {.regs = regs, .words = words};
    if (rk3576_pools(form->kind)) {
        put_one(&list, REG_PPU_S_POINTER);
        put_range(&list, REG_PPU_DATA_CUBE_IN_WIDTH, REG_PPU_RDMA_S_POINTER);
        put_range(&list, REG_PPU_RDMA_CUBE_IN_WIDTH, REG_PPU_RDMA_UNDECODED_7030);
        return list.count;
    }

    bool convolves = rk3576_convolves(form->kind);
    if (convolves) {
        put_one(&list, REG_CNA_S_POINTER);
        put_one(&list, REG_CORE_S_POINTER);
        put_one(&list, REG_CNA_CBUF_WEIGHT_END); /* And again in its place. */
    }
    put_one(&list, REG_DPU_S_POINTER);
    put_one(&list, REG_RDMA_S_POINTER);
    if (convolves) {
        put_range(&list, REG_CNA_CONV_CON1, REG_CNA_DATA_SIZE4);
        if (rk3576_is_float_product(form->kind)) put_range(&list, REG_CBUF_UNDECODED_2810, REG_CBUF_WINDOW1);
        put_range(&list, REG_CORE_MISC_CFG, REG_CORE_CLIP_TRUNCATE);
    }
    put_range(&list, REG_DPU_FEATURE_MODE_CFG, REG_DPU_LUT_OFLOW_VALUE_1);
    put_range(&list, REG_RDMA_DATA_CUBE_WIDTH, REG_RDMA_UNDECODED_507C);
    if (form->kind == RK3576_LOAD) put_table(&list, form->table);
    return list.count;
}

void rk3576_write_ending(enum rk3576_kind kind, uint64_t ending[NPU_TRAILER_WORDS], uint32_t next_address,
                         uint32_t next_words) {
    static const uint8_t starts[NPU_TRAILER_WORDS] = {REG_CNA_OPERATION_ENABLE, REG_CORE_OPERATION_ENABLE,
                                                      REG_DPU_OPERATION_ENABLE, REG_RDMA_OPERATION_ENABLE};
    if (rk3576_is_float_product(kind))
        for (int i = 0; i < NPU_TRAILER_WORDS; i++)
            ending[i] = rk3576_word(starts[i], NPU_ENABLE_CONVOLUTION);
    else
        npu_write_trailer(ending, rk3576_enable_mask(kind), next_address, next_words);
}
