#include "frontend/models/import.h"

#include "base/system.h"
#include "frontend/models/model.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

/* The source's name goes into the blob, which must not depend on where the model lies. */
static const char source_name[] = "<imported>";

static bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool starts_as_gguf(const char *path) {
    struct stat status;
    /* Looking into a pipe would take the bytes out of it. */
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return false;
    char magic[4];
    bool found = read(fd, magic, sizeof magic) == sizeof magic && memcmp(magic, "GGUF", sizeof magic) == 0;
    close(fd);
    return found;
}

static const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool is_config(const char *path) {
    return strcmp(file_name(path), "config.json") == 0;
}

bool import_recognises(const char *path) {
    /* Those that cannot be imported too, since the weight readers say best what is wrong with them. */
    static const char *const endings[] = {".gguf", ".safetensors", ".pt", ".pth", ".onnx"};
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; ending && i < COUNT_OF(endings); i++)
        if (strcasecmp(ending, endings[i]) == 0) return true;
    return is_folder(path) || is_config(path) || starts_as_gguf(path);
}

static bool check_heads(const struct import *import) {
    const struct model *model = &import->model;
    if (model->heads % model->kv_heads)
        return import_fail(import, "%lld query heads cannot share %lld key and value heads evenly",
                           (long long)model->heads, (long long)model->kv_heads);
    return model->head % 2 == 0 ||
           import_fail(import, "RoPE needs a head of even size, not %lld", (long long)model->head);
}

/* Only the folder is resolved. In Hugging Face's cache each file is a link to somewhere else, where an index
 * would not find its shards. */
static const char *absolute_path(const struct import *import, const char *path) {
    const char *name = file_name(path);
    char folder[PATH_MAX];
    if (realpath(pool_printf(import->pool, "%.*s.", (int)(name - path), path), folder))
        return pool_printf(import->pool, "%s/%s", strcmp(folder, "/") == 0 ? "" : folder, name);
    diag_error(import->diag, NO_SPAN, "cannot resolve '%s': %s", path, system_error(errno));
    return NULL;
}

bool import_model(const char *path, const struct frontend_options *options, struct weight_files *files,
                  struct source *source, struct diag *diag) {
    if (is_config(path)) path = pool_printf(files->pool, "%.*s.", (int)(file_name(path) - path), path);
    struct import import = {
        .path = path, .options = options, .files = files, .pool = files->pool, .diag = diag};
    if (!(is_folder(path) ? describe_folder(&import) : describe_gguf(&import)) || !check_heads(&import))
        return false;
    const char *weights_path = absolute_path(&import, weight_file_path(import.model.weights));
    const char *text = weights_path ? write_source(&import, weights_path) : NULL;
    if (!text) return false;
    *source = (struct source){.path = source_name, .text = text, .size = strlen(text)};
    return true;
}
