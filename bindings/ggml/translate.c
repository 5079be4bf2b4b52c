#include "bindings/ggml/translate.h"

#include "bindings/ggml/settings.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    /* llama.cpp's default batch, which is also enough rows for the host and the NPU to work at once. */
    USUAL_ROWS = 512,
    /* An expert gets only some rows of a batch. At this size each weight is read just once anyway. */
    EXPERT_ROWS = 128,
    /* An output projection is so wide that its results would take more memory than its weights. */
    MOST_RESULT_BYTES = 32 << 20,
    FEWEST_ROWS = 32,
    /* With fewer, the weights are too small for int8 to save much, and its error has too few results to even
     * out over. */
    FEWEST_INTEGER_FILTERS = 128,
};

struct translation {
    ork_compiler *compiler;
    ork_status status; /* The first failure, after which nothing more is added. */
    int64_t expert;
    ork_type weight_type;
    const ork_value *input;
    const ork_value *values[MOST_MEMBERS];
    ggml_fp16_t *decoded[MOST_MEMBERS];
};

static struct name numbered_name(char letter, int member) {
    struct name name;
    snprintf(name.text, sizeof name.text, "%c%d", letter, member);
    return name;
}

struct name result_name(int member) {
    return numbered_name('y', member);
}

static int64_t usual_row_bound(const struct subgraph *subgraph) {
    int64_t rows = subgraph->experts ? EXPERT_ROWS : USUAL_ROWS;
    for (int i = 0; i < subgraph->count; i++) {
        const struct member *member = &subgraph->members[i];
        while (member->is_result && rows > FEWEST_ROWS && rows * member->node->nb[1] > MOST_RESULT_BYTES)
            rows /= 2;
    }
    return rows;
}

int64_t translate_row_bound(const struct subgraph *subgraph) {
    int64_t bound = usual_row_bound(subgraph);
    if (subgraph_is_of_model(subgraph)) return bound;
    /* It may run only once, and most of a compile is the search for the tiles of large batches. */
    int64_t rows = ggml_nrows(subgraph->members[0].node);
    while (bound > 1 && bound / 2 * subgraph_expert_count(subgraph) >= rows) bound /= 2;
    return bound;
}

static ork_type choose_weight_type(const struct subgraph *subgraph) {
    int64_t filters = 0;
    for (int i = 0; i < subgraph->count; i++)
        if (subgraph->members[i].operation.kind == OPERATION_PRODUCT)
            filters += subgraph->members[i].node->ne[0];
    return filters < FEWEST_INTEGER_FILTERS ? ORK_F16 : settings.weight_type;
}

/* To f16 and not f32, which would double the memory. The blocks' own scales are no more precise. */
static ggml_fp16_t *decode_blocks(const struct ggml_tensor *weight, const char *blocks) {
    int64_t channels = weight->ne[0];
    ggml_fp16_t *decoded = reallocarray(NULL, channels * weight->ne[1], sizeof *decoded);
    float *row = reallocarray(NULL, channels, sizeof *row);
    if (!decoded || !row) {
        free(decoded);
        free(row);
        return NULL;
    }
    size_t row_bytes = ggml_row_size(weight->type, channels);
    for (int64_t filter = 0; filter < weight->ne[1]; filter++) {
        ggml_get_type_traits(weight->type)->to_float(blocks + filter * row_bytes, row, channels);
        ggml_fp32_to_fp16_row(row, decoded + filter * channels, channels);
    }
    free(row);
    return decoded;
}

static const ork_value *add_weight(struct translation *translation, const struct operation *operation,
                                   int member) {
    if (translation->status != ORK_OK) return NULL;
    const struct ggml_tensor *tensor = operation->weight;
    struct name name = numbered_name('w', member);
    ork_weight weight = {.size = sizeof weight, .name = name.text};
    if (operation->kind == OPERATION_PRODUCT) {
        weight.type = translation->weight_type;
        weight.shape = (ork_shape){2, {{tensor->ne[1], NULL}, {tensor->ne[0], NULL}}};
    } else {
        weight.type = ORK_F32;
        weight.shape = (ork_shape){1, {{tensor->ne[0], NULL}}};
    }
    weight.values = weight_of_expert(tensor, translation->expert, &weight.bytes);
    if (tensor->type == GGML_TYPE_F32) {
        weight.values_type = ORK_F32;
    } else if (tensor->type == GGML_TYPE_BF16) {
        weight.values_type = ORK_BF16;
    } else if (tensor->type == GGML_TYPE_F16) {
        weight.values_type = ORK_F16;
    } else {
        translation->decoded[member] = decode_blocks(tensor, weight.values);
        weight.values = translation->decoded[member];
        weight.bytes = tensor->ne[0] * tensor->ne[1] * sizeof(ggml_fp16_t);
        weight.values_type = ORK_F16;
    }
    const ork_value *value = NULL;
    translation->status =
        weight.values ? ork_compiler_add_weight(translation->compiler, &weight, &value) : ORK_ERROR_NO_MEMORY;
    return value;
}

/* `right` is NULL for an operation with one operand. */
static const ork_value *add_operation(struct translation *translation, ork_operation operation,
                                      const ork_value *left, const ork_value *right) {
    if (translation->status != ORK_OK) return NULL;
    const ork_value *operands[] = {left, right};
    operation.size = sizeof operation;
    operation.operands = operands;
    operation.operand_count = right ? 2 : 1;
    const ork_value *value;
    translation->status = ork_compiler_add_operation(translation->compiler, &operation, &value);
    return value;
}

static const ork_value *add_columns(struct translation *translation, int member, struct columns columns) {
    const ork_value *whole = member == FROM_INPUT ? translation->input : translation->values[member];
    if (columns.count == columns.tensor->ne[0]) return whole;
    ork_operation slice = {.op = "slice", .axis = 1, .start = columns.first, .length = {columns.count, NULL}};
    return add_operation(translation, slice, whole, NULL);
}

static const ork_value *add_member(struct translation *translation, const struct member *member, int index) {
    const struct operation *operation = &member->operation;
    const ork_value *left = add_columns(translation, member->left, operation->left);
    if (operation->kind != OPERATION_GATE) {
        ork_operation with_weight = {.op = operation->kind == OPERATION_PRODUCT ? "linear" : "add"};
        return add_operation(translation, with_weight, left, add_weight(translation, operation, index));
    }
    if (operation->activation)
        left = add_operation(translation, (ork_operation){.op = operation->activation}, left, NULL);
    if (!operation->right.tensor) return left;
    const ork_value *right = add_columns(translation, member->right, operation->right);
    return add_operation(translation, (ork_operation){.op = "multiply"}, left, right);
}

static void add_subgraph(struct translation *translation, const struct subgraph *subgraph) {
    ork_compiler *compiler = translation->compiler;
    ork_value_info input = {.size = sizeof input,
                            .name = INPUT_NAME,
                            .type = ORK_F32,
                            .shape = {2, {{1, ROWS_DIM}, {subgraph->input->ne[0], NULL}}}};
    translation->status = ork_compiler_add_dim(compiler, ROWS_DIM, translate_row_bound(subgraph));
    if (translation->status == ORK_OK)
        translation->status = ork_compiler_add_input(compiler, &input, &translation->input);
    for (int i = 0; i < subgraph->count; i++) {
        translation->values[i] = add_member(translation, &subgraph->members[i], i);
        if (translation->status == ORK_OK && subgraph->members[i].is_result)
            translation->status =
                ork_compiler_add_output(compiler, result_name(i).text, translation->values[i]);
    }
}

ork_status translate_and_compile(const struct subgraph *subgraph, int64_t expert, struct npu_machine machine,
                                 ork_compiler **compiler, const void **blob, size_t *bytes) {
    /* A pipelined model has a thread of its own, and there may be thousands of experts. */
    ork_compiler_options options = {.size = sizeof options,
                                    .target = machine.chip,
                                    .driver = machine.driver,
                                    .flags = subgraph->experts ? ORK_COMPILE_PIPELINE_OFF : 0};
    struct translation translation = {.expert = expert, .weight_type = choose_weight_type(subgraph)};
    translation.status = ork_compiler_create(&options, compiler);
    translation.compiler = *compiler;
    if (translation.status == ORK_OK) add_subgraph(&translation, subgraph);
    if (translation.status == ORK_OK) translation.status = ork_compiler_compile(*compiler, blob, bytes);
    for (int i = 0; i < subgraph->count; i++) free(translation.decoded[i]);
    return translation.status;
}
