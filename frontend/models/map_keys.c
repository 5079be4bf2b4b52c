/* The functions of a map that read keys, and that decide about those which it has not read. */
#include "frontend/models/map.h"

#include <float.h>
#include <math.h>
#include <string.h>

const json_t *read_key(struct import *import, const char *key) {
    map_set_name(import->pool, &import->read_keys, key, import);
    return json_member(import->keys, key);
}

/* NaN unless it is a number. Python counts a bool as one. */
static double number_of(const json_t *value) {
    if (json_is_boolean(value)) return json_is_true(value);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static double number_or(struct import *import, const char *key, const json_t *value, double absent) {
    double number = value ? number_of(value) : absent;
    if (isnan(number))
        import_fail(import, "%s%s is missing, or is not a single number", import->key_prefix, key);
    return number;
}

double positive_number(struct import *import, const char *key, const json_t *value, double absent) {
    double number = number_or(import, key, value, absent);
    if (number >= FLT_MIN && number <= FLT_MAX) return number;
    import_fail(import, "%s%s is %g, but must be positive and fit f32", import->key_prefix, key, number);
    return 1;
}

static double given_or(const struct model_value *argument, double absent) {
    return argument->kind ? argument->number : absent;
}

struct model_value map_size(struct import *import, const struct model_value *arguments) {
    const char *key = arguments[0].text;
    const json_t *value = read_key(import, key);
    /* A default of 0 stands for none, where a limit has to follow. */
    double absent = arguments[1].number != 0 ? arguments[1].number : NAN;
    double size = number_or(import, key, value, absent);
    double most = given_or(&arguments[2], MAX_SIZE);
    const char *origin = pool_printf(import->pool, "%s%s = %.15g", import->key_prefix, key, size);
    const char *basis = value ? NULL : arguments[1].origin;
    if (!value) origin = basis ? basis : pool_printf(import->pool, "%s by default", origin);
    if (!(size >= 1 && size <= most && size == floor(size))) {
        import_fail(import, "%s%s is %.15g%s, but must be a whole number from 1 to %.0f", import->key_prefix,
                    key, size, basis ? pool_printf(import->pool, ", going by %s", basis) : "", most);
        size = 1;
    }
    return (struct model_value){.kind = SETTING_NUMBER, .number = size, .text = "", .origin = origin};
}

struct model_value map_number(struct import *import, const struct model_value *arguments) {
    const char *key = arguments[0].text;
    return number_setting(positive_number(import, key, read_key(import, key), given_or(&arguments[1], NAN)));
}

struct model_value map_optional(struct import *import, const struct model_value *arguments) {
    const json_t *value = read_key(import, arguments[0].text);
    if (!value || number_of(value) == 0) return number_setting(0);
    return number_setting(positive_number(import, arguments[0].text, value, NAN));
}

struct model_value map_flag(struct import *import, const struct model_value *arguments) {
    const json_t *value = read_key(import, arguments[0].text);
    double flag = value ? number_of(value) : given_or(&arguments[1], 0);
    if (flag != 0 && flag != 1)
        import_fail(import, "%s%s must be true or false", import->key_prefix, arguments[0].text);
    return number_setting(flag == 1);
}

struct model_value map_text(struct import *import, const struct model_value *arguments) {
    const json_t *value = read_key(import, arguments[0].text);
    if (json_is_string(value)) return text_setting(printable(import->pool, json_string_value(value)));
    if (value) import_fail(import, "%s%s must be a string", import->key_prefix, arguments[0].text);
    return arguments[1];
}

struct model_value map_activation(struct import *import, const struct model_value *arguments) {
    static const struct {
        const char *spellings, *operation;
    } activations[] = {
        {"silu swish", "silu"},
        {"relu", "relu"},
        {"gelu gelu_python", "gelu"},
        {"gelu_new gelu_fast gelu_accurate gelu_pytorch_tanh gelu_python_tanh", "gelu_tanh"},
    };
    struct model_value name = map_text(import, arguments);
    for (size_t i = 0; i < COUNT_OF(activations); i++)
        if (matches_any(activations[i].spellings, name.text)) return text_setting(activations[i].operation);
    import_unsupported(import, "the activation '%s' (%s)", name.text, arguments[0].text);
    return name;
}

static bool equals(const json_t *value, const struct model_value *setting) {
    if (setting->kind == SETTING_NUMBER) return (float)number_of(value) == (float)setting->number;
    return setting->kind == SETTING_TEXT && json_is_string(value) &&
           strcmp(json_string_value(value), setting->text) == 0;
}

/* "key = value", or only the key if its value is a list or an object. */
static const char *describe_key(const struct import *import, const char *key, const json_t *value) {
    const char *name = pool_printf(import->pool, "%s%s", import->key_prefix, key);
    if (json_is_boolean(value))
        name = pool_printf(import->pool, "%s = %s", name, json_is_true(value) ? "true" : "false");
    else if (json_is_number(value))
        name = pool_printf(import->pool, "%s = %g", name, json_number_value(value));
    else if (json_is_string(value))
        name = pool_printf(import->pool, "%s = '%s'", name, json_string_value(value));
    return printable(import->pool, name);
}

struct model_value map_layers_with(struct import *import, const struct model_value *arguments) {
    const char *key = arguments[0].text;
    const json_t *list = read_key(import, key);
    if (!list) return arguments[3];
    int count = layer_count(import);
    size_t entries = json_array_size(list);
    if (entries < (size_t)count)
        import_fail(import, "%s must be a list with an entry for each of %d layers", key, count);
    if (entries > (size_t)count && !import_define(import, "LAYERS"))
        import_warn(import, "%s has %zu entries, of which the first %d are used", key, entries, count);
    struct model_value layers = text_setting("");
    for (int i = 0; i < count && !import->has_failed; i++) {
        const json_t *entry = json_array_get(list, i);
        if (equals(entry, &arguments[1]))
            add_layer(import->pool, &layers, i);
        else if (!equals(entry, &arguments[2]))
            import_unsupported(import, "a layer with %s", describe_key(import, key, entry));
    }
    return layers;
}

struct model_value map_default(struct import *import, const struct model_value *arguments) {
    const char *key = arguments[0].text;
    if (json_object_get(import->keys, key)) return number_setting(0);
    if (arguments[1].kind == SETTING_TEXT)
        json_put_text(import->keys, key, arguments[1].text);
    else
        json_put_real(import->keys, key, arguments[1].number);
    return number_setting(0);
}

struct model_value map_section(struct import *import, const struct model_value *arguments) {
    json_t *section = (json_t *)read_key(import, arguments[0].text);
    if (!section) return number_setting(0);
    if (!json_is_object(section)) import_fail(import, "%s is no JSON object", arguments[0].text);
    pool_own_json(import->pool, json_incref(section)); /* It may hold its own key, and so replace itself. */
    const char *key;
    json_t *value;
    json_object_foreach(section, key, value) {
        if (!json_is_null(value) || !json_object_get(import->keys, key))
            json_put(import->keys, key, json_incref(value));
    }
    return number_setting(1);
}

static bool is_unread(const struct import *import, const char *key, const json_t *value) {
    return !json_is_null(value) && !map_get_name(&import->read_keys, key);
}

struct model_value map_ignore(struct import *import, const struct model_value *arguments) {
    const char *key;
    json_t *value;
    json_object_foreach(import->keys, key, value) {
        if (matches_any(arguments[0].text, key)) read_key(import, key);
    }
    return number_setting(0);
}

/* A word may be given once, or in a list for each layer. */
static bool is_harmless(const json_t *value, const struct model_value *harmless) {
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!equals(json_array_get(value, i), harmless)) return false;
    return (harmless->kind == SETTING_TEXT && json_array_size(value)) || equals(value, harmless);
}

struct model_value map_refuse(struct import *import, const struct model_value *arguments) {
    struct model_value harmless = arguments[2].kind ? arguments[2] : number_setting(0);
    const char *key;
    json_t *value;
    json_object_foreach(import->keys, key, value) {
        if (!is_unread(import, key, value) || !matches_any(arguments[0].text, key)) continue;
        read_key(import, key);
        if (!is_harmless(value, &harmless))
            import_fail(import, "%s (%s) is not supported in a %s model", arguments[1].text,
                        describe_key(import, key, value), import->title);
    }
    return number_setting(0);
}

/* Whether auto_map names code for the model itself, rather than only for its tokenizer or its settings. */
static bool has_own_code(struct import *import) {
    if (map_get_name(&import->read_keys, "auto_map")) return false;
    const json_t *classes = read_key(import, "auto_map");
    return json_member(classes, "AutoModel") || json_member(classes, "AutoModelForCausalLM");
}

/* The family's own code never reads these keys. Code that comes with the model may. */
struct model_value map_check_other_keys(struct import *import, const struct model_value *arguments) {
    enum { MOST_NAMED = 8 };
    (void)arguments;
    bool is_custom = has_own_code(import);
    const char *names = "";
    int count = 0;
    const char *key;
    json_t *value;
    json_object_foreach(import->keys, key, value) {
        if (!is_unread(import, key, value) || ++count > MOST_NAMED) continue;
        names =
            pool_printf(import->pool, "%s%s%s", names, *names ? ", " : "", describe_key(import, key, value));
    }
    if (count > MOST_NAMED) names = pool_printf(import->pool, "%s and %d more", names, count - MOST_NAMED);
    if (is_custom && count) {
        import_fail(import, "auto_map names the model's own code, which may use keys that %s does not: %s",
                    import->title, names);
        diag_hint(import->diag, "if it is a plain %s model, remove auto_map", import->title);
    } else if (is_custom) {
        import_warn(import, "auto_map names the model's own code, which is not used: it is built as plain %s",
                    import->title);
    } else if (count) {
        import_warn(import, "a %s model has no use for %s", import->title, names);
    }
    return number_setting(0);
}
