/* Tiny language models with each kind of state, for the tests of sessions and of drafts. */
#ifndef ORK_TESTS_UNIT_SESSION_RIG_H
#define ORK_TESTS_UNIT_SESSION_RIG_H

#include "tests/unit/compiler_client.h"

#include <ork/text.h>

#define assert_ok(call) assert_int_equal(call, ORK_OK)

enum { CONTEXT = 40, CHUNK = 4, WIDTH = 32 };

/* The same tokens give other logits at another place or after another text. */
#define MODEL(states, mixed)                                                                                \
    "dim T <= 4\ninput ids : i32[T]\ninput pos : i32[1]\nmeta \"context\" = 40\n"                           \
    "weight table : f16[32, 32] = random(1)\nx = embed(table, ids) * 8\n" states "\noutput logits = " mixed \
    "\n"

static const char cache[] = MODEL("state k : f16[40, 32]\nstore(k, rope(x, pos, head = 32), pos)",
                                  "attention(x, k, k, head = 32, causal = pos)");
static const char ring[] =
    MODEL("state k : f16[40, 32] = ring(6 + 4 - 1)\nstore(k, rope(x, pos, head = 32), pos)",
          "attention(x, k, k, head = 32, causal = pos, window = 6)");
static const char running_sum[] =
    MODEL("state s : f32[1, 32]\nstore(s, s + reshape(sum(cast(x, f32), 0), [1, 32]), 0)", "s");

struct rig {
    ork_device *device;
    ork_model *model, *unused; /* The second stays as it was loaded, to be cloned. */
    ork_session *session;
};

static inline struct rig open_rig(const char *source) {
    struct rig rig;
    assert_ok(ork_sim_open(&rig.device));
    ork_compiler *compiler = new_compiler(NULL);
    assert_done(compiler, read_source(compiler, source));
    rig.model = compile_and_load(compiler, rig.device);
    assert_ok(ork_model_clone(rig.model, &rig.unused));
    assert_ok(ork_session_create(rig.model, &rig.session));
    return rig;
}

static inline void close_rig(struct rig rig) {
    ork_session_free(rig.session);
    assert_ok(ork_model_free(rig.model));
    assert_ok(ork_model_free(rig.unused));
    assert_ok(ork_device_close(rig.device));
}

static inline ork_session_info describe(const ork_session *session) {
    ork_session_info info = {.size = sizeof info};
    assert_ok(ork_session_describe(session, &info));
    return info;
}

static inline void move_to_new_model(struct rig *rig, const char *path) {
    assert_ok(ork_session_save(rig->session, path));
    ork_session_free(rig->session);
    assert_ok(ork_model_free(rig->model));
    assert_ok(ork_model_clone(rig->unused, &rig->model));
    assert_ok(ork_session_create(rig->model, &rig->session));
    assert_ok(ork_session_load(rig->session, path));
}

struct written_text {
    int32_t ids[CONTEXT + 1];
    size_t count, stop_at;
};

static inline int write_token(void *user, int32_t id) {
    struct written_text *text = user;
    text->ids[text->count++] = id;
    return text->count == text->stop_at;
}

static inline ork_generate_result go_on(const struct rig *rig, struct written_text *text,
                                        ork_generate_options options) {
    options.size = sizeof options;
    options.on_token = write_token;
    options.user = text;
    ork_generate_result result = {.size = sizeof result};
    assert_ok(ork_generate(rig->session, text->ids, text->count, &options, &result));
    return result;
}

#endif
