/* Which stages of an epilogue the DPU can apply to a convolution's sums on their way to memory. */
#include "backend/rk3588/chip.h"

static bool takes_operand(const struct target *target, int64_t rows) {
    return rows >= target->min_operand_rows;
}

/* The sum so far comes in as an operand, which is known to work only in fp16. */
bool rk3588_accumulates(const struct target *target, ork_type result, int64_t rows) {
    return result == ORK_F16 && takes_operand(target, rows);
}

/* The first stage that is not yet fused, if it is of that kind. */
static const struct stage *next_stage(const struct epilogue *epilogue, const struct fusion *fusion,
                                      enum stage_kind kind) {
    if (fusion->stage_count == epilogue->count) return NULL;
    const struct stage *stage = &epilogue->stages[fusion->stage_count];
    return stage->kind == kind ? stage : NULL;
}

static bool works_behind_convolution(enum form_operation operation) {
    return operation == FORM_ADD || operation == FORM_MULTIPLY || operation == FORM_MAX;
}

/* A ReLU, then a table or a tensor. Another ReLU can follow an addition; the other operations are used only
 * as they are known to work. */
static struct fusion fuse_into_lone_slice(const struct epilogue *epilogue, bool may_read_tensor) {
    struct fusion fusion = {0};
    struct fused_stages *fused = &fusion.first_slice;
    if (next_stage(epilogue, &fusion, STAGE_RELU)) {
        fused->features |= FORM_EARLY_RELU;
        fusion.stage_count++;
    }

    const struct stage *stage = next_stage(epilogue, &fusion, STAGE_TABLE);
    if (stage) {
        fused->table = stage->table;
        fusion.stage_count++;
        return fusion;
    }

    stage = next_stage(epilogue, &fusion, STAGE_OPERAND);
    if (!stage || !may_read_tensor || !works_behind_convolution(stage->operation)) return fusion;
    fused->operand_stage = stage;
    fusion.stage_count++;

    if (stage->operation == FORM_ADD && next_stage(epilogue, &fusion, STAGE_RELU)) {
        fused->features |= FORM_LATE_RELU;
        fusion.stage_count++;
    }
    return fusion;
}

/* Every slice but the first adds the sum so far, so only the first can add a tensor. The last can take a
 * ReLU. */
static struct fusion fuse_into_slices(const struct epilogue *epilogue) {
    struct fusion fusion = {0};
    const struct stage *stage = next_stage(epilogue, &fusion, STAGE_OPERAND);
    if (stage && stage->operation == FORM_ADD) {
        fusion.first_slice.operand_stage = stage;
        fusion.stage_count++;
    }
    if (next_stage(epilogue, &fusion, STAGE_RELU)) {
        fusion.last_slice.features |= FORM_LATE_RELU;
        fusion.stage_count++;
    }
    return fusion;
}

struct fusion rk3588_fuse(const struct target *target, const struct epilogue *epilogue, int64_t rows,
                          int64_t slices) {
    if (slices > 1) return fuse_into_slices(epilogue);
    return fuse_into_lone_slice(epilogue, takes_operand(target, rows));
}
