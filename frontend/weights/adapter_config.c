/* PEFT's adapter_config.json. */
#include "frontend/weights/checkpoint.h"
#include "frontend/weights/folder.h"

#include <ctype.h>
#include <math.h>
#include <regex.h>
#include <strings.h>

enum { DEFAULT_ALPHA = 8, LONGEST_PATTERN = 512, MOST_PATTERNS = 4096 };

struct alpha_pattern {
    regex_t expression;
    double alpha;
};

struct adapter_config {
    double alpha;
    bool is_rank_stabilised, is_transposed;
    VEC(const struct alpha_pattern *) patterns;
};

struct config_reader {
    const struct reader *reader;
    const char *path;
};

static bool refuse(const struct config_reader *from, const char *what, const char *name) {
    const struct reader *reader = from->reader;
    diag_error(reader->diag, reader->span, "'%s': an adapter with %s '%s' is not supported", from->path, what,
               printable(reader->pool, name));
    diag_hint(reader->diag, "merge it with PEFT's merge_and_unload(), or move it out of the model's folder");
    return false;
}

static bool is_among(const char *name, const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(name, names[i]) == 0) return true;
    return false;
}

/* Any other setting makes another kind of adapter, unless it is off. The tensors themselves say which modules
 * are adapted, and with what rank. */
static bool is_plain_setting(const char *key, const json_t *value) {
    static const char *const keys[] = {"peft_type",
                                       "peft_version",
                                       "task_type",
                                       "auto_mapping",
                                       "revision",
                                       "base_model_name_or_path",
                                       "inference_mode",
                                       "r",
                                       "rank_pattern",
                                       "lora_alpha",
                                       "alpha_pattern",
                                       "use_rslora",
                                       "fan_in_fan_out",
                                       "lora_dropout",
                                       "target_modules",
                                       "exclude_modules",
                                       "layers_to_transform",
                                       "layers_pattern",
                                       "megatron_core",
                                       "qalora_group_size",
                                       "eva_config",
                                       "merge_weights",
                                       "runtime_config",
                                       "ensure_weight_tying"};
    /* The other ways to start an adapter change the base model's weights too. */
    static const char *const starts[] = {"gaussian", "eva", "orthogonal"};
    const char *text = json_string_value(value);
    if (strcmp(key, "bias") == 0 && text) return strcmp(text, "none") == 0;
    if (strcmp(key, "init_lora_weights") == 0) return !text || is_among(text, starts, COUNT_OF(starts));
    return is_among(key, keys, COUNT_OF(keys)) || !setting_is_on(value);
}

/* A pattern is one of Python's regular expressions, for the end of a module's name. This gives it in POSIX's
 * form, or NULL if it needs more than the two share. Repeats of repeats could take very long to compile. */
static const char *posix_pattern(struct pool *pool, const char *pattern) {
    if (strlen(pattern) > LONGEST_PATTERN) return NULL;
    const char *posix = "";
    for (const char *at = pattern; *at; at++) {
        bool follows_repeat = at > pattern && strchr("*+?()", at[-1]);
        if (at[0] == '\\' && (at[1] == 'd' || at[1] == '.'))
            posix = pool_printf(pool, "%s%s", posix, *++at == 'd' ? "[0-9]" : "[.]");
        else if (isalnum((unsigned char)*at) || strchr("_.^$|()[]-", *at) ||
                 (strchr("*+?", *at) && !follows_repeat))
            posix = pool_printf(pool, "%s%c", posix, *at);
        else
            return NULL;
    }
    return pool_printf(pool, "^(.*[.])?(%s)$", posix);
}

static void free_expression(void *expression) {
    regfree(expression);
}

static bool add_pattern(const struct config_reader *from, struct adapter_config *config, const char *key,
                        const json_t *alpha) {
    struct pool *pool = from->reader->pool;
    struct alpha_pattern *pattern = POOL_NEW(pool, struct alpha_pattern);
    struct pool scratch = {0};
    const char *posix = posix_pattern(&scratch, key);
    int error = posix ? regcomp(&pattern->expression, posix, REG_EXTENDED | REG_NOSUB) : REG_BADPAT;
    pool_free(&scratch);
    if (error == REG_ESPACE) pool_out_of_memory();
    if (!error) pool_defer(pool, free_expression, &pattern->expression);
    if (error || !json_is_number(alpha) || config->patterns.count == MOST_PATTERNS)
        return refuse(from, "the alpha_pattern", key);
    pattern->alpha = json_number_value(alpha);
    VEC_PUSH(pool, &config->patterns, pattern);
    return true;
}

static bool read_settings(const struct config_reader *from, json_t *settings, struct adapter_config *config) {
    const char *type = json_string_value(json_object_get(settings, "peft_type"));
    if (!type || strcasecmp(type, "LORA") != 0) return refuse(from, "the peft_type", type ? type : "");
    const char *key;
    json_t *value;
    json_object_foreach(settings, key, value) {
        if (is_plain_setting(key, value)) continue;
        if (!json_is_string(value)) return refuse(from, "the setting", key);
        struct pool *pool = from->reader->pool;
        return refuse(from, pool_printf(pool, "the %s", printable(pool, key)), json_string_value(value));
    }
    const json_t *alpha = json_object_get(settings, "lora_alpha");
    if (alpha && !json_is_number(alpha)) return refuse(from, "no number as its", "lora_alpha");
    config->alpha = alpha ? json_number_value(alpha) : DEFAULT_ALPHA;
    config->is_rank_stabilised = setting_is_on(json_object_get(settings, "use_rslora"));
    config->is_transposed = setting_is_on(json_object_get(settings, "fan_in_fan_out"));
    json_object_foreach(json_object_get(settings, "alpha_pattern"), key, value) {
        if (!add_pattern(from, config, key, value)) return false;
    }
    return true;
}

const struct adapter_config *read_adapter_config(const struct reader *reader, const char *path) {
    const json_t *settings = read_settings_file(reader, path);
    struct adapter_config *config = POOL_NEW(reader->pool, struct adapter_config);
    return settings && read_settings(&(struct config_reader){reader, path}, (json_t *)settings, config)
               ? config
               : NULL;
}

static double alpha_of(const struct adapter_config *config, const char *module) {
    VEC_EACH (pattern, &config->patterns) {
        int outcome = regexec(&pattern->expression, module, 0, NULL, 0);
        if (outcome == REG_ESPACE) pool_out_of_memory();
        if (outcome == 0) return pattern->alpha;
    }
    return config->alpha;
}

double adapter_scale(const struct adapter_config *config, const char *module, int64_t rank) {
    return alpha_of(config, module) / (config->is_rank_stabilised ? sqrt((double)rank) : (double)rank);
}

bool adapter_is_transposed(const struct adapter_config *config) {
    return config->is_transposed;
}
