/* RoPE's settings. The language has YaRN's ramp; each other type of scaling comes down to a factor that slows
 * each pair. */
#include "frontend/models/map.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

struct rotation {
    double base;
    int width; /* How much of a head turns. */
    double magnitude;
    struct model_value factors;
    /* If not 0, the longest context for `factors`. A longer one takes `long_factors`, if there are any. */
    double context;
    struct model_value long_factors;
};

struct yarn {
    double factor, context, fast_turns, slow_turns;
    bool rounds_range;
};

enum { YARN_FAST_TURNS = 32, YARN_SLOW_TURNS = 1 };
enum { DEFAULT_CONTEXT = 2048 }; /* As common/model.ork has it. */

static struct rotation plain_rotation(struct import *import, double base, double width) {
    double head = import_get(import, "HEAD").number;
    if (!(width >= 2 && width <= fmin(head, MAX_HEAD) && fmod(width, 2) == 0)) {
        import_fail(import, "RoPE turns an even number of a head's %.0f elements, not %.15g", head, width);
        width = 2;
    }
    struct model_value none = {.kind = SETTING_LIST, .text = ""};
    return (struct rotation){base, (int)width, .magnitude = 1, .factors = none, .long_factors = none};
}

/* The pair's new frequency is `kept` parts of its own, and the rest that divided by `factor`. */
static void slow_pair(struct import *import, struct rotation *rotation, int pair, double factor,
                      double kept) {
    if (rotation->factors.list.count == (size_t)pair) VEC_PUSH(import->pool, &rotation->factors.list, 1);
    rotation->factors.list.items[pair] /= kept + (1 - kept) / factor;
}

static void scale_linearly(struct import *import, struct rotation *rotation, double factor) {
    for (int pair = 0; factor != 1 && pair < rotation->width / 2; pair++)
        slow_pair(import, rotation, pair, factor, 0);
}

static double within_unit(double value) {
    return fmin(fmax(value, 0), 1);
}

static void set_yarn(struct import *import, struct yarn yarn) {
    import_set(import, "YARN", number_setting(yarn.factor));
    import_set(import, "YARN_CONTEXT", number_setting(yarn.context));
    import_set(import, "YARN_FAST", number_setting(yarn.fast_turns));
    import_set(import, "YARN_SLOW", number_setting(yarn.slow_turns));
    import_set(import, "YARN_TRUNCATE", number_setting(yarn.rounds_range));
}

static double yarn_magnitude(double factor, double weight) {
    static const double growth = 0.1; /* As YaRN's authors fitted it. */
    return 1 + growth * weight * log(fmax(factor, 1));
}

static double member_or(struct import *import, const json_t *object, const char *key, double absent) {
    return positive_number(import, key, json_member(object, key), absent);
}

static double key_or(struct import *import, const char *key, double absent) {
    return positive_number(import, key, read_key(import, key), absent);
}

static const char original_context_key[] = "original_max_position_embeddings";

/* The context that the model was first trained on. The key at the top level comes first. */
static double original_context(struct import *import, const json_t *rope) {
    const char *key = original_context_key;
    if (read_key(import, key)) return key_or(import, key, NAN);
    if (json_member(rope, key)) return member_or(import, rope, key, NAN);
    return key_or(import, "max_position_embeddings", NAN);
}

static double stretch(struct import *import, const json_t *rope) {
    if (json_member(rope, "factor")) return member_or(import, rope, "factor", NAN);
    return key_or(import, "max_position_embeddings", NAN) / original_context(import, rope);
}

static void read_linear(struct import *import, const json_t *rope, struct rotation *rotation) {
    scale_linearly(import, rotation, member_or(import, rope, "factor", NAN));
}

/* It changes the base as a text grows past the trained context, and nothing before that. */
static void read_dynamic(struct import *import, const json_t *rope, struct rotation *rotation) {
    (void)rope;
    rotation->context = key_or(import, "max_position_embeddings", NAN);
}

/* Llama 3 slows the pairs that turn fewer than `low` times in its first context, keeps those that turn more
 * than `high` times, and ramps between them by the number of turns. */
static void read_llama3(struct import *import, const json_t *rope, struct rotation *rotation) {
    double factor = member_or(import, rope, "factor", NAN);
    double low = member_or(import, rope, "low_freq_factor", NAN);
    double high = member_or(import, rope, "high_freq_factor", NAN);
    double context = original_context(import, rope);
    if (high < low) import_fail(import, "high_freq_factor is below low_freq_factor");
    for (int pair = 0; pair < rotation->width / 2; pair++) {
        double turns = context * pow(rotation->base, -2.0 * pair / rotation->width) / (2 * M_PI);
        slow_pair(import, rotation, pair, factor,
                  turns >= high ? 1 : within_unit((turns - low) / (high - low)));
    }
}

static void read_yarn(struct import *import, const json_t *rope, struct rotation *rotation) {
    struct yarn yarn = {.factor = stretch(import, rope),
                        .context = original_context(import, rope),
                        .fast_turns = member_or(import, rope, "beta_fast", YARN_FAST_TURNS),
                        .slow_turns = member_or(import, rope, "beta_slow", YARN_SLOW_TURNS),
                        .rounds_range = !json_is_false(json_member(rope, "truncate"))};
    set_yarn(import, yarn);
    double above = json_number_value(json_member(rope, "mscale"));
    double below = json_number_value(json_member(rope, "mscale_all_dim"));
    double usual = above != 0 && below != 0
                       ? yarn_magnitude(yarn.factor, above) / yarn_magnitude(yarn.factor, below)
                       : yarn_magnitude(yarn.factor, 1);
    rotation->magnitude = member_or(import, rope, "attention_factor", usual);
}

static void read_factor_list(struct import *import, const json_t *rope, const char *key, int pairs,
                             struct model_value *factors) {
    const json_t *list = json_member(rope, key);
    if (json_array_size(list) != (size_t)pairs)
        import_fail(import, "%s must be a list with a number for each of %d pairs", key, pairs);
    for (int pair = 0; pair < pairs; pair++)
        VEC_PUSH(import->pool, &factors->list, positive_number(import, key, json_array_get(list, pair), NAN));
}

static void read_longrope(struct import *import, const json_t *rope, struct rotation *rotation) {
    read_factor_list(import, rope, "short_factor", rotation->width / 2, &rotation->factors);
    read_factor_list(import, rope, "long_factor", rotation->width / 2, &rotation->long_factors);
    rotation->context = original_context(import, rope);
    double usual = sqrt(1 + log(fmax(stretch(import, rope), 1)) / log(rotation->context));
    rotation->magnitude = member_or(import, rope, "attention_factor", usual);
}

static const char common_keys[] =
    "type rope_type rope_theta partial_rotary_factor factor original_max_position_embeddings finetuned";

static const struct {
    const char *name, *own_keys;
    void (*read)(struct import *import, const json_t *rope, struct rotation *rotation);
} scalings[] = {
    {"default", "", NULL},
    {"linear", "", read_linear},
    {"dynamic", "", read_dynamic},
    {"llama3", "low_freq_factor high_freq_factor", read_llama3},
    {"yarn", "attention_factor beta_fast beta_slow mscale mscale_all_dim truncate", read_yarn},
    {"longrope", "attention_factor short_factor long_factor", read_longrope},
};

static const char *scaling_name(const json_t *rope) {
    const json_t *type = json_member(rope, "rope_type");
    if (!type) type = json_member(rope, "type");
    if (!type) return "default";
    const char *name = json_is_string(type) ? json_string_value(type) : "(not text)";
    /* The first Phi-3 files had these names for it. */
    return matches_any("su yarn", name) && json_member(rope, "long_factor") ? "longrope" : name;
}

/* An edit of the type often leaves the old type's keys behind. */
static bool is_key_of_a_scaling(const char *key) {
    for (size_t i = 0; i < COUNT_OF(scalings); i++)
        if (matches_any(scalings[i].own_keys, key)) return true;
    return false;
}

static bool changes_nothing(const char *key, const json_t *value) {
    /* mrope shares the pairs among three positions, which are equal in a text. */
    if (json_is_null(value) || matches_any("mrope_section mrope_interleaved", key)) return true;
    return matches_any("attn_factor extrapolation_factor", key) && json_number_value(value) == 1;
}

static void check_scaling_keys(struct import *import, const json_t *rope, const char *type,
                               const char *own_keys) {
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)rope, key, value) {
        if (matches_any(common_keys, key) || matches_any(own_keys, key) || changes_nothing(key, value))
            continue;
        if (is_key_of_a_scaling(key)) {
            import_warn(import, "the RoPE type '%s' has no use for %s", type, key);
        } else if (!import->has_failed) {
            import_unsupported(import, "the key '%s' with the RoPE type '%s'", key, type);
            diag_hint(import->diag, "transformers ignores that key; remove it to get the same results");
        }
    }
}

static void check_original_contexts(struct import *import, const json_t *rope) {
    double inner = json_number_value(json_member(rope, original_context_key));
    double outer = json_number_value(json_member(import->keys, original_context_key));
    if (inner != 0 && outer != 0 && inner != outer)
        import_warn(
            import,
            "%s is %.15g among RoPE's keys, but the model's own or default %.15g is used, as in transformers",
            original_context_key, inner, outer);
}

static void read_scaling(struct import *import, const json_t *rope, struct rotation *rotation) {
    check_original_contexts(import, rope);
    const char *name = scaling_name(rope);
    for (size_t i = 0; i < COUNT_OF(scalings); i++) {
        if (strcmp(scalings[i].name, name) != 0) continue;
        check_scaling_keys(import, rope, name, scalings[i].own_keys);
        if (scalings[i].read) scalings[i].read(import, rope, rotation);
        return;
    }
    import_unsupported(import, "the RoPE type '%s'", name);
}

static const json_t *rope_object(struct import *import, const char *key) {
    const json_t *object = read_key(import, key);
    if (object && !json_is_object(object)) import_fail(import, "%s is no JSON object", key);
    return json_object_size(object) ? object : NULL;
}

/* transformers 5 renamed rope_scaling to rope_parameters, moved rope_theta into it, and may give it a part
 * for each type of layer. A model card's rope_scaling may have been pasted beside it. */
static struct rotation read_config_rotation(struct import *import, double base, bool may_be_partial) {
    const json_t *parameters = rope_object(import, "rope_parameters");
    const json_t *full = json_member(parameters, "full_attention");
    const json_t *local = json_member(parameters, "sliding_attention");
    if (local && !json_equal(local, full) && *import_get(import, "WINDOWED").text &&
        !import_get(import, "LOCAL_ROPE_BASE").kind)
        import_unsupported(import, "another RoPE for sliding_attention, in rope_parameters,");
    if (full || local) parameters = full;
    const json_t *rope = rope_object(import, "rope_scaling");
    if (!rope) rope = parameters;
    double outer_base = key_or(import, "rope_theta", base);
    base = member_or(import, parameters, "rope_theta", outer_base);
    if (base != outer_base && !full && !json_member(rope, "rope_theta"))
        import_warn(import,
                    "rope_scaling takes the rope_theta of rope_parameters, %.15g, where transformers would "
                    "take %.15g",
                    base, outer_base);
    double part =
        member_or(import, parameters, "partial_rotary_factor", key_or(import, "partial_rotary_factor", 1));
    part = member_or(import, rope, "partial_rotary_factor", part);
    if (part != 1 && !may_be_partial)
        import_unsupported(import, "RoPE on part of a head (partial_rotary_factor) in a %s model",
                           import->title);
    struct rotation rotation = plain_rotation(import, member_or(import, rope, "rope_theta", base),
                                              floor(import_get(import, "HEAD").number * part));
    read_scaling(import, rope, &rotation);
    return rotation;
}

static bool read_factor_tensor(struct import *import, const char *name, int pairs,
                               struct model_value *factors) {
    if (!weight_file_has(import->weights, name)) return false;
    VEC_PUSH(import->pool, &import->ignored_tensors, name);
    const struct tensor_data *data = import_tensor(import, name);
    if (!data) return false;
    if (data_count(data) != pairs)
        return import_fail(import, "the tensor '%s' must have a factor for each of %d pairs", name, pairs);
    const float *values = data_read_all(import->pool, data);
    factors->list.count = 0;
    for (int pair = 0; pair < pairs; pair++) VEC_PUSH(import->pool, &factors->list, values[pair]);
    return true;
}

static double gguf_original_context(struct import *import) {
    static const char key[] = "rope.scaling.original_context_length";
    return key_or(import, read_key(import, key) ? key : "context_length", NAN);
}

static void read_gguf_scaling(struct import *import, struct rotation *rotation) {
    const struct model_value type_key[] = {text_setting("rope.scaling.type"), text_setting("linear")};
    const struct model_value factor_keys[] = {text_setting("rope.scaling.factor"),
                                              text_setting("rope.scale_linear")};
    const char *type = map_text(import, type_key).text;
    double factor = map_optional(import, &factor_keys[0]).number;
    if (factor == 0) factor = map_optional(import, &factor_keys[1]).number;
    if (factor == 0) factor = 1;
    if (strcmp(type, "linear") == 0) {
        scale_linearly(import, rotation, factor);
    } else if (strcmp(type, "yarn") == 0) {
        set_yarn(import,
                 (struct yarn){.factor = factor,
                               .context = gguf_original_context(import),
                               .fast_turns = key_or(import, "rope.scaling.yarn_beta_fast", YARN_FAST_TURNS),
                               .slow_turns = key_or(import, "rope.scaling.yarn_beta_slow", YARN_SLOW_TURNS),
                               .rounds_range = true});
        rotation->magnitude = key_or(import, "rope.scaling.yarn_attn_factor", yarn_magnitude(factor, 1));
    } else if (strcmp(type, "none") != 0 && !(strcmp(type, "longrope") == 0 && rotation->context != 0)) {
        import_unsupported(import, "the RoPE type '%s'", type);
    }
    rotation->magnitude *= key_or(import, "rope.scaling.attn_factor", 1);
}

static struct rotation read_gguf_rotation(struct import *import, double base) {
    double width = key_or(import, "rope.dimension_count", import_get(import, "HEAD").number);
    struct rotation rotation = plain_rotation(import, key_or(import, "rope.freq_base", base), width);
    int pairs = rotation.width / 2;
    read_factor_tensor(import, "rope_freqs.weight", pairs, &rotation.factors);
    read_factor_tensor(import, "rope_factors_short.weight", pairs, &rotation.factors);
    if (read_factor_tensor(import, "rope_factors_long.weight", pairs, &rotation.long_factors))
        rotation.context = gguf_original_context(import);
    read_gguf_scaling(import, &rotation);
    return rotation;
}

static void set_factors(struct import *import, const char *name, struct model_value factors) {
    VEC_EACH (factor, &factors.list)
        if (!(factor >= FLT_MIN && factor <= FLT_MAX))
            import_fail(import, "a factor of RoPE is %g, but must be positive and fit f32", factor);
    import_set(import, name, factors);
}

/* One blob has one set of factors, so by default it takes no text that would need another. */
static void limit_context(struct import *import, const struct rotation *rotation) {
    const char *given = import_define(import, "CONTEXT");
    if (!given && rotation->context != 0 && rotation->context < DEFAULT_CONTEXT) {
        import_set(import, "CONTEXT", number_setting(ceil(rotation->context)));
        if (!import->has_failed)
            diag_note(import->diag, "CONTEXT is %.0f, since this model's RoPE changes for a longer text",
                      ceil(rotation->context));
    }
    if (given && rotation->long_factors.list.count && strtod(given, NULL) > rotation->context)
        import_warn(
            import,
            "with a CONTEXT above %.0f, LongRoPE's long factors apply to every text, even a short one",
            rotation->context);
}

struct model_value map_rope(struct import *import, const struct model_value *arguments) {
    struct rotation rotation =
        import->folder ? read_config_rotation(import, arguments[0].number, arguments[1].number != 0)
                       : read_gguf_rotation(import, arguments[0].number);
    import_set(import, "ROPE_BASE", number_setting(rotation.base));
    import_set(import, "ROPE_WIDTH", number_setting(rotation.width));
    import_set(import, "ROPE_SCALE", number_setting(rotation.magnitude));
    import_set(import, "ROPE_CONTEXT", number_setting(rotation.context));
    set_factors(import, "ROPE_FACTORS", rotation.factors);
    set_factors(import, "ROPE_LONG_FACTORS", rotation.long_factors);
    limit_context(import, &rotation);
    return number_setting(0);
}

/* Layers with a window see too few positions to need scaling. */
struct model_value map_local_rope(struct import *import, const struct model_value *arguments) {
    if (!import->folder) return number_setting(key_or(import, "rope.freq_base_swa", arguments[0].number));
    const json_t *parameters = rope_object(import, "rope_parameters");
    const json_t *rope = json_member(parameters, "sliding_attention");
    if (parameters && !rope && !json_member(parameters, "full_attention"))
        import_warn(import, "rope_parameters names no type of layer, so it is applied to full_attention; "
                            "transformers would ignore it");
    if (strcmp(scaling_name(rope), "default") != 0 ||
        member_or(import, rope, "partial_rotary_factor", 1) != 1)
        import_unsupported(import, "scaled or partial RoPE for sliding_attention, in rope_parameters,");
    return number_setting(
        member_or(import, rope, "rope_theta", key_or(import, "rope_local_base_freq", arguments[0].number)));
}
