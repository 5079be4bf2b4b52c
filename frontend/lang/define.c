/* -D NAME=VALUE. Each is kept as a source of one line, so that a mistake in it gets a caret too. */
#include "frontend/lang/expand.h"
#include "frontend/lang/text.h"

#include <string.h>

static const char FLAG[] = "-D ";

struct define {
    struct source source;
    struct span value;
    struct expr *parsed; /* A define inside a fn is applied at each call. */
    bool is_global;      /* The name is declared outside any fn, so a fn's own const only hides it. */
    struct map firsts;   /* Its first declaration in each fn, or under "" in the top level. */
};

static struct span part_of(const struct source *source, size_t offset, size_t length) {
    return (struct span){
        .source = source, .line = 1, .column = offset + 1, .offset = offset, .length = length};
}

static bool is_settable(const struct syntax *syntax, const char *name) {
    VEC_EACH (settable, &syntax->settable) {
        if (strcmp(settable, name) == 0) return true;
    }
    return false;
}

static void hint_settable(struct expander *ex, const struct syntax *syntax, const char *name) {
    enum { MOST_LISTED = 24 };
    if (suggest(ex, name, syntax->settable.items, syntax->settable.count) || !syntax->settable.count) return;
    const char *list = syntax->settable.items[0];
    for (size_t i = 1; i < syntax->settable.count && i <= MOST_LISTED; i++)
        list = pool_printf(ex->pool, "%s, %s", list, i < MOST_LISTED ? syntax->settable.items[i] : "...");
    diag_hint(ex->diag, "it has %s", list);
}

static bool read_define(struct expander *ex, const struct syntax *syntax, const char *setting) {
    struct define *define = POOL_NEW(ex->pool, struct define);
    const char *line = pool_printf(ex->pool, "%s%s", FLAG, setting);
    const char *equals = strchr(setting, '=');
    define->source = (struct source){"<command line>", line, strlen(line)};
    size_t length = strcspn(setting, "=");
    size_t value_offset = strlen(FLAG) + length + 1;
    struct span span = part_of(&define->source, strlen(FLAG), length);
    if (!equals || length == 0) return FAIL(ex, span, "-D takes NAME=VALUE");
    if (strlen(equals + 1) > MAX_STRING_BYTES)
        return FAIL(ex, span, "this value is longer than the limit of %d bytes", MAX_STRING_BYTES);
    while (length > 1 && setting[length - 1] == ' ') length--;
    const char *name = pool_printf(ex->pool, "%.*s", (int)length, setting);
    if (!is_settable(syntax, name)) {
        diag_error(ex->diag, span, "%s has no const, type or dim named '%s'", ex->source->path, name);
        hint_settable(ex, syntax, name);
        return false;
    }
    VEC_EACH (declared, &syntax->outside_functions) define->is_global |= strcmp(declared->text, name) == 0;
    define->value = part_of(&define->source, value_offset, strlen(equals + 1));
    map_set_name(ex->pool, &ex->defines, name, define);
    return true;
}

bool read_defines(struct expander *ex, const struct syntax *syntax) {
    for (size_t i = 0; i < ex->options->define_count; i++)
        if (!read_define(ex, syntax, ex->options->defines[i])) return false;
    return true;
}

static bool take_text(struct expander *ex, const struct define *define, struct value *value) {
    enum { BYTES_IN_A_STEP = 16 }; /* Checking this many takes about as long as a step of expansion. */
    const char *text = define->source.text + define->value.offset;
    size_t length = define->value.length;
    if (!text_is_utf8(text, length)) return FAIL(ex, define->value, "this value is not UTF-8");
    if (length >= 2 && text[0] == '"' && text[length - 1] == '"')
        text = pool_printf(ex->pool, "%.*s", (int)length - 2, text + 1);
    value->string = text;
    return spend(ex, (int64_t)length / BYTES_IN_A_STEP, define->value);
}

static const char *kind_text(enum value_kind kind) {
    if (kind == VALUE_TYPE) return "a type";
    return kind == VALUE_LIST ? "a list in brackets" : "a number";
}

/* Only to a scope's first declaration, on which `const A = 2 * A` then builds. */
static bool applies_to(struct expander *ex, struct define *define, const struct statement *declaration) {
    if (ex->function && define->is_global) return false;
    const char *scope = ex->function ? ex->function->definition->name->text : "";
    if (!map_get_name(&define->firsts, scope))
        map_set_name(ex->pool, &define->firsts, scope, (void *)declaration);
    return map_get_name(&define->firsts, scope) == declaration;
}

bool apply_define(struct expander *ex, const struct statement *declaration, struct value *value) {
    const char *name = declaration->name->text;
    struct define *define = map_get_name(&ex->defines, name);
    if (!define || !applies_to(ex, define, declaration)) return true;
    enum value_kind kind = value->kind;
    if (kind == VALUE_STRING) return take_text(ex, define, value);
    if (!define->parsed)
        define->parsed = parse_expression(&define->source, define->value.offset, ex->pool, ex->diag);
    if (!define->parsed) return false;
    if (kind == VALUE_TYPE && define->parsed->kind == EXPR_NAME)
        return look_up_type(ex, define->parsed, &value->type);
    if (!evaluate(ex, define->parsed, value)) return false;
    return value->kind == kind || WRONG_KIND(ex, value, name, kind_text(kind));
}
