/* Repeats one pixel over a map: a depthwise convolution makes a small map of it, and upsamplings the rest. As
 * all pixels are alike, each kernel may cut them into rows as it likes. A surface has room for a multiple of
 * four pixels, which is what an upsampling by 2 makes, so any size can be reached. */
#include "ir/schedule/spatial.h"
#include "npu/cost.h"
#include "passes/graph/grouping/grouper.h"

/* The convolution's time grows with the square of its pixels. Past this many an upsampling is quicker. */
enum { MOST_CONVOLVED_PIXELS = 64 };
/* It bounds the search, and longer lines gain nothing. */
enum { WIDEST_SPREAD = 128 };

static struct map_size squarest_map(int64_t pixels, int64_t channels) {
    int64_t width = 1;
    for (int64_t trial = 2; trial <= WIDEST_SPREAD && trial * trial <= pixels; trial++)
        if (pixels % trial == 0) width = trial;
    return (struct map_size){pixels / width, width, channels};
}

/* With this much padding, every place of the window sees the one pixel once. */
static struct window_axis covering_axis(int64_t size) {
    return (struct window_axis){(int)size, 1, 1, (int)size - 1, (int)size - 1};
}

static bool find_convolution(const struct spatial_rules *rules, int64_t pixels, struct spatial_shape *shape) {
    struct map_size size = squarest_map(pixels, shape->input.channels);
    if (pixels > MOST_CONVOLVED_PIXELS || size.height > rules->largest_window) return false;
    shape->operation = SPATIAL_DEPTHWISE;
    shape->window = (struct window){covering_axis(size.height), covering_axis(size.width)};
    shape->output = size;
    return true;
}

/* The last kernel of those that make so many pixels. `shape` is the one pixel's. */
static struct spatial_shape last_step(const struct spatial_rules *rules, struct spatial_shape shape,
                                      int64_t pixels) {
    int64_t surface = round_up(pixels, SURFACE_MULTIPLE);
    if (find_convolution(rules, pixels, &shape) || find_convolution(rules, surface, &shape)) return shape;
    int factor = rules->largest_upsampling;
    while (surface % ((int64_t)factor * factor)) factor /= 2;
    shape.operation = SPATIAL_UPSAMPLE;
    shape.window = (struct window){window_axis_of(1, factor), window_axis_of(1, factor)};
    shape.input = squarest_map(surface / factor / factor, shape.input.channels);
    shape.output =
        (struct map_size){shape.input.height * factor, shape.input.width * factor, shape.input.channels};
    return shape;
}

/* Without chains each task costs an interrupt, and an upsampling takes a task for every atom of channels.
 * Beside that the host is slow only with int8, which it makes floats and rounds again. */
static bool is_worth_its_tasks(const struct target *target, const struct node *pixel, struct map_size size,
                               const struct spatial_shape *steps, int count) {
    enum { HOST_BYTES_FOR_AN_ELEMENT = 8 };
    if (target->driver != NPU_DRIVER_ROCKET || target->costs.follows_chains[target->driver]) return true;
    if (pixel->type != ORK_I8) return false;
    int64_t tasks = 1; /* The one that uses the result. */
    for (int i = 0; i < count; i++)
        tasks += spatial_has_weights(&steps[i]) ? 1 : divide_up(size.channels, channels_in_atom(pixel->type));
    int64_t bytes = size.height * size.width * size.channels * HOST_BYTES_FOR_AN_ELEMENT;
    return (double)tasks * target->costs.launch_us[target->driver] < cost_copy_demand(target, bytes).us;
}

static void read_ones(const struct tensor_data *data UNUSED, int64_t first UNUSED, int64_t count,
                      float *values) {
    for (int64_t i = 0; i < count; i++) values[i] = 1;
}

static bool plan_step(struct grouper *grouper, const struct node *pixel, const struct spatial_shape *shape,
                      struct planned_work *planned) {
    const struct tensor_data ones = {
        .name = "ones",
        .rank = MAP_RANK,
        .shape = {shape->output.channels, shape->window.y.size, shape->window.x.size, 1},
        .read = read_ones};
    const struct spatial_request request = {.shape = *shape,
                                            .input = number_of(pixel),
                                            .output = number_of(pixel),
                                            .weights = spatial_has_weights(shape) ? &ones : NULL};
    return plan_work(grouper, &request, planned);
}

int plan_spreads(struct grouper *grouper, const struct node *pixel, struct map_size size,
                 struct planned_work spreads[MOST_SPREADS]) {
    const struct spatial_rules *rules = grouper->compiler->chip->spatial;
    struct spatial_shape steps[MOST_SPREADS]; /* The last first. */
    int count = 0;
    for (int64_t pixels = size.height * size.width; pixels > 1; count++) {
        if (count == MOST_SPREADS) return 0;
        steps[count] = last_step(rules, plain_core(pixel).request.shape, pixels);
        pixels = steps[count].input.height * steps[count].input.width;
    }
    if (!is_worth_its_tasks(grouper->compiler->target, pixel, size, steps, count)) return 0;
    for (int i = 0; i < count; i++)
        if (!plan_step(grouper, pixel, &steps[count - 1 - i], &spreads[i])) return 0;
    return count;
}
