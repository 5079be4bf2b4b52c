#include "frontend/lang/syntax.h"

struct span span_join(struct span first, struct span last) {
    first.length = last.offset + last.length - first.offset;
    return first;
}

struct expr *expr_new(struct pool *pool, enum expr_kind kind, struct span span) {
    struct expr *expr = POOL_NEW(pool, struct expr);
    expr->kind = kind;
    expr->span = span;
    return expr;
}

struct expr *expr_append(struct pool *pool, struct expr *parent, struct expr *keyword, struct expr *child) {
    struct item *item = POOL_NEW(pool, struct item);
    item->expr = child;
    item->keyword = keyword;
    if (parent->last)
        parent->last->next = item;
    else
        parent->first = item;
    parent->last = item;
    parent->count++;
    return parent;
}

struct expr *expr_join(struct pool *pool, struct expr *left, enum operator_kind joiner,
                       struct span joiner_span, struct expr *right) {
    struct expr *chain = left;
    if (left->kind != EXPR_CHAIN)
        chain = expr_append(pool, expr_new(pool, EXPR_CHAIN, left->span), NULL, left);
    expr_append(pool, chain, NULL, right);
    chain->last->joiner = joiner;
    chain->last->joiner_span = joiner_span;
    chain->span = span_join(chain->span, right->span);
    return chain;
}
