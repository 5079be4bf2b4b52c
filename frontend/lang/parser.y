/* The grammar. It only builds the tree; expand.h gives it meaning. */
%require "3.6"
%define api.pure full
%define api.token.prefix {TOKEN_}
%define api.location.type {struct span}
%define api.value.type union
%define parse.error custom
%define parse.lac full
%locations
%expect 0
%param {void *scanner}
%parse-param {struct source_parser *parser}

%code requires {
#include "frontend/lang/syntax.h"

struct statements {
    struct statement *first, *last;
};

struct token {
    int kind;
    struct span span;
};

/* What the lexer and the parser share. */
struct source_parser {
    struct pool *pool;
    struct diag *diag;
    struct syntax *syntax;
    struct expr *expression;
    int goal;               /* The token that chooses what is parsed, until it has been given. */
    struct span span;       /* Of the text that was last matched. */
    struct token recent[3]; /* The latest first. */
    struct token open[MAX_OPEN_BRACKETS];
    int open_count;
};
}

%code provides {
int yylex(YYSTYPE *value, struct span *span, void *scanner);
void *parser_allocate(size_t size);
bool token_ends_statement(int kind);
/* The keyword that `word` may be a misspelling of, or NULL. */
const char *nearest_keyword(const char *word);
}

%code {
#include <ctype.h>
#include <string.h>

#define YYMALLOC parser_allocate
#define YYFREE(bytes) ((void)(bytes))

#define YYLLOC_DEFAULT(result, parts, count) \
    ((result) = (count) ? span_join(YYRHSLOC(parts, 1), YYRHSLOC(parts, count)) : YYRHSLOC(parts, 0))

#define NEW(kind, span) expr_new(parser->pool, kind, span)
#define APPEND(parent, child) expr_append(parser->pool, parent, NULL, child)
#define JOIN(left, joiner, span, right) expr_join(parser->pool, left, OPERATOR_##joiner, span, right)
#define STATEMENT(what, where, ...) \
    new_statement(parser, (struct statement){.kind = STATEMENT_##what, .span = where, __VA_ARGS__})

static struct statement *new_statement(struct source_parser *parser, struct statement fields) {
    struct statement *statement = POOL_NEW(parser->pool, struct statement);
    *statement = fields;
    struct syntax *syntax = parser->syntax;
    if (fields.kind == STATEMENT_CONST || fields.kind == STATEMENT_TYPE || fields.kind == STATEMENT_DIM) {
        VEC_PUSH(parser->pool, &syntax->settable, fields.name->text);
        VEC_PUSH(parser->pool, &syntax->outside_functions, fields.name);
    }
    /* A fn's body was parsed before it. */
    size_t *outside = &syntax->outside_functions.count;
    for (; fields.kind == STATEMENT_FN && *outside; --*outside) {
        struct span last = syntax->outside_functions.items[*outside - 1]->span;
        if (last.source != fields.span.source || last.offset < fields.span.offset) break;
    }
    return statement;
}

static struct statements followed_by(struct statements list, struct statement *statement) {
    if (list.last) list.last->next = statement;
    return (struct statements){list.first ? list.first : statement, statement};
}

/* Bison calls this only when its stack is full. */
static void yyerror(struct span *span, void *scanner, struct source_parser *parser, const char *message) {
    (void)scanner, (void)message;
    diag_error(parser->diag, *span, "the source is nested too deeply");
}
}

%token YYEOF 0 "the end of the text"
%token GOAL_PROGRAM GOAL_EXPRESSION
%token NEWLINE "the end of the line"
%token <struct expr *> NAME "a name" NUMBER "a number" TEXT "text"
%token STRING_START "a string" STRING_END "a closing quote" FIELD_START "an opening brace"
%token CONST "'const'" TYPE "'type'" DIM "'dim'" WEIGHTS "'weights'" INPUT "'input'" WEIGHT "'weight'"
%token STATE "'state'" META "'meta'" OUTPUT "'output'" FN "'fn'" RETURN "'return'" FOR "'for'" IN "'in'"
%token IF "'if'" ELSE "'else'" INCLUDE "'include'" VOCABULARY "'vocabulary'"
%token RANGE "'..'" EQUAL "'=='" UNEQUAL "'!='" AT_MOST "'<='" AT_LEAST "'>='" AND "'&&'" OR "'||'"

%type <struct statements> lines
%type <struct statement *> statements statement block conditional otherwise
%type <struct expr *> expr call arguments some_arguments list elements parameters some_parameters
%type <struct expr *> names results string pieces

%left OR
%left AND
%nonassoc EQUAL UNEQUAL '<' AT_MOST '>' AT_LEAST
%left '+' '-'
%left '*' '/' '%' '@'
%precedence UNARY
%precedence '['

%%

goal:
    GOAL_PROGRAM statements         { parser->syntax->first = $2; }
  | GOAL_EXPRESSION expr            { parser->expression = $2; }
  ;

statements:
    lines                           { $$ = $1.first; }
  | lines statement                 { $$ = followed_by($1, $2).first; }
  ;

lines:
    %empty                          { $$ = (struct statements){0}; }
  | lines NEWLINE
  | lines statement NEWLINE         { $$ = followed_by($1, $2); }
  ;

block: '{' statements '}'           { $$ = $2; } ;

statement:
    CONST NAME '=' expr             { $$ = STATEMENT(CONST, @1, .name = $2, .value = $4); }
  | TYPE NAME '=' expr              { $$ = STATEMENT(TYPE, @1, .name = $2, .value = $4); }
  | DIM NAME AT_MOST expr           { $$ = STATEMENT(DIM, @1, .name = $2, .value = $4); }
  | WEIGHTS expr                    { $$ = STATEMENT(WEIGHTS, @1, .value = $2); }
  | VOCABULARY expr                 { $$ = STATEMENT(VOCABULARY, @1, .value = $2); }
  | INPUT NAME ':' NAME list        { $$ = STATEMENT(INPUT, @1, .name = $2, .type = $4, .shape = $5); }
  | INPUT NAME ':' NAME list '=' string
                                    { $$ = STATEMENT(INPUT, @1, .name = $2, .type = $4, .shape = $5, .value = $7); }
  | STATE NAME ':' NAME list        { $$ = STATEMENT(STATE, @1, .name = $2, .type = $4, .shape = $5); }
  | STATE NAME ':' NAME list '=' expr
                                    { $$ = STATEMENT(STATE, @1, .name = $2, .type = $4, .shape = $5, .value = $7); }
  | WEIGHT NAME ':' NAME list '=' expr
                                    { $$ = STATEMENT(WEIGHT, @1, .name = $2, .type = $4, .shape = $5, .value = $7); }
  | META string '=' expr            { $$ = STATEMENT(META, @1, .name = $2, .value = $4); }
  | NAME '=' expr                   { $$ = STATEMENT(BIND, @1, .name = $1, .value = $3); }
  | names '=' expr                  { $$ = STATEMENT(UNPACK, @1, .name = $1, .value = $3); }
  | INCLUDE string                  { $$ = STATEMENT(INCLUDE, @1, .value = $2); }
  | OUTPUT NAME                     { $$ = STATEMENT(OUTPUT, @1, .name = $2, .value = $2); }
  | OUTPUT NAME '=' expr            { $$ = STATEMENT(OUTPUT, @1, .name = $2, .value = $4); }
  | OUTPUT string '=' expr          { $$ = STATEMENT(OUTPUT, @1, .name = $2, .value = $4); }
  | call                            { $$ = STATEMENT(CALL, @1, .value = $1); }
  | FN NAME '(' parameters ')' block
                                    { $$ = STATEMENT(FN, @1, .name = $2, .value = $4, .body = $6); }
  | RETURN expr                     { $$ = STATEMENT(RETURN, @1, .value = $2); }
  | RETURN results                  { $$ = STATEMENT(RETURN, @1, .value = $2); $2->span = @2; }
  | FOR NAME IN expr RANGE expr block
                                    { $$ = STATEMENT(FOR, @1, .name = $2, .value = $4, .end = $6, .body = $7); }
  | conditional
  ;

conditional:
    IF expr block otherwise         { $$ = STATEMENT(IF, @1, .value = $2, .body = $3, .otherwise = $4); }
  ;

otherwise:
    %empty                          { $$ = NULL; }
  | ELSE block                      { $$ = $2; }
  | ELSE conditional                { $$ = $2; }
  ;

parameters:
    %empty                          { $$ = NEW(EXPR_LIST, @$); }
  | some_parameters last_comma
  ;

some_parameters:
    NAME                            { $$ = APPEND(NEW(EXPR_LIST, @1), $1); }
  | NAME '=' expr                   { $$ = expr_append(parser->pool, NEW(EXPR_LIST, @1), $1, $3); }
  | some_parameters ',' NAME        { $$ = APPEND($1, $3); }
  | some_parameters ',' NAME '=' expr
                                    { $$ = expr_append(parser->pool, $1, $3, $5); }
  ;

names:
    NAME ',' NAME                   { $$ = APPEND(APPEND(NEW(EXPR_LIST, @$), $1), $3); }
  | names ',' NAME                  { $$ = APPEND($1, $3); }
  ;

results:
    expr ',' expr                   { $$ = APPEND(APPEND(NEW(EXPR_RESULTS, @$), $1), $3); }
  | results ',' expr                { $$ = APPEND($1, $3); }
  ;

expr:
    NUMBER
  | NAME
  | string
  | list
  | call
  | '(' expr ')'                    { $$ = $2; if ($$->kind == EXPR_CHAIN) $$->span = @$; }
  | expr '[' expr ']'               { $$ = APPEND(APPEND(NEW(EXPR_INDEX, @$), $1), $3); }
  | '+' expr %prec UNARY            { $$ = $2; }
  | '-' expr %prec UNARY            { $$ = APPEND(NEW(EXPR_NEGATE, @$), $2); }
  | '!' expr %prec UNARY            { $$ = APPEND(NEW(EXPR_NOT, @$), $2); }
  | expr '+' expr                   { $$ = JOIN($1, ADD, @2, $3); }
  | expr '-' expr                   { $$ = JOIN($1, SUBTRACT, @2, $3); }
  | expr '*' expr                   { $$ = JOIN($1, MULTIPLY, @2, $3); }
  | expr '/' expr                   { $$ = JOIN($1, DIVIDE, @2, $3); }
  | expr '%' expr                   { $$ = JOIN($1, REMAINDER, @2, $3); }
  | expr '@' expr                   { $$ = JOIN($1, PRODUCT, @2, $3); }
  | expr EQUAL expr                 { $$ = JOIN($1, EQUAL, @2, $3); }
  | expr UNEQUAL expr               { $$ = JOIN($1, UNEQUAL, @2, $3); }
  | expr '<' expr                   { $$ = JOIN($1, LESS, @2, $3); }
  | expr AT_MOST expr               { $$ = JOIN($1, AT_MOST, @2, $3); }
  | expr '>' expr                   { $$ = JOIN($1, GREATER, @2, $3); }
  | expr AT_LEAST expr              { $$ = JOIN($1, AT_LEAST, @2, $3); }
  | expr AND expr                   { $$ = JOIN($1, AND, @2, $3); }
  | expr OR expr                    { $$ = JOIN($1, OR, @2, $3); }
  ;

call: NAME '(' arguments ')'        { $$ = $3; $$->text = $1->text; $$->span = @$; } ;

arguments:
    %empty                          { $$ = NEW(EXPR_CALL, @$); }
  | some_arguments last_comma
  ;

some_arguments:
    expr                            { $$ = APPEND(NEW(EXPR_CALL, @$), $1); }
  | NAME '=' expr                   { $$ = expr_append(parser->pool, NEW(EXPR_CALL, @$), $1, $3); }
  | some_arguments ',' expr         { $$ = APPEND($1, $3); }
  | some_arguments ',' NAME '=' expr
                                    { $$ = expr_append(parser->pool, $1, $3, $5); }
  ;

list:
    '[' ']'                         { $$ = NEW(EXPR_LIST, @$); }
  | '[' elements last_comma ']'     { $$ = $2; $$->span = @$; }
  ;

elements:
    expr                            { $$ = APPEND(NEW(EXPR_LIST, @$), $1); }
  | elements ',' expr               { $$ = APPEND($1, $3); }
  ;

last_comma: %empty | ',' ;

string: STRING_START pieces STRING_END  { $$ = $2; $$->span = @$; } ;

pieces:
    %empty                          { $$ = NEW(EXPR_STRING, @$); }
  | pieces TEXT                     { $$ = APPEND($1, $2); }
  | pieces FIELD_START expr '}'     { $$ = APPEND($1, $3); }
  ;

%%

/* What may come next, with the many tokens that start a statement or a value, or join two, told as one. */
static const char *expectation(const yypcontext_t *context, struct pool *pool) {
    yysymbol_kind_t expected[YYNTOKENS];
    bool allowed[YYNTOKENS] = {0};
    int count = yypcontext_expected_tokens(context, expected, YYNTOKENS);
    for (int i = 0; i < count; i++) allowed[expected[i]] = true;
    if (allowed[YYSYMBOL_FOR]) return "a statement";
    if (allowed[YYSYMBOL_NUMBER]) return "a value";

    const char *names[YYNTOKENS + 1];
    int named = 0;
    if (allowed[YYSYMBOL_OR]) names[named++] = "an operator";
    for (int i = 0; i < count; i++) {
        const char *name = yysymbol_name(expected[i]);
        bool continues_value = allowed[YYSYMBOL_OR] && name[0] == '\'' && !strchr(")]{},.", name[1]);
        bool also_ends_line = allowed[YYSYMBOL_NEWLINE] && (expected[i] == YYSYMBOL_YYEOF || name[1] == '}');
        if (!continues_value && !also_ends_line) names[named++] = name;
    }
    const char *text = "";
    for (int i = 0; i < named; i++) {
        const char *separator = i + 1 < named ? ", " : " or ";
        text = pool_printf(pool, "%s%s%s", text, i == 0 ? "" : separator, names[i]);
    }
    return text;
}

static const char *token_text(struct source_parser *parser, struct token token) {
    return pool_printf(parser->pool, "%.*s", (int)token.span.length, token.span.source->text + token.span.offset);
}

static bool is_comparison(int kind) {
    return kind == '<' || kind == '>' || kind == TOKEN_AT_MOST || kind == TOKEN_AT_LEAST || kind == TOKEN_EQUAL ||
           kind == TOKEN_UNEQUAL;
}

/* Whether a bracket stands right after a name or a call, as an index does. */
static bool follows_value(struct span bracket) {
    unsigned char before = bracket.offset ? bracket.source->text[bracket.offset - 1] : 0;
    return isalnum(before) || before == '_' || before == ')';
}

static void hint_at_syntax(struct source_parser *parser) {
    struct token found = parser->recent[0];
    struct token before = parser->recent[1];
    /* A closing bracket has by now left the stack, if it matched. */
    struct token open = parser->open_count ? parser->open[parser->open_count - 1] : (struct token){0};
    bool runs_on = (open.kind == '(' || open.kind == '[') && open.span.line < found.span.line;
    if (runs_on || (found.kind == TOKEN_YYEOF && open.kind))
        diag_hint(parser->diag, "the '%s' at line %u, column %u is still open", token_text(parser, open),
                  open.span.line, open.span.column);
    else if (found.kind == '/' && (before.kind == '/' || token_ends_statement(before.kind)))
        diag_hint(parser->diag, "a comment starts with '#'; for whole division write floor(a / b)");
    else if (open.kind == '[' && (found.kind == ':' || found.kind == ',') && follows_value(open.span))
        diag_hint(parser->diag, "%s", SLICE_HINT);
    else if (is_comparison(found.kind) && is_comparison(parser->recent[2].kind))
        diag_hint(parser->diag, "comparisons do not chain; join them with &&");
    else if (found.kind == TOKEN_NEWLINE && isascii(before.kind) && strchr("+-*/@=", before.kind))
        diag_hint(parser->diag, "to continue on the next line, put the expression in brackets");
    else if (open.kind == TOKEN_FIELD_START || before.kind == TOKEN_FIELD_START)
        diag_hint(parser->diag, "in a string, {x} stands for the value of x; a plain brace is \\{");
}

static int yyreport_syntax_error(const yypcontext_t *context, void *scanner, struct source_parser *parser) {
    (void)scanner;
    struct token found = parser->recent[0];
    struct token before = parser->recent[1];
    if (before.kind == TOKEN_NAME && token_ends_statement(parser->recent[2].kind) &&
        (found.kind == TOKEN_NAME || found.kind == TOKEN_STRING_START)) {
        const char *word = token_text(parser, before);
        const char *nearest = nearest_keyword(word);
        diag_error(parser->diag, before.span, "unknown statement '%s'", word);
        if (nearest) diag_hint(parser->diag, "did you mean '%s'?", nearest);
        return 0;
    }
    bool has_text = found.kind == TOKEN_NAME || found.kind == TOKEN_NUMBER;
    diag_error(parser->diag, found.span, "expected %s, but found %s", expectation(context, parser->pool),
               has_text ? pool_printf(parser->pool, "'%s'", token_text(parser, found))
                        : yysymbol_name(yypcontext_token(context)));
    hint_at_syntax(parser);
    return 0;
}
