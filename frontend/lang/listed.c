/* listed(n, list, below=): whether a number is in a list, which may be text such as -D HIDDEN=2,14 gives. */
#include "frontend/lang/builtin.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { NUMBER, LIST, BELOW };

struct search {
    const struct value *list;
    double wanted, below;
    bool found;
};

static bool visit(struct expander *ex, struct search *search, double entry) {
    if (entry >= search->below)
        return FAIL(ex, search->list->span, "%s has the entry %s, but each must be below %s",
                    describe(ex, search->list), number_text(ex, entry), number_text(ex, search->below));
    search->found |= entry == search->wanted;
    return true;
}

static bool search_text(struct expander *ex, struct search *search) {
    const struct value *list = search->list;
    if (!spend(ex, (int64_t)strlen(list->string) / 2, list->span)) return false;
    for (const char *at = list->string; *(at += strspn(at, ", "));) {
        if (!isdigit((unsigned char)*at))
            return FAIL(ex, list->span, "%s must list whole numbers, as \"2,14\" does", describe(ex, list));
        char *end;
        if (!visit(ex, search, (double)strtoull(at, &end, 10))) return false;
        at = end;
    }
    return true;
}

static bool search_items(struct expander *ex, struct search *search) {
    const struct value *list = search->list;
    if (!spend(ex, (int64_t)list->list.count, list->span)) return false;
    for (size_t i = 0; i < list->list.count; i++) {
        double entry;
        if (!to_number(ex, &list->list.items[i], "each entry", &entry) || !visit(ex, search, entry))
            return false;
    }
    return true;
}

bool builtin_listed(struct expander *ex, const struct builtin_call *call, struct value *result) {
    const struct value *list = &call->arguments[LIST];
    const struct value *below = &call->arguments[BELOW];
    struct search search = {.list = list, .below = INFINITY};
    if (!to_number(ex, &call->arguments[NUMBER], argument_role(ex, call, NUMBER), &search.wanted))
        return false;
    if (is_given(below) && !to_number(ex, below, argument_role(ex, call, BELOW), &search.below)) return false;
    if (list->kind != VALUE_STRING && list->kind != VALUE_LIST)
        return WRONG_KIND(ex, list, argument_role(ex, call, LIST), "a list, or a string such as \"2,14\"");
    if (!(list->kind == VALUE_STRING ? search_text : search_items)(ex, &search)) return false;
    *result = number_value(search.found);
    return true;
}
