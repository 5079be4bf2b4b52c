/* Picks the reader for a path, and turns its failure into an importer's warning. */
#include "frontend/vocabulary/tokenizer_json.h"

#include <sys/stat.h>
#include <unistd.h>

static const char *in_folder(const struct draft *draft, const char *name) {
    const char *folder = draft->request.path;
    return pool_printf(draft->pool, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
}

static bool find_in_folder(struct draft *draft) {
    static const char *const others[] = {"tokenizer.model", "tekken.json", "vocab.json", "vocab.txt",
                                         "spiece.model"};
    const char *path = in_folder(draft, "tokenizer.json");
    struct stat status;
    if (lstat(path, &status) == 0) {
        draft->path = path;
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (access(in_folder(draft, others[i]), F_OK) == 0)
            return DRAFT_FAIL(draft,
                              "has a %s, but only a tokenizer.json is read; transformers writes one with "
                              "AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER)",
                              others[i]);
    draft->is_absent = true;
    return DRAFT_FAIL(draft, "is a folder with no tokenizer.json");
}

static bool starts_as_object(struct utf8 text) {
    size_t at = 0;
    while (at < text.size && text.bytes[at] && strchr(" \t\r\n", text.bytes[at])) at++;
    return at < text.size && text.bytes[at] == '{';
}

static bool is_folder_path(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool fill_draft(struct draft *draft) {
    draft->path = draft->request.path;
    draft->header = (struct vocabulary_header){.bos = NO_ID, .eos = NO_ID, .unknown = NO_ID};
    if (is_folder_path(draft->path) && !find_in_folder(draft)) return false;
    struct reader reader = draft_open(draft, draft->path);
    if (!reader.file) return false;
    struct utf8 text = file_text(reader.file->bytes);
    if (utf8_starts_with(text, UTF8("GGUF")))
        return read_gguf_metadata(&reader) && draft_from_gguf(draft, reader.file->metadata);
    if (utf8_starts_with(text, UTF8("version https://git-lfs")))
        return DRAFT_FAIL(draft, "is a Git LFS pointer; fetch the file with 'git lfs pull'");
    if (!starts_as_object(text)) return DRAFT_FAIL(draft, "is not a GGUF file or a tokenizer.json");
    if (draft->request.pre_tokenizer)
        return DRAFT_FAIL(draft, "has its own pre-tokenizer, so none can be chosen");
    return draft_from_json(draft, reader.file->bytes);
}

bool vocabulary_read(struct pool *pool, struct weight_files *files, struct vocabulary_request request,
                     struct packed_vocabulary *packed, struct diag *diag) {
    struct pool scratch = {0};
    struct draft draft = {.pool = &scratch, .files = files, .diag = diag, .request = request};
    bool is_read = fill_draft(&draft) && draft_pack(&draft, pool, packed);
    pool_free(&scratch);
    return is_read;
}

struct first_error {
    char message[ERROR_MESSAGE_BYTES];
};

static void keep_first_error(void *user, const struct diagnostic *diagnostic) {
    struct first_error *first = user;
    if (diagnostic->severity == SEVERITY_ERROR && !*first->message)
        snprintf(first->message, sizeof first->message, "%s", diagnostic->message);
}

/* An added token may lie past the table, as one for images does in a model that has only text. */
static bool fits_table(const struct draft *draft, int64_t rows) {
    for (size_t id = rows; id < draft->tokens.count; id++)
        if (draft->tokens.items[id].kind == TOKEN_IS_NORMAL)
            return DRAFT_FAIL(draft, "has %zu tokens, but the model has only %lld", draft->tokens.count,
                              (long long)rows);
    return true;
}

struct vocabulary_survey vocabulary_survey(struct weight_files *files, const char *path, int64_t rows,
                                           struct diag *diag) {
    /* Other warnings are left to the `vocabulary` statement, which reads the file again. */
    struct first_error first = {""};
    struct diag quiet = {.deliver = keep_first_error, .user = &first};
    struct pool scratch = {0};
    struct draft draft = {.pool = &scratch, .files = files, .diag = &quiet, .request.path = path};
    struct packed_vocabulary packed;
    struct vocabulary_survey survey = {.bos = NO_ID};
    bool is_read = fill_draft(&draft);
    if (!is_read && !draft.tokens.count && is_folder_path(path)) {
        /* The files beside a tokenizer.json name the end tokens even without it. */
        draft.path = in_folder(&draft, "tokenizer.json");
        read_companions(&draft);
    }
    bool fits = fits_table(&draft, rows);
    survey.is_usable = is_read && fits && draft_pack(&draft, &scratch, &packed);
    if (fits && draft.header.bos < rows) survey.bos = draft.header.bos;
    VEC_EACH (end, &draft.ends)
        if (fits && end < rows) VEC_PUSH(files->pool, &survey.ends, end);
    if (!survey.is_usable && !draft.is_absent)
        diag_warning(diag, NO_SPAN, "the blob will have no vocabulary: %s", first.message);
    pool_free(&scratch);
    return survey;
}
