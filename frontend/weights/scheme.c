/* Reads how a checkpoint is quantised, and refuses by name whatever would give other values than are read. */
#include "frontend/weights/checkpoint.h"
#include "frontend/weights/folder.h"

#include <limits.h>
#include <strings.h>

struct scheme_reader {
    const struct reader *reader;
    const char *path; /* Of the file that messages blame. */
    struct scheme *scheme;
};

static bool refuse(const struct scheme_reader *from, const char *what, const char *name) {
    const struct reader *reader = from->reader;
    diag_error(reader->diag, reader->span, "'%s': %s '%s' in quantization_config is not supported",
               from->path, what, printable(reader->pool, name));
    diag_hint(reader->diag, "import the original model, and quantise it with -D W=i8");
    return false;
}

static const char *text_or(const json_t *object, const char *key, const char *absent) {
    const json_t *value = json_member(object, key);
    if (!value) return absent;
    return json_is_string(value) ? json_string_value(value) : "(not text)";
}

/* 0 for anything but a size. */
static int64_t size_of(const json_t *value) {
    double number = json_number_value(value);
    return number >= 1 && number <= INT32_MAX ? (int64_t)number : 0;
}

/* `allowed` ends with NULL. An absent setting has the first of them. */
static bool check_choice(const struct scheme_reader *from, const json_t *object, const char *key,
                         const char *const *allowed) {
    const char *choice = text_or(object, key, *allowed);
    for (; *allowed; allowed++)
        if (strcasecmp(choice, *allowed) == 0) return true;
    return refuse(from, pool_printf(from->reader->pool, "the %s", key), choice);
}
#define CHECK_CHOICE(from, object, key, ...) \
    check_choice(from, object, key, (const char *const[]){__VA_ARGS__, NULL})

static bool check_unset(const struct scheme_reader *from, const json_t *object, const char *key) {
    return !setting_is_on(json_object_get(object, key)) || refuse(from, "the setting", key);
}

static void add_block(const struct scheme_reader *from, int64_t rows, int64_t columns) {
    if (rows && columns)
        VEC_PUSH(from->reader->pool, &from->scheme->blocks, (struct scale_block){rows, columns});
}

static void add_listed_block(const struct scheme_reader *from, const json_t *sizes) {
    add_block(from, size_of(json_array_get(sizes, 0)), size_of(json_array_get(sizes, 1)));
}

static void add_bits(const struct scheme_reader *from, const json_t *bits) {
    if (size_of(bits) && size_of(bits) <= CHAR_BIT) from->scheme->bit_widths |= 1u << size_of(bits);
}

static bool check_format(const struct scheme_reader *from, const json_t *object) {
    return CHECK_CHOICE(from, object, "format", "dense", "int-quantized", "float-quantized",
                        "naive-quantized", "pack-quantized", "mixed-precision");
}

/* How it rounds activations and caches is left out: the compiler has its own ways. */
static bool read_compressed_tensors(const struct scheme_reader *from, const json_t *config) {
    const json_t *sparsity = json_object_get(config, "sparsity_config");
    const char *sparse_format = text_or(sparsity, "format", "dense");
    if (strcmp(sparse_format, "dense") != 0) return refuse(from, "the sparsity_config format", sparse_format);
    if (!check_unset(from, config, "transform_config") || !check_format(from, config)) return false;

    bool has_symmetric = false;
    bool has_asymmetric = false;
    const char *name;
    json_t *group;
    json_object_foreach((json_t *)json_object_get(config, "config_groups"), name, group) {
        const json_t *weights = json_object_get(group, "weights");
        if (!check_format(from, group)) return false;
        if (!json_is_object(weights)) continue;
        if (!CHECK_CHOICE(from, weights, "type", "int", "float") ||
            !CHECK_CHOICE(from, weights, "strategy", "tensor", "channel", "group", "block"))
            return false;
        bool is_float = strcasecmp(text_or(weights, "type", "int"), "float") == 0;
        if (!is_float) add_bits(from, json_object_get(weights, "num_bits"));
        add_block(from, 1, size_of(json_object_get(weights, "group_size")));
        add_listed_block(from, json_object_get(weights, "block_structure"));
        bool is_asymmetric = json_is_false(json_object_get(weights, "symmetric"));
        has_asymmetric |= is_asymmetric;
        has_symmetric |= !is_asymmetric;
    }
    from->scheme->needs_zero_points = has_asymmetric && !has_symmetric;
    return true;
}

static bool read_fp8(const struct scheme_reader *from, const json_t *config) {
    add_listed_block(from, json_object_get(config, "weight_block_size"));
    return true;
}

/* `writers` is a text or a list of them. */
static bool names_gptqmodel(const json_t *writers) {
    for (size_t i = 0; i < json_array_size(writers); i++)
        if (names_gptqmodel(json_array_get(writers, i))) return true;
    return json_is_string(writers) && strstr(json_string_value(writers), "gptqmodel");
}

static bool read_gptq(const struct scheme_reader *from, const json_t *config) {
    struct scheme *scheme = from->scheme;
    const char *key = json_object_get(config, "checkpoint_format") ? "checkpoint_format" : "format";
    if (!CHECK_CHOICE(from, config, key, "gptq", "gptq_v2") ||
        !check_unset(from, config, "is_marlin_format") || !check_unset(from, config, "adapter") ||
        !check_unset(from, config, "rotation"))
        return false;
    scheme->zeros_are_one_less = strcasecmp(text_or(config, key, "gptq"), "gptq") == 0;
    scheme->is_by_gptqmodel = names_gptqmodel(json_object_get(json_object_get(config, "meta"), "quantizer"));
    scheme->needs_group_indexes = setting_is_on(json_object_get(config, "desc_act")) &&
                                  !setting_is_on(json_object_get(config, "static_groups"));
    add_bits(from, json_object_get(config, "bits"));
    add_block(from, 1, size_of(json_object_get(config, "group_size")));
    return true;
}

static bool read_awq(const struct scheme_reader *from, const json_t *config) {
    add_bits(from, json_object_get(config, "bits"));
    add_block(from, 1, size_of(json_object_get(config, "group_size")));
    add_block(from, 1, size_of(json_object_get(config, "q_group_size")));
    if (strcasecmp(text_or(config, "backend", ""), "llm-awq") == 0)
        return refuse(from, "the backend", "llm-awq");
    return CHECK_CHOICE(from, config, "version", "gemm") && CHECK_CHOICE(from, config, "format", "gemm") &&
           CHECK_CHOICE(from, config, "checkpoint_format", "gemm");
}

static const struct {
    const char *name;
    enum scheme_method method;
    bool (*read)(const struct scheme_reader *from, const json_t *config);
} methods[] = {
    {"compressed-tensors", SCHEME_COMPRESSED_TENSORS, read_compressed_tensors},
    {"compressed_tensors", SCHEME_COMPRESSED_TENSORS, read_compressed_tensors},
    {"fp8", SCHEME_FP8, read_fp8},
    {"fbgemm_fp8", SCHEME_FP8, read_fp8},
    {"gptq", SCHEME_GPTQ, read_gptq},
    {"awq", SCHEME_AWQ, read_awq},
};

/* Two libraries write no quant_method. */
static const char *unnamed_method(const json_t *config) {
    if (json_object_get(config, "load_in_4bit") || json_object_get(config, "load_in_8bit"))
        return "bitsandbytes";
    return json_object_get(config, "bits") && json_object_get(config, "group_size") ? "MLX" : "(unnamed)";
}

static bool read_method(const struct scheme_reader *from, const json_t *config, const char *usual_method) {
    enum { MOST_BLOCKS = 1024 };
    const char *name = text_or(config, "quant_method", usual_method ? usual_method : unnamed_method(config));
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (strcasecmp(name, methods[i].name) != 0) continue;
        from->scheme->method = methods[i].method;
        if (!methods[i].read(from, config)) return false;
        return from->scheme->blocks.count <= MOST_BLOCKS ||
               refuse(from, "so long a list of", "config_groups");
    }
    return refuse(from, "the method", name);
}

/* The part of a model's configuration that is about quantisation, or NULL. */
static const json_t *quantisation_in(const json_t *config) {
    static const char *const keys[] = {"quantization_config", "compression_config", "quantization"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (setting_is_on(json_object_get(config, keys[i]))) return json_object_get(config, keys[i]);
    const json_t *text_model = json_object_get(config, "text_config");
    return text_model ? quantisation_in(text_model) : NULL;
}

static bool has_qweights(const struct weight_file *file) {
    VEC_EACH (entry, &file->entries)
        if (strstr(entry.name, ".qweight")) return true;
    return false;
}

const struct scheme *read_scheme(const struct reader *reader, const json_t *fallback) {
    /* Before transformers knew these two methods, each had a file of its own. */
    static const struct {
        const char *name, *method;
    } sources[] = {{"config.json", NULL}, {"quantize_config.json", "gptq"}, {"quant_config.json", "awq"}};
    struct scheme_reader from = {.reader = reader, .scheme = POOL_NEW(reader->pool, struct scheme)};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        from.path = file_beside(reader->pool, reader->file->path, sources[i].name);
        /* Beside other weights, such a file is left from an earlier save. */
        if (!from.path || (sources[i].method && !has_qweights(reader->file))) continue;
        const json_t *config = read_settings_file(reader, from.path);
        if (!config) return NULL;
        if (!sources[i].method) {
            config = quantisation_in(config);
            fallback = NULL;
        }
        if (config) return read_method(&from, config, sources[i].method) ? from.scheme : NULL;
    }
    from.path = reader->file->path;
    return !setting_is_on(fallback) || read_method(&from, fallback, NULL) ? from.scheme : NULL;
}
