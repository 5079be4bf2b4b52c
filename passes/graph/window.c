/* The NPU sees 32-bit addresses, so all that it touches must fit one window. */
#include "passes/compiler.h"

static const char *size_text(struct compiler *compiler, int64_t bytes) {
    bool large = bytes >= 1 << 30;
    return pool_printf(compiler->pool, "%.2f %s", (double)bytes / (large ? 1 << 30 : 1 << 20),
                       large ? "GiB" : "MiB");
}

/* How many more bytes the packed weights take now than they would in `precision`. */
static int64_t saving_in(const struct graph *graph, enum rk3588_precision precision) {
    int64_t saving = 0;
    VEC_EACH (node, &graph->nodes) {
        for (int is_kn = 0; is_kn < 2; is_kn++) {
            const struct weights *weights = facts_of(node)->packings[is_kn];
            if (!weights) continue;
            struct weights narrower = *weights;
            narrower.precision = precision;
            saving += max_i64(0, weights_bytes(weights) - weights_bytes(&narrower));
        }
    }
    return saving;
}

bool check_window(struct compiler *compiler, int64_t bytes) {
    int64_t window = (int64_t)compiler->target->address_space_bytes;
    if (bytes <= window) return true;
    diag_error(compiler->diag, NO_SPAN,
               "this model needs %s of NPU memory, but only %s of the NPU's 4 GiB address window "
               "can be had",
               size_text(compiler, bytes), size_text(compiler, window));
    int64_t in_i8 = bytes - saving_in(&compiler->graph, RK3588_INT8),
            in_i4 = bytes - saving_in(&compiler->graph, RK3588_INT4);
    if (in_i8 <= window)
        diag_hint(compiler->diag,
                  "it would fit with i8 weights (%s) or i4 weights (%s), for example by -D W=i8",
                  size_text(compiler, in_i8), size_text(compiler, in_i4));
    else if (in_i4 <= window)
        diag_hint(compiler->diag, "it would fit with i4 weights (%s), for example by -D W=i4",
                  size_text(compiler, in_i4));
    else
        diag_hint(compiler->diag,
                  "no weight type would fit: i4 needs %s. Models over 4 GiB are not supported yet",
                  size_text(compiler, in_i4));
    return false;
}
