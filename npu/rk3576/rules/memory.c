/* The rules about where a task's streams lie, and about what its records and shifts hold. */
#include "npu/rk3576/rules/checks.h"

static const uint8_t *read_bytes(const struct rk3576_checker *checker, int64_t begin, int64_t end) {
    const struct npu_rule_context *context = checker->context;
    return context->read ? context->read(context->user, begin, end) : NULL;
}

/* The simulator gives only `read`, since it faults by itself on a stream that is not mapped. */
static bool has_spare_bytes(const struct rk3576_checker *checker, int64_t begin, int64_t end) {
    const struct npu_rule_context *context = checker->context;
    if (context->is_mapped) return context->is_mapped(context->user, begin, end);
    return !context->read || read_bytes(checker, begin, end);
}

static void check_address(struct rk3576_checker *checker, uint32_t address,
                          const struct rk3576_place *place) {
    const struct npu_rule_context *context = checker->context;
    int64_t begin = place->extent.begin * NPU_ATOM_BYTES;
    int64_t end = place->extent.end * NPU_ATOM_BYTES;
    if (address % NPU_ATOM_BYTES)
        rk3576_report_bits(checker, RK3576_RULE_ADDRESSES, NPU_UNKNOWN, place->base, UINT32_MAX,
                           "0x%08" PRIx32 " is no multiple of 16", address);
    else if (context->is_mapped && !context->is_mapped(context->user, begin, end))
        rk3576_report_bits(checker, RK3576_RULE_ADDRESSES, NPU_HANGS, place->base, UINT32_MAX,
                           "no one buffer holds the %" PRId64 " bytes that 0x%08" PRIx32 " leads to",
                           end - begin, address);
    else if (place->wanted_bytes && !has_spare_bytes(checker, address, address + place->wanted_bytes))
        rk3576_report_bits(checker, RK3576_RULE_SPARE_MAPPING, NPU_RISKY, place->base, UINT32_MAX,
                           "working programs keep %" PRId64 " bytes mapped from 0x%08" PRIx32 " on",
                           place->wanted_bytes, address);
}

static void check_records(struct rk3576_checker *checker, const struct rk3576_shape *shape,
                          struct npu_extent extent) {
    if (rk3576_reads_floats(shape->kind)) return;
    const uint8_t *records = read_bytes(checker, extent.begin * NPU_ATOM_BYTES, extent.end * NPU_ATOM_BYTES);
    for (int64_t channel = 0; records && channel < shape->output.channels; channel++) {
        struct rk3576_channel_record record = rk3576_read_record(shape->kind, records, channel);
        if (shape->kind == RK3576_INT32 && record.weight_offset != 0) {
            rk3576_report(checker, RK3576_RULE_WEIGHT_OFFSETS, NPU_RISKY, RDMA_BS_BASE_ADDR,
                          "the weight offset of channel %" PRId64 " is %d, and for int32 results must be 0",
                          channel, record.weight_offset);
            return;
        }
        if (shape->kind != RK3576_INT32 && record.multiplier == 0) {
            rk3576_report(checker, RK3576_RULE_MULTIPLIERS, NPU_RISKY, RDMA_BS_BASE_ADDR,
                          "the multiplier of channel %" PRId64 " is 0, which can leave the output empty",
                          channel);
            return;
        }
    }
}

static void check_shifts(struct rk3576_checker *checker, int64_t address) {
    enum { SHIFTS = 2 };
    const uint8_t *bytes = read_bytes(checker, address, address + RK3576_SHIFT_BYTES);
    for (int i = SHIFTS; bytes && i < RK3576_SHIFT_BYTES; i++) {
        if (bytes[i] == 0) continue;
        rk3576_report(checker, RK3576_RULE_SHIFT_ZEROS, NPU_RISKY, RDMA_BS_SHIFT_ADDR,
                      "byte %d is %d, but only zeros may follow the two shifts", i, bytes[i]);
        return;
    }
}

static bool is_overwritten(enum rk3576_stream stream, const struct rk3576_place *read,
                           const struct npu_extent *output) {
    struct npu_region fetched = read->extent.region;
    /* What follows a float product's records need only be mapped. */
    if (read->wanted_bytes && stream != RK3576_STREAM_RECORDS)
        fetched.width = read->wanted_bytes / NPU_ATOM_BYTES;
    struct npu_extent extent = npu_extent_of(fetched);
    return npu_extents_overlap(output, &extent);
}

void rk3576_check_memory(struct rk3576_checker *checker, const struct rk3576_task *task) {
    const struct rk3576_shape *shape = &task->shape;
    struct rk3576_place output;
    rk3576_find_stream(&task->regs, shape, RK3576_STREAM_OUTPUT, &output);
    check_address(checker, task->regs.value[output.base], &output);
    for (enum rk3576_stream stream = 0; stream < RK3576_STREAM_OUTPUT; stream++) {
        struct rk3576_place read;
        if (!rk3576_find_stream(&task->regs, shape, stream, &read)) continue;
        check_address(checker, task->regs.value[read.base], &read);
        if (shape->kind != RK3576_LOAD && is_overwritten(stream, &read, &output.extent))
            rk3576_report_bits(checker, RK3576_RULE_OVERLAP, NPU_RISKY, read.base, UINT32_MAX,
                               "the task writes memory that it reads through this address");
        if (stream == RK3576_STREAM_RECORDS) check_records(checker, shape, read.extent);
        if (stream == RK3576_STREAM_SHIFTS && rk3576_requantises(shape->kind))
            check_shifts(checker, read.extent.begin * NPU_ATOM_BYTES);
    }
    if (task->next_address % NPU_ATOM_BYTES)
        rk3576_report(checker, RK3576_RULE_ADDRESSES, NPU_RISKY, RK3576_FIELD_COUNT,
                      "the link to 0x%08" PRIx32 " is no multiple of 16", task->next_address);
}
