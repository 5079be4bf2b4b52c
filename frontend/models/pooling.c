/* What sentence-transformers' files say about turning the tokens' values into one embedding. */
#include "frontend/models/map.h"

#include <string.h>

static const char *member_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* Why the files give no embedding, or NULL. */
typedef const char *objection;

/* `found` is the entry of modules.json for a class, or NULL. Another step, such as Dense, would change the
 * embedding. */
static objection find_module(struct import *import, const char *pattern, const json_t **found) {
    *found = NULL;
    if (!import->folder) return NULL;
    objection problem = NULL;
    const json_t *modules = try_folder_json(import, "modules.json", &problem);
    if (problem) return pool_printf(import->pool, "modules.json beside it cannot be used: %s", problem);
    if (modules && !json_is_array(modules)) return "modules.json beside it is no JSON list";
    for (size_t i = 0; i < json_array_size(modules); i++) {
        const char *type = member_text(json_array_get(modules, i), "type");
        if (matches_any(pattern, type)) *found = json_array_get(modules, i);
        if (!problem && !matches_any("*.Transformer *.Pooling *.Normalize", type))
            problem = pool_printf(import->pool, "the step '%s' of modules.json is not supported", type);
    }
    return problem;
}

static const struct {
    const char *flag, *mode, *pooling;
} modes[] = {
    {"pooling_mode_cls_token", "cls", "cls"},
    {"pooling_mode_mean_tokens", "mean", "mean"},
    {"pooling_mode_lasttoken", "lasttoken", "last"},
};

/* Older files have a flag for each mode, and newer ones the mode's name. */
static objection read_mode(struct pool *pool, json_t *config, const char *file, const char **pooling) {
    const json_t *named = json_member(config, "pooling_mode");
    if (json_array_size(named) == 1) named = json_array_get(named, 0);
    const char *chosen = json_string_value(named);
    int count = named ? 1 + !chosen : 0;
    const char *key;
    json_t *value;
    json_object_foreach(config, key, value) {
        if (named || !matches_any("pooling_mode_*", key) || !json_is_true(value)) continue;
        chosen = key;
        count++;
    }
    if (count != 1) return pool_printf(pool, "%s must choose exactly one pooling_mode", file);
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        if (strcmp(chosen, modes[i].flag) != 0 && strcmp(chosen, modes[i].mode) != 0) continue;
        *pooling = modes[i].pooling;
        return NULL;
    }
    return pool_printf(pool, "the pooling '%s' of %s is not supported", chosen, file);
}

/* Leaves `pooling` as it is if the files choose none. */
static objection read_pooling(struct import *import, const char **pooling) {
    struct pool *pool = import->pool;
    const json_t *module;
    objection problem = find_module(import, "*.Pooling", &module);
    if (problem || !module) return problem;
    const char *folder = member_text(module, "path");
    if (strstr(folder, "..")) return "modules.json names a path outside the model's folder";
    const char *file = pool_printf(pool, "%s/config.json", folder);
    json_t *config = try_folder_json(import, file, &problem);
    if (problem) return pool_printf(pool, "%s cannot be used: %s", file, problem);
    if (!config) return pool_printf(pool, "modules.json names %s, which is missing", file);
    problem = read_mode(pool, config, file, pooling);
    if (!problem && json_is_false(json_member(config, "include_prompt")) && strcmp(*pooling, "last") != 0)
        import_warn(import,
                    "%s has include_prompt = false, but a prompt among the ids is pooled with the rest",
                    printable(pool, file));
    return problem;
}

struct model_value map_pooling(struct import *import, const struct model_value *arguments) {
    const char *pooling = arguments[0].text;
    objection problem = import_define(import, "POOLING") ? NULL : read_pooling(import, &pooling);
    if (!problem || import->has_failed) return text_setting(pooling);
    bool has_logits = arguments[1].number != 0;
    if (has_logits)
        import_warn(import, "%s, so the model gives no embedding", printable(import->pool, problem));
    else
        import_fail(import, "%s", printable(import->pool, problem));
    diag_hint(import->diag, "-D POOLING=mean, cls or last pools the tokens' values, with no other step");
    return arguments[0];
}

struct model_value map_normalises(struct import *import, const struct model_value *arguments) {
    (void)arguments;
    const json_t *module;
    objection problem = find_module(import, "*.Normalize", &module);
    /* Otherwise map_pooling has said so. */
    if (problem && import_define(import, "POOLING") && !import_define(import, "NORMALISE"))
        import_warn(import, "%s, so NORMALISE is %d", printable(import->pool, problem), module != NULL);
    return number_setting(module != NULL);
}
