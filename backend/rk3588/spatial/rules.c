#include "backend/rk3588/spatial/rules.h"

#include "backend/rk3588/chip.h"
#include "backend/rk3588/spatial/filters.h"
#include "backend/rk3588/spatial/sizes.h"

static const char *refusal(struct chip_context *context, const struct spatial_request *request) {
    struct spatial_stages stages;
    return rk3588_choose_stages(context, request, &stages);
}

void rk3588_size_work(const struct target *target, struct spatial_work *work) {
    const struct spatial_shape *shape = &work->shape;
    work->channel_unit = group_channels(shape);
    work->row_unit = rk3588_row_unit(shape);
    work->input_reach = in_whole_atoms(shape->type, shape->input.channels);
    work->output_reach = round_up(shape->output.channels, work->channel_unit);
    if (shape->from_image) {
        work->input_reach = shape->input.channels;
        work->image_overread_bytes = rk3588_image_overread_bytes(shape);
    }
    bool has_operand = work->form.operation != FORM_NO_OPERAND;
    if (has_operand) work->operand_reach = work->output_reach;
    work->least_rows = rk3588_avoids_single_rows(target, shape) ? 2 : 1;
    if (has_operand && work->form.convolves)
        work->least_rows =
            max_i64(work->least_rows, divide_up(target->min_operand_rows, shape->output.width));
    work->row_unit = round_up(work->least_rows, work->row_unit);
}

void rk3588_size_constants(struct spatial_work *work) {
    const struct spatial_shape *shape = &work->shape;
    work->weight_bytes = task_weight_bytes(shape, shape->output.channels);
    work->weight_bytes_of_unit = task_weight_bytes(shape, work->channel_unit);
    int64_t bytes_for_each_filter = rk3588_chip.bytes_for_each_filter(&work->form);
    work->record_bytes = work->output_reach * bytes_for_each_filter;
    work->record_bytes_of_unit = work->channel_unit * bytes_for_each_filter;
}

static bool pack(struct pool *pool, const struct spatial_request *request, struct spatial_stages *stages,
                 struct spatial_work *work) {
    const struct spatial_shape *shape = &work->shape;
    uint8_t *packed = POOL_ARRAY(pool, uint8_t, task_weight_bytes(shape, shape->output.channels));
    work->weights = packed;
    if (shape->type == ORK_F16)
        rk3588_pack_float_filters(pool, request, packed, work);
    else if (!rk3588_pack_int8_filters(pool, request, stages, packed, work))
        return false;
    rk3588_size_constants(work);
    return true;
}

static const struct spatial_work *plan(struct chip_context *context, const struct spatial_request *request,
                                       const char **reason) {
    struct spatial_stages *stages = POOL_NEW(context->pool, struct spatial_stages);
    *reason = rk3588_choose_stages(context, request, stages);
    if (*reason) return NULL;

    struct spatial_work *work = POOL_NEW(context->pool, struct spatial_work);
    *work =
        (struct spatial_work){request->shape, stages->form, stages->table, .arithmetic = &stages->arithmetic};
    rk3588_size_work(context->target, work);
    if (!spatial_has_weights(&work->shape) || pack(context->pool, request, stages, work)) return work;
    *reason = FILTERS_TOO_FAR_APART;
    return NULL;
}

static const struct driver_abilities drivers[] = {
    {"rknpu", NPU_DRIVER_RKNPU, .chains = true, .pools = true, .tables = true},
    {"rocket", NPU_DRIVER_ROCKET, .tables = true},
};

const struct spatial_rules rk3588_spatial_rules = {
    .largest_window = RK3588_MOST_FILTER_SIDE,
    .largest_stride = RK3588_MOST_STRIDE,
    .largest_depthwise_stride = RK3588_MOST_DEPTHWISE_STRIDE,
    .largest_dilation = RK3588_MOST_DILATION,
    .largest_pool = RK3588_MOST_POOL_SIDE,
    .largest_pool_stride = RK3588_MOST_POOL_SIDE,
    .largest_upsampling = RK3588_MOST_SPREAD,
    .most_image_channels = RK3588_MOST_IMAGE_CHANNELS,
    .has_f16_maps = true,
    .leaves_sums = true,
    .fuses_additions = true,
    .takes_window = rk3588_takes_window,
    .most_channels = rk3588_most_channels,
    .takes_shape = rk3588_takes_shape,

    .refusal = refusal,
    .plan = plan,
    .stack_bands = rk3588_stack_bands,

    .tile_fits = rk3588_tile_fits,
    .holds_weights = rk3588_holds_weights,

    .drivers = drivers,
    .driver_count = COUNT_OF(drivers),
};
