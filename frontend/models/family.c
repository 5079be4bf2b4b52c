/* Finds a model's family, and the text of its files. */
#include "frontend/models/family.h"

#include <string.h>
#include <strings.h>

/* The words after "key = " on a line of the map, without their quotes. Reading these few lines as text spares
 * parsing every family's map. */
static const char *heading(struct pool *pool, const struct family_file *map, const char *key) {
    const char *start = pool_printf(pool, "\n%s = \"", key);
    const char *found = strstr(map->text, start);
    if (!found) return "";
    found += strlen(start);
    return pool_printf(pool, "%.*s", (int)strcspn(found, "\""), found);
}

static bool is_family_map(const struct family_file *file) {
    return matches_any("*.map", file->name) && !strchr(file->name, '/');
}

static const char *type_key(const struct import *import) {
    return import->folder ? "model_types" : "gguf_architectures";
}

static void refuse_type(struct import *import, const char *type) {
    const char *known = "";
    for (size_t i = 0; i < family_file_count; i++) {
        if (!is_family_map(&family_files[i])) continue;
        const char *types = heading(import->pool, &family_files[i], type_key(import));
        if (*types) known = pool_printf(import->pool, "%s %s", known, types);
    }
    import_unsupported(import, "the architecture '%s'", type);
    diag_hint(import->diag,
              "these can be imported:%s; for another, write a .ork source over the same weights", known);
}

/* Files disagree on the case of a class's name: LLaMAForCausalLM is an old spelling. */
static bool lists_class(const char *classes, const char *name) {
    while (*classes) {
        size_t length = strcspn(classes, " ");
        if (length == strlen(name) && strncasecmp(classes, name, length) == 0) return true;
        classes += length + (classes[length] == ' ');
    }
    return false;
}

bool choose_family(struct import *import, const char *type, const char *class_name) {
    struct pool *pool = import->pool;
    for (size_t i = 0; i < family_file_count; i++) {
        const struct family_file *map = &family_files[i];
        if (!is_family_map(map) || !matches_any(heading(pool, map, type_key(import)), type)) continue;
        import->family = pool_printf(pool, "%.*s", (int)strcspn(map->name, "."), map->name);
        import->title = heading(pool, map, "title");
        const char *classes = heading(pool, map, "classes");
        if (!class_name || lists_class(classes, class_name)) return true;
        import_unsupported(import, "the architecture '%s'", class_name);
        diag_hint(import->diag, "of this family, these can be imported: %s", classes);
        return false;
    }
    refuse_type(import, type);
    if (class_name) diag_hint(import->diag, "this model is a %s", printable(pool, class_name));
    return false;
}

struct joined_text {
    VEC(char) bytes;
    struct map included;
};

static const char *built_in_text(const char *name) {
    for (size_t i = 0; i < family_file_count; i++)
        if (strcmp(family_files[i].name, name) == 0) return family_files[i].text;
    return NULL;
}

/* Each file is taken once. */
static bool join_file(struct import *import, struct joined_text *joined, const char *name) {
    static const char include[] = "include \"";
    struct pool *pool = import->pool;
    if (map_get_name(&joined->included, name)) return true;
    map_set_name(pool, &joined->included, name, joined);
    const char *line = built_in_text(name);
    if (!line) return import_fail(import, "the compiler was built without families/%s", name);
    const char *slash = strrchr(name, '/');
    int folder_length = slash ? (int)(slash + 1 - name) : 0;
    while (*line) {
        size_t length = strcspn(line, "\n");
        const char *start = line + strspn(line, " ");
        if (strncmp(start, include, strlen(include)) == 0) {
            const char *other = start + strlen(include);
            other = pool_printf(pool, "%.*s%.*s", folder_length, name, (int)strcspn(other, "\""), other);
            if (!join_file(import, joined, other)) return false;
        } else {
            for (size_t i = 0; i < length; i++) VEC_PUSH(pool, &joined->bytes, line[i]);
        }
        VEC_PUSH(pool, &joined->bytes, '\n');
        line += length + (line[length] == '\n');
    }
    return true;
}

const char *family_text(struct import *import, const char *ending) {
    struct joined_text joined = {0};
    if (!join_file(import, &joined, pool_printf(import->pool, "%s%s", import->family, ending))) return NULL;
    VEC_PUSH(import->pool, &joined.bytes, '\0');
    return joined.bytes.items;
}
