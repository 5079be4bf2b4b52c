/* The invariants of kernels. Each `_fault` function gives the end of a sentence, or NULL if all is well. */
#include "ir/schedule/kernels.h"

static const char *tensor_fault(const struct tensor *tensor) {
    const char *fault = tensor->kind == TENSOR_MATRIX ? NULL : feature_map_fault(tensor);
    if (fault) return fault;
    if (tensor->storage) {
        enum blob_arena_kind kind = tensor->storage->kind;
        return tensor->writers.count && arena_is_constant(kind) ? "is a constant, but is written" : NULL;
    }
    if (!tensor->writers.count) return "is read but never written";
    const struct kernel *last_writer = tensor->writers.items[tensor->writers.count - 1];
    /* Some channels of a feature map may be read before others are written. */
    const struct kernel *awaited =
        tensor->kind == TENSOR_FEATURE_MAP ? tensor->writers.items[0] : last_writer;
    if (tensor->readers.count && awaited->id >= tensor->readers.items[0]->id)
        return "is read before it is written";
    VEC_EACH (writer, &tensor->writers)
        if (kernel_queue(writer) != kernel_queue(last_writer))
            return "is written by both the host and the NPU";
    return NULL;
}

static bool has_pixels_of(const struct tensor *a, const struct tensor *b) {
    return size_equal(a->batches, b->batches) && size_equal(tensor_rows(a), tensor_rows(b));
}

static const char *stage_fault(const struct stage *stage, const struct tensor *output) {
    if ((stage->kind == STAGE_OPERAND) != (stage->operand != NULL))
        return "has a stage with the wrong operands";
    if ((stage->kind == STAGE_TABLE || stage->kind == STAGE_GATE) != (stage->table != NULL))
        return "has a stage with the wrong table";
    const struct tensor *operand = stage->operand;
    if (!operand) return NULL;
    bool alike = operand->tiled && operand->type == output->type && has_pixels_of(operand, output) &&
                 operand->padded_channels == output->padded_channels;
    return alike ? NULL : "has a stage whose operand is unlike its output";
}

static const char *convolution_fault(const struct npu_kernel *npu) {
    const struct convolution *convolution = &npu->convolution;
    const struct weights *weights = convolution->weights;
    if (convolution->window.y.size != 1 || convolution->window.x.size != 1)
        return "has a window that is not 1x1";
    bool halves_meet_int4 = npu->input->type == ORK_F16 && weights->type == ORK_I4;
    if (npu->input->type != type_packed(weights->type) && !halves_meet_int4)
        return "has an input and weights of different types";
    if (npu->input->padded_channels != weights->padded_channels)
        return "has other channels in its input than in its weights";
    if (npu->output->padded_channels != weights->padded_filters)
        return "has other channels in its output than it has filters";
    bool adds_bias = convolution->bias && !convolution->requantises;
    if (convolution->wide_sums && (npu->epilogue.count || adds_bias))
        return "has an epilogue on sums that are not finished";
    return NULL;
}

static bool blocks_share_input(const struct npu_kernel *npu) {
    return npu->convolution.cache.shares_input &&
           size_equal(npu->input->batches, size_constant(npu->convolution.cache.all_heads)) &&
           size_equal(tensor_rows(npu->input), tensor_rows(npu->output));
}

static bool joins_pairs_of_rows(const struct npu_kernel *npu) {
    return size_equal(npu->input->batches, npu->output->batches) &&
           size_equal(tensor_rows(npu->input), size_scaled(tensor_rows(npu->output), 2));
}

static bool pixels_agree(const struct npu_kernel *npu) {
    if (npu->convolution.joiner) return joins_pairs_of_rows(npu);
    return has_pixels_of(npu->input, npu->output) || blocks_share_input(npu);
}

static const char *npu_fault(const struct kernel *kernel) {
    const struct npu_kernel *npu = &kernel->npu;
    if (!npu->input->tiled || !npu->output->tiled) return "is on the NPU, but has a dense tensor";
    if (!pixels_agree(npu)) return "has other pixels in its input than in its output";
    if (npu->convolution.cache.block_rows && !kernel->guard) return "reads a cache, but has no position";
    for (int i = 0; i < npu->epilogue.count; i++) {
        const char *fault = stage_fault(&npu->epilogue.stages[i], npu->output);
        if (fault) return fault;
    }
    if (kernel->kind == KERNEL_CONVOLUTION) return convolution_fault(npu);
    return npu->epilogue.count ? NULL : "is element-wise, but has no stage";
}

static bool gives_value_to(const row_program *program, const struct row_node *operand,
                           const struct row_node *user) {
    return operand->index < user->index && program->items[operand->index] == operand &&
           !row_node_has_trait(operand, ROW_STORES);
}

static const char *row_program_fault(const row_program *program) {
    if (program->count > ROW_MAX_INSTRUCTIONS) return "has too long a row program";
    VEC_EACH (node, program) {
        int operands = (node->a != NULL) + (node->b != NULL);
        if (operands != row_op_infos[node->instruction.op].registers)
            return "has a row op with the wrong operands";
        if ((node->a && !gives_value_to(program, node->a, node)) ||
            (node->b && !gives_value_to(program, node->b, node)))
            return "uses a row before it is computed";
    }
    return NULL;
}

static bool keeps_to_its_domain(const struct kernels *kernels, const struct kernel *kernel) {
    struct access accesses[MAX_ACCESSES];
    int count = kernel_accesses(kernel, accesses);
    for (int i = 0; i < count; i++) {
        const struct tensor *tensor = kernels->tensors.items[accesses[i].id];
        if (!guards_kernel(tensor, kernel) && tensor->domain != kernel->domain) return false;
    }
    return true;
}

static const char *kernel_fault(const struct kernels *kernels, const struct kernel *kernel) {
    VEC_EACH (dependency, &kernel->dependencies)
        if (dependency->id >= kernel->id) return "runs before one that it must follow";
    if (kernel_on_npu(kernel) && !keeps_to_its_domain(kernels, kernel))
        return "uses a tensor of another address domain";
    if (kernel->kind == KERNEL_SPATIAL) return spatial_kernel_fault(kernel);
    return kernel_on_npu(kernel) ? npu_fault(kernel) : row_program_fault(&kernel->host.program);
}

bool kernels_verify(const struct kernels *kernels, struct diag *diag, const char *after) {
    VEC_EACH (tensor, &kernels->tensors) {
        const char *fault = tensor_fault(tensor);
        if (fault)
            return DIAG_FAIL(diag, NO_SPAN, "internal error after pass '%s': tensor t%zu %s", after,
                             tensor->id, fault);
    }
    VEC_EACH (kernel, &kernels->list) {
        const char *fault = kernel_fault(kernels, kernel);
        if (fault)
            return DIAG_FAIL(diag, kernel->span, "internal error after pass '%s': kernel k%zu %s", after,
                             kernel->id, fault);
    }
    return true;
}
