/* The cases on feature maps: every form at an ordinary shape, and each operation at the edges of its limits.
 */
#include "backend/rk3588/chip.h"
#include "backend/rk3588/spatial/filters.h"
#include "lab/selftest/rk3588/cases.h"
#include "lab/selftest/rk3588/spatial_build.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { ANY = 1 << 20, NAME_SIZE = 192 };

/* Its window is square, and padded on every side. */
struct spatial_edge {
    enum spatial_operation operation;
    enum form_spatial kind;
    struct map_size input;
    int64_t filters;
    int size, stride, dilation, padding;
    struct map_size tile;
    bool has_every_form;
};

#define DIRECT SPATIAL_CONVOLUTION, FORM_DIRECT
#define IMAGE SPATIAL_CONVOLUTION, FORM_IMAGE
#define TRANSPOSED SPATIAL_CONVOLUTION, FORM_TRANSPOSED
#define DEPTHWISE SPATIAL_DEPTHWISE, FORM_DEPTHWISE
#define MAX_POOL SPATIAL_MAX_POOL, FORM_MAX_POOL
#define AVG_POOL SPATIAL_AVG_POOL, FORM_AVG_POOL
#define UPSAMPLE SPATIAL_UPSAMPLE, FORM_UPSAMPLE
#define MAP_PASS SPATIAL_ELEMENTWISE, FORM_MAP_PASS

static const struct spatial_edge edges[] = {
    {DIRECT, {9, 7, 48}, 40, 1, 1, 1, 0, {4, ANY, ANY}, true},
    {IMAGE, {12, 16, 3}, 24, 3, 2, 1, 1, {3, ANY, ANY}, true},
    {TRANSPOSED, {5, 6, 32}, 24, 4, 2, 1, 1, {4, ANY, ANY}, true},
    {DEPTHWISE, {9, 7, 88}, 88, 3, 1, 1, 1, {4, ANY, ANY}, true},
    {MAP_PASS, {9, 7, 40}, 40, 1, 1, 1, 0, {4, ANY, 32}, true},

    {DIRECT, {1, 1, 1}, 1, 1, 1, 1, 0, {ANY, ANY, ANY}, false},       /* least */
    {DIRECT, {9, 11, 24}, 67, 3, 1, 2, 2, {4, 5, 32}, false},         /* dilated, in every kind of tile */
    {DIRECT, {15, 15, 64}, 16, 11, 4, 1, 10, {ANY, ANY, ANY}, false}, /* largest window */
    {DIRECT, {3, 4, 1152}, 32, 3, 1, 1, 1, {ANY, ANY, ANY}, false},   /* deepest */
    {DIRECT, {1, 2047, 16}, 16, 2, 1, 1, 1, {ANY, ANY, ANY}, false},  /* widest */
    {DIRECT, {1100, 1, 16}, 16, 2, 1, 1, 1, {ANY, ANY, ANY}, false},  /* tallest */
    {DIRECT, {90, 64, 64}, 16, 1, 2, 1, 0, {ANY, ANY, ANY}, false},   /* fullest CBUF */
    {IMAGE, {9, 13, 1}, 16, 7, 1, 1, 3, {ANY, ANY, ANY}, false},
    {IMAGE, {170, 128, 4}, 16, 4, 4, 1, 0, {ANY, ANY, ANY}, false},
    {TRANSPOSED, {3, 3, 16}, 16, 4, 4, 1, 0, {4, ANY, ANY}, false},
    {TRANSPOSED, {2, 3, 16}, 16, 8, 8, 1, 0, {ANY, ANY, ANY}, false},
    {DEPTHWISE, {15, 15, 24}, 24, 7, 7, 1, 3, {ANY, ANY, ANY}, false},
    {DEPTHWISE, {9, 11, 72}, 72, 3, 1, 2, 2, {4, 5, 64}, false},
    {DEPTHWISE, {7, 7, 1536}, 1536, 7, 1, 1, 0, {ANY, ANY, ANY}, false},
    {MAP_PASS, {1, 4100, 16}, 16, 1, 1, 1, 0, {ANY, ANY, ANY}, false},
    {UPSAMPLE, {5, 7, 24}, 24, 1, 2, 1, 0, {4, ANY, ANY}, false},
    {UPSAMPLE, {3, 5, 8}, 8, 1, 4, 1, 0, {ANY, ANY, ANY}, false},
    {UPSAMPLE, {2, 146, 8}, 8, 1, 8, 1, 0, {ANY, ANY, ANY}, false},
    {MAX_POOL, {9, 150, 24}, 24, 3, 2, 1, 1, {3, ANY, ANY}, false},
    {MAX_POOL, {10, 20, 16}, 16, 8, 1, 1, 7, {ANY, ANY, ANY}, false},
    {AVG_POOL, {4, 270, 24}, 24, 2, 2, 1, 0, {ANY, ANY, ANY}, false},
    {AVG_POOL, {9, 40, 16}, 16, 3, 1, 1, 1, {4, ANY, ANY}, false},
};

static double curve_value(const void *user, double x) {
    return op_evaluate(*(const enum op_kind *)user, x, 0);
}

static const enum op_kind sigmoid_op = OP_SIGMOID, tanh_op = OP_TANH;

static const struct activation activations[] = {
    {.kind = ACTIVATION_NONE},
    {ACTIVATION_CLAMP, .high = INFINITY},
    {ACTIVATION_CLAMP, .high = 0.75},
    {ACTIVATION_CURVE, .value = curve_value, &sigmoid_op, "sigmoid", INFINITY, 1},
    {ACTIVATION_CURVE, .value = curve_value, &tanh_op, "tanh", INFINITY, 1},
};

static struct spatial_shape shape_of(const struct spatial_edge *edge, ork_type type) {
    struct window_axis axis = {edge->size, edge->stride, edge->dilation, edge->padding, edge->padding};
    struct spatial_shape shape = {
        edge->operation,          type,        {axis, axis}, edge->kind == FORM_TRANSPOSED,
        edge->kind == FORM_IMAGE, edge->input, edge->input};
    int64_t (*size_of)(struct window_axis, int64_t) =
        shape.transposed ? window_transposed_output : window_output;
    shape.output =
        (struct map_size){size_of(axis, edge->input.height), size_of(axis, edge->input.width), edge->filters};
    if (edge->kind == FORM_UPSAMPLE)
        shape.output = (struct map_size){edge->input.height * edge->stride, edge->input.width * edge->stride,
                                         edge->filters};
    return shape;
}

/* Results then have a deviation of about a half. With `has_zero_points`, the levels reach past int8. */
static void add_weights(struct pool *pool, struct spatial_request *request, bool has_zero_points) {
    const struct spatial_shape *shape = &request->shape;
    int64_t count = filter_elements(shape), filters = shape->output.channels;
    float *values = POOL_ARRAY(pool, float, count *filters), *scales = POOL_ARRAY(pool, float, filters);
    float *biases = POOL_ARRAY(pool, float, filters);
    uint64_t random = 1;
    for (int64_t filter = 0; filter < filters; filter++) {
        scales[filter] = (float)(1 + filter % 3) / 160 / sqrtf((float)count);
        biases[filter] = (float)(int8_t)case_random(&random) / 256;
        int zero = has_zero_points ? (int)(filter % 7) - 3 : 0;
        for (int64_t i = 0; i < count; i++)
            values[filter * count + i] = (float)((int8_t)case_random(&random) - zero) * scales[filter];
    }
    request->weights = data_from_floats(pool, "weights", 2, (int64_t[]){filters, count}, values);
    request->filter_scales = scales;
    request->biases = biases;
}

static struct spatial_request plain_request(const struct chip_context *context,
                                            const struct spatial_edge *edge, ork_type type) {
    struct spatial_request request = {.shape = shape_of(edge, type),
                                      .input = {type, 1.0 / 128, -5},
                                      .operand = {type, 1.0 / 100, 3},
                                      .output = {type, 1.0 / 48, 7}};
    /* The deepest int8 filter is not quite as deep as an fp16 one. */
    if (edge->kind == FORM_DIRECT)
        request.shape.input.channels = min_i64(
            edge->input.channels, rk3588_chip.spatial->most_channels(context->target, &request.shape, false));
    if (spatial_has_weights(&request.shape))
        add_weights(context->pool, &request, true);
    else if (edge->kind != FORM_MAP_PASS)
        request.output = request.input;
    return request;
}

struct spatial_run {
    struct selftest *test;
    const char *group;
    struct chip_context context;
    VEC(struct form) forms; /* That the edge has had. */
};

static void run_works(struct spatial_run *run, const struct spatial_case *item, const char *suffix) {
    const struct spatial_work *work = item->works[0];
    const struct spatial_shape *shape = &work->shape;
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "%s %s %" PRId64 "x%" PRId64 "x%" PRId64 " of %s, window %d, stride %d%s",
             run->group, form_name(&work->form).text, shape->input.height, shape->input.width,
             shape->input.channels, type_name(shape->type), shape->window.y.size, shape->window.y.stride,
             suffix);
    if (!announce(run->test, name)) return;
    if (form_pools(&work->form) && runs_on_rocket(run->test)) {
        conclude_skipped(run->test, "stock rocket cannot finish a pooling task");
        return;
    }
    struct trace trace;
    bool built = rk3588_build_spatial_case(&run->context, item, &trace);
    run_built_case(run->test, name, built ? &trace : NULL, 1);
}

/* Unless the chip refuses it, its form belongs to the other group, or the edge has had that form. */
static void run_request(struct spatial_run *run, const struct spatial_edge *edge,
                        const struct spatial_request *request) {
    const char *reason = NULL;
    const struct spatial_work *work = rk3588_chip.spatial->plan(&run->context, request, &reason);
    if (!work || (rk3588_form_record(&work->form) != NULL) != (strcmp(run->group, "recorded") == 0)) return;
    VEC_EACH (form, &run->forms)
        if (memcmp(&form, &work->form, sizeof form) == 0) return;
    VEC_PUSH(run->context.pool, &run->forms, work->form);
    run_works(run, &(struct spatial_case){&work, 1, edge->tile}, "");
}

static void run_every_stage(struct spatial_run *run, const struct spatial_edge *edge,
                            struct spatial_request request) {
    for (size_t i = 0; i < COUNT_OF(activations); i++) {
        for (enum form_operation operation = FORM_NO_OPERAND; operation <= FORM_MAX; operation++) {
            request.activation = activations[i];
            request.combination = operation;
            request.after = activations[0];
            run_request(run, edge, &request);
            request.after = activations[1];
            if (operation != FORM_NO_OPERAND) run_request(run, edge, &request);
        }
    }
}

static void run_edge(struct spatial_run *run, const struct spatial_edge *edge, ork_type type) {
    struct spatial_request request = plain_request(&run->context, edge, type);
    const char *refusal = rk3588_chip.spatial->refusal(&run->context, &request);
    if (refusal) {
        say(run->test, "FAILED: an edge of %s is refused: %s\n", type_name(type), refusal);
        run->test->failed++;
    }
    run->forms.count = 0;
    run_request(run, edge, &request);
    if (!edge->has_every_form) return;
    run_every_stage(run, edge, request);
    if (!request.weights) return;
    if (type == ORK_F16) {
        request.biases = NULL;
        run_every_stage(run, edge, request);
        return;
    }
    request.output.type = ORK_I32;
    run_request(run, edge, &request);
    add_weights(run->context.pool, &request, false);
    run_request(run, edge, &request);
}

static struct spatial_run start_run(struct selftest *test, const char *group, struct pool *pool) {
    return (struct spatial_run){test, group, .context = {pool, &test->target, .optimise = true}};
}

void rk3588_run_spatial_cases(struct selftest *test, const char *group) {
    for (size_t i = 0; i < COUNT_OF(edges); i++) {
        struct pool pool = {0};
        struct spatial_run run = start_run(test, group, &pool);
        run_edge(&run, &edges[i], ORK_F16);
        run_edge(&run, &edges[i], ORK_I8);
        pool_free(&pool);
    }
}

void rk3588_run_changes_of_table(struct selftest *test) {
    enum { KERNELS = 2 * COUNT_OF(activations) };
    static const ork_type types[] = {ORK_I8, ORK_F16};
    struct pool pool = {0};
    struct spatial_run run = start_run(test, "dependent", &pool);
    for (size_t type = 0; type < COUNT_OF(types); type++) {
        struct spatial_request request = plain_request(&run.context, &edges[0], types[type]);
        const struct spatial_work *works[KERNELS];
        int count = 0;
        for (int i = KERNELS - 1; i >= 0; i--) {
            const char *reason = NULL;
            request.activation = activations[i % COUNT_OF(activations)];
            works[count] = rk3588_chip.spatial->plan(&run.context, &request, &reason);
            count += works[count] != NULL;
        }
        run_works(&run, &(struct spatial_case){works, count, edges[0].tile}, ", then other tables and none");
    }
    pool_free(&pool);
}
