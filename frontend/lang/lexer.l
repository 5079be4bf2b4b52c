/* The lexer. It tracks brackets, inside which a line goes on, and strings, which may hold expressions. */
%option reentrant bison-bridge bison-locations extra-type="struct source_parser *"
%option 8bit never-interactive nodefault noinput nounput noyywrap warn
%option noyyalloc noyyrealloc noyyfree
%x STRING

%{
#include "frontend/lang/parser.h"
#include "frontend/lang/text.h"
#include "base/spelling.h"

#include <math.h>

#define YY_DECL static int scan(YYSTYPE *yylval_param, YYLTYPE *yylloc_param, yyscan_t yyscanner)
#define YY_USER_ACTION                              \
    yyextra->span = text_span_after(yyextra->span); \
    yyextra->span.length = yyleng;
#define FAIL(...) (diag_error(parser->diag, parser->span, __VA_ARGS__), TOKEN_YYerror)

static int word(struct source_parser *parser, const char *text, struct expr **expr);
static int number(struct source_parser *parser, const char *text, struct expr **expr);
static int piece(struct source_parser *parser, const char *text, struct expr **expr);
static int open_bracket(struct source_parser *parser, int kind);
static bool close_bracket(struct source_parser *parser, int opening);
static int innermost(const struct source_parser *parser);
static int unclosed_string(struct source_parser *parser);
%}

/* Text that was pasted from a web page may have no-break spaces. */
SPACE       [ \t\f\v]|\xc2\xa0
COMMENT     #[^\r\n]*
LINE_ENDS   [\r\n]({SPACE}|{COMMENT}?[\r\n])*
LETTER      [A-Za-z_]
DIGITS      [0-9]+
EXPONENT    [eE][-+]?{DIGITS}
NUMBER      ({DIGITS}|{DIGITS}?"."{DIGITS}){EXPONENT}?|{DIGITS}"."{EXPONENT}

%%
    struct source_parser *parser = yyextra;

{SPACE}+|{COMMENT}                  ;
{LINE_ENDS}/"else"[^A-Za-z_0-9]     ;
{LINE_ENDS}/"{"                     ;
{LINE_ENDS}                         {
    if (innermost(parser) == TOKEN_FIELD_START) return unclosed_string(parser);
    if (innermost(parser) != '(' && innermost(parser) != '[') return TOKEN_NEWLINE;
}

{LETTER}({LETTER}|{DIGITS})*        return word(parser, yytext, &yylval->TOKEN_NAME);
{NUMBER}                            |
{DIGITS}"."                         return number(parser, yytext, &yylval->TOKEN_NUMBER);
{DIGITS}/".."                       return number(parser, yytext, &yylval->TOKEN_NUMBER);
{NUMBER}{LETTER}({LETTER}|{DIGITS})*  return FAIL("'%.40s' is neither a number nor a name", yytext);

".."                                return TOKEN_RANGE;
"=="                                return TOKEN_EQUAL;
"!="                                return TOKEN_UNEQUAL;
"<="                                return TOKEN_AT_MOST;
">="                                return TOKEN_AT_LEAST;
"&&"                                return TOKEN_AND;
"||"                                return TOKEN_OR;
[-+*/%@<>!=:,]                      return yytext[0];
[(\[{]                              return open_bracket(parser, yytext[0]);
")"                                 close_bracket(parser, '('); return ')';
"]"                                 close_bracket(parser, '['); return ']';
"}"                                 {
    if (!close_bracket(parser, '{') && close_bracket(parser, TOKEN_FIELD_START)) BEGIN(STRING);
    return '}';
}
\"                                  BEGIN(STRING); return open_bracket(parser, TOKEN_STRING_START);
[\x80-\xff][\x80-\xbf]{0,3}|.       text_report_stray(parser->diag, parser->span); return TOKEN_YYerror;

<STRING>{
\"                                  BEGIN(INITIAL); close_bracket(parser, TOKEN_STRING_START); return TOKEN_STRING_END;
"{"                                 BEGIN(INITIAL); return open_bracket(parser, TOKEN_FIELD_START);
[^"{\\\r\n]+                        return piece(parser, yytext, &yylval->TOKEN_TEXT);
\\["\\{}]                           return piece(parser, yytext + 1, &yylval->TOKEN_TEXT);
\\n                                 return piece(parser, "\n", &yylval->TOKEN_TEXT);
\\t                                 return piece(parser, "\t", &yylval->TOKEN_TEXT);
\\                                  return FAIL("unknown escape; a backslash is written \\\\, and a path has / in it");
[\r\n]                              return unclosed_string(parser);
<<EOF>>                             parser->span = text_span_after(parser->span); return unclosed_string(parser);
}

<INITIAL><<EOF>>                    {
    /* After a last newline, point at the line before it: there is no other to show. */
    if (parser->recent[0].kind != TOKEN_NEWLINE) parser->span = text_span_after(parser->recent[0].span);
    else parser->span = parser->recent[0].span;
    return TOKEN_YYEOF;
}

%%

/* Those that are not reserved are keywords only at the start of a statement, so `weights` can name a value. */
static const struct keyword {
    const char *text;
    int token;
    bool reserved;
} keywords[] = {
    {"const", TOKEN_CONST, false},   {"type", TOKEN_TYPE, false},       {"dim", TOKEN_DIM, false},
    {"weight", TOKEN_WEIGHT, false}, {"weights", TOKEN_WEIGHTS, false}, {"input", TOKEN_INPUT, false},
    {"state", TOKEN_STATE, false},   {"meta", TOKEN_META, false},       {"output", TOKEN_OUTPUT, false},
    {"fn", TOKEN_FN, true},          {"return", TOKEN_RETURN, true},    {"for", TOKEN_FOR, true},
    {"if", TOKEN_IF, true},          {"else", TOKEN_ELSE, true},       {"include", TOKEN_INCLUDE, false},
    {"vocabulary", TOKEN_VOCABULARY, false},
};

const char *nearest_keyword(const char *word) {
    const char *names[COUNT_OF(keywords)];
    for (size_t i = 0; i < COUNT_OF(keywords); i++) names[i] = keywords[i].text;
    return nearest_name(word, names, COUNT_OF(names));
}

bool token_ends_statement(int kind) {
    return kind == TOKEN_NEWLINE || kind == '{' || kind == TOKEN_GOAL_PROGRAM;
}

/* The first character after a name and any spaces, or 0. */
static char character_after(struct span name) {
    const struct source *source = name.source;
    size_t next = name.offset + name.length;
    while (next < source->size && (source->text[next] == ' ' || source->text[next] == '\t')) next++;
    return next < source->size ? source->text[next] : 0;
}

static int word(struct source_parser *parser, const char *text, struct expr **expr) {
    if (parser->span.length > MAX_NAME_BYTES)
        return FAIL("this name is longer than the limit of %d characters", MAX_NAME_BYTES);
    if (parser->recent[1].kind == TOKEN_FOR && strcmp(text, "in") == 0) return TOKEN_IN;
    char next = character_after(parser->span);
    /* `weights (path)` is a statement, but `include(x)` and `vocabulary(x)` call a fn. */
    bool may_be_called = strcmp(text, "include") == 0 || strcmp(text, "vocabulary") == 0;
    bool is_plain_name = next == '=' || next == ',' || (next == '(' && may_be_called);
    bool starts_statement = token_ends_statement(parser->recent[0].kind) && !is_plain_name;
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if ((keywords[i].reserved || starts_statement) && strcmp(text, keywords[i].text) == 0)
            return keywords[i].token;
    *expr = expr_new(parser->pool, EXPR_NAME, parser->span);
    (*expr)->text = pool_printf(parser->pool, "%s", text);
    return TOKEN_NAME;
}

static int number(struct source_parser *parser, const char *text, struct expr **expr) {
    *expr = expr_new(parser->pool, EXPR_NUMBER, parser->span);
    (*expr)->number = strtod(text, NULL);
    return isfinite((*expr)->number) ? TOKEN_NUMBER : FAIL("this number is too large");
}

static int piece(struct source_parser *parser, const char *text, struct expr **expr) {
    if (!text_is_utf8(text, strlen(text))) return FAIL("this string is not UTF-8; save the file as UTF-8");
    *expr = expr_new(parser->pool, EXPR_TEXT, parser->span);
    (*expr)->text = pool_printf(parser->pool, "%s", text);
    return TOKEN_TEXT;
}

static int innermost(const struct source_parser *parser) {
    return parser->open_count ? parser->open[parser->open_count - 1].kind : 0;
}

static int open_bracket(struct source_parser *parser, int kind) {
    if (parser->open_count == MAX_OPEN_BRACKETS)
        return FAIL("brackets are nested deeper than the limit of %d", MAX_OPEN_BRACKETS);
    parser->open[parser->open_count++] = (struct token){kind, parser->span};
    return kind;
}

/* One that does not match is left for the grammar to report. */
static bool close_bracket(struct source_parser *parser, int opening) {
    if (innermost(parser) != opening) return false;
    parser->open_count--;
    return true;
}

static int unclosed_string(struct source_parser *parser) {
    close_bracket(parser, TOKEN_FIELD_START);
    text_report_unclosed_string(parser->diag, parser->open[parser->open_count - 1].span, parser->span);
    return TOKEN_YYerror;
}

int yylex(YYSTYPE *value, struct span *span, void *scanner) {
    struct source_parser *parser = yyget_extra(scanner);
    int kind = parser->goal ? parser->goal : scan(value, span, scanner);
    parser->goal = 0;
    *span = parser->span;
    memmove(parser->recent + 1, parser->recent, sizeof parser->recent - sizeof *parser->recent);
    parser->recent[0] = (struct token){kind, *span};
    return kind;
}

/* flex and bison would exit, or leak, if memory ran out. So theirs comes from a pool that lasts for one parse.
 * The pointer is the thread's, since bison passes no context to its allocator. */
static _Thread_local struct pool *parse_memory;

void *parser_allocate(size_t size) {
    return pool_array(parse_memory, size, 1);
}

void *yyalloc(yy_size_t size, yyscan_t scanner) {
    (void)scanner;
    return parser_allocate(size);
}

/* Only for a scanner that reads a file, or has several buffers. */
void *yyrealloc(void *old, yy_size_t size, yyscan_t scanner) {
    (void)old, (void)size, (void)scanner;
    pool_out_of_memory();
}

void yyfree(void *bytes, yyscan_t scanner) {
    (void)bytes, (void)scanner;
}

/* A diagnostic's callback may start a parse of its own. */
static void resume_outer_parse(void *outer) {
    parse_memory = outer;
}

static bool parse(struct source_parser *parser) {
    const struct source *source = parser->span.source;
    struct pool memory = {0};
    pool_defer(&memory, resume_outer_parse, parse_memory);
    parse_memory = &memory;
    yyscan_t scanner;
    yylex_init_extra(parser, &scanner);
    yy_scan_bytes(source->text + parser->span.offset, (int)(source->size - parser->span.offset), scanner);
    bool parsed = yyparse(scanner, parser) == 0;
    pool_free(&memory);
    return parsed;
}

bool parse_program(const struct source *source, struct pool *pool, struct diag *diag, struct syntax *syntax) {
    size_t start;
    if (!text_check_source(source, diag, &start)) return false;
    struct source_parser parser = {.pool = pool, .diag = diag, .syntax = syntax, .goal = TOKEN_GOAL_PROGRAM};
    parser.span = (struct span){.source = source, .line = 1, .column = 1, .offset = start};
    return parse(&parser);
}

struct expr *parse_expression(const struct source *source, size_t offset, struct pool *pool, struct diag *diag) {
    struct source_parser parser = {.pool = pool, .diag = diag, .goal = TOKEN_GOAL_EXPRESSION};
    parser.span = text_span_after((struct span){.source = source, .line = 1, .column = 1, .length = offset});
    return parse(&parser) ? parser.expression : NULL;
}
