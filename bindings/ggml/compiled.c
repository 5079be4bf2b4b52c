#include "bindings/ggml/compiled.h"

#include "bindings/ggml/keys.h"
#include "bindings/ggml/log.h"
#include "bindings/ggml/translate.h"

#include <inttypes.h>

struct blob_counts blob_counts;

/* A blob, and the compiler that holds it unless the cache does. */
struct source {
    struct cache_entry entry;
    ork_compiler *compiler;
};

static void announce_compiling(void) {
    static bool has_announced;
    if (has_announced || !cache_folder()) return;
    has_announced = true;
    LOG_WARNING("compiling the model for the NPU. Later starts will read it from %s\n", cache_folder());
}

static bool compile(const struct subgraph *subgraph, int64_t expert, struct source *source) {
    size_t bytes;
    ork_status status = translate_and_compile(subgraph, expert, npu_machine(), &source->compiler,
                                              &source->entry.blob, &bytes);
    if (status == ORK_OK && cost_read(source->compiler, subgraph, bytes, &source->entry.cost)) {
        blob_counts.compiled++;
        return true;
    }
    bool lacks_memory = status == ORK_OK || status == ORK_ERROR_NO_MEMORY;
    LOG_WARNING("'%s' stays on the CPU, since it cannot be compiled: %s\n", subgraph_name(subgraph),
                lacks_memory ? "out of memory" : ork_compiler_message(source->compiler));
    ork_compiler_free(source->compiler);
    return false;
}

static bool open_source(const struct subgraph *subgraph, int64_t expert, struct source *source) {
    *source = (struct source){0};
    if (!subgraph_is_of_model(subgraph)) return compile(subgraph, expert, source);
    XXH128_hash_t key = content_key(subgraph, expert, npu_machine());
    if (cache_read(key, &source->entry)) {
        blob_counts.cached++;
        return true;
    }
    announce_compiling();
    if (!compile(subgraph, expert, source)) return false;
    cache_write(key, &source->entry);
    return true;
}

static void close_source(const struct source *source) {
    if (source->compiler)
        ork_compiler_free(source->compiler);
    else
        cache_release(&source->entry);
}

static enum outcome load_expert(const struct subgraph *subgraph, const struct source *source,
                                struct loaded_model *loaded) {
    const char *reason;
    ork_status status = npu_load(&source->entry, shape_key(subgraph), loaded, &reason);
    if (status == ORK_OK) return OUTCOME_LOADED;
    if (status != ORK_ERROR_NO_MEMORY) {
        LOG_WARNING("'%s' stays on the CPU, since it cannot be loaded: %s\n", subgraph_name(subgraph),
                    reason);
        return OUTCOME_FAILED;
    }
    if (reason)
        LOG_WARNING("the NPU's memory is full at %" PRIu64 " MiB, so '%s' and the layers after it stay on "
                    "the CPU: %s\n",
                    npu_used_bytes() >> 20, subgraph_name(subgraph), reason);
    else
        LOG_WARNING("the NPU's memory is full at its limit of %" PRIu64 " MiB, so '%s' and the layers after "
                    "it stay on the CPU. GGML_ORK_MEMORY sets the limit\n",
                    npu_most_bytes() >> 20, subgraph_name(subgraph));
    return OUTCOME_NO_ROOM;
}

static enum outcome load_next_expert(const struct subgraph *subgraph, enum load_condition condition,
                                     struct compiled *compiled) {
    int64_t expert = compiled->expert_count;
    struct source source;
    if (!open_source(subgraph, expert, &source)) return OUTCOME_FAILED;
    if (expert == 0) compiled->cost = source.entry.cost;
    enum outcome outcome = OUTCOME_NEVER_QUICKER;
    if (condition == LOAD_ALWAYS || cost_ever_favours_npu(&compiled->cost))
        outcome = load_expert(subgraph, &source, &compiled->experts[expert]);
    close_source(&source);
    if (outcome == OUTCOME_LOADED) compiled->expert_count++;
    return outcome;
}

enum outcome compiled_load(const struct subgraph *subgraph, enum load_condition condition,
                           struct compiled *compiled) {
    int64_t count = subgraph_expert_count(subgraph);
    *compiled = (struct compiled){.experts = calloc(count, sizeof *compiled->experts)};
    enum outcome outcome = compiled->experts ? OUTCOME_LOADED : OUTCOME_FAILED;
    while (outcome == OUTCOME_LOADED && compiled->expert_count < count)
        outcome = load_next_expert(subgraph, condition, compiled);
    if (outcome != OUTCOME_LOADED) compiled_unload(compiled);
    return outcome;
}

void compiled_unload(struct compiled *compiled) {
    while (compiled->expert_count > 0) npu_unload(&compiled->experts[--compiled->expert_count]);
    free(compiled->experts);
    compiled->experts = NULL;
}
