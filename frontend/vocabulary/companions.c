/* The files that transformers saves beside a tokenizer.json. Each may be missing. */
#include "frontend/vocabulary/tokenizer_json.h"

#include <stdlib.h>
#include <unistd.h>

/* False after an error. The bytes stay empty if there is no such file. */
static bool open_companion(const struct draft *draft, const char *name, const char **path,
                           struct bytes *bytes) {
    const char *slash = strrchr(draft->path, '/');
    *path = pool_printf(draft->pool, "%.*s%s", slash ? (int)(slash + 1 - draft->path) : 0, draft->path, name);
    *bytes = (struct bytes){0};
    if (access(*path, F_OK) != 0) return true;
    struct reader reader = draft_open(draft, *path);
    if (reader.file) *bytes = reader.file->bytes;
    return reader.file != NULL;
}

static bool read_json_companion(const struct draft *draft, const char *name, bool warns,
                                const json_t **root) {
    const char *path;
    struct bytes bytes;
    *root = NULL;
    if (!open_companion(draft, name, &path, &bytes)) return false;
    if (!bytes.size) return true;
    struct json_fault fault;
    *root = parse_json_object(draft->pool, bytes, &fault);
    if (!*root && warns)
        diag_warning(draft->diag, NO_SPAN, "'%s' is left out, since line %d is not valid JSON: %s", path,
                     fault.line, printable(draft->pool, fault.problem));
    return true;
}

/* transformers adds these too, if tokenizer.json lacks them. */
static bool read_configured_tokens(struct draft *draft, const json_t *config) {
    json_t *tokens = json_object_get(config, "added_tokens_decoder");
    const char *key;
    json_t *token;
    json_object_foreach(tokens, key, token) {
        char *end;
        long id = strtol(key, &end, 10);
        int32_t taken = draft_id(draft, (double)id);
        if (end == key || *end || (taken != NO_ID && draft->tokens.items[taken].kind != TOKEN_IS_UNUSED))
            continue;
        if (!read_added_token(draft, (double)id, token)) return false;
    }
    return true;
}

/* A token is written as its text, or as an object that holds that. */
static int32_t named_token(const struct draft *draft, const json_t *config, const json_t *names,
                           const char *key) {
    const json_t *token = json_member(config, key) ? json_member(config, key) : json_member(names, key);
    if (json_is_object(token)) token = json_member(token, "content");
    return json_is_string(token) ? draft_find(draft, json_utf8(draft->pool, token)) : NO_ID;
}

static int32_t numbered_token(const struct draft *draft, const json_t *number) {
    return json_is_number(number) ? draft_id(draft, json_number_value(number)) : NO_ID;
}

static void read_ends(struct draft *draft, const json_t *generation) {
    const json_t *ends = json_member(generation, "eos_token_id");
    draft_add_end(draft, draft->header.eos);
    draft_add_end(draft, numbered_token(draft, ends));
    for (size_t i = 0; i < json_array_size(ends); i++)
        draft_add_end(draft, numbered_token(draft, json_array_get(ends, i)));
    if (draft->header.eos == NO_ID && draft->ends.count) draft->header.eos = draft->ends.items[0];
    draft_add_known_ends(draft);
}

/* A text, or a list of named ones. */
static struct utf8 configured_template(struct pool *pool, const json_t *config) {
    const json_t *templates = json_member(config, "chat_template");
    for (size_t i = 0; i < json_array_size(templates); i++)
        if (json_member_is(json_array_get(templates, i), "name", "default"))
            return json_utf8(pool, json_member(json_array_get(templates, i), "template"));
    return json_utf8(pool, templates);
}

static bool read_chat_template(struct draft *draft, const json_t *config) {
    const char *path;
    struct bytes bytes;
    if (!open_companion(draft, "chat_template.jinja", &path, &bytes)) return false;
    struct utf8 text = bytes.size ? file_text(bytes) : configured_template(draft->pool, config);
    if (!text.size) {
        const json_t *own;
        if (!read_json_companion(draft, "chat_template.json", true, &own)) return false;
        text = configured_template(draft->pool, own);
    }
    draft->header.chat_template = draft_keep_text(draft, text);
    return true;
}

bool read_companions(struct draft *draft) {
    const json_t *config;
    const json_t *names;
    const json_t *generation;
    /* The model's importer reads generation_config.json too, and it does the warning. */
    if (!read_json_companion(draft, "tokenizer_config.json", true, &config) ||
        !read_json_companion(draft, "special_tokens_map.json", true, &names) ||
        !read_json_companion(draft, "generation_config.json", false, &generation) ||
        !read_configured_tokens(draft, config))
        return false;
    draft->header.bos = named_token(draft, config, names, "bos_token");
    draft->header.eos = named_token(draft, config, names, "eos_token");
    read_ends(draft, generation);
    return read_chat_template(draft, config);
}
