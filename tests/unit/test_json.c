/* jansson's parser behind json_read, which must give the same values and faults as it does alone. */
#include "base/json.h"
#include "tests/unit/unit.h"

#include <math.h>
#include <string.h>

static json_t *read_text(struct pool *pool, const char *text, struct json_fault *fault) {
    return json_read(pool, text, strlen(text), 0, fault);
}

static void reading_agrees_with_jansson(void **state) {
    (void)state;
    static const char *const texts[] = {"{}", " [1, -2.5e3, true, null]\n",
                                        "{\"a\\\\\": {\"b\\\"\": [\"\\u00e9\"]}, \"\": 0}"};
    struct pool pool = {0};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        json_t *wanted = json_loads(texts[i], 0, NULL);
        pool_own_json(&pool, wanted);
        assert_true(json_equal(read_text(&pool, texts[i], &(struct json_fault){0}), wanted));
    }
    pool_free(&pool);
}

/* Some of these would be valid inside the object that json_read puts around a text. */
static void only_one_object_or_list_is_accepted(void **state) {
    (void)state;
    static const char *const texts[] = {"",    "1", "\"a\"",         "{} {}",
                                        "{}}", "{", "{}, \"b\": {}", "1, \"                \": {}"};
    struct pool pool = {0};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct json_fault fault = {0};
        if (read_text(&pool, texts[i], &fault)) fail_msg("'%s' was accepted", texts[i]);
        assert_true(strlen(fault.problem) > 0);
    }
    pool_free(&pool);
}

static void a_fault_has_its_place_in_the_text(void **state) {
    (void)state;
    const char *text = "{\n\"a\": [1,\n?]}";
    json_error_t wanted;
    assert_null(json_loads(text, 0, &wanted));
    struct pool pool = {0};
    struct json_fault fault;
    assert_null(read_text(&pool, text, &fault));
    assert_int_equal(fault.line, wanted.line);
    assert_int_equal(fault.position, wanted.position);
    assert_string_equal(fault.problem, wanted.text);
    assert_false(fault.is_truncated);
    pool_free(&pool);
}

static void each_start_of_a_text_is_truncated(void **state) {
    (void)state;
    const char *text = "{\"a\": [1, {\"b\": \"c\"}]}";
    struct pool pool = {0};
    for (size_t size = 0; size < strlen(text); size++) {
        struct json_fault fault;
        assert_null(json_read(&pool, text, size, 0, &fault));
        assert_true(fault.is_truncated);
        assert_int_equal(fault.position, size);
    }
    pool_free(&pool);
}

static void what_json_cannot_hold_is_replaced_or_left_out(void **state) {
    (void)state;
    struct pool pool = {0};
    json_t *object = json_new_object(&pool);
    json_put_text(object, "good", "caf\xc3\xa9");
    json_put_text(object, "bad", "caf\xe9");
    json_put_real(object, "infinite", INFINITY);
    assert_string_equal(json_string_value(json_object_get(object, "good")), "caf\xc3\xa9");
    assert_string_equal(json_string_value(json_object_get(object, "bad")), "caf?");
    assert_int_equal(json_object_size(object), 2);
    pool_free(&pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reading_agrees_with_jansson),
        cmocka_unit_test(only_one_object_or_list_is_accepted),
        cmocka_unit_test(a_fault_has_its_place_in_the_text),
        cmocka_unit_test(each_start_of_a_text_is_truncated),
        cmocka_unit_test(what_json_cannot_hold_is_replaced_or_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
