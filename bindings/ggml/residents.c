#include "bindings/ggml/residents.h"

#include "bindings/ggml/buffer.h"
#include "bindings/ggml/keys.h"
#include "bindings/ggml/log.h"
#include "bindings/ggml/rows.h"

#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <signal.h>
#include <time.h>

/* Where the matrix of a product lies. */
struct span {
    uintptr_t begin, end;
    struct resident *resident;
};

struct resident {
    XXH128_hash_t identity;
    uint64_t graph_number; /* The last graph that it was prepared for. */
    struct span spans[MOST_MEMBERS];
    int span_count;
    struct compiled compiled;
    enum outcome outcome;
    uint64_t unloads_seen; /* At that outcome. */
};

/* No run takes this long. A compile may, but it leaves the NPU idle. */
enum { MOST_SECONDS_AT_EXIT = 10 };

/* It checks for errors, since a signal's handler may call exit() on the thread that holds it. */
static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static void *spans; /* A tree of <search.h>. No two overlap. */
static _Atomic bool is_stopped;
static uint64_t unloads;

static int compare_spans(const void *left, const void *right) {
    const struct span *a = left;
    const struct span *b = right;
    return (a->begin >= b->end) - (a->end <= b->begin);
}

static struct span span_of(const struct ggml_tensor *weight) {
    return (struct span){.begin = (uintptr_t)weight->data,
                         .end = (uintptr_t)weight->data + ggml_nbytes(weight)};
}

static struct resident *find_overlapping(struct span span) {
    struct span **found = tfind(&span, &spans, compare_spans);
    return found ? (*found)->resident : NULL;
}

/* Any resident that has one of the subgraph's matrices. */
static struct resident *find_sharing(const struct subgraph *subgraph) {
    struct resident *resident = NULL;
    for (int i = 0; i < subgraph->count && !resident; i++)
        if (subgraph->members[i].operation.kind == OPERATION_PRODUCT)
            resident = find_overlapping(span_of(subgraph->members[i].operation.weight));
    return resident;
}

static void drop(struct resident *resident) {
    for (int i = 0; i < resident->span_count; i++) tdelete(&resident->spans[i], &spans, compare_spans);
    unloads += resident->outcome == OUTCOME_LOADED;
    compiled_unload(&resident->compiled);
    free(resident);
}

static void drop_overlapping(struct span span) {
    for (struct resident *resident; (resident = find_overlapping(span));) drop(resident);
}

/* Not yet compiled. NULL without memory. */
static struct resident *add(const struct subgraph *subgraph, XXH128_hash_t identity) {
    for (struct resident *other; (other = find_sharing(subgraph));) drop(other);
    struct resident *resident = calloc(1, sizeof *resident);
    if (!resident) return NULL;
    resident->identity = identity;
    for (int i = 0; i < subgraph->count; i++) {
        if (subgraph->members[i].operation.kind != OPERATION_PRODUCT) continue;
        struct span *span = &resident->spans[resident->span_count++];
        *span = span_of(subgraph->members[i].operation.weight);
        span->resident = resident;
        if (tsearch(span, &spans, compare_spans)) continue;
        drop(resident);
        return NULL;
    }
    return resident;
}

static void stop(void) {
    drop_overlapping((struct span){.begin = 0, .end = UINTPTR_MAX});
    is_stopped = true;
}

/* One that found no room is tried again once another has been freed. */
static bool is_untried(const struct resident *resident) {
    return resident->outcome == OUTCOME_UNTRIED ||
           (resident->outcome == OUTCOME_NO_ROOM && resident->unloads_seen != unloads);
}

static void set_outcome(struct resident *resident, enum outcome outcome) {
    resident->outcome = outcome;
    resident->unloads_seen = unloads;
}

bool residents_want(const struct ggml_tensor *weight, int64_t rows) {
    pthread_mutex_lock(&lock);
    const struct resident *resident = weight->data ? find_overlapping(span_of(weight)) : NULL;
    bool is_wanted = !is_stopped;
    if (resident && !is_untried(resident))
        is_wanted = resident->outcome == OUTCOME_LOADED &&
                    cost_favours_npu(&resident->compiled.cost, rows, resident->compiled.expert_count);
    pthread_mutex_unlock(&lock);
    return is_wanted;
}

static void prepare(const struct subgraph *subgraph, uint64_t graph_number) {
    /* Once one subgraph has found no room, the rest of its graph stays on the CPU, and is not compiled. */
    static uint64_t graph_without_room;
    XXH128_hash_t identity = identity_key(subgraph);
    struct resident *resident = find_sharing(subgraph);
    if (!resident || !XXH128_isEqual(resident->identity, identity)) {
        /* Two subgraphs of one graph would otherwise replace each other every time. */
        if (resident && resident->graph_number == graph_number) return;
        resident = add(subgraph, identity);
        if (!resident) return;
    }
    resident->graph_number = graph_number;
    if (!is_untried(resident)) return;
    set_outcome(resident, graph_number == graph_without_room
                              ? OUTCOME_NO_ROOM
                              : compiled_load(subgraph, LOAD_IF_EVER_QUICKER, &resident->compiled));
    if (resident->outcome == OUTCOME_NO_ROOM) graph_without_room = graph_number;
}

void residents_prepare(const struct subgraph *subgraph, uint64_t graph_number) {
    pthread_mutex_lock(&lock);
    if (!is_stopped) prepare(subgraph, graph_number);
    pthread_mutex_unlock(&lock);
}

static void warn_of_other_use(const struct subgraph *subgraph) {
    static bool has_warned;
    if (has_warned) return;
    has_warned = true;
    LOG_WARNING(
        "the CPU computes '%s', which is compiled as part of a different subgraph. That happens if the "
        "program watches each node, as llama-imatrix does, or uses a weight in two ways\n",
        subgraph_name(subgraph));
}

static const struct compiled *find_or_load(const struct subgraph *subgraph) {
    XXH128_hash_t identity = identity_key(subgraph);
    struct resident *resident = find_sharing(subgraph);
    if (!resident || !XXH128_isEqual(resident->identity, identity)) {
        if (resident && resident->graph_number) {
            warn_of_other_use(subgraph);
            return NULL;
        }
        resident = add(subgraph, identity);
        if (!resident) return NULL;
    }
    if (resident->outcome == OUTCOME_UNTRIED || resident->outcome == OUTCOME_NEVER_QUICKER)
        set_outcome(resident, compiled_load(subgraph, LOAD_ALWAYS, &resident->compiled));
    return resident->outcome == OUTCOME_LOADED ? &resident->compiled : NULL;
}

/* llama-server's handler of these signals may call exit(), which must not close the NPU during a job. */
static sigset_t hold_signals(void) {
    sigset_t held;
    sigset_t usual;
    sigemptyset(&held);
    sigaddset(&held, SIGINT);
    sigaddset(&held, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &held, &usual);
    return usual;
}

bool residents_run(const struct subgraph *subgraph, float *const *results) {
    pthread_mutex_lock(&lock);
    const struct compiled *compiled = is_stopped ? NULL : find_or_load(subgraph);
    sigset_t usual_signals = hold_signals();
    const char *failure = compiled ? rows_run(subgraph, compiled, results) : NULL;
    if (failure) {
        /* An NPU that has hung would make every later subgraph wait for its timeout too. */
        LOG_ERROR("the NPU failed at '%s', so the CPU does all work from now on: %s\n",
                  subgraph_name(subgraph), failure);
        stop();
    }
    pthread_mutex_unlock(&lock);
    pthread_sigmask(SIG_SETMASK, &usual_signals, NULL);
    return compiled && !failure;
}

void residents_forget(const void *bytes, size_t size) {
    pthread_mutex_lock(&lock);
    if (size) drop_overlapping((struct span){.begin = (uintptr_t)bytes, .end = (uintptr_t)bytes + size});
    pthread_mutex_unlock(&lock);
}

void residents_log_totals(void) {
    pthread_mutex_lock(&lock);
    if (blob_counts.compiled || blob_counts.cached)
        LOG_INFO("so far: compiled=%" PRIu64 " cached=%" PRIu64 " resident_mib=%" PRIu64 " runs=%" PRIu64
                 " submits=%" PRIu64 " macs=%" PRIu64 "\n",
                 blob_counts.compiled, blob_counts.cached, npu_used_bytes() >> 20, work_counts.runs,
                 work_counts.submits, work_counts.macs);
    pthread_mutex_unlock(&lock);
}

void residents_close(void) {
    is_stopped = true;
    struct timespec deadline = {.tv_sec = time(NULL) + MOST_SECONDS_AT_EXIT};
    if (pthread_mutex_timedlock(&lock, &deadline) != 0) return;
    stop();
    npu_close();
    pthread_mutex_unlock(&lock);
}
