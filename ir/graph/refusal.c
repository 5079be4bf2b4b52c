/* The words for each refusal. */
#include "ir/graph/refusal.h"

#define REFUSAL_TEXT(id, text) [REFUSED_##id] = (text),

const char *refusal_text(struct pool *pool, struct refusal refusal) {
    static const char *const texts[REFUSAL_END] = {REFUSALS(REFUSAL_TEXT)};
    if (!refusal.operand) return texts[refusal.reason];
    return pool_printf(pool, "%s (operand '%s')", texts[refusal.reason], refusal.operand);
}
