/* ggml_client CASE: builds a small graph, and computes it through ggml's scheduler twice, with new weights
 * in between. It prints the output as raw floats. Without the backend, it gives the CPU's results. */
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 128, ROWS = 20, EXPERTS = 4, CHOICES = 2, MOST_TENSORS = 64 };

static struct ggml_context *nodes;
static struct ggml_cgraph *graph;
static struct ggml_tensor *x, *choices, *gate, *up, *down, *both, *bias, *experts;

static void output(struct ggml_tensor *tensor) {
    ggml_set_output(tensor);
    ggml_build_forward_expand(graph, tensor);
}

static struct ggml_tensor *times(struct ggml_tensor *weight, struct ggml_tensor *rows) {
    return ggml_mul_mat(nodes, weight, rows);
}

static void gated(enum ggml_glu_op op) {
    output(times(down, ggml_glu_split(nodes, times(gate, x), times(up, x), op)));
}

static void biased(enum ggml_unary_op op) {
    struct ggml_tensor *hidden = ggml_unary(nodes, ggml_add(nodes, times(up, x), bias), op);
    output(times(down, ggml_mul(nodes, ggml_sqr(nodes, hidden), times(gate, x))));
}

static void halves(bool are_swapped) {
    output(times(down, ggml_glu(nodes, times(both, x), GGML_GLU_OP_SWIGLU, are_swapped)));
}

static void views(void) {
    struct ggml_tensor *wide = times(both, x);
    struct ggml_tensor *first = ggml_view_2d(nodes, wide, WIDTH, ROWS, wide->nb[1], 0);
    struct ggml_tensor *second = ggml_view_2d(nodes, wide, WIDTH, ROWS, wide->nb[1], WIDTH * sizeof(float));
    output(times(down, ggml_swiglu_split(nodes, second, first)));
}

/* The CPU also reads a value from the middle of the subgraph. */
static void tapped(void) {
    struct ggml_tensor *hidden = ggml_silu(nodes, times(up, x));
    output(ggml_sub(nodes, times(down, hidden), hidden));
}

/* The CPU works between the products, in memory that the later results will take over. */
static void apart(void) {
    struct ggml_tensor *sum = ggml_tanh(nodes, times(gate, x));
    sum = ggml_sub(nodes, sum, ggml_tanh(nodes, times(up, x)));
    output(ggml_sub(nodes, sum, ggml_add(nodes, times(down, x), bias)));
}

static void strided(void) {
    struct ggml_tensor *cube = ggml_reshape_3d(nodes, x, WIDTH, 4, ROWS / 4);
    output(times(up, ggml_permute(nodes, cube, 0, 2, 1, 3)));
}

/* One weight in two subgraphs. */
static void reused(void) {
    output(times(down, ggml_relu(nodes, times(up, ggml_tanh(nodes, times(up, x))))));
}

static void routed(void) {
    struct ggml_tensor *tokens = ggml_reshape_3d(nodes, x, WIDTH, 1, ROWS);
    struct ggml_tensor *hidden = ggml_gelu(nodes, ggml_mul_mat_id(nodes, experts, tokens, choices));
    output(ggml_mul_mat_id(nodes, experts, hidden, choices));
}

/* Two products of one input, with the experts between them. */
static void parallel(void) {
    struct ggml_tensor *tokens = ggml_reshape_3d(nodes, ggml_tanh(nodes, times(up, x)), WIDTH, 1, ROWS);
    struct ggml_tensor *chosen = ggml_mul_mat_id(nodes, experts, tokens, choices);
    output(ggml_sub(nodes, chosen, ggml_reshape_3d(nodes, times(gate, x), WIDTH, 1, ROWS)));
}

static void build(const char *name) {
    for (int op = 0; op < GGML_GLU_OP_COUNT; op++)
        if (strcmp(name, ggml_glu_op_name(op)) == 0) gated(op);
    for (int op = 0; op < GGML_UNARY_OP_COUNT; op++)
        if (strcmp(name, ggml_unary_op_name(op)) == 0) biased(op);
    if (strcmp(name, "halves") == 0) halves(false);
    if (strcmp(name, "swapped") == 0) halves(true);
    if (strcmp(name, "views") == 0) views();
    if (strcmp(name, "tapped") == 0) tapped();
    if (strcmp(name, "apart") == 0) apart();
    if (strcmp(name, "strided") == 0) strided();
    if (strcmp(name, "reused") == 0) reused();
    if (strcmp(name, "routed") == 0) routed();
    if (strcmp(name, "parallel") == 0) parallel();
}

/* Through ggml, or else straight into the tensor's memory. */
static void fill(struct ggml_tensor *tensor, float size, bool tells_ggml) {
    static uint64_t state = 1;
    float *values = malloc(ggml_nbytes(tensor));
    if (!values) exit(1);
    for (int64_t i = 0; i < ggml_nelements(tensor); i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        values[i] = size * ((float)(state >> 40) / (1 << 23) - 1);
    }
    if (tells_ggml)
        ggml_backend_tensor_set(tensor, values, 0, ggml_nbytes(tensor));
    else
        memcpy(tensor->data, values, ggml_nbytes(tensor));
    free(values);
}

static void fill_weights(struct ggml_context *weights, bool tells_ggml) {
    for (struct ggml_tensor *weight = ggml_get_first_tensor(weights); weight;
         weight = ggml_get_next_tensor(weights, weight))
        fill(weight, weight == bias ? 1 : 0.15f, tells_ggml);
}

static void compute(ggml_backend_sched_t scheduler, float input_size) {
    fill(x, input_size, true);
    /* A choice of -1 is skipped. */
    for (int32_t i = 0; choices->data && i < CHOICES * ROWS; i++)
        ((int32_t *)choices->data)[i] = i * 3 % (EXPERTS + 1) - 1;
    if (ggml_backend_sched_graph_compute(scheduler, graph) != GGML_STATUS_SUCCESS) exit(1);
    struct ggml_tensor *result = ggml_graph_node(graph, -1);
    fwrite(result->data, 1, ggml_nbytes(result), stdout);
}

static struct ggml_context *new_context(void) {
    size_t bytes = MOST_TENSORS * ggml_tensor_overhead() + ggml_graph_overhead();
    return ggml_init((struct ggml_init_params){.mem_size = bytes, .no_alloc = true});
}

static struct ggml_context *make_weights(void) {
    struct ggml_context *weights = new_context();
    gate = ggml_new_tensor_2d(weights, GGML_TYPE_F32, WIDTH, WIDTH);
    up = ggml_dup_tensor(weights, gate);
    down = ggml_dup_tensor(weights, gate);
    both = ggml_new_tensor_2d(weights, GGML_TYPE_F32, WIDTH, INT64_C(2) * WIDTH);
    bias = ggml_new_tensor_1d(weights, GGML_TYPE_F32, WIDTH);
    experts = ggml_new_tensor_3d(weights, GGML_TYPE_F32, WIDTH, WIDTH, EXPERTS);
    return weights;
}

static void make_graph(const char *name) {
    nodes = new_context();
    graph = ggml_new_graph(nodes);
    x = ggml_new_tensor_2d(nodes, GGML_TYPE_F32, WIDTH, ROWS);
    choices = ggml_new_tensor_2d(nodes, GGML_TYPE_I32, CHOICES, ROWS);
    ggml_set_input(x);
    ggml_set_input(choices);
    build(name);
}

/* After the case may come "undeclared", for a buffer that is not marked as weights, or "large", for an input
 * that is far beyond the range of f16. */
int main(int count, char **arguments) {
    bool is_declared = count < 3 || strcmp(arguments[2], "undeclared") != 0;
    float input_size = count == 3 && strcmp(arguments[2], "large") == 0 ? 1e7f : 1;
    ggml_backend_load_all();
    ggml_backend_t backends[] = {ggml_backend_init_by_name("ORK", NULL),
                                 ggml_backend_init_by_name("CPU", NULL)};
    int first = backends[0] ? 0 : 1;
    struct ggml_context *weights = make_weights();
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(weights, backends[first]);
    if (is_declared) ggml_backend_buffer_set_usage(buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    fill_weights(weights, true);

    make_graph(arguments[1]);
    ggml_backend_sched_t scheduler =
        ggml_backend_sched_new(backends + first, NULL, 2 - first, GGML_DEFAULT_GRAPH_SIZE, false, true);
    /* As llama.cpp does, it schedules the graph once ahead. */
    if (!ggml_backend_sched_reserve(scheduler, graph) || !ggml_backend_sched_alloc_graph(scheduler, graph))
        return 1;
    compute(scheduler, input_size);
    fill_weights(weights, is_declared);
    compute(scheduler, input_size);

    ggml_backend_sched_free(scheduler);
    for (int i = first; i < 2; i++) ggml_backend_free(backends[i]);
    ggml_backend_buffer_free(buffer);
    ggml_free(weights);
    ggml_free(nodes);
    return 0;
}
