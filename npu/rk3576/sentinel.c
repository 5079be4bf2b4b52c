/* An int8 product of ones, [1, 256] x [256, 32], in a shape that others report from a board under rocket. */
#include "npu/rk3576/sentinel.h"

#include "npu/rk3576/form.h"

#include <string.h>

enum {
    CHANNELS = 256,
    FILTERS = RK3576_SENTINEL_RESULT_BYTES,
    RECORDS = FILTERS / RK3576_CHANNELS_IN_RECORD,
    /* The converter takes a quarter of each sum. */
    SCALE = 1 << 14,
    SHIFT = 16,
    RESULT = CHANNELS * SCALE >> SHIFT,
};

struct rk3576_sentinel_operands {
    int8_t ones[FILTERS * CHANNELS]; /* The weights. Their start is the feature too. */
    struct {
        int32_t addends[RK3576_CHANNELS_IN_RECORD];
        int16_t weight_offsets[RK3576_CHANNELS_IN_RECORD], multipliers[RK3576_CHANNELS_IN_RECORD];
    } records[RECORDS];
    uint8_t shifts[RK3576_SHIFT_BYTES];
};

_Static_assert(sizeof(struct rk3576_sentinel_operands) == RK3576_SENTINEL_OPERAND_BYTES, "as declared");

void rk3576_sentinel_write_operands(uint8_t *operands) {
    struct rk3576_sentinel_operands *parts = memset(operands, 0, sizeof *parts);
    memset(parts->ones, 1, sizeof parts->ones);
    for (int i = 0; i < FILTERS; i++)
        parts->records[i / RK3576_CHANNELS_IN_RECORD].multipliers[i % RK3576_CHANNELS_IN_RECORD] = 1;
}

void rk3576_sentinel_write_task(uint64_t *words, uint32_t operands, uint32_t result, struct npu_words before,
                                uint32_t window) {
    (void)before; /* A whole form inherits nothing. */
    struct rk3576_form form = {
        .kind = RK3576_CONV,
        .cbuf_window = (int)window,
        .input = {1, 1, CHANNELS},
        .output = {1, 1, FILTERS},
        .y = {.size = 1, .stride = 1},
        .x = {.size = 1, .stride = 1},
        .input_surface = 1,
        .output_surface = 1,
        .converter = {.scale = SCALE, .shift = SHIFT},
        .addresses = {[RK3576_STREAM_INPUT] = operands,
                      [RK3576_STREAM_WEIGHTS] = operands,
                      [RK3576_STREAM_RECORDS] = operands + offsetof(struct rk3576_sentinel_operands, records),
                      [RK3576_STREAM_SHIFTS] = operands + offsetof(struct rk3576_sentinel_operands, shifts),
                      [RK3576_STREAM_OUTPUT] = result}};
    struct rk3576_regs regs;
    rk3576_encode(&form, &regs);
    rk3576_write_ending(form.kind, words + rk3576_write_words(&form, &regs, words), 0, 0);
}

bool rk3576_sentinel_has_run(const uint8_t *result) {
    for (int i = 0; i < FILTERS; i++)
        if (result[i] != RESULT) return false;
    return true;
}
