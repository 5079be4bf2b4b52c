#include "backend/rk3576/spatial/rules.h"

#include "backend/rk3576/spatial/filters.h"
#include "backend/rk3576/spatial/sizes.h"
#include "npu/rk3576/limits.h"

/* Up to this factor the array keeps pace with the DPU. A task takes larger ones too. */
enum { QUICK_UPSAMPLING = 8 };

static const char *refusal(struct chip_context *context, const struct spatial_request *request) {
    struct rk3576_stages stages;
    return rk3576_choose_stages(context, request, &stages);
}

static const struct spatial_work *plan(struct chip_context *context, const struct spatial_request *request,
                                       const char **reason) {
    struct rk3576_stages *stages = POOL_NEW(context->pool, struct rk3576_stages);
    *reason = rk3576_choose_stages(context, request, stages);
    if (*reason) return NULL;

    struct spatial_work *work = POOL_NEW(context->pool, struct spatial_work);
    *work =
        (struct spatial_work){stages->shape, stages->form, stages->table, .arithmetic = &stages->arithmetic,
                              .reads_pair = request->combination != FORM_NO_OPERAND};
    rk3576_size_work(work);
    if (!spatial_has_weights(&work->shape)) {
        if (work->form.convolves) rk3576_pack_diagonals(context->pool, stages, work);
        return work;
    }

    if (rk3576_pack_filters(context->pool, request, stages, work)) return work;
    *reason = FILTERS_TOO_FAR_APART;
    return NULL;
}

const char *rk3576_trace_of_spatial_form(const struct form *form) {
    static const char *const traces[] = {
        [FORM_DIRECT] = "rocket-conv3x3-perchannel",  [FORM_IMAGE] = "rocket-image-rgb-k7-s2",
        [FORM_DEPTHWISE] = "rocket-dw5x5-perchannel", [FORM_MAX_POOL] = "rocket-pool-max-19x17-k3s2p1",
        [FORM_AVG_POOL] = "rocket-pool-avg-7x7-k7",   [FORM_UPSAMPLE] = "rocket-dw5x5-perchannel",
        [FORM_TABLE_LOAD] = "rocket-table-sigmoid"};
    if (form->features & FORM_TABLE)
        return form->spatial == FORM_DIRECT ? "rocket-table-conv-silu" : "rocket-table-sigmoid";
    return form->operation != FORM_NO_OPERAND ? "rocket-add-by-conv" : traces[form->spatial];
}

/* rknpu cannot run a table's load and its user in one job without chaining them. */
static const struct driver_abilities drivers[] = {
    {"rocket with rocket-userspace's patches", NPU_DRIVER_ROCKET, .chains = true, .pools = true,
     .tables = true},
    {"rknpu", NPU_DRIVER_RKNPU, .chains = true, .pools = true},
    {"rocket with the posted patches", NPU_DRIVER_ROCKET, .chains = false},
};

const struct spatial_rules rk3576_spatial_rules = {
    .largest_window = RK3576_MOST_FILTER_SIDE,
    .largest_stride = RK3576_MOST_STRIDE,
    .largest_depthwise_stride = RK3576_MOST_STRIDE,
    .largest_dilation = 1,
    .largest_pool = RK3576_MOST_POOL_SIDE,
    .largest_pool_stride = RK3576_MOST_STRIDE,
    .largest_upsampling = QUICK_UPSAMPLING,
    .most_image_channels = RK3576_MOST_IMAGE_CHANNELS,
    .has_quick_images = true,
    .takes_window = rk3576_takes_window,
    .takes_shape = rk3576_takes_shape,

    .refusal = refusal,
    .plan = plan,

    .tile_fits = rk3576_tile_fits,

    .drivers = drivers,
    .driver_count = COUNT_OF(drivers),
};
