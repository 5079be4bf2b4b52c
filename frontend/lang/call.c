/* Calls, of operations and of the program's own functions. */
#include "frontend/lang/builtin.h"

#include <string.h>

struct signature {
    const char *name;
    const char *const *parameters;
    size_t count, required;
};

/* A call keeps a frame and its arguments, which cost as much as this many steps. */
enum { CALL_STEPS = 8 };

static void hint_signature(struct expander *ex, const struct signature *signature) {
    const char *list = "";
    for (size_t i = 0; i < signature->count; i++)
        list = pool_printf(ex->pool, "%s%s%s%s", list, i ? ", " : "", signature->parameters[i],
                           i < signature->required ? "" : "=");
    diag_hint(ex->diag, "it is called as %s(%s)", signature->name, list);
}

static bool find_parameter(struct expander *ex, const struct signature *signature, const struct expr *keyword,
                           size_t *index) {
    for (*index = 0; *index < signature->count; ++*index)
        if (strcmp(signature->parameters[*index], keyword->text) == 0) return true;
    diag_error(ex->diag, here(ex, keyword->span), "%s has no argument '%s'", signature->name, keyword->text);
    if (!suggest(ex, keyword->text, signature->parameters, signature->count)) hint_signature(ex, signature);
    return false;
}

/* Evaluates the arguments in source order, each into the zeroed slot of its parameter. */
static bool match_arguments(struct expander *ex, const struct expr *call, const struct signature *signature,
                            struct value *slots) {
    size_t position = 0;
    bool named = false;
    for (const struct item *item = call->first; item; item = item->next) {
        struct span span = here(ex, (item->keyword ? item->keyword : item->expr)->span);
        size_t index = position++;
        if (item->keyword && !find_parameter(ex, signature, item->keyword, &index)) return false;
        if (named && !item->keyword) return FAIL(ex, span, "an argument without a name follows a named one");
        named = item->keyword != NULL;
        if (index >= signature->count) {
            diag_error(ex->diag, span, "too many arguments: %s takes %zu, but is given %zu", signature->name,
                       signature->count, call->count);
            hint_signature(ex, signature);
            return false;
        }
        if (is_given(&slots[index])) {
            diag_error(ex->diag, span, "'%s' of %s is given twice", signature->parameters[index],
                       signature->name);
            hint_signature(ex, signature);
            return false;
        }
        if (!evaluate(ex, item->expr, &slots[index])) return false;
    }
    for (size_t i = 0; i < signature->required; i++) {
        if (is_given(&slots[i])) continue;
        diag_error(ex->diag, here(ex, call->span), "%s needs the argument '%s'", signature->name,
                   signature->parameters[i]);
        hint_signature(ex, signature);
        return false;
    }
    return true;
}

static bool call_builtin(struct expander *ex, const struct expr *expr, const struct builtin *builtin,
                         struct value *result) {
    struct signature signature = {builtin->name, builtin->parameters, 0, builtin->required};
    while (signature.count < MAX_BUILTIN_PARAMETERS && builtin->parameters[signature.count])
        signature.count++;
    struct builtin_call call = {.builtin = builtin, .span = here(ex, expr->span)};
    if (!match_arguments(ex, expr, &signature, call.arguments)) return false;
    struct value quantised;
    if (!take_weight_floats(ex, builtin->op, call.arguments, signature.count, &quantised)) return false;
    if (!builtin->expand(ex, &call, result)) return false;
    bool chooses_type = builtin->op == OP_CAST || builtin->op == OP_QUANTIZE;
    return chooses_type || keep_quantised(ex, &quantised, call.span, result);
}

static bool call_function(struct expander *ex, const struct expr *expr, struct function *function,
                          struct value *result) {
    struct span span = here(ex, expr->span);
    size_t count = function->definition->value->count;
    struct signature signature = {expr->text, function->parameters, count, count};
    struct value *arguments = POOL_ARRAY(ex->pool, struct value, count);
    if (!spend(ex, CALL_STEPS + 2 * (int64_t)count, span) ||
        !match_arguments(ex, expr, &signature, arguments))
        return false;
    if (function->running)
        return FAIL_WITH_HINT(ex, span, "a fn is expanded at compile time; repeat with 'for' instead",
                              "'%s' calls itself, and recursion is not allowed", expr->text);

    struct frame *frame = POOL_NEW(ex->pool, struct frame);
    *frame = (struct frame){span, function->frame_text};
    struct function *caller = ex->function;
    struct weight_file *callers_weights = ex->weights;
    int64_t began = ex->steps;
    ex->frame = frame;
    ex->function = function;
    function->calls++;
    function->running = true;
    function->result = (struct value){0};
    for (size_t i = 0; i < count; i++) bind_name(ex, function->parameters[i], arguments[i]);
    bool expanded = expand_block(ex, function->definition->body);
    function->running = false;
    ex->function = caller;
    ex->weights = callers_weights;
    ex->frame = span.frame;
    *result = function->result;
    /* A fn can hand over a state that it made. Of any other it returns the contents. */
    if (result->kind == VALUE_TENSOR && result->tensor.is_state)
        result->tensor.is_state = result->tensor.contents->declared_at > began;
    return expanded;
}

static bool report_unknown_operation(struct expander *ex, const struct expr *call) {
    struct span span = here(ex, call->span);
    span.length = strlen(call->text);
    if (strncmp(call->text, "conv", strlen("conv")) == 0 && !strstr(call->text, "convert"))
        return FAIL(ex, span, "'%s': convolution is not supported in the language", call->text);
    if (strstr(call->text, "pool"))
        return FAIL(ex, span, "'%s': pooling is not supported in the language", call->text);
    if (strcmp(call->text, "random") == 0)
        return FAIL(ex, span, "random(seed) can only be the whole value of a 'weight' statement");
    if (strcmp(call->text, "matmul") == 0)
        return FAIL_WITH_HINT(ex, span, "write a @ b, or linear(x, w)", "unknown operation 'matmul'");

    diag_error(ex->diag, span, "unknown operation '%s'", call->text);
    VEC(const char *) candidates = {0};
    for (size_t i = 0; i < ex->functions.capacity; i++)
        if (ex->functions.slots[i].key) VEC_PUSH(ex->pool, &candidates, ex->functions.slots[i].key);
    VEC_EACH (builtin, &ex->builtins) VEC_PUSH(ex->pool, &candidates, builtin.name);
    VEC_PUSH(ex->pool, &candidates, "random");
    suggest(ex, call->text, candidates.items, candidates.count);
    return false;
}

/* The program's functions come first, so that a new operation never breaks an old source. */
bool evaluate_call(struct expander *ex, const struct expr *call, struct value *value) {
    struct function *function = map_get_name(&ex->functions, call->text);
    if (function) return call_function(ex, call, function, value);
    for (size_t i = 0; i < ex->builtins.count; i++) {
        const struct builtin *builtin = &ex->builtins.items[i];
        if (strcmp(builtin->name, call->text) == 0) return call_builtin(ex, call, builtin, value);
    }
    return report_unknown_operation(ex, call);
}

bool define_function(struct expander *ex, const struct statement *definition) {
    const struct expr *name = definition->name;
    const struct expr *list = definition->value;
    struct span span = here(ex, name->span);
    if (ex->function)
        return FAIL(ex, span, "a fn cannot be defined inside another; move it to the top level");
    const struct function *earlier = map_get_name(&ex->functions, name->text);
    if (earlier && earlier->definition == definition) return true;
    if (earlier)
        return FAIL(ex, span, "the fn '%s' is also defined on line %u", name->text,
                    earlier->definition->span.line);
    if (list->count > MAX_PARAMETERS)
        return FAIL(ex, span, "'%s' passes the limit of %d parameters", name->text, MAX_PARAMETERS);

    struct function *function = POOL_NEW(ex->pool, struct function);
    function->definition = definition;
    function->frame_text = pool_printf(ex->pool, "in the call of '%s'", name->text);
    function->parameters = POOL_ARRAY(ex->pool, const char *, list->count);
    size_t count = 0;
    for (const struct item *item = list->first; item; item = item->next) {
        for (size_t i = 0; i < count; i++)
            if (strcmp(function->parameters[i], item->expr->text) == 0)
                return FAIL(ex, here(ex, item->expr->span), "'%s' has two parameters named '%s'", name->text,
                            item->expr->text);
        function->parameters[count++] = item->expr->text;
    }
    map_set_name(ex->pool, &ex->functions, name->text, function);
    return true;
}
