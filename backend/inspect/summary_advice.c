/* What to change. Each rule speaks only if the modelled figures of this program call for it, and names only
 * settings that the source has. */
#include "backend/inspect/prompts.h"
#include "backend/inspect/summary.h"
#include "ir/chip_spatial.h"
#include "ir/schedule/host_reasons.h"
#include "ir/schedule/names.h"
#include "npu/target_settings.h"

#include <inttypes.h>
#include <math.h>

/* Shares of a run's time: one that is worth a change at no cost, one that is worth a line, and one that is
 * worth some accuracy or memory. */
static const double noticeable_share = 0.05, large_share = 0.15, major_share = 0.3;
/* From here on the NPU hides nearly all of the host's work. */
static const double npu_kept_busy = 0.8;
/* A draft of three tokens pays if checking it takes at most this many times one token's time. */
enum { DRAFT_ROWS = 4 };
static const double most_draft_cost = 1.5;
/* With fewer, a product mostly waits for its weights, which each piece would read again. */
enum { MANY_ROWS = 128 };

struct adviser {
    struct pool *pool;
    const struct inspection *inspection;
    const struct target *target;
    const struct profile *most_rows, *fewest_rows; /* A language model's prefill and decode. */
    json_t *list;
};

/* `flag` is the option of orkc's that the text names, or NULL. */
static __attribute__((format(printf, 4, 5))) void say(const struct adviser *adviser, const char *topic,
                                                      const char *flag, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = pool_vprintf(adviser->pool, format, arguments);
    va_end(arguments);
    json_t *entry = json_push_object(adviser->list);
    json_put_text(entry, "topic", topic);
    if (flag) json_put_text(entry, "flag", flag);
    json_put_text(entry, "text", text);
}

/* "40% of decode" */
static const char *share_text(const struct adviser *adviser, const struct profile *profile, double us) {
    return pool_printf(adviser->pool, "%.0f%% of %s%s", 100 * share_of_run(profile, us),
                       inspects_language_model(adviser->inspection) ? "" : "the ", profile->name);
}

static bool is_settable(const struct adviser *adviser, const char *name) {
    for (size_t i = 0; i < adviser->inspection->settable_count; i++)
        if (strcmp(adviser->inspection->settable[i], name) == 0) return true;
    return false;
}

static enum npu_bound bound_of(const struct adviser *adviser, const struct profile *profile,
                               const struct kernel *kernel) {
    return npu_kernel_bound(adviser->target, &profile->timeline.kernel_costs[kernel->id]);
}

static bool has_groups(const struct weights *weights) {
    return weights && weights_group_count(weights) > 1;
}

static void advise_on_cores(const struct adviser *adviser) {
    const struct profile *profile = adviser->most_rows;
    int allowed = adviser->inspection->options->cores;
    double us = 0;
    VEC_EACH (kernel, &profile->kernels) {
        if (!kernel_on_npu(kernel) || tiling_of(profile->schedule->plan, kernel)->cores < allowed) continue;
        enum npu_bound bound = bound_of(adviser, profile, kernel);
        if (bound == BOUND_BY_MACS || bound == BOUND_BY_CORE_BANDWIDTH) us += profile->kernel_us[kernel->id];
    }
    if (allowed == adviser->target->cores || share_of_run(profile, us) < large_share) return;
    const char *flag = pool_printf(adviser->pool, "--cores %d", adviser->target->cores);
    const char *warning = target_find_schema(adviser->target->name)->cores_warning;
    say(adviser, "cores", flag,
        "Work that keeps every allowed core busy takes %s. %s shares it among more.%s%s",
        share_text(adviser, profile, us), flag, warning ? " " : "", warning ? warning : "");
}

static void advise_on_driver(const struct adviser *adviser) {
    if (adviser->target->driver == NPU_DRIVER_RKNPU) return;
    if (target_find_schema(adviser->target->name)->driver_is_untried[NPU_DRIVER_RKNPU]) return;
    struct target target = *adviser->target;
    target.driver = NPU_DRIVER_RKNPU;
    struct module module = *adviser->inspection->module;
    module.target = &target;

    const struct profile *profile = adviser->fewest_rows;
    struct timeline other =
        model_timeline(adviser->pool, &module, profile->schedule->program, adviser->inspection->position);
    double saved_us = profile->timeline.us - other.us;
    if (share_of_run(profile, saved_us) < noticeable_share) return;
    say(adviser, "driver", "--driver rknpu",
        "On a board with the vendor's rknpu driver, this blob would save %s. --driver rknpu tunes for that.",
        share_text(adviser, profile, saved_us));
}

static bool has_choice_of_modes(const struct target *target) {
    for (int type = 0; type < TYPE_COUNT; type++) {
        const struct target_mode *modes = target->types[type].modes;
        if (modes[NPU_MODE_STREAM].allowed && modes[NPU_MODE_BATCH].allowed) return true;
    }
    return false;
}

static void advise_on_mode(const struct adviser *adviser) {
    const struct profile *profile = adviser->most_rows;
    enum npu_mode mode = adviser->inspection->options->mode;
    double us = profile->timeline.npu_busy_us;
    if (mode == MODE_AUTO || !has_choice_of_modes(adviser->target)) return;
    if (share_of_run(profile, us) < major_share) return;
    say(adviser, "mode", "--mode auto",
        "The NPU works for %s, with every product in %s mode. --mode auto takes the quicker mode for each.",
        share_text(adviser, profile, us), mode_name(mode));
}

static bool has_many_rows(const struct profile *profile) {
    VEC_EACH (kernel, &profile->kernels)
        if (constant_weights(kernel) &&
            size_at(tensor_rows(kernel->npu.input), profile->schedule->limit) >= MANY_ROWS)
            return true;
    return false;
}

static void advise_on_pipelining(const struct adviser *adviser) {
    const struct profile *profile = adviser->most_rows;
    const struct timeline *timeline = &profile->timeline;
    if (adviser->inspection->options->pipelining != PIPELINE_OFF || timeline->submits < 2) return;
    double hidden_us = fmin(timeline->npu_busy_us, timeline->us - timeline->npu_us);
    if (!has_many_rows(profile) || share_of_run(profile, hidden_us) < large_share) return;
    say(adviser, "pipelining", "--pipeline auto",
        "The host and the NPU take turns, and working at once could save up to %s. --pipeline auto does that "
        "where it pays.",
        share_text(adviser, profile, hidden_us));
}

static bool sums_groups(const struct adviser *adviser, const struct kernel *kernel) {
    VEC_EACH (purpose, &kernel->purposes) {
        if (kernel_on_npu(kernel) || purpose.prepares || purpose.node->op != OP_LINEAR) continue;
        if (has_groups(adviser->inspection->module->numerics[purpose.node->id].product->weights)) return true;
    }
    return false;
}

static void advise_on_groups(const struct adviser *adviser) {
    const struct profile *profile = adviser->most_rows;
    double us = 0;
    VEC_EACH (kernel, &profile->kernels)
        if (sums_groups(adviser, kernel)) us += profile->kernel_us[kernel->id];
    if (share_of_run(profile, us) < large_share) return;
    bool has_type = is_settable(adviser, "W");
    say(adviser, "groups", has_type ? "-D W=i8" : NULL,
        "The host's steps that add a sum for each group of weights take %s. Types without groups need far "
        "fewer: %s with --calibrate.",
        share_text(adviser, profile, us), has_type ? "-D W=i8, or -D W=i4" : "i8, or i4");
}

static int bits_of(const struct weights *weights) {
    return type_bits(type_packed(weights->type));
}

/* Where types are mixed, someone has chosen the wider ones, so only the narrowest type counts. */
static int narrowest_weight_bits(const struct profile *profile) {
    int bits = INT32_MAX;
    VEC_EACH (kernel, &profile->kernels) {
        const struct weights *weights = constant_weights(kernel);
        if (weights) bits = (int)min_i64(bits, bits_of(weights));
    }
    return bits;
}

/* Whether it waits for memory, most of what it moves is weights, and the compiler made those from floats. */
static bool waits_for_weights(const struct adviser *adviser, const struct profile *profile,
                              const struct kernel *kernel) {
    const struct weights *weights = constant_weights(kernel);
    if (!weights || kernel->purposes.items[0].node->op != OP_LINEAR) return false;
    if (weights->data->is_integer || weights->fixed_scales || has_groups(weights)) return false;
    enum npu_bound bound = bound_of(adviser, profile, kernel);
    if (bound != BOUND_BY_DRAM && bound != BOUND_BY_CORE_BANDWIDTH) return false;

    uint64_t moved = 0;
    for (int lane = 0; lane < NPU_MAX_CORES; lane++) {
        const struct lane_cost *cost = &profile->timeline.kernel_costs[kernel->id].lanes[lane];
        moved += cost->bytes_read + cost->bytes_written;
    }
    return 2 * (uint64_t)weights_bytes(weights) > moved;
}

static void advise_on_weight_type(const struct adviser *adviser) {
    const struct profile *profile = adviser->fewest_rows;
    int bits = narrowest_weight_bits(profile);
    double us = 0;
    VEC_EACH (kernel, &profile->kernels)
        if (waits_for_weights(adviser, profile, kernel) && bits_of(constant_weights(kernel)) == bits)
            us += profile->kernel_us[kernel->id];
    if (bits < type_bits(ORK_I8) || share_of_run(profile, us) < major_share) return;

    const char *share = share_text(adviser, profile, us);
    if (bits == type_bits(ORK_I8)) {
        say(adviser, "weight type", "--bits 5",
            "Waiting for int8 weights takes %s. --bits 5 makes most of them int4, at a cost in accuracy that "
            "--calibrate lowers.",
            share);
        return;
    }
    const char *flag = is_settable(adviser, "W") ? "-D W=i8" : "--bits 8";
    say(adviser, "weight type", flag,
        "Waiting for 16-bit weights takes %s. %s halves their bytes, and --verify shows what accuracy that "
        "costs.",
        share, flag);
}

/* The convolution that the kernel does some of the work of, on a chip that unfolds those in fp16; or NULL. */
static const struct node *unfolded_convolution(const struct adviser *adviser, const struct kernel *kernel) {
    const struct node *origin = main_purpose(kernel)->node->origin;
    if (kernel->kind == KERNEL_SPATIAL || !origin || origin->op != OP_CONV) return NULL;
    return adviser->inspection->module->chip->spatial->has_f16_maps ? NULL : origin;
}

static void advise_on_int8(const struct adviser *adviser) {
    const struct profile *profile = adviser->most_rows;
    double us = 0;
    VEC_EACH (kernel, &profile->kernels) {
        const struct node *unfolded = unfolded_convolution(adviser, kernel);
        if (!unfolded && kind_of_kernel(kernel) != WORK_CONVOLUTIONS) continue;
        const struct node *conv = unfolded ? unfolded : main_purpose(kernel)->node;
        ork_type type = unfolded ? conv->operands[CONV_WEIGHTS]->type : kernel->spatial.work->shape.type;
        /* Where types are mixed, someone has chosen the wider ones. */
        if (type == ORK_I8 || conv->kept_in_fp16) return;
        us += profile->kernel_us[kernel->id];
    }
    if (share_of_run(profile, us) < major_share) return;
    bool has_f16_maps = adviser->inspection->module->chip->spatial->has_f16_maps;
    say(adviser, "int8", "--calibrate",
        "Convolutions in fp16 take %s. --calibrate with a few samples makes them int8, which %s.",
        share_text(adviser, profile, us),
        has_f16_maps ? "has twice the MACs and half the bytes"
                     : "this NPU convolves without the host's help");
}

static void advise_on_domains(const struct adviser *adviser) {
    const struct profile *profile = adviser->fewest_rows;
    if (share_of_run(profile, profile->timeline.switch_us) < noticeable_share) return;
    say(adviser, "domains", NULL,
        "Switching among %d address domains takes %s. Narrower weights would need fewer domains.",
        adviser->inspection->module->domain_count, share_text(adviser, profile, profile->timeline.switch_us));
}

static void advise_on_submits(const struct adviser *adviser) {
    const struct profile *profile = adviser->most_rows;
    double us = profile->kind_us[ON_NPU][WORK_SUBMITS];
    if (inspects_language_model(adviser->inspection) || share_of_run(profile, us) < major_share) return;
    say(adviser, "submits", NULL,
        "This run is small for the NPU: the fixed cost of submitting takes %s. More rows in a run would "
        "share that cost.",
        share_text(adviser, profile, us));
}

/* It compares the chunk with the next smaller bucket, on a prompt of one chunk. */
static void advise_on_chunk(const struct adviser *adviser) {
    const struct inspection *inspection = adviser->inspection;
    size_t schedules = inspection->module->schedules.count;
    if (!is_settable(adviser, "CHUNK") || inspection->tokens.dim == NO_DIM) return;
    int64_t chunk = chunk_rows(inspection);
    int64_t smaller = 1;
    if (schedules > 1)
        smaller = rows_of_schedule(inspection, inspection->module->schedules.items[schedules - 2]);
    double us = time_rows(inspection, chunk, 0).us;
    double smaller_us = time_prompt(inspection, chunk, smaller).us;
    if (smaller_us < us * (1 - noticeable_share)) {
        const char *flag = pool_printf(adviser->pool, "-D CHUNK=%" PRId64, smaller);
        say(adviser, "chunk", flag, "A prompt of %" PRId64 " tokens takes %.0f%% less time with %s.", chunk,
            100 * (1 - smaller_us / us), flag);
        return;
    }

    double fixed_share = time_rows(inspection, 1, 0).us / us;
    bool still_gains = chunk == 1 || smaller_us > us * (1 + large_share);
    if (chunk >= inspection->tokens.context || !still_gains || fixed_share < major_share) return;
    const char *flag =
        pool_printf(adviser->pool, "-D CHUNK=%" PRId64, min_i64(4 * chunk, inspection->tokens.context));
    say(adviser, "chunk", flag,
        "A run of one token takes %.0f%% of the time of a whole chunk of %" PRId64
        ". %s spreads that cost over more of a prompt.",
        100 * fixed_share, chunk, flag);
}

static void advise_on_drafts(const struct adviser *adviser) {
    const struct inspection *inspection = adviser->inspection;
    bool has_logits = inspection->tokens.logit_rows > 1;
    if (chunk_rows(inspection) < DRAFT_ROWS || (!has_logits && !is_settable(adviser, "LOGITS"))) return;
    double cost =
        time_rows(inspection, DRAFT_ROWS, inspection->position).us / adviser->fewest_rows->timeline.us;
    if (cost > most_draft_cost) return;
    const char *flag = has_logits ? NULL : pool_printf(adviser->pool, "-D LOGITS=%d", DRAFT_ROWS);
    say(adviser, "speculative decoding", flag,
        "A run of %d tokens takes only %.2f times as long as one, so decode gains from every token that a "
        "draft gets right. %s ork-generate --draft.",
        DRAFT_ROWS, cost, flag ? pool_printf(adviser->pool, "Compile with %s, and use", flag) : "Use");
}

static bool has_reason(const struct purpose *purpose, const char *reason) {
    return strcmp(purpose->reason, reason) == 0;
}

/* The flag that lifts the reason why an operation is on the host, or NULL. */
static const char *flag_against(const struct adviser *adviser, const struct purpose *purpose) {
    if (has_reason(purpose, NO_RECORDED_FORM) || has_reason(purpose, REQUANTISING_IS_DERIVED))
        return "--forms all";
    /* With too many buckets, the blob lacks the PPU whatever the driver is. */
    const struct spatial_rules *rules = adviser->inspection->module->chip->spatial;
    if (has_reason(purpose, ROCKET_LACKS_PPU) && !abilities_of(rules, adviser->target->driver)->pools)
        return "--driver rknpu";
    /* A model may keep its keys alone in f32, whatever KV is. */
    if (has_reason(purpose, KEYS_OR_VALUES_ARE_F32) &&
        purpose->node->operands[ATTENTION_VALUES]->type == ORK_F32 && is_settable(adviser, "KV"))
        return "-D KV=f16";
    return NULL;
}

struct host_cause {
    const struct purpose *purpose;
    double us;
};

/* Each kernel's time goes to its main operation. One that the cost model chose to put on the host is left
 * out. */
static struct host_cause costliest_host_cause(const struct adviser *adviser, const struct profile *profile) {
    struct map causes = {0};
    struct host_cause costliest = {0};
    VEC_EACH (kernel, &profile->kernels) {
        const struct purpose *purpose = main_purpose(kernel);
        if (kernel_on_npu(kernel) || !purpose->reason || sums_groups(adviser, kernel)) continue;
        if (has_reason(purpose, HOST_IS_QUICKER) || has_reason(purpose, HOST_IS_QUICKER_FOR_FEW_KEYS))
            continue;
        const char *key = pool_printf(adviser->pool, "%s\n%s", purpose->what, purpose->reason);
        struct host_cause *cause = map_get_name(&causes, key);
        if (!cause) {
            cause = POOL_NEW(adviser->pool, struct host_cause);
            cause->purpose = purpose;
            map_set_name(adviser->pool, &causes, key, cause);
        }
        cause->us += profile->kernel_us[kernel->id];
        if (cause->us > costliest.us) costliest = *cause;
    }
    return costliest;
}

static void advise_on_host(const struct adviser *adviser, const struct profile *profile) {
    if (share_of_run(profile, profile->timeline.npu_busy_us) >= npu_kept_busy) return;
    struct host_cause cause = costliest_host_cause(adviser, profile);
    if (!cause.purpose || share_of_run(profile, cause.us) < large_share) return;
    const char *flag = flag_against(adviser, cause.purpose);
    say(adviser, "host", flag,
        "'%s' (line %u) runs on the host, because %s. The steps that have it take %s.%s", cause.purpose->what,
        cause.purpose->node->span.line, cause.purpose->reason, share_text(adviser, profile, cause.us),
        flag ? pool_printf(adviser->pool, " %s lifts that limit.", flag) : "");
}

void advise(struct pool *pool, const struct inspection *inspection, const struct summarised_runs *runs,
            json_t *list) {
    struct adviser adviser = {.pool = pool,
                              .inspection = inspection,
                              .target = inspection->module->target,
                              .most_rows = &runs->profiles[0],
                              .fewest_rows = &runs->profiles[runs->count - 1],
                              .list = list};
    /* The figures of a plain tiling say little about the real one. */
    if (!inspection->options->optimise) {
        say(&adviser, "optimisation", "-O1", "-O0 fuses nothing and searches for no tiles. -O1 does both.");
        return;
    }
    advise_on_cores(&adviser);
    advise_on_mode(&adviser);
    advise_on_pipelining(&adviser);
    advise_on_groups(&adviser);
    advise_on_weight_type(&adviser);
    advise_on_int8(&adviser);
    advise_on_driver(&adviser);
    advise_on_domains(&adviser);
    advise_on_submits(&adviser);
    if (inspects_language_model(inspection)) {
        advise_on_chunk(&adviser);
        advise_on_drafts(&adviser);
    }
    for (int run = 0; run < runs->count; run++) advise_on_host(&adviser, &runs->profiles[run]);
}
