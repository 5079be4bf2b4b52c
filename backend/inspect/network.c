#include "backend/inspect/network.h"

#include "backend/inspect/folds.h"
#include "ir/chip_spatial.h"

#include <inttypes.h>

static const char *size_text(struct pool *pool, struct map_size size) {
    return pool_printf(pool, "%" PRId64 "x%" PRId64 "x%" PRId64, size.height, size.width, size.channels);
}

/* "2", or "2x1" if they differ. */
static const char *pair_text(struct pool *pool, int y, int x) {
    return y == x ? pool_printf(pool, "%d", y) : pool_printf(pool, "%dx%d", y, x);
}

/* "3x3", "7x7/2", "3x3 dilated by 2", or of an upsampling "by 2"; NULL for element-wise work. */
static const char *window_text(struct pool *pool, const struct spatial_shape *shape) {
    struct window_axis y = shape->window.y;
    struct window_axis x = shape->window.x;
    const char *stride = pair_text(pool, y.stride, x.stride);
    if (shape->operation == SPATIAL_ELEMENTWISE) return NULL;
    if (shape->operation == SPATIAL_UPSAMPLE) return pool_printf(pool, "by %s", stride);
    const char *text = pool_printf(pool, "%dx%d", y.size, x.size);
    if (y.stride > 1 || x.stride > 1) text = pool_printf(pool, "%s/%s", text, stride);
    if (y.dilation == 1 && x.dilation == 1) return text;
    return pool_printf(pool, "%s dilated by %s", text, pair_text(pool, y.dilation, x.dilation));
}

static const char *operation_text(const struct spatial_shape *shape) {
    static const char *const names[] = {
        [SPATIAL_CONVOLUTION] = "direct",  [SPATIAL_DEPTHWISE] = "depthwise",
        [SPATIAL_MAX_POOL] = "maximum",    [SPATIAL_AVG_POOL] = "average",
        [SPATIAL_UPSAMPLE] = "upsampling", [SPATIAL_ELEMENTWISE] = "element-wise"};
    if (shape->from_image) return "image mode";
    return shape->transposed ? "transposed" : names[shape->operation];
}

const char *describe_spatial_work(struct pool *pool, const struct spatial_work *work) {
    const struct spatial_shape *shape = &work->shape;
    const char *window = window_text(pool, shape);
    const char *output = size_text(pool, shape->output);
    if (!window) return pool_printf(pool, "%s, %s", type_name(shape->type), output);
    return pool_printf(pool, "%s %s %s, %s -> %s", type_name(shape->type), operation_text(shape), window,
                       size_text(pool, shape->input), output);
}

/* The convolution that the kernel computes, or the product that one was unfolded into; or NULL. */
static const struct node *convolution_of(const struct kernel *kernel) {
    const struct node *first = kernel->purposes.items[0].node;
    if (kernel->kind == KERNEL_CONVOLUTION)
        return first->op == OP_LINEAR && first->origin->op == OP_CONV ? first : NULL;
    bool convolves = kernel->kind == KERNEL_SPATIAL && spatial_has_weights(&kernel->spatial.work->shape);
    return convolves && first->op == OP_CONV ? first : NULL;
}

void put_spatial_facts(struct pool *pool, const struct kernel *kernel, json_t *layer) {
    const struct spatial_work *work = kernel->spatial.work;
    const char *window = window_text(pool, &work->shape);
    json_put_text(layer, "type", type_name(work->shape.type));
    json_put_text(layer, "form", form_name(&work->form).text);
    json_put_text(layer, "spatial", describe_spatial_work(pool, work));
    if (window) json_put_text(layer, "window", window);
    json_put_text(layer, "input_size", size_text(pool, work->shape.input));
    json_put_text(layer, "output_size", size_text(pool, work->shape.output));
    const struct node *conv = convolution_of(kernel);
    if (conv && conv->kept_in_fp16) json_put_text(layer, "kept_in_fp16", conv->kept_in_fp16);
}

/* The first product of taps in a kernel that has some of a depthwise convolution on the host; or NULL. */
static const struct node *taps_of(const struct kernel *kernel) {
    VEC_EACH (purpose, &kernel->purposes)
        if (multiplies_taps(purpose.node)) return purpose.node;
    return NULL;
}

int64_t frames_of_run(const struct profile *profile) {
    VEC_EACH (kernel, &profile->kernels) {
        const struct node *node = convolution_of(kernel) ? convolution_of(kernel) : taps_of(kernel);
        if (node) return extent_at(node->shape.axes[MAP_BATCH], profile->schedule->limit);
    }
    return 0;
}

static ork_type type_of_convolution(const struct kernel *kernel) {
    return kernel->kind == KERNEL_SPATIAL ? kernel->spatial.work->shape.type : kernel->npu.input->type;
}

/* Why a convolution is in f16 among others in int8, or NULL. */
static const char *reason_for_fp16(const struct kernel *kernel, const struct node *conv) {
    if (type_of_convolution(kernel) != ORK_F16) return NULL;
    if (conv->kept_in_fp16) return conv->kept_in_fp16;
    return conv->operands[CONV_INPUT]->type == ORK_I8 ? "its result is not quantised" : NULL;
}

struct census {
    const struct label *node_labels;
    bool *is_counted; /* By node id. */
    int64_t counts[TYPE_COUNT];
    struct fold_set kept_folds;
    json_t *kept;
};

/* `reason` is why it is in f16, or NULL. One node may have several kernels, as for its intervals. */
static void count_convolution(struct census *census, const struct node *node, ork_type type,
                              const char *reason) {
    if (census->is_counted[node->id]) return;
    census->is_counted[node->id] = true;
    census->counts[type]++;
    if (!reason) return;
    const struct fold *fold = fold_label(&census->kept_folds, census->node_labels[node->id], reason);
    json_t *entry = json_array_get(census->kept, fold->index);
    if (!entry) entry = json_push_object(census->kept);
    json_put_text(entry, "label", label_text(census->kept_folds.pool, fold->label));
    json_put_integer(entry, "count", fold->count);
    json_put_text(entry, "reason", reason);
}

static void put_convolutions(struct pool *pool, const struct graph *graph, const struct profile *profile,
                             const struct label *node_labels, json_t *network) {
    struct census census = {.node_labels = node_labels,
                            .is_counted = POOL_ARRAY(pool, bool, graph->nodes.count),
                            .kept_folds.pool = pool,
                            .kept = json_put_list(network, "kept_in_fp16")};
    VEC_EACH (kernel, &profile->kernels) {
        const struct node *conv = convolution_of(kernel);
        if (conv)
            count_convolution(&census, conv, type_of_convolution(kernel), reason_for_fp16(kernel, conv));
        VEC_EACH (purpose, &kernel->purposes) {
            if (!multiplies_taps(purpose.node)) continue;
            /* All of one convolution's taps have one label. */
            const struct node *last_taps = node_labels[purpose.node->id].node;
            bool is_int8 = last_taps->origin->operands[CONV_WEIGHTS]->type == ORK_I8;
            count_convolution(&census, last_taps, is_int8 ? ORK_I8 : ORK_F16,
                              last_taps->origin->kept_in_fp16);
        }
    }
    json_put_integer(network, "int8_convolutions", census.counts[ORK_I8]);
    json_put_integer(network, "fp16_convolutions", census.counts[ORK_F16]);
}

static void put_time_on(struct pool *pool, const struct inspection *inspection,
                        const struct schedule *schedule, const struct driver_abilities *driver,
                        json_t *entry) {
    struct target target = *inspection->module->target;
    struct module module = *inspection->module;
    target.driver = driver->driver;
    target.costs.follows_chains[driver->driver] &= driver->chains;
    module.target = &target;
    struct timeline timeline = model_timeline(pool, &module, schedule->program, inspection->position);
    json_put_integer(entry, "submits", timeline.submits);
    json_put_real(entry, "modelled_us", timeline.us);
}

static bool can_run(const struct driver_abilities *driver, const struct schedule *schedule) {
    return (driver->pools || !schedule_pools(schedule)) && (driver->tables || !schedule_has_table(schedule));
}

/* `without_ppu` has the fallback's time on the first driver that needs it. Only a chip whose drivers differ
 * in more than the PPU also gets the list of them all. */
static void put_drivers(struct pool *pool, const struct inspection *inspection,
                        const struct schedule *schedule, json_t *network) {
    const struct spatial_rules *rules = inspection->module->chip->spatial;
    json_t *list = every_driver_has_tables(rules) ? NULL : json_put_list(network, "drivers");
    for (const struct driver_abilities *driver = rules->drivers;
         driver < rules->drivers + rules->driver_count; driver++) {
        bool falls_back = !can_run(driver, schedule);
        if (falls_back && !json_object_get(network, "without_ppu"))
            put_time_on(pool, inspection, schedule->fallback, driver,
                        json_put_object(network, "without_ppu"));
        if (!list) continue;
        json_t *entry = json_push_object(list);
        json_put_text(entry, "driver", driver->name);
        json_put_text(entry, "schedule", falls_back ? "fallback" : "first");
        put_time_on(pool, inspection, falls_back ? schedule->fallback : schedule, driver, entry);
    }
}

void summarise_network(struct pool *pool, const struct inspection *inspection, const struct profile *profile,
                       const struct label *node_labels, json_t *summary) {
    bool has_maps = false;
    VEC_EACH (kernel, &profile->kernels)
        has_maps |= kernel->kind == KERNEL_SPATIAL || convolution_of(kernel) || taps_of(kernel);
    if (!has_maps) return;

    json_t *network = json_put_object(summary, "network");
    put_convolutions(pool, inspection->module->graph, profile, node_labels, network);
    json_put_integer(network, "submits", profile->timeline.submits);
    put_drivers(pool, inspection, profile->schedule, network);
}
