/* The syntax tree, and the parser that makes it. */
#ifndef ORK_FRONTEND_LANG_SYNTAX_H
#define ORK_FRONTEND_LANG_SYNTAX_H

#include "base/diag.h"

enum { MAX_SOURCE_BYTES = 8 << 20, MAX_NAME_BYTES = 255, MAX_OPEN_BRACKETS = 256 };

#define SLICE_HINT "to take part of a tensor, write slice(x, axis = 0, start = 0, end = 1)"

enum operator_kind {
    OPERATOR_ADD,
    OPERATOR_SUBTRACT,
    OPERATOR_MULTIPLY,
    OPERATOR_DIVIDE,
    OPERATOR_REMAINDER,
    OPERATOR_PRODUCT,
    OPERATOR_EQUAL,
    OPERATOR_UNEQUAL,
    OPERATOR_LESS,
    OPERATOR_AT_MOST,
    OPERATOR_GREATER,
    OPERATOR_AT_LEAST,
    OPERATOR_AND,
    OPERATOR_OR,
};

enum expr_kind {
    EXPR_NUMBER,
    EXPR_TEXT,   /* A literal piece of a string. */
    EXPR_STRING, /* Its items, as text, one after another. */
    EXPR_NAME,
    EXPR_LIST,
    EXPR_RESULTS, /* What follows a `return` of several values. */
    EXPR_INDEX,   /* Its items are the list and the index. */
    EXPR_CALL,
    EXPR_NEGATE,
    EXPR_NOT,
    /* Binary operators, applied from left to right. A long sum is so one level deep. */
    EXPR_CHAIN,
};

/* An element, an argument, a parameter or an operand. */
struct item {
    struct expr *expr;
    struct expr *keyword;      /* The name of a named argument, or of a parameter with a default; or NULL. */
    enum operator_kind joiner; /* In a chain, the operator before it. */
    struct span joiner_span;
    struct item *next;
};

struct expr {
    enum expr_kind kind;
    struct span span;
    double number;
    const char *text; /* Also a name, or the name that is called. */
    struct item *first, *last;
    size_t count;
};

enum statement_kind {
    STATEMENT_CONST,
    STATEMENT_TYPE,
    STATEMENT_DIM,
    STATEMENT_WEIGHTS,
    STATEMENT_VOCABULARY,
    STATEMENT_INPUT,
    STATEMENT_WEIGHT,
    STATEMENT_STATE,
    STATEMENT_META,
    STATEMENT_INCLUDE,
    STATEMENT_BIND,
    STATEMENT_UNPACK, /* Its `name` is a list of names. */
    STATEMENT_OUTPUT,
    STATEMENT_CALL,
    STATEMENT_FN,
    STATEMENT_RETURN,
    STATEMENT_FOR,
    STATEMENT_IF,
};

struct statement {
    enum statement_kind kind;
    struct span span;
    struct expr *name;         /* An EXPR_NAME; of an output or a meta key, also an EXPR_STRING. */
    struct expr *type, *shape; /* INPUT, WEIGHT, STATE */
    struct expr *value;        /* Also a condition, a loop's start, or the list of parameters. */
    struct expr *end;          /* FOR */
    struct statement *body, *otherwise, *next;
};

struct syntax {
    struct statement *first;
    VEC(const char *) settable;                 /* Each const, type and dim: what -D may name. */
    VEC(const struct expr *) outside_functions; /* Those of them that no fn holds. */
};

bool parse_program(const struct source *source, struct pool *pool, struct diag *diag, struct syntax *syntax);
/* The text from `offset` on, as one expression. NULL after an error. */
struct expr *parse_expression(const struct source *source, size_t offset, struct pool *pool,
                              struct diag *diag);

struct expr *expr_new(struct pool *pool, enum expr_kind kind, struct span span);
/* These two give the expression that was added to. */
struct expr *expr_append(struct pool *pool, struct expr *parent, struct expr *keyword, struct expr *child);
struct expr *expr_join(struct pool *pool, struct expr *left, enum operator_kind joiner,
                       struct span joiner_span, struct expr *right);

/* From the start of one to the end of the other. */
struct span span_join(struct span first, struct span last);

#endif
