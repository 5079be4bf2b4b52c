/* The NPU sees 32-bit addresses, so all that it touches must fit one window. */
#include "passes/compiler.h"

static const char *size_text(const struct compiler *compiler, int64_t bytes) {
    enum { MIB = 1 << 20, GIB = 1 << 30 };
    bool large = bytes >= GIB;
    return pool_printf(compiler->pool, "%.2f %s", (double)bytes / (large ? GIB : MIB), large ? "GiB" : "MiB");
}

/* How many more bytes the packed weights take now than they would in `type`. */
static int64_t saving_in(const struct graph *graph, const struct numerics *numerics, ork_type type) {
    int64_t saving = 0;
    VEC_EACH (node, &graph->nodes) {
        for (int is_kn = 0; is_kn < 2; is_kn++) {
            const struct weights *weights = numerics[node->id].packings[is_kn];
            if (!weights) continue;
            struct weights narrower = *weights;
            narrower.type = type;
            saving += max_i64(0, weights_bytes(weights) - weights_bytes(&narrower));
        }
    }
    return saving;
}

bool check_window(const struct compiler *compiler, const struct numerics *numerics, int64_t bytes) {
    int64_t window = (int64_t)compiler->target->address_space_bytes;
    if (bytes <= window) return true;
    diag_error(compiler->diag, NO_SPAN,
               "this model needs %s of NPU memory, but only %s of the NPU's 4 GiB address window can be had",
               size_text(compiler, bytes), size_text(compiler, window));

    int64_t in_i8 = bytes - saving_in(compiler->graph, numerics, ORK_I8);
    int64_t in_i4 = bytes - saving_in(compiler->graph, numerics, ORK_I4);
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
