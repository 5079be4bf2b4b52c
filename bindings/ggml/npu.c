#include "bindings/ggml/npu.h"

#include "bindings/ggml/buffer.h"
#include "bindings/ggml/log.h"
#include "bindings/ggml/settings.h"

#include <ork/sim.h>
#include <stdio.h>
#include <sys/sysinfo.h>

enum {
    /* Linux, the application and its KV cache keep a quarter of the RAM. */
    OTHERS_PART = 4,
    DOMAIN_COUNT = 16,
};

static ork_device *device;
static const char *name, *chip;
static LIST_HEAD(, loaded_model) models; /* Newest first. */
static uint64_t used_bytes;
static uint64_t open_domain; /* The address domain that is being filled. */

/* The rest of libork's message is advice for those who run orkc. The copy lasts until the next call. */
static const char *first_sentence(const char *message) {
    static char sentence[256];
    snprintf(sentence, sizeof sentence, "%.*s", (int)strcspn(message, ".;"), message);
    return sentence;
}

/* libork opens any chip's NPU, even one that there is no target for. */
static bool has_target(void) {
    ork_compiler_options options = {.size = sizeof options, .target = chip};
    ork_compiler *compiler;
    ork_status status = ork_compiler_create(&options, &compiler);
    ork_compiler_free(compiler);
    return status == ORK_OK;
}

bool npu_open(void) {
    ork_status status = settings.simulates ? ork_sim_open(&device) : ork_device_open(NULL, &device);
    if (status == ORK_OK) status = ork_device_name(device, &name);
    if (status == ORK_OK) status = ork_device_chip(device, &chip);
    if (status == ORK_OK && has_target()) return true;
    if (status == ORK_OK)
        LOG_ERROR("this NPU is not supported: its chip is %s\n", chip);
    else if (status == ORK_ERROR_NO_DEVICE)
        LOG_WARNING("%s. GGML_ORK_DEVICE=sim asks for the simulator\n", ork_error_message());
    else
        LOG_ERROR("%s\n", ork_error_message());
    npu_close();
    return false;
}

void npu_close(void) {
    ork_device_close(device);
    device = NULL;
}

struct npu_machine npu_machine(void) {
    return (struct npu_machine){chip, settings.simulates ? "rknpu" : name};
}

uint64_t npu_used_bytes(void) {
    return used_bytes;
}

/* The NPU's memory cannot be swapped out, and the CPU may need ggml's copy of the weights for every token. */
uint64_t npu_most_bytes(void) {
    if (settings.memory_mib) return (uint64_t)settings.memory_mib << 20;
    struct sysinfo machine = {0};
    sysinfo(&machine);
    uint64_t ram = (uint64_t)machine.totalram * machine.mem_unit;
    uint64_t taken = ram / OTHERS_PART + buffer_total_bytes();
    return ram > taken ? ram - taken : 0;
}

static ork_status load(const struct cache_entry *entry, ork_model_options options,
                       struct loaded_model *loaded, const char **reason) {
    if (used_bytes + loaded->own_bytes + loaded->working_bytes > npu_most_bytes()) {
        *reason = NULL;
        return ORK_ERROR_NO_MEMORY;
    }
    options.size = sizeof options;
    ork_status status =
        ork_model_load_with(device, entry->blob, entry->cost.blob_bytes, &options, &loaded->model);
    *reason = status == ORK_OK ? NULL : ork_error_message();
    return status;
}

/* Working memory may be several times the size of the weights, so the layers of a model all use one. */
static bool load_sharing(const struct cache_entry *entry, struct loaded_model *loaded) {
    const struct loaded_model *lender;
    LIST_FOREACH(lender, &models, link) {
        if (lender->domain == loaded->domain && XXH128_isEqual(lender->shape, loaded->shape)) break;
    }
    if (!lender) return false;
    const char *reason;
    loaded->group = lender->group;
    return load(entry, (ork_model_options){.shares_with = lender->model}, loaded, &reason) == ORK_OK;
}

static ork_status load_alone(const struct cache_entry *entry, struct loaded_model *loaded,
                             const char **reason) {
    static uint64_t groups;
    loaded->group = ++groups;
    loaded->working_bytes = entry->cost.working_bytes;
    ork_status status = load(entry, (ork_model_options){.first_domain = loaded->domain}, loaded, reason);
    if (status != ORK_ERROR_NO_MEMORY || !*reason || LIST_EMPTY(&models) ||
        loaded->domain + 1 == DOMAIN_COUNT)
        return status;
    /* It may be only this domain's 4 GiB of addresses that have run out. If the next is no help, the first
     * reason is the one to tell. */
    const char *first_reason = first_sentence(*reason);
    status = load(entry, (ork_model_options){.first_domain = ++loaded->domain}, loaded, reason);
    *reason = first_reason;
    return status;
}

ork_status npu_load(const struct cache_entry *entry, XXH128_hash_t shape, struct loaded_model *loaded,
                    const char **reason) {
    *loaded =
        (struct loaded_model){.shape = shape, .domain = open_domain, .own_bytes = entry->cost.own_bytes};
    ork_status status = load_sharing(entry, loaded) ? ORK_OK : load_alone(entry, loaded, reason);
    if (status != ORK_OK) return status;
    open_domain = loaded->domain;
    used_bytes += loaded->own_bytes + loaded->working_bytes;
    LIST_INSERT_HEAD(&models, loaded, link);
    return ORK_OK;
}

static bool hand_over_working_bytes(const struct loaded_model *leaving) {
    struct loaded_model *heir;
    LIST_FOREACH(heir, &models, link) {
        if (heir->group == leaving->group) break;
    }
    if (heir) heir->working_bytes = leaving->working_bytes;
    return heir;
}

void npu_unload(struct loaded_model *loaded) {
    LIST_REMOVE(loaded, link);
    used_bytes -= loaded->own_bytes;
    if (loaded->working_bytes && !hand_over_working_bytes(loaded)) used_bytes -= loaded->working_bytes;
    if (loaded->domain < open_domain) open_domain = loaded->domain;
    ork_model_free(loaded->model);
}
