/* Input: records of 6 bytes. The first chooses a legal task of the RK3576, and each other damages it. The
 * task must be listed and run without harm, alike on the fastest and the portable code, and change only the
 * bytes that the simulator says it writes. */
#ifndef ORK_TESTS_FUZZ_RK3576_FUZZ_H
#define ORK_TESTS_FUZZ_RK3576_FUZZ_H

#include "npu/rk3576/print.h"
#include "tests/unit/rk3576_rig.h"

#include <stdlib.h>
#include <string.h>

enum { FUZZ_RECORD_BYTES = 6, FUZZ_MOST_CYCLES = 1 << 14 };
/* Each megabyte of addresses starts with a small block of its own, whose ends the sanitizer guards. */
enum { FUZZ_BLOCKS = BENCH_WEIGHTS / BENCH_INPUT + 1, FUZZ_BLOCK_BYTES = 1 << 14 };

struct fuzz_memory {
    uint8_t *blocks[FUZZ_BLOCKS];
    uint8_t before[FUZZ_BLOCKS][FUZZ_BLOCK_BYTES];
    bool written[FUZZ_BLOCKS][FUZZ_BLOCK_BYTES / NPU_ATOM_BYTES];
};

static inline struct bench_task fuzz_legal_task(uint8_t choice, uint32_t bits) {
    enum rk3576_kind kind = choice % RK3576_KIND_COUNT;
    int side = 3 + (int)(bits & 3);
    int size = 1 + (int)(bits >> 2 & 3) % 3 + rk3576_pools(kind);
    int channels = (int)rk3576_channel_multiple(kind) * (1 + (int)(bits >> 4 & 1));
    struct bench_layer layer = {kind, side, side, channels, 32, size, size, 1 + (int)(bits >> 5 & 1),
                                1,    1,    1};
    if (kind == RK3576_IMAGE)
        layer = (struct bench_layer){kind, side, 16, side % 3 + 2, 32, size, 3, 1, 1, 1, 1};
    struct rk3576_form form = bench_form(layer);
    form.cbuf_window = (int)(bits >> 6 & 1);
    form.bf16 = bits >> 7 & 1;
    form.lookup = (struct rk3576_lookup){.on = bits >> 8 & 1, .step_shift = bits >> 9 & 7};
    form.converter.shift = 8;
    rk3576_complete(&form);
    return bench_encode(form);
}

static inline void fuzz_damage(struct bench_task *task, uint16_t what, uint32_t value) {
    uint64_t *word = &task->words[what / 8 % task->count];
    enum rk3576_field field =
        npu_field_of_bits(&rk3576_register_map, rk3576_word_register(*word), 1U << (value >> 27));
    switch (what % 8) {
    case 0: *word ^= UINT64_C(1) << value % 64; break;
    case 1: *word += (uint64_t)(value % 5 - 2) << 16; break;
    case 2: *word = task->words[value % task->count]; break;
    case 3:
        task->starts_blocks = value % 4 == 0;
        task->enable = value % 4 == 1 ? (value >> 2 & 0x7f) * (value >> 9 & 1) : task->enable;
        break;
    case 4: bench_set(task, what / 8 % RK3576_FIELD_COUNT, value); break;
    case 5: bench_set(task, what / 8 % RK3576_FIELD_COUNT, value % 64); break;
    default:
        if (field != RK3576_FIELD_COUNT) bench_set(task, field, value % 8);
    }
}

static inline uint8_t *fuzz_map(void *user, uint32_t address, uint64_t size, bool write) {
    struct fuzz_memory *memory = user;
    uint32_t block = address / BENCH_INPUT;
    if (block >= FUZZ_BLOCKS || address % BENCH_INPUT + size > FUZZ_BLOCK_BYTES || (write && block == 0))
        return NULL;
    return memory->blocks[block] + address % BENCH_INPUT;
}

static inline void fuzz_touch(void *user, int core, uint32_t address, uint32_t size, bool write) {
    (void)core;
    struct fuzz_memory *memory = user;
    if (!fuzz_map(memory, address, size, write)) abort();
    if (write)
        memset(&memory->written[address / BENCH_INPUT][address % BENCH_INPUT / NPU_ATOM_BYTES], true,
               size / NPU_ATOM_BYTES);
}

/* Mostly small numbers in any float type, with the odd huge one or NaN. The shifts are small too. */
static inline void fuzz_prepare(struct fuzz_memory *memory) {
    for (uint32_t i = 0; i < sizeof memory->before / sizeof(uint32_t); i++) {
        uint32_t bits = i * 2654435761U & (i % 64 ? 0xbfffbfff : UINT32_MAX);
        memcpy((uint8_t *)memory->before + i * sizeof bits, &bits, sizeof bits);
    }
    memset(memory->before[BENCH_SHIFTS / BENCH_INPUT], 16, 2);
    for (int i = 0; i < FUZZ_BLOCKS; i++) {
        memory->blocks[i] = malloc(FUZZ_BLOCK_BYTES);
        if (!memory->blocks[i]) abort();
    }
}

static inline enum sim_outcome fuzz_run(struct fuzz_memory *memory, const struct bench_task *task,
                                        const struct sim_loops *path) {
    static struct sim_machine *machine;
    if (!machine) machine = rk3576_sim_create();
    if (!machine) abort();
    if (!memory->blocks[0]) fuzz_prepare(memory);
    for (int i = 0; i < FUZZ_BLOCKS; i++) memcpy(memory->blocks[i], memory->before[i], FUZZ_BLOCK_BYTES);
    memset(memory->written, false, sizeof memory->written);
    struct sim_start start = {0, bench_words(task, (uint64_t *)memory->blocks[0], 0, 0), 1};
    struct sim_result result;
    npu_sim_scramble(machine, 0, 1);
    npu_sim_limit_tasks(machine, FUZZ_MOST_CYCLES);
    npu_sim_use_code_path(machine, path);
    npu_sim_run(machine, &(struct sim_memory){fuzz_map, fuzz_touch, memory},
                &(struct sim_job){0, false, &start, 1}, 1, NULL, &result);
    for (int i = 1; i < FUZZ_BLOCKS; i++) {
        if (memcmp(memory->blocks[i], memory->before[i], FUZZ_BLOCK_BYTES) == 0) continue;
        for (int at = 0; at < FUZZ_BLOCK_BYTES; at += NPU_ATOM_BYTES)
            if (!memory->written[i][at / NPU_ATOM_BYTES] &&
                memcmp(memory->blocks[i] + at, memory->before[i] + at, NPU_ATOM_BYTES) != 0)
                abort();
    }
    return result.outcome;
}

static inline void fuzz_list(const struct bench_task *task) {
    static char text[1 << 17];
    uint64_t words[BENCH_MOST_WORDS];
    struct rk3576_task decoded;
    FILE *stream = fmemopen(text, sizeof text, "w");
    if (!stream) abort();
    rk3576_decode(words, bench_words(task, words, 0, 0), &decoded);
    rk3576_print_summary(stream, &decoded, "");
    rk3576_print_words(stream, words, decoded.word_count, "", NULL, NULL);
    fclose(stream);
}

static inline enum sim_outcome fuzz_rk3576(const uint8_t *data, size_t size) {
    static struct fuzz_memory fast, portable;
    if (size < FUZZ_RECORD_BYTES) return SIM_DONE;
    uint32_t value;
    memcpy(&value, data + 2, sizeof value);
    struct bench_task task = fuzz_legal_task(data[0], value);
    for (size_t at = FUZZ_RECORD_BYTES; at + FUZZ_RECORD_BYTES <= size; at += FUZZ_RECORD_BYTES) {
        memcpy(&value, data + at + 2, sizeof value);
        fuzz_damage(&task, (uint16_t)(data[at] | data[at + 1] << 8), value);
    }
    if (data[1] % 8 == 0) fuzz_list(&task);
    enum sim_outcome outcome = fuzz_run(&fast, &task, npu_sim_code_path(0));
    if (outcome != SIM_DONE) return outcome;
    fuzz_run(&portable, &task, &npu_sim_loops_portable);
    for (int i = 0; i < FUZZ_BLOCKS; i++)
        if (memcmp(fast.blocks[i], portable.blocks[i], FUZZ_BLOCK_BYTES) != 0) abort();
    return outcome;
}

#endif
