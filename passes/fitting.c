/* Schedules every bucket, and starts again until the module fits the address domains. */
#include "passes/fitting.h"

#include "ir/chip_spatial.h"
#include "passes/address_window.h"
#include "passes/caches.h"
#include "passes/one_bucket.h"
#include "passes/pipelining.h"

/* Trials take long and hardly depend on the domains, so the first partition serves for all. */
static bucket_list choose_cut_buckets(struct compiler compiler, const matrix_list *matrices,
                                      int most_domains) {
    struct module module = *compiler.module;
    struct partition partition = partition_graph(&compiler, matrices, most_domains);
    module.domain_count = partition.domain_count;
    compiler.module = &module;
    compiler.domains = partition.domains;
    bucket_list buckets = choose_buckets(compiler.pool, compiler.graph);
    choose_cuts(&compiler, &buckets);
    return buckets;
}

/* With a fallback, if some driver cannot run the first schedule. */
static const struct schedule *make_both_ways(struct compiler *compiler, const struct shape_bucket *bucket) {
    const struct schedule *first = make_schedule(compiler, bucket);
    if (!first) return NULL;
    bool some_driver_lacks_tables = compiler->numerics != compiler->fallback_numerics;
    if (!schedule_pools(first) && !(some_driver_lacks_tables && schedule_has_table(first))) return first;

    struct schedule *both = POOL_NEW(compiler->pool, struct schedule);
    *both = *first;
    const struct numerics *numerics = compiler->numerics;
    compiler->avoids_ppu = true;
    compiler->numerics = compiler->fallback_numerics;
    both->fallback = make_schedule(compiler, bucket);
    compiler->avoids_ppu = false;
    compiler->numerics = numerics;
    return both->fallback ? both : NULL;
}

static bool make_schedules(struct compiler *compiler, bucket_list buckets) {
    struct module *module = compiler->module;
    /* Without room for two schedules of each bucket, the one that every driver can run is kept. */
    if (2 * buckets.count > BLOB_MAX_SCHEDULES) {
        compiler->avoids_ppu = true;
        module->numerics = compiler->numerics = compiler->fallback_numerics;
    }
    begin_schedules(compiler);
    VEC_RESERVE(compiler->pool, &module->schedules, buckets.count);
    /* The largest goes first: it decides how each weight is sliced, and the others share that one copy. */
    for (size_t i = buckets.count; i-- > 0;) {
        module->schedules.items[i] = make_both_ways(compiler, &buckets.items[i]);
        if (!module->schedules.items[i]) return false;
    }
    module->schedules.count = buckets.count;
    return true;
}

/* On a copy of the compiler, so that an attempt that does not fit leaves nothing behind. */
static enum fit attempt_schedules(struct compiler compiler, bucket_list buckets, const matrix_list *matrices,
                                  int *most_domains) {
    struct pool *owner = compiler.pool;
    const struct module unscheduled = *compiler.module;
    compiler.pool = POOL_NEW(owner, struct pool);
    struct partition partition = partition_graph(&compiler, matrices, *most_domains);
    compiler.domains = partition.domains;
    compiler.module->domain_count = partition.domain_count;

    enum fit fit =
        make_schedules(&compiler, buckets) ? judge_fit(&compiler, &partition, most_domains) : FIT_REFUSED;
    if (fit == FIT_NEEDS_MORE_DOMAINS) {
        *compiler.module = unscheduled;
        pool_free(compiler.pool);
    } else {
        pool_adopt(owner, compiler.pool);
    }
    return fit;
}

/* What a domain needs beside its weights is known only once it has been scheduled. */
static bool schedule_in_domains(const struct compiler *compiler, bool only_one) {
    matrix_list matrices = list_matrices(compiler->pool, compiler->graph, compiler->target);
    if (!check_weights_fit(compiler, &matrices)) return false;

    count_caches_with_matrices(compiler, &matrices);
    int most_domains = guess_domain_count(compiler->target, &matrices);
    if (only_one && most_domains > 1) return false;
    bucket_list buckets = choose_cut_buckets(*compiler, &matrices, most_domains);
    for (;;) {
        enum fit fit = attempt_schedules(*compiler, buckets, &matrices, &most_domains);
        if (fit != FIT_NEEDS_MORE_DOMAINS || only_one) return fit == FIT_GOOD;
        if (compiler->options->dump_after)
            fprintf(compiler->options->dump, "# again from place, in at most %d address domains\n",
                    most_domains);
    }
}

static bool can_save_room(const struct compiler *compiler) {
    return compiler->may_keep_in_place || compiler->caches || compiler->may_choose_cuts;
}

/* Gives up the next thing that takes room in the address domains. */
static void save_room(struct compiler *compiler) {
    const char *change = "with no bucket cut";
    if (compiler->may_keep_in_place) {
        compiler->may_keep_in_place = false;
        change = "with no buffer in place";
    } else if (compiler->caches) {
        compiler->caches = NULL;
        change = "with dense states";
    } else {
        compiler->may_choose_cuts = false;
    }
    if (compiler->options->dump_after) fprintf(compiler->options->dump, "# again from place, %s\n", change);
}

static bool schedule_silently(struct compiler compiler, bool only_one_domain) {
    struct diag silent = {0};
    compiler.diag = &silent;
    return schedule_in_domains(&compiler, only_one_domain);
}

/* Leaves `attempt` with what it has kept. */
static bool schedule_as_room_allows(struct compiler *attempt) {
    const struct module unscheduled = *attempt->module;
    while (can_save_room(attempt)) {
        if (schedule_silently(*attempt, false)) return true;
        bool lacks_room = attempt->module->is_too_large;
        *attempt->module = unscheduled;
        if (!lacks_room) {
            /* Any other failure is met again, and reported. */
            if (attempt->options->dump_after) fputs("# again from place\n", attempt->options->dump);
            break;
        }
        save_room(attempt);
    }
    return schedule_in_domains(attempt, false);
}

/* Older versions of rknpu have only one domain, so there that is worth more than speed. The module changes
 * only if one is enough. */
static void try_one_domain(struct compiler *attempt, const struct module *unscheduled) {
    const struct module in_several = *attempt->module;
    matrix_list matrices = list_matrices(attempt->pool, attempt->graph, attempt->target);
    if (guess_domain_count(attempt->target, &matrices) > 1 || !can_save_room(attempt)) return;
    while (can_save_room(attempt)) {
        *attempt->module = *unscheduled;
        save_room(attempt);
        if (schedule_silently(*attempt, true)) return;
    }
    *attempt->module = in_several;
    if (attempt->options->dump_after)
        fprintf(attempt->options->dump, "# back to the schedules in %d address domains\n",
                in_several.domain_count);
}

bool schedule_module(const struct compiler *compiler) {
    struct compiler attempt = *compiler;
    attempt.avoids_ppu = !abilities_of(compiler->chip->spatial, compiler->target->driver)->pools;
    if (compiler->options->saves_room) return schedule_in_domains(&attempt, false);

    const struct module unscheduled = *compiler->module;
    attempt.caches = choose_caches(compiler);
    attempt.may_keep_in_place = compiler->target->driver == NPU_DRIVER_ROCKET;
    attempt.may_choose_cuts = compiler->options->pipelining == PIPELINE_AUTO;
    if (!schedule_as_room_allows(&attempt)) return false;
    bool is_for_rknpu = compiler->target->driver == NPU_DRIVER_RKNPU;
    if (is_for_rknpu && compiler->module->domain_count > 1) try_one_domain(&attempt, &unscheduled);
    return true;
}
