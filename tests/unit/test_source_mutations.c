/* Seeded damage to good sources. The parser's fuzz target is the judge: it aborts on anything amiss. */
#include "tests/fuzz/fuzz.h"
#include "tests/unit/built_graph.h"
#include "tests/unit/unit.h"

#include <ctype.h>

enum { MUTANTS_OF_EACH = 5000, ROOM = 8192, LONGEST_PIECE = 40 };

struct mutant {
    char bytes[ROOM];
    size_t size;
    unsigned short random[3];
};

static size_t below(struct mutant *mutant, size_t limit) {
    return (size_t)nrand48(mutant->random) % limit;
}

static void splice(struct mutant *mutant, size_t at, size_t removed, const char *piece, size_t added) {
    char saved[LONGEST_PIECE];
    memcpy(saved, piece, added);
    memmove(mutant->bytes + at + added, mutant->bytes + at + removed, mutant->size - at - removed);
    memcpy(mutant->bytes + at, saved, added);
    mutant->size += added - removed;
}

/* Moves `at` to the start of the word there, and gives its length, or 1 for what is no word. */
static size_t word_at(const struct mutant *mutant, size_t *at) {
    size_t end = *at;
    while (end < mutant->size && isalnum((unsigned char)mutant->bytes[end])) end++;
    if (end == *at) return 1;
    while (*at > 0 && isalnum((unsigned char)mutant->bytes[*at - 1])) --*at;
    return min_i64((int64_t)(end - *at), LONGEST_PIECE);
}

static void mutate(struct mutant *mutant) {
    static const char *const words[] = {
        "0",     "1",           "-1",         "2",          "3",
        "0.5",   "65536",       "2147483647", "4294967296", "9223372036854775807",
        "1e308", "1e-320",      "i8",         "i4",         "i32",
        "f32",   "bf16",        "[]",         "\"\"",       "(",
        ")",     "{",           "}",          "\"",         "\n",
        "@",     "\xe2\x80\x9c"};
    size_t at = below(mutant, mutant->size), from = below(mutant, mutant->size);
    size_t length = 1 + below(mutant, LONGEST_PIECE), old_word, new_word;
    const char *word = words[below(mutant, COUNT_OF(words))];
    switch (below(mutant, 8)) {
    case 0: mutant->bytes[at] = (char)below(mutant, 256); break;
    case 1: splice(mutant, at, min_i64((int64_t)length, (int64_t)(mutant->size - at)), "", 0); break;
    case 2:
        splice(mutant, at, 0, mutant->bytes + from, min_i64((int64_t)length, (int64_t)(mutant->size - from)));
        break;
    case 3: mutant->size = at + 1; break;
    case 4:
    case 5:
        old_word = word_at(mutant, &at);
        new_word = word_at(mutant, &from);
        splice(mutant, at, old_word, mutant->bytes + from, new_word);
        break;
    default:
        old_word = word_at(mutant, &at);
        splice(mutant, at, old_word, word, strlen(word));
        break;
    }
}

static bool is_accepted(const char *bytes, size_t size) {
    struct built_graph *built = build_bytes(
        bytes, size, (struct frontend_options){.weights_path = ORK_SOURCE_DIR "/tests/language/weights.npz"});
    bool accepted = built->accepted;
    built_free(built);
    return accepted;
}

static void survives_mutation(void **path) {
    struct pool pool = {0};
    struct source source;
    assert_true(source_read(&pool, *path, &source, &(struct diag){.stream = stderr}));
    assert_true(is_accepted(source.text, source.size));
    struct mutant mutant = {.random = {1, 2, 3}};
    int accepted = 0;
    for (int i = 0; i < MUTANTS_OF_EACH; i++) {
        mutant.size = source.size;
        memcpy(mutant.bytes, source.text, source.size);
        for (int changes = 1 + i % 3; changes > 0 && mutant.size > 0; changes--) mutate(&mutant);
        LLVMFuzzerTestOneInput((const uint8_t *)mutant.bytes, mutant.size);
        accepted += is_accepted(mutant.bytes, mutant.size);
    }
    /* Some must get past the parser and some not, or little is being tested. */
    assert_in_range(accepted, MUTANTS_OF_EACH / 100, MUTANTS_OF_EACH / 2);
    pool_free(&pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(survives_mutation, ORK_SOURCE_DIR "/tests/fuzz/corpus/parser/decoder.ork"),
        cmocka_unit_test_prestate(survives_mutation, ORK_SOURCE_DIR "/tests/fuzz/corpus/parser/shapes.ork"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
