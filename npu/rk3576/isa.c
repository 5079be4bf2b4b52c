/* Fills in the runtime's interface for the RK3576. */
#include "npu/rk3576/isa.h"

#include "npu/rk3576/form.h"
#include "npu/rk3576/sentinel.h"

static void move_to_window(uint64_t *words, uint32_t count, uint32_t window) {
    struct rk3576_form form;
    struct rk3576_regs regs;
    uint32_t wrong_word;
    rk3576_recognise((struct npu_words){words, count}, NPU_ENABLE_CONVOLUTION, &form, &wrong_word);
    form.cbuf_window = (int)window;
    rk3576_encode(&form, &regs);
    rk3576_write_words(&form, &regs, words);
}

static void write_ending(uint32_t kind, uint64_t *ending) {
    rk3576_write_ending(kind, ending, 0, 0);
}

static struct npu_output task_output(struct npu_words task) {
    if (task.count < NPU_TRAILER_WORDS) return (struct npu_output){0};
    /* Either ending has the enable mask in its last word. */
    uint32_t enable = npu_word_value(task.items[task.count - 1]);
    task.count -= NPU_TRAILER_WORDS;
    struct rk3576_form form;
    uint32_t wrong_word;
    rk3576_recognise(task, enable, &form, &wrong_word);
    if (form.kind == RK3576_LOAD) return (struct npu_output){0};

    ork_type type = form.kind == RK3576_INT32 ? ORK_I32 : ORK_I8;
    return (struct npu_output){.region = rk3576_stream_region(&form, RK3576_STREAM_OUTPUT),
                               .type = rk3576_reads_floats(form.kind) ? ORK_F32 : type,
                               .within_one = form.lookup.on};
}

const struct npu_isa rk3576_isa = {
    .name = "rk3576",
    .family = "rk3576",
    .cores = RK3576_CBUF_WINDOWS,
    .max_task_words = RK3576_MOST_WORDS,
    .rocket = {.number = 2, .clock_mhz = 594, .has_polling_series = true},
    .bound_task = rk3576_bound_task,
    .move_to_window = move_to_window,
    .write_ending = write_ending,
    .task_output = task_output,
    .sentinel = {.word_count = RK3576_SENTINEL_WORDS,
                 .operand_bytes = RK3576_SENTINEL_OPERAND_BYTES,
                 .result_bytes = RK3576_SENTINEL_RESULT_BYTES,
                 .write_operands = rk3576_sentinel_write_operands,
                 .write_task = rk3576_sentinel_write_task,
                 .has_run = rk3576_sentinel_has_run},
};
