#include "frontend/vocabulary/dialects.h"

#include "frontend/vocabulary/patterns.h"

#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define WORD_START "[^\\r\\n\\p{L}\\p{N}]?"
#define LINES_AND_SPACES A_SPACE "*[\\r\\n]+|" RUN_OF_SPACES
#define GPT4_WORDS(number) \
    CONTRACTION "|" WORD_START "\\p{L}+|" number "| ?[^" SPACES "\\p{L}\\p{N}]+[\\r\\n]*|" LINES_AND_SPACES

/* These also cut where a capital follows a small letter. */
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define CASED_WORDS(ending, number)                                                            \
    WORD_START UPPER "*" LOWER "+" ending "|" WORD_START UPPER "+" LOWER "*" ending "|" number \
                     "| ?[^" SPACES "\\p{L}\\p{N}]+[\\r\\n/]*|" LINES_AND_SPACES

/* A word ends only at a space, a parenthesis, a bar or a mark that ends a clause. */
#define BLOOM_WORDS " ?[^" SPACES "()|.,!?\\x{2026}\\x{3002}\\x{ff0c}\\x{3001}\\x{964}\\x{6d4}\\x{60c}]+"

#define DEEPSEEK_EASTERN "[\\x{800}-\\x{9fa5}\\x{ac00}-\\x{d7ff}]+"
#define DEEPSEEK_SYMBOLS \
    "[!-/:-~\\x{ff01}-\\x{ff0f}\\x{ff1a}-\\x{ff5e}\\x{2018}-\\x{201f}\\x{3000}-\\x{3002}]+"
/* The letters that have a case, but for some rare ones. */
#define DEEPSEEK_LETTERS                                                                                     \
    "[^\\P{L&}\\x{560}-\\x{588}\\x{10c7}-\\x{10ff}\\x{1c80}-\\x{1c88}\\x{2d00}-\\x{2d2d}\\x{a790}-\\x{ab68}" \
    "\\x{10570}-\\x{105bc}\\x{16e40}-\\x{1df2a}]+"

static const struct dialect dialects[] = {
    {{"gpt-2", "phi-2", "mpt", "olmo", "exaone4", "granite-docling", "gigachat", "mellum", "a.x-4.0",
      "trillion", "jais"},
     .patterns = {GPT2_WORDS}},
    {{"roberta-bpe"}, {GPT2_WORDS}, .adds_bos = true, .adds_eos = true},
    {{"llama-bpe", "llama3", "llama-v3", "falcon3", "pixtral", "falcon-h1", "midm-2.0", "lfm2"},
     {GPT4_WORDS("\\p{N}{1,3}")},
     .adds_bos = true,
     .keeps_known_words = true},
    {{"dbrx", "smaug-bpe", "glm4", "chatglm-bpe"}, .patterns = {GPT4_WORDS("\\p{N}{1,3}")}},
    {{"qwen2", "deepseek-r1-qwen", "megrez", "kormo"}, {GPT4_WORDS("\\p{N}")}, .composes = true},
    {{"stablelm2", "hunyuan"}, .patterns = {GPT4_WORDS("\\p{N}")}},
    {{"smollm", "starcoder", "refact", "command-r", "codeshell", "exaone", "minerva-7b"},
     .patterns = {"\\p{N}", GPT2_WORDS}},
    {{"tekken"}, {CASED_WORDS("", "\\p{N}")}, .adds_bos = true, .keeps_known_words = true},
    {{"gpt-4o", "llama4"}, .patterns = {CASED_WORDS(CONTRACTION "?", "\\p{N}{1,3}")}},
    {{"seed-coder"},
     .patterns = {CONTRACTION "|" WORD_START "\\p{L}+|\\p{N}| ?[^" SPACES
                              "\\p{L}\\p{N}]+|" LINES_AND_SPACES}},
    {{"bloom", "poro-chat", "gpt3-finnish"}, .patterns = {BLOOM_WORDS}},
    {{"viking"}, .patterns = {BLOOM_WORDS, "\\p{N}"}},
    {{"falcon"}, .patterns = {PUNCTUATION "+", GPT2_WORDS, "[0-9]{3}"}},
    {{"deepseek-coder"},
     .patterns = {"[\\r\\n]", A_SPACE "?\\p{L}+", A_SPACE "?\\p{P}+", DEEPSEEK_EASTERN, "\\p{N}"}},
    {{"deepseek-llm"},
     .patterns = {"[\\r\\n]", A_SPACE "?" DEEPSEEK_LETTERS, A_SPACE "?" DEEPSEEK_SYMBOLS, SPACES_AT_LINE_END,
                  DEEPSEEK_EASTERN, "\\p{N}+"}},
    {{"deepseek-v3", "hunyuan-dense"},
     .patterns = {"\\p{N}{1,3}", "[\\x{4e00}-\\x{9fa5}\\x{3040}-\\x{30ff}]+",
                  "[!-/:-@\\[-`{-~][A-Za-z]+|[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| "
                  "?[\\p{P}\\p{S}]+[\\r\\n]*|" LINES_AND_SPACES}},
    /* How llama.cpp cuts for a file that names none. */
    {{"default"}, .patterns = {"[\\p{P}$+<=>^~|]+", GPT2_WORDS, "\\p{N}+", "[0-9]{3}"}},
};

const struct dialect *find_dialect(struct utf8 name) {
    for (const struct dialect *dialect = dialects; dialect < dialects + COUNT_OF(dialects); dialect++)
        for (size_t i = 0; i < MAX_DIALECT_NAMES && dialect->names[i]; i++)
            if (utf8_equal(name, utf8_from_string(dialect->names[i]))) return dialect;
    return NULL;
}

const char *list_dialects(struct pool *pool) {
    const char *list = dialects[0].names[0];
    for (size_t i = 1; i < COUNT_OF(dialects); i++)
        list = pool_printf(pool, "%s, %s", list, dialects[i].names[0]);
    return list;
}
