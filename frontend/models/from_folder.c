/* The keys, weights and tokens of a Hugging Face folder. */
#include "frontend/models/family.h"
#include "frontend/models/map.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

json_t *try_folder_json(struct import *import, const char *name, const char **problem) {
    struct pool *pool = import->pool;
    const char *path = pool_printf(pool, "%s%s", import->folder, name);
    if (import->has_failed || access(path, F_OK) != 0) return NULL;
    struct source file;
    import->has_failed = !source_read(pool, path, &file, import->diag);
    if (import->has_failed) return NULL;
    bool is_listed = false;
    VEC_EACH (listed, &import->files->paths) is_listed |= strcmp(listed, path) == 0;
    if (!is_listed) VEC_PUSH(pool, &import->files->paths, path);

    struct json_fault fault;
    json_t *root = json_read_settings(pool, file.text, file.size, &fault);
    if (root) return root;
    *problem = memchr(file.text, '\0', file.size) ? "it has zero bytes, as UTF-16 does; save it as UTF-8"
                                                  : pool_printf(pool, "line %d is not valid JSON: %s",
                                                                fault.line, printable(pool, fault.problem));
    return NULL;
}

static json_t *read_folder_json(struct import *import, const char *name, bool is_needed) {
    const char *problem = NULL;
    json_t *root = try_folder_json(import, name, &problem);
    if (!problem) return root;
    const char *path = pool_printf(import->pool, "%s%s", import->folder, name);
    if (is_needed)
        diag_error(import->diag, NO_SPAN, "'%s': %s", path, problem);
    else
        diag_warning(import->diag, NO_SPAN, "'%s' is left out: %s", path, problem);
    import->has_failed = is_needed;
    return NULL;
}

static bool read_family(struct import *import) {
    const char *class_name = json_string_value(json_array_get(read_key(import, "architectures"), 0));
    const char *type = json_string_value(read_key(import, "model_type"));
    if (type) return choose_family(import, type, class_name);
    return import_fail(import, "model_type is missing%s%s", class_name ? " for " : "",
                       class_name ? printable(import->pool, class_name) : "");
}

/* False, with a warning unless it is absent, for anything but a number. */
static bool is_token_id(struct import *import, const char *file, const char *key, const json_t *id) {
    if (id && !json_is_number(id) && !json_is_null(id) && !import->has_failed)
        diag_warning(import->diag, NO_SPAN, "'%s%s': a value of %s is no number, so it is left out",
                     import->folder, file, key);
    return json_is_number(id);
}

static void read_tokens(struct import *import, const char *file, const json_t *config) {
    const json_t *bos = json_member(config, "bos_token_id");
    if (json_array_size(bos) == 1) bos = json_array_get(bos, 0);
    if (is_token_id(import, file, "bos_token_id", bos)) import->bos = json_number_value(bos);
    const json_t *eos = json_member(config, "eos_token_id");
    size_t count = json_is_array(eos) ? json_array_size(eos) : 1;
    for (size_t i = 0; i < count; i++) {
        const json_t *id = json_is_array(eos) ? json_array_get(eos, i) : eos;
        if (is_token_id(import, file, "eos_token_id", id))
            VEC_PUSH(import->pool, &import->ends, json_number_value(id));
    }
}

static bool open_weights(struct import *import, const char *folder) {
    const char *path = import->options->weights_path ? import->options->weights_path : folder;
    import->weights = weight_file_open(import->files, path, import->diag, NO_SPAN);
    return import->weights &&
           weight_file_as_model(import->weights, read_key(import, "quantization_config"), import->diag);
}

bool read_folder_model(struct import *import) {
    struct pool *pool = import->pool;
    const char *folder = import->path;
    import->folder = pool_printf(pool, "%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/");
    import->keys = read_folder_json(import, "config.json", true);
    if (!import->keys) {
        bool is_adapter = access(pool_printf(pool, "%sadapter_config.json", import->folder), F_OK) == 0;
        /* The weights' reader explains a folder that holds only an adapter. */
        if (is_adapter && !import->has_failed &&
            !weight_file_open(import->files, folder, import->diag, NO_SPAN))
            return false;
        return import_fail(import, "this folder has no config.json, so it is no Hugging Face model");
    }
    import->path = pool_printf(pool, "%sconfig.json", import->folder);
    if (!read_family(import) || !open_weights(import, folder)) return false;
    read_tokens(import, "config.json", json_member(import->keys, "text_config"));
    read_tokens(import, "config.json", import->keys);
    /* Generating goes by this file, and chat models list the end of a turn only here. */
    static const char generation[] = "generation_config.json";
    read_tokens(import, generation, read_folder_json(import, generation, false));
    return !import->has_failed;
}
