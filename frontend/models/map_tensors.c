/* The functions of a map that name tensors, and the check of the file against them. */
#include "frontend/models/map.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const struct tensor_data *import_tensor(struct import *import, const char *name) {
    if (import->has_failed) return NULL;
    const struct tensor_data *data = weight_file_tensor(import->weights, name, import->diag, NO_SPAN);
    import->has_failed = !data;
    return data;
}

/* NULL also if it is absent, which check_tensors reports after the keys have had their say. */
static const struct tensor_data *tensor_if_present(struct import *import, const char *name) {
    return weight_file_has(import->weights, name) ? import_tensor(import, name) : NULL;
}

struct model_value map_has(struct import *import, const struct model_value *arguments) {
    return number_setting(weight_file_has(import->weights, arguments[0].text));
}

struct model_value map_prefix(struct import *import, const struct model_value *arguments) {
    struct pool *pool = import->pool;
    const char *ending = arguments[0].text;
    const char *usual = arguments[1].text;
    if (weight_file_has(import->weights, pool_printf(pool, "%s%s", usual, ending))) return arguments[1];
    const char *found = NULL;
    for (size_t i = 0; i < weight_file_count(import->weights); i++) {
        const char *name = weight_file_name(import->weights, i);
        if (strlen(name) < strlen(ending)) continue;
        size_t length = strlen(name) - strlen(ending);
        if (strcmp(name + length, ending) != 0 || (length && name[length - 1] != '.')) continue;
        if (found)
            import_fail(import, "the weights hold more than one model: there are '%s%s' and '%s'",
                        printable(pool, found), ending, printable(pool, name));
        found = pool_printf(pool, "%.*s", (int)length, name);
    }
    return text_setting(found ? found : usual);
}

struct model_value map_rows(struct import *import, const struct model_value *arguments) {
    const char *key = arguments[1].text;
    const json_t *stated = read_key(import, key);
    const struct tensor_data *data = tensor_if_present(import, arguments[0].text);
    if (!data || data->rank == 0) return number_setting(1);
    struct model_value rows = number_setting((double)data->shape[0]);
    rows.origin = pool_printf(import->pool, "the %.0f rows of '%s'", rows.number, data->name);
    if (rows.number < 1 || rows.number > MAX_SIZE)
        import_fail(import, "'%s' has %.0f rows, but must have from 1 to %d", data->name, rows.number,
                    MAX_SIZE);
    if (stated && json_number_value(stated) != rows.number)
        import_warn(import, "%s%s is %.15g, but %s are used", import->key_prefix, key,
                    json_number_value(stated), rows.origin);
    return rows;
}

struct model_value map_same(struct import *import, const struct model_value *arguments) {
    const struct tensor_data *a = tensor_if_present(import, arguments[0].text);
    const struct tensor_data *b = tensor_if_present(import, arguments[1].text);
    if (!a || !b || a->rank != b->rank || memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) != 0)
        return number_setting(0);
    for (int64_t first = 0; first < data_count(a); first += DATA_PIECE) {
        float pieces[2][DATA_PIECE];
        int64_t count = min_i64(DATA_PIECE, data_count(a) - first);
        a->read(a, first, count, pieces[0]);
        b->read(b, first, count, pieces[1]);
        for (int64_t i = 0; i < count; i++)
            if (pieces[0][i] != pieces[1][i]) return number_setting(0);
    }
    return number_setting(1);
}

static void want_tensor(struct import *import, const char *name, struct model_value shape) {
    VEC_PUSH(import->pool, &import->wanted_tensors, (struct wanted_tensor){name, shape});
}

/* The map of a model whose norms call these otherwise sets GAIN and SHIFT. */
static const char *ending_or(const struct import *import, const char *name, const char *usual) {
    struct model_value ending = import_get(import, name);
    return ending.kind ? ending.text : usual;
}

/* The weight of `stem`, and a bias of `bias_size` if that is not 0. */
static void want_part(struct import *import, const char *stem, struct model_value shape, double bias_size) {
    bool is_norm = shape.list.count == 1;
    const char *weight = is_norm ? ending_or(import, "GAIN", "weight") : "weight";
    const char *bias = is_norm ? ending_or(import, "SHIFT", "bias") : "bias";
    want_tensor(import, pool_printf(import->pool, "%s.%s", stem, weight), shape);
    if (bias_size == 0) return;
    struct model_value bias_shape = {.kind = SETTING_LIST, .origin = shape.origin};
    VEC_PUSH(import->pool, &bias_shape.list, bias_size);
    want_tensor(import, pool_printf(import->pool, "%s.%s", stem, bias), bias_shape);
}

struct model_value map_tensor(struct import *import, const struct model_value *arguments) {
    want_part(import, arguments[0].text, arguments[1], arguments[2].number);
    return arguments[0];
}

static const char *layer_stem(const struct import *import, int layer, const char *part) {
    return pool_printf(import->pool, "%s.%d.%s", import_get(import, "BLOCKS").text, layer, part);
}

struct model_value map_layer_tensor(struct import *import, const struct model_value *arguments) {
    for (int i = 0; i < layer_count(import); i++)
        want_part(import, layer_stem(import, i, arguments[0].text), arguments[1], arguments[2].number);
    return arguments[0];
}

struct model_value map_ignore_tensors(struct import *import, const struct model_value *arguments) {
    VEC_PUSH(import->pool, &import->ignored_tensors, arguments[0].text);
    return number_setting(0);
}

static double largest_bias(struct import *import, int layer, const char *part) {
    const char *name = pool_printf(import->pool, "%s.bias", layer_stem(import, layer, part));
    const struct tensor_data *data = tensor_if_present(import, name);
    double largest = 0;
    for (int64_t first = 0; data && first < data_count(data); first += DATA_PIECE) {
        float piece[DATA_PIECE];
        int64_t count = min_i64(DATA_PIECE, data_count(data) - first);
        data->read(data, first, count, piece);
        for (int64_t i = 0; i < count; i++) largest = fmax(largest, fabsf(piece[i]));
    }
    return largest;
}

/* Rounding a key to f16 moves it by up to a fixed share of its size, and the query multiplies that. */
struct model_value map_large_key_biases(struct import *import, const struct model_value *arguments) {
    static const double f16_rounding = 0x1p-11;
    static const double usual_query = 4;          /* The size of a large element that has no bias. */
    static const double worst_score_error = 0.01; /* Which changes a probability by 1%. */
    struct model_value layers = text_setting("");
    if (import_define(import, "KV") || import_define(import, "F32_KEYS")) return layers;
    double scale = 1 / sqrt(import_get(import, "HEAD").number);
    double largest_key = 0;
    double largest_query = 0;
    for (int i = 0; i < layer_count(import); i++) {
        double query = largest_bias(import, i, arguments[0].text);
        double key = largest_bias(import, i, arguments[1].text);
        if (key * f16_rounding * fmax(query, usual_query) * scale <= worst_score_error) continue;
        add_layer(import->pool, &layers, i);
        largest_key = fmax(largest_key, key);
        largest_query = fmax(largest_query, query);
    }
    if (*layers.text && !import->has_failed)
        diag_note(import->diag,
                  "a key bias of up to %.3g, with a query bias of up to %.3g, is too large for an f16 cache, "
                  "so the keys of layer%s %s are kept in "
                  "f32, and attention there runs on the host; -D KV=f16 prevents this",
                  largest_key, largest_query, strchr(layers.text, ',') ? "s" : "", layers.text);
    return layers;
}

static const char *append_size(struct pool *pool, const char *sizes, double size) {
    return pool_printf(pool, "%s%s%.15g", sizes, *sizes ? ", " : "", size);
}

static bool check_tensor(struct import *import, const struct wanted_tensor *wanted) {
    const struct tensor_data *data = import_tensor(import, wanted->name);
    if (!data) return false;
    const char *found = "";
    const char *expected = "";
    for (int i = 0; i < data->rank; i++) found = append_size(import->pool, found, (double)data->shape[i]);
    VEC_EACH (size, &wanted->shape.list) expected = append_size(import->pool, expected, size);
    return strcmp(found, expected) == 0 ||
           import_fail(import, "the tensor '%s' has the shape [%s], but should have [%s], going by %s",
                       data->name, found, expected,
                       wanted->shape.origin ? wanted->shape.origin : "its family");
}

static bool is_ignored(const struct import *import, const char *name) {
    VEC_EACH (patterns, &import->ignored_tensors)
        if (matches_any(patterns, name)) return true;
    return false;
}

static bool is_of_later_layer(const struct import *import, const char *name) {
    const char *blocks = import_get(import, "BLOCKS").text;
    size_t length = strlen(blocks);
    return strncmp(name, blocks, length) == 0 && name[length] == '.' &&
           strtol(name + length + 1, NULL, 10) >= layer_count(import);
}

/* In a GGUF file the tensors themselves say what the model does, so one that is left over is an error. */
static bool check_unused(struct import *import, const struct map *used) {
    for (size_t i = 0; i < weight_file_count(import->weights); i++) {
        const char *name = weight_file_name(import->weights, i);
        if (map_get_name(used, name) || is_ignored(import, name)) continue;
        bool is_later = is_of_later_layer(import, name);
        if (is_later && import_define(import, "LAYERS")) continue;
        const char *why =
            is_later ? pool_printf(import->pool, " (%s)", import_get(import, "LAYERS").origin) : "";
        if (!import->folder)
            return import_unsupported(import, "a %s model%s with the tensor '%s'", import->title, why, name);
        import_warn(import, "the model%s has no use for the tensor '%s'", why, printable(import->pool, name));
        break;
    }
    return true;
}

/* A missing tensor is often one of a layer that is not there at all. */
static void hint_at_layers(struct import *import) {
    const char *last =
        pool_printf(import->pool, "%s.%d.", import_get(import, "BLOCKS").text, layer_count(import) - 1);
    for (size_t i = 0; i < weight_file_count(import->weights); i++)
        if (strncmp(weight_file_name(import->weights, i), last, strlen(last)) == 0) return;
    diag_hint(import->diag, "'%s' is read as having %s, but no tensor's name starts with '%s'", import->path,
              import_get(import, "LAYERS").origin, printable(import->pool, last));
}

bool check_tensors(struct import *import) {
    struct map used = {0};
    VEC_EACH (wanted, &import->wanted_tensors) {
        if (!check_tensor(import, &wanted)) {
            if (!weight_file_has(import->weights, wanted.name)) hint_at_layers(import);
            return false;
        }
        map_set_name(import->pool, &used, wanted.name, import);
    }
    return check_unused(import, &used);
}
