/* The RK3576's forms. Many of its fields are undecoded, so a task is never put together field by field: it is
 * one of a few whole register lists that boards have run, with only its sizes, addresses and scales filled
 * in. docs/rk3576.md describes each. The simulator does not use this file, so the two cannot share a mistake.
 */
#ifndef ORK_NPU_RK3576_FORM_H
#define ORK_NPU_RK3576_FORM_H

#include "npu/isa.h"
#include "npu/rk3576/kinds.h"
#include "npu/rk3576/registers.h"

enum {
    /* No count of words here includes the ending. A load has the most: the DPU's, and then the table's. */
    RK3576_DPU_ALONE_WORDS = 89,
    RK3576_MOST_WORDS = RK3576_DPU_ALONE_WORDS + 2 * (1 + RK3576_TABLE_ENTRIES),
};

/* round((x + offset) * scale >> shift) for a copy's input; round(x * scale >> shift) + offset for a result.
 */
struct rk3576_converter {
    int64_t offset, scale, shift;
};

/* Entry i of LE lies at (i - 512) << step_shift, and entry i of LO at i << step_shift. */
struct rk3576_lookup {
    bool on;
    int64_t step_shift;
    int64_t below, above; /* The int16 results outside the table. */
};

/* A form with its blanks filled in. A kind ignores the members that it has no use for, or that it implies. */
struct rk3576_form {
    enum rk3576_kind kind;
    bool bf16;       /* Of float. */
    int cbuf_window; /* 0 or 1. Jobs that run at once need different ones. */
    struct rk3576_cube input, output;
    struct rk3576_axis y, x;
    int64_t pad_value;
    int64_t input_surface, output_surface; /* In atoms, from one surface to the next. */
    int64_t input_line;                    /* The same for a pool's lines. */
    struct rk3576_converter input_converter, converter;
    struct rk3576_lookup lookup; /* On conv or depthwise. */
    const int16_t *table;        /* Of a load: LE's entries, then LO's. */
    uint32_t addresses[RK3576_STREAM_COUNT];
};

/* Only these are known to work in a chain. */
static inline bool rk3576_may_chain(const struct rk3576_form *form) {
    if (rk3576_pools(form->kind)) return true;
    return rk3576_convolves(form->kind) && !rk3576_writes_sums(form->kind) && !form->lookup.on;
}

static inline uint32_t rk3576_enable_mask(enum rk3576_kind kind) {
    if (rk3576_convolves(kind)) return NPU_ENABLE_CONVOLUTION;
    return rk3576_pools(kind) ? NPU_ENABLE_POOLING : NPU_ENABLE_DPU_ALONE;
}

/* form.c: what follows from a form. All but the first take a completed one. */

/* Sets the members that the kind implies. A float product's rows are `input.height`, and w4's `input.width`.
 */
void rk3576_complete(struct rk3576_form *form);
/* The CBUF entries that one line of the input takes. */
int64_t rk3576_line_entries(const struct rk3576_form *form);
/* The packed weights of one filter, and of all. Depthwise has a single filter, which is stored twice. */
int64_t rk3576_filter_bytes(const struct rk3576_form *form);
int64_t rk3576_weight_bytes(const struct rk3576_form *form);
/* The register with that address, or RK3576_REGISTER_COUNT if the kind has no such stream. */
enum rk3576_register rk3576_address_register(enum rk3576_kind kind, enum rk3576_stream stream);
/* The atoms that a stream of the form touches, if its channels fill whole groups. */
struct npu_region rk3576_stream_region(const struct rk3576_form *form, enum rk3576_stream stream);

/* encode.c: from a completed form to registers. */

/* Returns the first field that cannot hold its value, or RK3576_FIELD_COUNT. */
enum rk3576_field rk3576_encode(const struct rk3576_form *form, struct rk3576_regs *regs);

/* lists.c: from registers to words. */

/* Writes the kind's list and returns its length. Without `form->table`, a load's entries are zeros. */
uint32_t rk3576_write_words(const struct rk3576_form *form, const struct rk3576_regs *regs, uint64_t *words);
/* Float and w4 are known to work only with an ending that starts each block by itself, and cannot link. */
void rk3576_write_ending(enum rk3576_kind kind, uint64_t ending[NPU_TRAILER_WORDS], uint32_t next_address,
                         uint32_t next_words);

/* recognise.c: back again. */

/* The completed form that these registers come nearest to. It has no `table`. Any values are safe. */
void rk3576_nearest_form(const struct rk3576_regs *regs, uint32_t enable, struct rk3576_form *form);
/* Whether the words are exactly those of a form, which `form` then is. If they are not, `wrong_word` is the
 * index of the first that differs from the nearest form's, or their count if some are missing. */
bool rk3576_recognise(struct npu_words task, uint32_t enable, struct rk3576_form *form, uint32_t *wrong_word);

#endif
