/* Runs a family's map. A map has the language's syntax, with only bindings, calls and `if`. */
#include "frontend/models/map.h"

#include "frontend/lang/syntax.h"
#include "frontend/models/family.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static struct model_value map_sqrt(struct import *import, const struct model_value *arguments) {
    (void)import;
    return number_setting(sqrt(arguments[0].number));
}

static struct model_value map_fail(struct import *import, const struct model_value *arguments) {
    import_fail(import, "%s", arguments[0].text);
    return number_setting(0);
}

static struct model_value map_warn(struct import *import, const struct model_value *arguments) {
    import_warn(import, "%s", arguments[0].text);
    return number_setting(0);
}

static struct model_value map_has_groups(struct import *import, const struct model_value *arguments) {
    const char *type = import_define(import, arguments[0].text);
    return number_setting(type && (strstr(type, "i4g") || strstr(type, "i8g")));
}

/* A letter for each argument: Number, Text, List or Any, in lower case if it may be left out. */
static const struct {
    const char *name, *kinds;
    map_function *run;
} functions[] = {
    {"size", "Tnn", map_size},
    {"number", "Tn", map_number},
    {"optional", "T", map_optional},
    {"flag", "Tn", map_flag},
    {"text", "TT", map_text},
    {"activation", "TT", map_activation},
    {"layers_with", "TAAT", map_layers_with},
    {"default", "TA", map_default},
    {"section", "T", map_section},
    {"ignore", "T", map_ignore},
    {"refuse", "TTa", map_refuse},
    {"check_other_keys", "", map_check_other_keys},
    {"rope", "Nn", map_rope},
    {"local_rope", "N", map_local_rope},
    {"has", "T", map_has},
    {"prefix", "TT", map_prefix},
    {"rows", "TT", map_rows},
    {"same", "TT", map_same},
    {"tensor", "TLn", map_tensor},
    {"layer_tensor", "TLn", map_layer_tensor},
    {"ignore_tensors", "T", map_ignore_tensors},
    {"large_key_biases", "TT", map_large_key_biases},
    {"pooling", "TN", map_pooling},
    {"normalises", "", map_normalises},
    {"has_groups", "T", map_has_groups},
    {"sqrt", "N", map_sqrt},
    {"fail", "T", map_fail},
    {"warn", "T", map_warn},
};

static struct model_value evaluate_setting(struct import *import, const struct expr *expr);

/* A mistake in the map itself, for whoever adds a family. */
static struct model_value map_fault(struct import *import, struct span span, const char *problem) {
    if (!import->has_failed) diag_error(import->diag, span, "%s", problem);
    import->has_failed = true;
    return number_setting(0);
}

int layer_count(const struct import *import) {
    return (int)fmin(import_get(import, "LAYERS").number, MAX_LAYERS);
}

void add_layer(struct pool *pool, struct model_value *layers, int layer) {
    layers->text = pool_printf(pool, "%s%s%d", layers->text, *layers->text ? "," : "", layer);
}

/* layers(condition): those layers i of which it holds. */
static struct model_value select_layers(struct import *import, const struct expr *condition) {
    struct model_value layers = text_setting("");
    for (int i = 0; i < layer_count(import); i++) {
        import_set(import, "i", number_setting(i));
        if (evaluate_setting(import, condition).number != 0) add_layer(import->pool, &layers, i);
    }
    return layers;
}

static bool is_of_kind(const struct model_value *argument, char letter) {
    static const char letters[] = {[SETTING_NUMBER] = 'N', [SETTING_TEXT] = 'T', [SETTING_LIST] = 'L'};
    if (!argument->kind) return islower((unsigned char)letter);
    int kind = toupper((unsigned char)letter);
    return kind == 'A' || kind == letters[argument->kind];
}

static struct model_value call_function(struct import *import, const struct expr *call) {
    if (strcmp(call->text, "layers") == 0 && call->count == 1)
        return select_layers(import, call->first->expr);
    size_t found = 0;
    while (found < COUNT_OF(functions) && strcmp(functions[found].name, call->text) != 0) found++;
    if (found == COUNT_OF(functions)) return map_fault(import, call->span, "a map has no such function");
    const char *kinds = functions[found].kinds;
    struct model_value arguments[MAX_MAP_ARGUMENTS] = {0};
    const struct item *item = call->first;
    for (size_t i = 0; kinds[i]; i++) {
        if (item) {
            arguments[i] = evaluate_setting(import, item->expr);
            item = item->next;
        }
        if (!is_of_kind(&arguments[i], kinds[i]))
            return map_fault(import, call->span, "an argument is missing, or is of the wrong kind");
    }
    if (item) return map_fault(import, call->span, "there are too many arguments");
    return import->has_failed ? number_setting(0) : functions[found].run(import, arguments);
}

static const char *join_origins(struct pool *pool, const char *first, const char *second) {
    if (!first || !second) return first ? first : second;
    return strstr(first, second) ? first : pool_printf(pool, "%s, %s", first, second);
}

static double apply_to_numbers(enum operator_kind joiner, double a, double b) {
    switch (joiner) {
    case OPERATOR_ADD: return a + b;
    case OPERATOR_SUBTRACT: return a - b;
    case OPERATOR_MULTIPLY: return a * b;
    case OPERATOR_DIVIDE: return a / b;
    case OPERATOR_REMAINDER: return fmod(a, b);
    case OPERATOR_EQUAL: return a == b;
    case OPERATOR_UNEQUAL: return a != b;
    case OPERATOR_LESS: return a < b;
    case OPERATOR_AT_MOST: return a <= b;
    case OPERATOR_GREATER: return a > b;
    case OPERATOR_AT_LEAST: return a >= b;
    case OPERATOR_AND: return a != 0 && b != 0;
    case OPERATOR_OR: return a != 0 || b != 0;
    default: return NAN;
    }
}

/* Both sides of && and || are evaluated, so that the keys on both count as read. */
static struct model_value evaluate_chain(struct import *import, const struct expr *chain) {
    struct model_value left = evaluate_setting(import, chain->first->expr);
    for (const struct item *item = chain->first->next; item; item = item->next) {
        struct model_value right = evaluate_setting(import, item->expr);
        const char *origin = join_origins(import->pool, left.origin, right.origin);
        if (left.kind != right.kind || left.kind == SETTING_LIST)
            return map_fault(import, item->joiner_span, "this takes two numbers, or two strings");
        left = number_setting(left.kind == SETTING_TEXT
                                  ? apply_to_numbers(item->joiner, strcmp(left.text, right.text) != 0, 0)
                                  : apply_to_numbers(item->joiner, left.number, right.number));
        left.origin = origin;
    }
    return left;
}

static struct model_value evaluate_pieces(struct import *import, const struct expr *string) {
    const char *text = "";
    for (const struct item *item = string->first; item; item = item->next) {
        struct model_value piece = evaluate_setting(import, item->expr);
        text = piece.kind == SETTING_NUMBER ? pool_printf(import->pool, "%s%.15g", text, piece.number)
                                            : pool_printf(import->pool, "%s%s", text, piece.text);
    }
    return text_setting(text);
}

static struct model_value evaluate_numbers(struct import *import, const struct expr *list) {
    struct model_value result = {.kind = SETTING_LIST, .text = ""};
    for (const struct item *item = list->first; item; item = item->next) {
        struct model_value element = evaluate_setting(import, item->expr);
        VEC_PUSH(import->pool, &result.list, element.number);
        result.origin = join_origins(import->pool, result.origin, element.origin);
    }
    return result;
}

static struct model_value evaluate_setting(struct import *import, const struct expr *expr) {
    switch (expr->kind) {
    case EXPR_NUMBER: return number_setting(expr->number);
    case EXPR_TEXT: return text_setting(expr->text);
    case EXPR_STRING: return evaluate_pieces(import, expr);
    case EXPR_LIST: return evaluate_numbers(import, expr);
    case EXPR_CALL: return call_function(import, expr);
    case EXPR_CHAIN: return evaluate_chain(import, expr);
    case EXPR_NOT: return number_setting(evaluate_setting(import, expr->first->expr).number == 0);
    case EXPR_NAME: {
        struct model_value value = import_get(import, expr->text);
        return value.kind ? value : map_fault(import, expr->span, "this name has no value yet");
    }
    default: return map_fault(import, expr->span, "a map cannot hold this expression");
    }
}

/* A size or a text that -D gives is the one that the rest of the map goes by. */
static struct model_value defined_or(struct import *import, const char *name, struct model_value value) {
    const char *define = import_define(import, name);
    if (define && value.kind == SETTING_TEXT) return text_setting(without_quotes(import->pool, define));
    if (!define || value.kind != SETTING_NUMBER) return value;
    char *end;
    long size = strtol(define, &end, 10);
    if (*end || size < 1 || size > MAX_SIZE) return value;
    value.number = (double)size;
    value.origin = pool_printf(import->pool, "-D %s=%ld", name, size);
    return value;
}

static void run_statements(struct import *import, const struct statement *first) {
    for (const struct statement *at = first; at && !import->has_failed; at = at->next) {
        if (at->kind == STATEMENT_BIND && at->name->kind == EXPR_NAME) {
            const char *name = at->name->text;
            import_set(import, name, defined_or(import, name, evaluate_setting(import, at->value)));
        } else if (at->kind == STATEMENT_CALL) {
            evaluate_setting(import, at->value);
        } else if (at->kind == STATEMENT_IF) {
            run_statements(import,
                           evaluate_setting(import, at->value).number != 0 ? at->body : at->otherwise);
        } else {
            map_fault(import, at->span, "a map cannot hold this statement");
        }
    }
}

bool run_map(struct import *import) {
    const char *text = family_text(import, ".map");
    if (!text) return false;
    struct source *source = POOL_NEW(import->pool, struct source);
    *source = (struct source){pool_printf(import->pool, "%s.map", import->family), text, strlen(text)};
    struct syntax syntax = {0};
    if (!parse_program(source, import->pool, import->diag, &syntax)) return false;
    import_set(import, "gguf", number_setting(!import->folder));
    run_statements(import, syntax.first);
    return !import->has_failed && check_tensors(import);
}
