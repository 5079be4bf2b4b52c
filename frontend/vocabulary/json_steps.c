/* The normalisers, pre-tokenizers and post-processors of a tokenizer.json. */
#include "frontend/vocabulary/patterns.h"
#include "frontend/vocabulary/tokenizer_json.h"

typedef bool step_reader(struct draft *draft, const json_t *step);

struct step_type {
    const char *name;
    step_reader *read;
};

/* One of the three stages. Its last type has no name. */
struct json_stage {
    const char *what, *sequence_key;
    const struct step_type *types;
};

static bool read_stage(struct draft *draft, const struct json_stage *stage, const json_t *step) {
    if (!step) return true;
    if (json_member_is(step, "type", "Sequence")) {
        const json_t *steps = json_member(step, stage->sequence_key);
        for (size_t i = 0; i < json_array_size(steps); i++)
            if (!read_stage(draft, stage, json_array_get(steps, i))) return false;
        return true;
    }
    for (const struct step_type *type = stage->types; type->name; type++)
        if (json_member_is(step, "type", type->name)) return type->read(draft, step);
    return DRAFT_FAIL(draft, "has the %s '%s', which is not supported", stage->what,
                      draft_quote(draft, json_utf8(draft->pool, json_member(step, "type"))));
}

static struct utf8 text_member(const struct draft *draft, const json_t *step, const char *key) {
    return json_utf8(draft->pool, json_member(step, key));
}

/* NULL, with a message, if it cannot be used. */
static const char *read_pattern(const struct draft *draft, const json_t *step) {
    const json_t *pattern = json_member(step, "pattern");
    if (json_member(pattern, "Regex")) return translate_pattern(draft, text_member(draft, pattern, "Regex"));
    if (text_member(draft, pattern, "String").size)
        return literal_pattern(draft->pool, text_member(draft, pattern, "String"));
    draft_error(draft, "is damaged: a Split or a Replace has no pattern");
    return NULL;
}

static bool read_unicode_form(struct draft *draft, const json_t *step) {
    const char *name = text_member(draft, step, "type").bytes;
    unsigned form = (strchr(name, 'C') ? UNICODE_COMPOSED : 0) | (strchr(name, 'K') ? UNICODE_COMPATIBLE : 0);
    draft_add_normaliser(draft, NORMALISE_UNICODE, form, "", UTF8(""));
    return true;
}

static bool read_lowercase(struct draft *draft, const json_t *step) {
    (void)step;
    draft_add_normaliser(draft, NORMALISE_LOWERCASE, 0, "", UTF8(""));
    return true;
}

static bool read_strip_accents(struct draft *draft, const json_t *step) {
    (void)step;
    draft_add_normaliser(draft, NORMALISE_REPLACE, 0, "\\p{M}", UTF8(""));
    return true;
}

static bool read_strip(struct draft *draft, const json_t *step) {
    if (json_flag_or(step, "strip_left", true))
        draft_add_normaliser(draft, NORMALISE_REPLACE, 0, "\\A" A_SPACE "+", UTF8(""));
    if (json_flag_or(step, "strip_right", true))
        draft_add_normaliser(draft, NORMALISE_REPLACE, 0, FIRST_OF_SPACES "+\\z", UTF8(""));
    return true;
}

static bool read_prepend(struct draft *draft, const json_t *step) {
    struct utf8 text = text_member(draft, step, "prepend");
    if (utf8_equal(text, UTF8(SPACE_MARK)) || utf8_equal(text, UTF8(" ")))
        draft->header.flags |= VOCABULARY_ADDS_SPACE;
    draft_add_normaliser(draft, NORMALISE_PREPEND, 0, "", text);
    return true;
}

static bool read_replace(struct draft *draft, const json_t *step) {
    const char *pattern = read_pattern(draft, step);
    if (!pattern) return false;
    if (json_member_is(step, "content", SPACE_MARK)) draft->header.spelling = SPELLING_SPACE_MARK;
    draft_add_normaliser(draft, NORMALISE_REPLACE, 0, pattern, text_member(draft, step, "content"));
    return true;
}

static bool read_bert_normaliser(struct draft *draft, const json_t *step) {
    bool lowercases = json_flag_or(step, "lowercase", true);
    add_bert_normalisers(
        draft, (struct bert_options){.cleans = json_flag_or(step, "clean_text", true),
                                     .isolates_ideographs = json_flag_or(step, "handle_chinese_chars", true),
                                     .strips_accents = json_flag_or(step, "strip_accents", lowercases),
                                     .lowercases = lowercases});
    return true;
}

bool read_normaliser(struct draft *draft, const json_t *normaliser) {
    static const struct step_type types[] = {{"NFC", read_unicode_form},
                                             {"NFD", read_unicode_form},
                                             {"NFKC", read_unicode_form},
                                             {"NFKD", read_unicode_form},
                                             {"Lowercase", read_lowercase},
                                             {"StripAccents", read_strip_accents},
                                             {"Strip", read_strip},
                                             {"Prepend", read_prepend},
                                             {"Replace", read_replace},
                                             {"BertNormalizer", read_bert_normaliser},
                                             {0}};
    return read_stage(draft, &(struct json_stage){"normalizer", "normalizers", types}, normaliser);
}

static bool add_split(struct draft *draft, const json_t *step, const char *pattern) {
    static const char *const rules[SPLIT_RULE_COUNT] = {[SPLIT_ISOLATED] = "Isolated",
                                                        [SPLIT_REMOVED] = "Removed",
                                                        [SPLIT_CONTIGUOUS] = "Contiguous",
                                                        [SPLIT_WITH_PREVIOUS] = "MergedWithPrevious",
                                                        [SPLIT_WITH_NEXT] = "MergedWithNext"};
    for (unsigned rule = 0; rule < SPLIT_RULE_COUNT; rule++) {
        if (json_member(step, "behavior") && !json_member_is(step, "behavior", rules[rule])) continue;
        draft_add_pre_tokenizer(draft, json_flag_or(step, "invert", false) ? PRE_SPLIT_REST : PRE_SPLIT, rule,
                                pattern);
        return true;
    }
    return DRAFT_FAIL(draft, "has the behavior '%s', which is not supported",
                      draft_quote(draft, text_member(draft, step, "behavior")));
}

static bool read_split(struct draft *draft, const json_t *step) {
    const char *pattern = read_pattern(draft, step);
    return pattern && add_split(draft, step, pattern);
}

static bool read_punctuation(struct draft *draft, const json_t *step) {
    return add_split(draft, step, PUNCTUATION);
}

static bool read_digits(struct draft *draft, const json_t *step) {
    bool is_individual = json_flag_or(step, "individual_digits", false);
    draft_add_pre_tokenizer(draft, PRE_SPLIT, SPLIT_ISOLATED, is_individual ? "\\p{N}" : "\\p{N}+");
    return true;
}

static bool read_whitespace_split(struct draft *draft, const json_t *step) {
    (void)step;
    draft_add_pre_tokenizer(draft, PRE_SPLIT, SPLIT_REMOVED, A_SPACE);
    return true;
}

static bool read_bert_pre_tokenizer(struct draft *draft, const json_t *step) {
    (void)step;
    add_bert_pre_tokenizers(draft);
    return true;
}

static bool read_json_byte_level(struct draft *draft, const json_t *step) {
    if (json_flag_or(step, "add_prefix_space", true))
        draft_add_pre_tokenizer(draft, PRE_ADD_SPACE, PREFIX_ALWAYS, "");
    if (json_flag_or(step, "use_regex", true))
        draft_add_pre_tokenizer(draft, PRE_SPLIT, SPLIT_ISOLATED, GPT2_WORDS);
    draft_add_pre_tokenizer(draft, PRE_BYTE_LEVEL, PREFIX_NEVER, "");
    draft->header.spelling = SPELLING_BYTE_LEVEL;
    return true;
}

static bool read_metaspace(struct draft *draft, const json_t *step) {
    if (!json_member_is(step, "replacement", SPACE_MARK))
        return DRAFT_FAIL(draft, "has a Metaspace whose replacement is not '" SPACE_MARK
                                 "', which is not supported");
    enum prefix_rule rule = PREFIX_ALWAYS;
    if (json_member_is(step, "prepend_scheme", "never") || !json_flag_or(step, "add_prefix_space", true))
        rule = PREFIX_NEVER;
    else if (json_member_is(step, "prepend_scheme", "first"))
        rule = PREFIX_FIRST;
    else if (json_member(step, "prepend_scheme") && !json_member_is(step, "prepend_scheme", "always"))
        return DRAFT_FAIL(draft, "has the prepend_scheme '%s', which is not supported",
                          draft_quote(draft, text_member(draft, step, "prepend_scheme")));
    draft_add_pre_tokenizer(draft, PRE_SPACE_MARK, rule, "");
    if (json_flag_or(step, "split", true))
        draft_add_pre_tokenizer(draft, PRE_SPLIT, SPLIT_WITH_NEXT, SPACE_MARK);
    draft->header.spelling = SPELLING_SPACE_MARK;
    if (rule != PREFIX_NEVER) draft->header.flags |= VOCABULARY_ADDS_SPACE;
    return true;
}

bool read_pre_tokenizer(struct draft *draft, const json_t *pre_tokenizer) {
    static const struct step_type types[] = {{"Split", read_split},
                                             {"Punctuation", read_punctuation},
                                             {"Digits", read_digits},
                                             {"WhitespaceSplit", read_whitespace_split},
                                             {"BertPreTokenizer", read_bert_pre_tokenizer},
                                             {"ByteLevel", read_json_byte_level},
                                             {"Metaspace", read_metaspace},
                                             {0}};
    return read_stage(draft, &(struct json_stage){"pre-tokenizer", "pretokenizers", types}, pre_tokenizer);
}

static bool add_listed(struct draft *draft, draft_ids *list, const json_t *number) {
    int32_t id = json_is_number(number) ? draft_id(draft, json_number_value(number)) : NO_ID;
    if (id == NO_ID) return DRAFT_FAIL(draft, "is damaged: its post-processor adds a token that it lacks");
    if (list->count == VOCABULARY_MAX_LISTED)
        return DRAFT_FAIL(draft, "adds more than the limit of %d tokens to a text", VOCABULARY_MAX_LISTED);
    VEC_PUSH(draft->pool, list, id);
    return true;
}

static bool check_single_wrapping(const struct draft *draft) {
    return (!draft->before.count && !draft->after.count) ||
           DRAFT_FAIL(draft, "has two post-processors that add tokens, which is not supported");
}

static bool read_template(struct draft *draft, const json_t *step) {
    const json_t *items = json_member(step, "single");
    draft_ids *list = &draft->before;
    if (!check_single_wrapping(draft)) return false;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *special = json_member(json_array_get(items, i), "SpecialToken");
        if (!special) {
            if (list == &draft->after)
                return DRAFT_FAIL(draft, "has a template that repeats the text, which is not supported");
            list = &draft->after;
            continue;
        }
        const json_t *entry =
            json_member(json_member(step, "special_tokens"), text_member(draft, special, "id").bytes);
        const json_t *ids = json_member(entry, "ids");
        if (!ids) return add_listed(draft, list, NULL);
        for (size_t j = 0; j < json_array_size(ids); j++)
            if (!add_listed(draft, list, json_array_get(ids, j))) return false;
    }
    return true;
}

/* Both are a pair of a name and an id. */
static bool read_cls_and_sep(struct draft *draft, const json_t *step) {
    return check_single_wrapping(draft) &&
           add_listed(draft, &draft->before, json_array_get(json_member(step, "cls"), 1)) &&
           add_listed(draft, &draft->after, json_array_get(json_member(step, "sep"), 1));
}

/* It changes only the offsets of tokens, which are not kept. */
static bool skip_byte_level(struct draft *draft, const json_t *step) {
    (void)draft;
    (void)step;
    return true;
}

bool read_post_processor(struct draft *draft, const json_t *processor) {
    static const struct step_type types[] = {{"TemplateProcessing", read_template},
                                             {"BertProcessing", read_cls_and_sep},
                                             {"RobertaProcessing", read_cls_and_sep},
                                             {"ByteLevel", skip_byte_level},
                                             {0}};
    return read_stage(draft, &(struct json_stage){"post-processor", "processors", types}, processor);
}
