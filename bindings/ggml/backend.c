#include "bindings/ggml/backend.h"

#include "bindings/ggml/log.h"
#include "bindings/ggml/residents.h"
#include "bindings/ggml/splits.h"

#include <ggml-backend-impl.h>

/* A subgraph runs at its first node, and each member gets its value when its own turn comes. */
struct started_subgraph {
    struct subgraph subgraph;
    int next_member;
    bool is_on_npu;
    float *results[MOST_MEMBERS]; /* In the member's own tensor, or else in `staging`. */
};

struct stream {
    struct ggml_backend backend;
    ggml_backend_t cpu; /* For what the NPU turns out to be unable to take. */
    struct splits splits;
    struct started_subgraph started;
    char *staging;
    size_t staging_bytes;
};

static bool overlap(const struct ggml_tensor *a, const struct ggml_tensor *b) {
    return b && (uintptr_t)a->data < (uintptr_t)b->data + ggml_nbytes(b) &&
           (uintptr_t)b->data < (uintptr_t)a->data + ggml_nbytes(a);
}

/* ggml reuses a tensor's memory as if the nodes ran one by one. */
static bool needs_staging(const struct subgraph *subgraph, const struct member *member) {
    return member->is_result && (member->is_late || overlap(member->node, subgraph->input) ||
                                 overlap(member->node, subgraph->experts));
}

static bool place_results(struct stream *stream) {
    const struct subgraph *subgraph = &stream->started.subgraph;
    size_t offsets[MOST_MEMBERS];
    size_t bytes = 0;
    for (int i = 0; i < subgraph->count; i++) {
        offsets[i] = bytes;
        if (needs_staging(subgraph, &subgraph->members[i])) bytes += ggml_nbytes(subgraph->members[i].node);
    }
    if (bytes > stream->staging_bytes) {
        free(stream->staging);
        stream->staging = malloc(bytes);
        stream->staging_bytes = stream->staging ? bytes : 0;
        if (!stream->staging) return false;
    }
    for (int i = 0; i < subgraph->count; i++) {
        const struct member *member = &subgraph->members[i];
        stream->started.results[i] =
            needs_staging(subgraph, member) ? (void *)(stream->staging + offsets[i]) : member->node->data;
    }
    return true;
}

static bool is_next_member(const struct started_subgraph *started, const struct ggml_tensor *node) {
    return started->next_member < started->subgraph.count &&
           started->subgraph.members[started->next_member].node == node;
}

static void deliver(const struct started_subgraph *started) {
    const struct member *member = &started->subgraph.members[started->next_member];
    const float *result = started->results[started->next_member];
    if (member->is_result && result != member->node->data)
        memcpy(member->node->data, result, ggml_nbytes(member->node));
}

static bool find_subgraph(struct stream *stream, const struct ggml_cgraph *graph, int first) {
    struct split alone = {graph->nodes, graph->n_nodes};
    size_t count = 1;
    const struct split *splits = splits_from(&stream->splits, graph, &count);
    if (!subgraph_find(graph, splits ? splits : &alone, count, first, &stream->started.subgraph))
        return false;
    stream->started.next_member = 0;
    return true;
}

static enum ggml_status compute_on_cpu(const struct stream *stream, const struct ggml_cgraph *graph,
                                       int index) {
    struct ggml_cgraph one_node = {.n_nodes = 1, .nodes = graph->nodes + index};
    return ggml_backend_graph_compute(stream->cpu, &one_node);
}

static enum ggml_status compute_node(struct stream *stream, const struct ggml_cgraph *graph, int index) {
    struct started_subgraph *started = &stream->started;
    if (!is_next_member(started, graph->nodes[index])) {
        if (!find_subgraph(stream, graph, index)) return compute_on_cpu(stream, graph, index);
        started->is_on_npu = place_results(stream) && residents_run(&started->subgraph, started->results);
    }
    if (started->is_on_npu) deliver(started);
    started->next_member++;
    return started->is_on_npu ? GGML_STATUS_SUCCESS : compute_on_cpu(stream, graph, index);
}

static enum ggml_status graph_compute(ggml_backend_t backend, struct ggml_cgraph *graph) {
    struct stream *stream = backend->context;
    enum ggml_status status = GGML_STATUS_SUCCESS;
    for (int i = 0; i < graph->n_nodes && status == GGML_STATUS_SUCCESS; i++)
        if (is_computed(graph->nodes[i])) status = compute_node(stream, graph, i);
    if (status != GGML_STATUS_SUCCESS) stream->started.subgraph.count = 0;
    return status;
}

/* It changes nothing in the graph. This is just the only call that sees a graph before it is computed. */
static void graph_optimize(ggml_backend_t backend, struct ggml_cgraph *graph,
                           struct ggml_backend_graph_optimize_params *parameters) {
    (void)parameters;
    struct stream *stream = backend->context;
    stream->started.subgraph.count = 0; /* The last graph may have been abandoned half-way. */
    splits_add(&stream->splits, graph);
}

static const char *get_name(ggml_backend_t backend) {
    return ggml_backend_dev_name(backend->device);
}

static void free_stream(ggml_backend_t backend) {
    struct stream *stream = backend->context;
    residents_log_totals();
    ggml_backend_free(stream->cpu);
    splits_free(&stream->splits);
    free(stream->staging);
    free(stream);
}

ggml_backend_t backend_create(ggml_backend_dev_t device, const char *parameters) {
    (void)parameters;
    static ggml_guid guid = {0x6f, 0x72, 0x6b, 0x63, 0x9d, 0x41, 0x4e, 0x27,
                             0xb3, 0x58, 0x8c, 0x1a, 0xe6, 0x05, 0x7b, 0xd2};
    ggml_backend_t cpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL);
    struct stream *stream = cpu ? calloc(1, sizeof *stream) : NULL;
    if (!stream) {
        LOG_ERROR("cannot start, since %s\n", cpu ? "memory has run out" : "ggml has no CPU backend");
        ggml_backend_free(cpu);
        return NULL;
    }
    stream->cpu = cpu;
    stream->backend = (struct ggml_backend){
        .guid = &guid,
        .iface = {.get_name = get_name,
                  .free = free_stream,
                  .graph_compute = graph_compute,
                  .graph_optimize = graph_optimize},
        .device = device,
        .context = stream,
    };
    return &stream->backend;
}

void backend_set_threads(ggml_backend_t backend, int count) {
    const struct stream *stream = backend->context;
    ggml_backend_reg_t cpu = ggml_backend_dev_backend_reg(ggml_backend_get_device(stream->cpu));
    ggml_backend_set_n_threads_t set_threads =
        (ggml_backend_set_n_threads_t)ggml_backend_reg_get_proc_address(cpu, "ggml_backend_set_n_threads");
    if (set_threads) set_threads(stream->cpu, count);
}
