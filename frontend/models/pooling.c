/* What sentence-transformers' files say about turning the tokens' values into one embedding. */
#include "frontend/models/map.h"

#include <string.h>

static const char *member_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* The entry of modules.json for a class, or NULL. Another step, such as Dense, would change the embedding. */
static const json_t *find_module(struct import *import, const char *pattern) {
    const json_t *modules = import->folder ? read_folder_json(import, "modules.json", true) : NULL;
    if (modules && !json_is_array(modules)) import_fail(import, "modules.json beside it is no JSON list");
    const json_t *found = NULL;
    for (size_t i = 0; i < json_array_size(modules); i++) {
        const char *type = member_text(json_array_get(modules, i), "type");
        if (matches_any(pattern, type)) found = json_array_get(modules, i);
        if (matches_any("*.Transformer *.Pooling *.Normalize", type) || import_define(import, "POOLING"))
            continue;
        if (import->has_failed) break;
        import_unsupported(import, "the step '%s' of modules.json", type);
        diag_hint(import->diag, "-D POOLING=mean, cls or last gives the embedding without that step");
    }
    return found;
}

static const struct {
    const char *flag, *mode, *pooling;
} modes[] = {
    {"pooling_mode_cls_token", "cls", "cls"},
    {"pooling_mode_mean_tokens", "mean", "mean"},
    {"pooling_mode_lasttoken", "lasttoken", "last"},
};

/* Older files have a flag for each mode, and newer ones the mode's name. */
static const char *read_mode(struct import *import, json_t *config, const char *file) {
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
    if (count != 1) {
        import_fail(import, "%s must choose exactly one pooling_mode", file);
        return "";
    }
    for (size_t i = 0; i < COUNT_OF(modes); i++)
        if (strcmp(chosen, modes[i].flag) == 0 || strcmp(chosen, modes[i].mode) == 0) return modes[i].pooling;
    import_unsupported(import, "the pooling '%s' of %s", chosen, file);
    return "";
}

struct model_value map_pooling(struct import *import, const struct model_value *arguments) {
    const json_t *module = find_module(import, "*.Pooling");
    if (!module || import->has_failed || import_define(import, "POOLING")) return arguments[0];
    const char *folder = member_text(module, "path");
    if (strstr(folder, "..")) {
        import_fail(import, "modules.json names a path outside the model's folder");
        return arguments[0];
    }
    const char *file = pool_printf(import->pool, "%s/config.json", folder);
    json_t *config = read_folder_json(import, file, true);
    file = printable(import->pool, file);
    if (!config) {
        import_fail(import,
                    "modules.json names %s, which is missing; fetch it, or give -D POOLING=mean, cls or last",
                    file);
        return arguments[0];
    }
    const char *pooling = read_mode(import, config, file);
    if (json_is_false(json_member(config, "include_prompt")) && strcmp(pooling, "last") != 0)
        import_warn(import,
                    "%s has include_prompt = false, but a prompt among the ids is pooled with the rest",
                    file);
    return text_setting(pooling);
}

struct model_value map_normalises(struct import *import, const struct model_value *arguments) {
    (void)arguments;
    return number_setting(find_module(import, "*.Normalize") != NULL);
}
