/* Prints a model as source text, for the compiler and for a person to edit. */
#include "frontend/lang/syntax.h"
#include "frontend/lang/text.h"
#include "frontend/models/model.h"

#include <stdlib.h>
#include <string.h>

struct writer {
    const struct import *import;
    const struct model *model;
    struct pool *pool;
    VEC(char) text;
};

__attribute__((format(printf, 2, 3))) static void put(struct writer *writer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *piece = pool_vprintf(writer->pool, format, arguments);
    va_end(arguments);
    size_t length = strlen(piece);
    VEC_RESERVE(writer->pool, &writer->text, writer->text.count + length + 1);
    memcpy(writer->text.items + writer->text.count, piece, length + 1);
    writer->text.count += length;
}

static void put_string(struct writer *writer, const char *text) {
    put(writer, "\"");
    for (; *text; text++) {
        if (*text == '\n')
            put(writer, "\\n");
        else
            put(writer, "%s%c", strchr("\"\\{}", *text) ? "\\" : "", *text);
    }
    put(writer, "\"");
}

/* The shortest text that gives the same f32, so that a GGUF file's 9.99999974e-06 reads 1e-05. */
static const char *float_text(struct pool *pool, double value) {
    float narrow = (float)value;
    if (narrow < 1e9f && narrow == (float)(int32_t)narrow) return pool_printf(pool, "%d", (int32_t)narrow);
    for (int digits = 1;; digits++) {
        const char *text = pool_printf(pool, "%.*g", digits, narrow);
        if (strtof(text, NULL) == narrow) return text;
    }
}

/* What -D gives for `name` becomes its default, so that the saved text means what this compile did. A value
 * that does not parse is left out; -D still applies it, and so reports what is wrong in its own place. */
static const char *setting(const struct writer *writer, const char *name, const char *usual) {
    const char *value = import_define(writer->import, name);
    if (!value || strchr(value, '#')) return usual;
    struct source source = {name, value, strlen(value)};
    return text_is_utf8(value, source.size) && parse_expression(&source, 0, writer->pool, &(struct diag){0})
               ? value
               : usual;
}

/* The same for HIDDEN, which is text, with or without its quotes. */
static const char *hidden_setting(const struct writer *writer) {
    const char *value = import_define(writer->import, "HIDDEN");
    if (!value) return "";
    value += *value == '"';
    return pool_printf(writer->pool, "%.*s", (int)strspn(value, "0123456789, "), value);
}

static void put_constant(struct writer *writer, const char *name, const char *usual) {
    put(writer, "const %s = %s\n", name, setting(writer, name, usual));
}

static void put_settings(struct writer *writer) {
    put(writer,
        "# A %s decoder, imported by orkc. One run takes T tokens from position pos on (a piece of the\n"
        "# prompt, or one new token) and gives the logits of the token that follows them.\n\n",
        writer->model->architecture->title);
    put(writer, "# The type of every product's weights: f16, bf16, i8 or i4.\n");
    put(writer, "type W = %s\n", setting(writer, "W", "f16"));
    put(writer, "# The most tokens in a text, and in one run.\n");
    put_constant(writer, "CONTEXT", "2048");
    put_constant(writer, "CHUNK", "128");
    put(writer, "# The layers whose residual is an output too, such as \"2,14\".\n");
    put(writer, "const HIDDEN = \"%s\"\n\n", hidden_setting(writer));
}

static void put_sizes(struct writer *writer) {
    const struct model *model = writer->model;
    const struct {
        const char *name;
        int64_t value;
    } sizes[] = {{"LAYERS", model->layers},   {"D", model->width},           {"F", model->feed_width},
                 {"HEADS", model->heads},     {"KV_HEADS", model->kv_heads}, {"HEAD", model->head},
                 {"VOCAB", model->vocabulary}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        put_constant(writer, sizes[i].name, pool_printf(writer->pool, "%lld", (long long)sizes[i].value));
    put_constant(writer, "EPS", float_text(writer->pool, model->epsilon));
    put_constant(writer, "ROPE_BASE", float_text(writer->pool, model->rope.base));
    if (!model->rope.factors) return;
    put(writer, "# Llama 3's RoPE scaling: what divides the frequency of each pair.\n");
    if (import_define(writer->import, "ROPE_FACTORS")) {
        put_constant(writer, "ROPE_FACTORS", "[]");
        return;
    }
    put(writer, "const ROPE_FACTORS = [");
    enum { FACTORS_ON_A_LINE = 8 };
    for (int64_t pair = 0; pair < model->head / 2; pair++) {
        if (pair > 0) put(writer, ",");
        const char *space = pair % FACTORS_ON_A_LINE == 0 ? "\n  " : " ";
        put(writer, "%s%s", space, float_text(writer->pool, model->rope.factors[pair]));
    }
    put(writer, "\n]\n");
}

static void put_interface(struct writer *writer, const char *weights_path) {
    const struct model *model = writer->model;
    put(writer, "\nweights ");
    put_string(writer, weights_path);
    put(writer, "\n\nmeta \"context\" = CONTEXT\nmeta \"bos\" = \"%lld\"\nmeta \"eos\" = \"",
        (long long)model->bos);
    for (size_t i = 0; i < model->eos.count; i++)
        put(writer, "%s%lld", i ? "," : "", (long long)model->eos.items[i]);
    if (!model->eos.count) put(writer, "%d", NO_TOKEN);
    put(writer, "\"\n\ndim T <= %s\ninput ids : i32[T]\ninput pos : i32[1]\n\n",
        setting(writer, "T", "min(CHUNK, CONTEXT)"));
}

static void put_helpers(struct writer *writer) {
    const struct model *model = writer->model;
    put(writer, "fn project(x, name, n, k) {\n"
                "  weight w : W[n, k] = \"{name}.weight\"\n"
                "  return linear(x, w)\n"
                "}\n\n");
    if (memchr(model->biased, true, sizeof model->biased))
        put(writer, "fn project_biased(x, name, n, k) {\n"
                    "  weight w : W[n, k] = \"{name}.weight\"\n"
                    "  weight bias : f32[n] = \"{name}.bias\"\n"
                    "  return linear(x, w, bias)\n"
                    "}\n\n");
    put(writer, "fn norm(x, name, n) {\n"
                "  weight gain : f32[n] = \"{name}.weight\"\n"
                "  return rmsnorm(x, gain, eps = EPS)\n"
                "}\n\n");
    if (model->architecture->norms_heads)
        put(writer, "fn norm_heads(x, name, heads) {\n"
                    "  return reshape(norm(reshape(x, [T, heads, HEAD]), name, HEAD), [T, heads * HEAD])\n"
                    "}\n\n");
    const char *tensor = model->rope.factor_tensor;
    if (tensor) put(writer, "weight rope_factors : f32[HEAD / 2] = \"%s\"\n\n", tensor);
    const char *factors = model->rope.factors ? ", factors = ROPE_FACTORS" : "";
    if (tensor) factors = ", factors = rope_factors";
    put(writer,
        "fn turn(x) {\n"
        "  return rope(x, pos, head = HEAD, base = ROPE_BASE, pairs = \"%s\"%s)\n"
        "}\n\n",
        model->rope.adjacent ? "adjacent" : "half", factors);
}

/* `sizes` are the weight's: outputs, then inputs. */
static const char *product(const struct writer *writer, const char *input, enum layer_part part,
                           const char *sizes) {
    return pool_printf(writer->pool, "project%s(%s, \"{layer}.%s\", %s)",
                       writer->model->biased[part] ? "_biased" : "", input, writer->model->names.parts[part],
                       sizes);
}

static void put_blocks(struct writer *writer) {
    const char *const *parts = writer->model->names.parts;
    put(writer, "fn attend(x, layer) {\n"
                "  state keys : f16[CONTEXT, KV_HEADS * HEAD]\n"
                "  state values : f16[CONTEXT, KV_HEADS * HEAD]\n");
    put(writer, "  q = %s\n", product(writer, "x", PART_Q, "HEADS * HEAD, D"));
    put(writer, "  k = %s\n", product(writer, "x", PART_K, "KV_HEADS * HEAD, D"));
    put(writer, "  v = %s\n", product(writer, "x", PART_V, "KV_HEADS * HEAD, D"));
    if (writer->model->architecture->norms_heads) {
        put(writer, "  q = norm_heads(q, \"{layer}.%s\", HEADS)\n", parts[PART_Q_NORM]);
        put(writer, "  k = norm_heads(k, \"{layer}.%s\", KV_HEADS)\n", parts[PART_K_NORM]);
    }
    put(writer, "  q = turn(q)\n"
                "  k = store(keys, turn(k), pos)\n"
                "  v = store(values, v, pos)\n"
                "  mixed = attention(q, k, v, head = HEAD, causal = pos)\n");
    put(writer, "  return %s\n}\n\n", product(writer, "mixed", PART_OUT, "D, HEADS * HEAD"));

    put(writer, "fn feed_forward(x, layer) {\n");
    put(writer, "  gate = silu(%s)\n", product(writer, "x", PART_GATE, "F, D"));
    put(writer, "  up = %s\n", product(writer, "x", PART_UP, "F, D"));
    put(writer, "  return %s\n}\n\n", product(writer, "gate * up", PART_DOWN, "D, F"));
}

static void put_program(struct writer *writer) {
    const struct tensor_names *names = &writer->model->names;
    put(writer, "weight table : f16[VOCAB, D] = \"%s.weight\"\n", names->embeddings);
    put(writer, "# The residual of a real model outgrows f16.\nh = cast(embed(table, ids), f32)\n");
    put(writer, "for i in 0..LAYERS {\n  layer = \"%s.{i}\"\n", names->layers);
    put(writer, "  h = h + attend(norm(h, \"{layer}.%s\", D), layer)\n", names->parts[PART_ATTENTION_NORM]);
    put(writer, "  h = h + feed_forward(norm(h, \"{layer}.%s\", D), layer)\n", names->parts[PART_FEED_NORM]);
    put(writer, "  if listed(i, HIDDEN, below = LAYERS) {\n    output \"hidden.{i}\" = h\n  }\n");
    put(writer, "}\nlast = slice(h, axis = 0, start = -1)\n");
    put(writer, "output logits = project(norm(last, \"%s\", D), \"%s\", VOCAB, D)\n", names->final_norm,
        names->output);
}

const char *write_source(const struct import *import, const char *weights_path) {
    if (strchr(weights_path, '\r') || !text_is_utf8(weights_path, strlen(weights_path))) {
        import_fail(import,
                    "a source cannot hold this path, which is not UTF-8 or has a carriage return; rename it");
        return NULL;
    }
    struct writer writer = {.import = import, .model = &import->model, .pool = import->pool};
    put_settings(&writer);
    put_sizes(&writer);
    put_interface(&writer, weights_path);
    put_helpers(&writer);
    put_blocks(&writer);
    put_program(&writer);
    return writer.text.items;
}
