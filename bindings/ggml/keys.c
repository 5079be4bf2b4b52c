#include "bindings/ggml/keys.h"

#include "bindings/ggml/buffer.h"
#include "bindings/ggml/settings.h"
#include "bindings/ggml/translate.h"

#include <string.h>

static void mix(XXH128_hash_t *key, const void *bytes, size_t size) {
    XXH128_hash_t both[] = {*key, XXH3_128bits(bytes, size)};
    *key = XXH3_128bits(both, sizeof both);
}

static void mix_number(XXH128_hash_t *key, int64_t number) {
    mix(key, &number, sizeof number);
}

XXH128_hash_t shape_key(const struct subgraph *subgraph) {
    XXH128_hash_t key = {0};
    mix_number(&key, subgraph->experts != NULL);
    mix_number(&key, translate_row_bound(subgraph));
    for (int i = 0; i < subgraph->count; i++) {
        const struct member *member = &subgraph->members[i];
        const struct operation *operation = &member->operation;
        int64_t facts[] = {operation->kind, member->node->ne[0],    member->is_result,
                           member->left,    operation->left.first,  operation->left.count,
                           member->right,   operation->right.first, operation->right.count};
        mix(&key, facts, sizeof facts);
        if (operation->activation) mix(&key, operation->activation, strlen(operation->activation));
    }
    return key;
}

XXH128_hash_t identity_key(const struct subgraph *subgraph) {
    XXH128_hash_t key = shape_key(subgraph);
    for (int i = 0; i < subgraph->count; i++) {
        const struct ggml_tensor *weight = subgraph->members[i].operation.weight;
        if (!weight) continue;
        int64_t facts[] = {weight->type, weight->ne[2], (intptr_t)weight->data};
        mix(&key, facts, sizeof facts);
        if (!is_watched(weight)) mix(&key, weight->data, ggml_nbytes(weight));
    }
    return key;
}

XXH128_hash_t content_key(const struct subgraph *subgraph, int64_t expert, struct npu_machine machine) {
    XXH128_hash_t key = shape_key(subgraph);
    mix(&key, machine.chip, strlen(machine.chip));
    mix(&key, machine.driver, strlen(machine.driver));
    mix_number(&key, settings.weight_type);
    for (int i = 0; i < subgraph->count; i++) {
        const struct ggml_tensor *weight = subgraph->members[i].operation.weight;
        if (!weight) continue;
        size_t size;
        const void *bytes = weight_of_expert(weight, expert, &size);
        mix_number(&key, weight->type);
        mix(&key, bytes, size);
    }
    return key;
}
