/* -D and --shape: the type of the weights, and the size of each free axis of the inputs. */
#include "frontend/onnx/importer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

/* So that a message about all of them stays short. */
enum { MOST_LISTED_NAMES = 16 };

/* NULL if the model states none. */
static const Onnx__Shape *stated_shape(const Onnx__ValueInfo *info) {
    return info->type && info->type->tensor ? info->type->tensor->shape : NULL;
}

/* Some exporters call every free axis "?". */
static const char *axis_name(const Onnx__Axis *axis) {
    return axis->size < 1 && *axis->name && strcmp(axis->name, "?") != 0 ? axis->name : NULL;
}

static void name_size(struct onnx_importer *importer, const char *name, struct extent size) {
    struct extent *kept = POOL_NEW(importer->pool, struct extent);
    *kept = size;
    map_set_name(importer->pool, &importer->free_axes, name, kept);
}

static const char *stated_text(struct pool *pool, const Onnx__Shape *shape) {
    const char *text = "";
    for (size_t i = 0; i < shape->n_axes && i <= ORK_MAX_RANK; i++) {
        const Onnx__Axis *axis = shape->axes[i];
        const char *size = axis->size >= 1 ? pool_printf(pool, "%" PRId64, axis->size) : axis_name(axis);
        text = pool_printf(pool, "%s%s%s", text, i ? ", " : "", size ? printable(pool, size) : "?");
    }
    return pool_printf(pool, "[%s]", text);
}

/* Returns what follows a size, or NULL if the text starts with none. */
static const char *read_size(const char *text, int64_t *size) {
    char *end;
    *size = strtoll(text, &end, 10);
    return *text >= '0' && *text <= '9' && *size >= 1 && *size <= MAX_ELEMENTS ? end : NULL;
}

struct onnx_model_input *onnx_input_of_setting(struct onnx_importer *importer, const char *option,
                                               const char *setting) {
    struct pool *pool = importer->pool;
    const char *name = pool_printf(pool, "%.*s", (int)(strrchr(setting, '=') - setting), setting);
    const char *names = "";
    for (size_t i = 0; i < importer->inputs.count; i++) {
        struct onnx_model_input *input = &importer->inputs.items[i];
        if (strcmp(input->info->name, name) == 0) return input;
        if (i < MOST_LISTED_NAMES)
            names = pool_printf(pool, "%s%s'%s'", names, i ? ", " : "", printable(pool, input->info->name));
    }
    diag_error(importer->diag, NO_SPAN, "%s is '%s', but the model has no input '%s'", option, setting, name);
    diag_hint(importer->diag, "it has %s", *names ? names : "none");
    return NULL;
}

/* --shape */

static bool read_shape(const char *text, struct shape *shape) {
    *shape = (struct shape){0};
    while (shape->rank < ORK_MAX_RANK) {
        int64_t size;
        text = read_size(text, &size);
        if (!text) return false;
        shape->axes[shape->rank++] = constant_extent(size);
        if (*text++ != 'x') return !text[-1];
    }
    return false;
}

static bool take_shape(struct onnx_importer *importer, const char *setting) {
    struct pool *pool = importer->pool;
    const char *equals = strrchr(setting, '=');
    struct shape shape;
    if (!equals || !read_shape(equals + 1, &shape))
        return DIAG_FAIL(importer->diag, NO_SPAN,
                         "--shape takes an input and its sizes, as in image=1x3x224x224, not '%s'", setting);
    struct onnx_model_input *input = onnx_input_of_setting(importer, "--shape", setting);
    if (!input) return false;
    const Onnx__Shape *stated = stated_shape(input->info);
    bool suits = !stated || stated->n_axes == (size_t)shape.rank;
    for (int axis = 0; stated && suits && axis < shape.rank; axis++) {
        suits = stated->axes[axis]->size < 1 || stated->axes[axis]->size == shape.axes[axis].factor;
        if (axis_name(stated->axes[axis])) name_size(importer, stated->axes[axis]->name, shape.axes[axis]);
    }
    input->shape = shape;
    input->has_shape = true;
    return suits || DIAG_FAIL(importer->diag, NO_SPAN, "--shape is '%s', but that input is %s", setting,
                              stated_text(pool, stated));
}

/* -D */

static bool read_weight_type(const char *text, struct onnx_importer *importer) {
    static const ork_type types[] = {ORK_F16, ORK_BF16, ORK_I8, ORK_I4};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        size_t length = strlen(type_name(types[i]));
        if (strncmp(text, type_name(types[i]), length) != 0) continue;
        const char *rest = text + length;
        importer->weight_type = types[i];
        importer->weight_group = 0;
        if (*rest == 'g' && !type_is_float(types[i])) rest = read_size(rest + 1, &importer->weight_group);
        return rest && !*rest;
    }
    return false;
}

/* `names` gets the first few of the free axes' names. */
static bool has_free_axis(const struct onnx_importer *importer, const char *name, const char **names) {
    struct map seen = {0};
    VEC_EACH (input, &importer->inputs) {
        const Onnx__Shape *shape = stated_shape(input.info);
        for (size_t axis = 0; shape && axis < shape->n_axes; axis++) {
            const char *own = axis_name(shape->axes[axis]);
            if (own && strcmp(own, name) == 0) return true;
            if (!own || seen.count == MOST_LISTED_NAMES || map_get_name(&seen, own)) continue;
            map_set_name(importer->pool, &seen, own, &seen);
            *names = pool_printf(importer->pool, "%s, %s", *names, printable(importer->pool, own));
        }
    }
    return false;
}

/* W is a type, unless it is given a number and the model has a free axis of that name. */
static bool take_define(struct onnx_importer *importer, const char *define) {
    struct graph *graph = importer->builder.graph;
    const char *equals = strrchr(define, '=');
    if (!equals) return DIAG_FAIL(importer->diag, NO_SPAN, "-D takes NAME=VALUE, not '%s'", define);
    const char *name = pool_printf(importer->pool, "%.*s", (int)(equals - define), define);
    const char *names = "W";
    if (strcmp(name, "W") == 0 && read_weight_type(equals + 1, importer)) return true;
    if (!has_free_axis(importer, name, &names)) {
        if (strcmp(name, "W") == 0)
            return DIAG_FAIL(importer->diag, NO_SPAN, "W must be f16, bf16, i8 or i4, not '%s'", equals + 1);
        diag_error(importer->diag, NO_SPAN, "%s has no free axis named '%s'", importer->source->path, name);
        diag_hint(importer->diag, "-D can set %s", names);
        return false;
    }
    int64_t bound;
    const char *rest = read_size(equals + 1, &bound);
    if (!rest || *rest)
        return DIAG_FAIL(importer->diag, NO_SPAN, "the bound of %s must be a size, not '%s'", name,
                         equals + 1);
    const struct extent *earlier = map_get_name(&importer->free_axes, name);
    if (earlier && earlier->dim == NO_DIM)
        return DIAG_FAIL(importer->diag, NO_SPAN, "-D makes %s a dim, but --shape gives it one size", name);
    if (earlier) {
        graph->dims[earlier->dim].bound = bound;
        return true;
    }
    if (builder_add_dim(&importer->builder, (struct dim){.name = name, .bound = bound}).reason)
        return DIAG_FAIL(importer->diag, NO_SPAN, "%s passes the limit of %d dims", name, MAX_DIMS);
    name_size(importer, name, (struct extent){1, graph->dim_count - 1});
    return true;
}

/* What neither has set. */

static bool is_batch(const Onnx__Shape *shape) {
    const char *name = shape->axes[0]->name;
    bool is_length = strcasestr(name, "seq") || strcasestr(name, "len") || strcasestr(name, "time") ||
                     strcasestr(name, "token") || strcmp(name, "T") == 0;
    return strcasestr(name, "batch") || (shape->n_axes > 1 && !is_length);
}

static void default_batch(struct onnx_importer *importer, const struct onnx_model_input *input) {
    const Onnx__Shape *stated = stated_shape(input->info);
    const char *name = stated && stated->n_axes ? axis_name(stated->axes[0]) : NULL;
    if (!input->has_shape && name && is_batch(stated) && !map_get_name(&importer->free_axes, name))
        name_size(importer, name, constant_extent(1));
}

const char **onnx_unsized_axes(const struct onnx_importer *importer, size_t *count) {
    const char **names = POOL_ARRAY(importer->pool, const char *, importer->inputs.count *ORK_MAX_RANK);
    struct map seen = {0};
    *count = 0;
    VEC_EACH (input, &importer->inputs) {
        for (int axis = 0; axis < input.shape.rank; axis++) {
            if (input.shape.axes[axis].factor) continue;
            const char *name = axis_name(stated_shape(input.info)->axes[axis]);
            if (!name || map_get_name(&seen, name)) continue;
            map_set_name(importer->pool, &seen, name, &seen);
            names[(*count)++] = name;
        }
    }
    return names;
}

bool onnx_refuse_unsized_input(struct onnx_importer *importer, bool may_vary) {
    const struct onnx_model_input *input = importer->unsized_input;
    int free_axis = 0;
    while (input->shape.axes[free_axis].factor) free_axis++;
    struct pool *pool = importer->pool;
    const Onnx__Shape *stated = stated_shape(input->info);
    const char *name = printable(pool, input->info->name);
    const char *example = "";
    for (int axis = 0; axis < input->shape.rank; axis++) {
        struct extent size = input->shape.axes[axis];
        const char *text =
            size.factor && size.dim == NO_DIM ? pool_printf(pool, "%" PRId64, size.factor) : "SIZE";
        example = pool_printf(pool, "%s%s%s", example, axis ? "x" : "", text);
    }
    diag_error(importer->diag, (struct span){.source = importer->source},
               "the input '%s' is %s, and its axis %d has no size", name, stated_text(pool, stated),
               free_axis);
    size_t count;
    const char **axes = onnx_unsized_axes(importer, &count);
    const char *bounds = may_vary ? ", or let it vary up to a bound with" : "";
    for (size_t i = 0; may_vary && i < count; i++)
        bounds = pool_printf(pool, "%s -D %s=BOUND", bounds, printable(pool, axes[i]));
    diag_hint(importer->diag, "give it a fixed size with --shape %s=%s%s", name, example, bounds);
    return false;
}

static bool settle_shape(struct onnx_importer *importer, struct onnx_model_input *input) {
    const Onnx__Shape *stated = stated_shape(input->info);
    const char *name = printable(importer->pool, input->info->name);
    struct span model = {.source = importer->source};
    /* What is no tensor is refused later, with the other faults. */
    if (input->has_shape || !input->info->type || !input->info->type->tensor) return true;
    if (!stated)
        return DIAG_FAIL(importer->diag, model,
                         "the input '%s' has no shape; give it one, as in --shape %s=1x3x224x224", name,
                         name);
    if (stated->n_axes > ORK_MAX_RANK)
        return DIAG_FAIL(importer->diag, model, "the input '%s' has more than the limit of %d axes", name,
                         ORK_MAX_RANK);
    input->shape.rank = (int)stated->n_axes;
    for (int axis = input->shape.rank - 1; axis >= 0; axis--) {
        const char *own = axis_name(stated->axes[axis]);
        const struct extent *named = own ? map_get_name(&importer->free_axes, own) : NULL;
        struct extent *size = &input->shape.axes[axis];
        *size = named ? *named : constant_extent(max_i64(0, stated->axes[axis]->size));
        if (!size->factor && axis == 0 && is_batch(stated)) size->factor = 1;
        if (!size->factor && !importer->unsized_input) importer->unsized_input = input;
    }
    return true;
}

bool onnx_apply_options(struct onnx_importer *importer, const struct onnx_options *options) {
    importer->weight_type = ORK_F16;
    for (size_t i = 0; i < options->shape_count; i++)
        if (!take_shape(importer, options->shapes[i])) return false;
    for (size_t i = 0; i < options->define_count; i++)
        if (!take_define(importer, options->defines[i])) return false;
    for (size_t i = 0; i < importer->inputs.count; i++) default_batch(importer, &importer->inputs.items[i]);
    for (size_t i = 0; i < importer->inputs.count; i++)
        if (!settle_shape(importer, &importer->inputs.items[i])) return false;
    for (size_t i = 0; i < options->pixels_count && !importer->unsized_input; i++)
        if (!onnx_take_pixels(importer, options->pixels[i])) return false;
    return true;
}
