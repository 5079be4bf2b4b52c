/* The vocabulary's bytes as untrusted input, the detokenizer's pieces, and running out of memory. */
#include "frontend/vocabulary/vocabulary.h"
#include "runtime/text/vocabulary_format.h"
#include "tests/fuzz/vocabulary_fuzz.h"
#include "tests/unit/unit.h"

#define CORPUS ORK_SOURCE_DIR "/tests/fuzz/corpus/tokenizer_file/"

static const char *const samples[] = {CORPUS "byte-level.json", CORPUS "metaspace.json",
                                      CORPUS "word-piece.json", CORPUS "sentencepiece.gguf"};

static struct pool pool;
static int requests, failing_request;

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses): the linker chooses these names.
#define FAIL_IN_TURN(name, parameters, arguments)                              \
    void *__real_##name parameters;                                            \
    void *__wrap_##name parameters;                                            \
    void *__wrap_##name parameters {                                           \
        return ++requests == failing_request ? NULL : __real_##name arguments; \
    }
FAIL_IN_TURN(malloc, (size_t size), (size))
FAIL_IN_TURN(calloc, (size_t count, size_t size), (count, size))
FAIL_IN_TURN(reallocarray, (void *old, size_t count, size_t size), (old, count, size))
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)

static struct packed_vocabulary read_packed(const char *path) {
    struct weight_files files = {.pool = &pool};
    struct diag diag = {.stream = stderr};
    struct packed_vocabulary packed;
    assert_true(vocabulary_read(&pool, &files, (struct vocabulary_request){.path = path}, &packed, &diag));
    return packed;
}

static int free_pool(void **state) {
    (void)state;
    pool_free(&pool);
    return 0;
}

static void a_changed_byte_is_refused_or_does_no_harm(void **state) {
    (void)state;
    static const uint8_t changes[] = {0x01, 0x80};
    for (size_t sample = 0; sample < COUNT_OF(samples); sample++) {
        struct packed_vocabulary packed = read_packed(samples[sample]);
        uint8_t *bytes = (uint8_t *)packed.bytes;
        size_t refused = 0;
        for (size_t at = 0; at < packed.size; at++) {
            assert_int_equal(use_vocabulary(bytes, at), ORK_ERROR_BLOB);
            for (size_t i = 0; i < COUNT_OF(changes); i++) {
                bytes[at] ^= changes[i];
                refused += use_vocabulary(bytes, packed.size) == ORK_ERROR_BLOB;
                bytes[at] ^= changes[i];
            }
        }
        assert_true(refused > packed.size);
        assert_int_equal(use_vocabulary(bytes, packed.size), ORK_OK);
    }
}

static void a_newer_vocabulary_is_named(void **state) {
    (void)state;
    struct packed_vocabulary packed = read_packed(samples[0]);
    ((struct vocabulary_header *)packed.bytes)->version++;
    assert_int_equal(use_vocabulary(packed.bytes, packed.size), ORK_ERROR_BLOB);
    assert_non_null(strstr(ork_error_message(), "update libork-text"));
}

static void each_allocation_may_fail(void **state) {
    (void)state;
    for (size_t sample = 0; sample < COUNT_OF(samples); sample++) {
        struct packed_vocabulary packed = read_packed(samples[sample]);
        ork_status status = ORK_ERROR_NO_MEMORY;
        for (failing_request = 1; status == ORK_ERROR_NO_MEMORY; failing_request++) {
            requests = 0;
            status = use_vocabulary(packed.bytes, packed.size);
        }
        assert_int_equal(status, ORK_OK);
        assert_true(requests < failing_request - 1);
        failing_request = 0;
    }
}

/* The pieces that the ids give, with a bar after each, and then the end's. */
static const char *pieces(unsigned flags, const int32_t *ids, size_t count) {
    struct packed_vocabulary packed = read_packed(ORK_SOURCE_DIR "/tests/fixtures/models/sentencepiece.gguf");
    ork_vocabulary *vocabulary;
    ork_detokenizer *detokenizer;
    assert_int_equal(ork_vocabulary_load(packed.bytes, packed.size, &vocabulary), ORK_OK);
    assert_int_equal(ork_detokenizer_create(vocabulary, flags, &detokenizer), ORK_OK);
    const char *all = "";
    const char *piece;
    size_t size;
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(ork_detokenize(detokenizer, ids[i], &piece, &size), ORK_OK);
        all = pool_printf(&pool, "%s%s|", all, piece);
    }
    assert_int_equal(ork_detokenize_end(detokenizer, &piece, &size), ORK_OK);
    all = pool_printf(&pool, "%s%s", all, piece);
    ork_detokenizer_free(detokenizer);
    ork_vocabulary_free(vocabulary);
    return all;
}

#define PIECES(flags, ...) \
    pieces(flags, (const int32_t[]){__VA_ARGS__}, COUNT_OF(((const int32_t[]){__VA_ARGS__})))
#define BYTE(value) (3 + (value))
#define BAD "\xef\xbf\xbd"

static void pieces_are_whole_characters(void **state) {
    (void)state;
    enum { UNKNOWN, BOS, PADDING = 9999 };
    assert_string_equal(PIECES(0, BYTE(0xf0), BYTE(0x9f), BYTE(0x99), BYTE(0x82)), "|||\xf0\x9f\x99\x82|");
    assert_string_equal(PIECES(0, BYTE(0xe4), BYTE(0xbd), BYTE('x'), BYTE(0xc3)), "||" BAD "x||" BAD);
    assert_string_equal(PIECES(0, BYTE(0xed), BYTE(0xa0), BYTE(0xff)), "|" BAD BAD "|" BAD "|");
    assert_string_equal(PIECES(0, BOS, BYTE(' '), BYTE(' '), PADDING, UNKNOWN), "|| ||<unk>|");
    assert_string_equal(PIECES(ORK_DETOKENIZE_CONTINUE, BYTE(' ')), " |");
    assert_string_equal(PIECES(ORK_DETOKENIZE_SPECIAL, BOS, BYTE(' ')), "<s>| |");
    assert_string_equal(PIECES(ORK_DETOKENIZE_BYTES, BYTE(0xe4), BYTE(0xff)), "\xe4|\xff|");
}

static void a_control_token_is_found_only_at_a_place(void **state) {
    (void)state;
    enum { BOS = 1, EOS = 2 };
    struct packed_vocabulary packed = read_packed(ORK_SOURCE_DIR "/tests/fixtures/models/sentencepiece.gguf");
    ork_vocabulary *vocabulary;
    assert_int_equal(ork_vocabulary_load(packed.bytes, packed.size, &vocabulary), ORK_OK);
    static const char text[] = "<s>a</s><s>b</s>";
    static const char written[] = "a</s><s>b";
    const size_t size = strlen(text);
    const size_t places[] = {0, 1, 3, 12, size}; /* No control token starts at the second, third or last. */
    int32_t *ids;
    int32_t *plain;
    size_t count;
    size_t plain_count;
    assert_int_equal(ork_tokenize_chat(vocabulary, text, size, places, COUNT_OF(places), 0, &ids, &count),
                     ORK_OK);
    assert_int_equal(ork_tokenize(vocabulary, written, strlen(written), 0, &plain, &plain_count), ORK_OK);
    assert_int_equal(count, plain_count + 2);
    assert_int_equal(ids[0], BOS);
    assert_memory_equal(ids + 1, plain, plain_count * sizeof *ids);
    assert_int_equal(ids[count - 1], EOS);
    ork_ids_free(ids);
    ork_ids_free(plain);

    const size_t wrong[][2] = {{3, 0}, {0, size + 1}};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_int_equal(ork_tokenize_chat(vocabulary, text, size, wrong[i], 2, 0, &ids, &count),
                         ORK_ERROR_ARGUMENT);
    assert_int_equal(ork_tokenize_chat(vocabulary, text, size, NULL, 0, ORK_TOKENIZE_SPECIAL, &ids, &count),
                     ORK_ERROR_ARGUMENT);
    ork_vocabulary_free(vocabulary);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_changed_byte_is_refused_or_does_no_harm),
        cmocka_unit_test(a_newer_vocabulary_is_named),
        cmocka_unit_test(each_allocation_may_fail),
        cmocka_unit_test(pieces_are_whole_characters),
        cmocka_unit_test(a_control_token_is_found_only_at_a_place),
    };
    return cmocka_run_group_tests(tests, NULL, free_pool);
}
