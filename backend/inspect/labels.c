#include "backend/inspect/labels.h"

#include <ctype.h>

static const char *weights_name(struct pool *pool, const struct node *weight) {
    static const char ending[] = ".weight";
    const char *name = constant_label(pool, weight);
    size_t length = strlen(name);
    if (length <= strlen(ending) || strcmp(name + length - strlen(ending), ending) != 0) return name;
    return pool_printf(pool, "%.*s", (int)(length - strlen(ending)), name);
}

static struct label latest_label(const struct label *labels, const struct node *node) {
    struct label latest = {0};
    for (int i = 0; i < MAX_OPERANDS; i++) {
        if (!node->operands[i]) continue;
        struct label label = labels[node->operands[i]->id];
        if (label.node && (!latest.node || label.node->id > latest.node->id)) latest = label;
    }
    latest.relation = "after ";
    return latest;
}

/* An attention has no weights, so it takes the name of the module that holds those of its queries. */
static struct label label_attention(struct pool *pool, const struct label *labels, const struct node *node) {
    /* A model that has no text, as in ONNX, has named the node itself. */
    if (node->name && node->span.source && !node->span.source->text)
        return (struct label){"", node->name, node};
    struct label queries = labels[node->operands[ATTENTION_QUERIES]->id];
    if (!queries.node) return latest_label(labels, node);
    /* Fused weights give a name such as "slice of model.layers.3.self_attn.qkv_proj". */
    const char *space = strrchr(queries.name, ' ');
    const char *name = space ? space + 1 : queries.name;
    const char *dot = strrchr(name, '.');
    if (!dot) return latest_label(labels, node);
    /* In a GGUF file, the module is the whole layer. */
    const char *ending = dot > name && isdigit((unsigned char)dot[-1]) ? ".attention" : "";
    return (struct label){"", pool_printf(pool, "%.*s%s", (int)(dot - name), name, ending), node};
}

bool multiplies_taps(const struct node *node) {
    if (node->op != OP_MULTIPLY || !node->origin || node->origin->op != OP_CONV) return false;
    const struct node *taps = node->operands[OPERAND_Y];
    return taps->op == OP_WEIGHT && taps->shape.rank == 2;
}

/* All that was made of such a convolution has its name: the padding and the copies take most of the time. */
static void label_host_convolutions(struct pool *pool, const struct graph *graph, struct label *labels) {
    struct label label = {0};
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct node *node = graph->nodes.items[id];
        if (multiplies_taps(node) && (!label.node || label.node->origin != node->origin))
            label = (struct label){"", weights_name(pool, node->operands[OPERAND_Y]), node};
        if (label.node && node->origin == label.node->origin && !node->is_constant) labels[id] = label;
    }
}

const struct label *label_nodes(struct pool *pool, const struct graph *graph) {
    struct label *labels = POOL_ARRAY(pool, struct label, graph->nodes.count);
    label_host_convolutions(pool, graph, labels);
    VEC_EACH (node, &graph->nodes) {
        if (labels[node->id].node) continue;
        if (node->op == OP_LINEAR)
            labels[node->id] = (struct label){"", weights_name(pool, node->operands[PRODUCT_RIGHT]), node};
        else if (node->op == OP_CONV)
            labels[node->id] = (struct label){"", weights_name(pool, node->operands[CONV_WEIGHTS]), node};
        else if (node->op == OP_EMBED && node->operands[EMBED_TABLE]->is_constant)
            labels[node->id] = (struct label){"", weights_name(pool, node->operands[EMBED_TABLE]), node};
        else if (node->op == OP_ATTENTION)
            labels[node->id] = label_attention(pool, labels, node);
        else
            labels[node->id] = latest_label(labels, node);
    }
    return labels;
}

struct label label_kernel(struct pool *pool, const struct label *node_labels, const struct kernel *kernel) {
    const struct node *first = kernel->purposes.items[0].node;
    /* The checks come before all else, far from the layers that they are for. */
    if (!kernel_on_npu(kernel) && kernel->host.routine == ROUTINE_CHECK)
        return (struct label){"", "inputs", first};

    VEC_EACH (purpose, &kernel->purposes) {
        struct label label = node_labels[purpose.node->id];
        if (!label.node) continue;
        if ((purpose.node->op == OP_LINEAR || purpose.node->op == OP_CONV) && !kernel_on_npu(kernel))
            label.relation = purpose.prepares ? "before " : "after ";
        return label;
    }
    const char *name = kernel_name(kernel);
    return (struct label){"", *name ? name : pool_printf(pool, "line %u", kernel->span.line), first};
}

const char *label_text(struct pool *pool, struct label label) {
    return pool_printf(pool, "%s%s", label.relation, label.name);
}

const char *name_pattern(struct pool *pool, const char *name) {
    char *pattern = POOL_ARRAY(pool, char, strlen(name) + 1);
    char *end = pattern;
    while (*name) {
        size_t length = strcspn(name, "./");
        if (length && strspn(name, "0123456789") == length) {
            *end++ = '*';
        } else {
            memcpy(end, name, length);
            end += length;
        }
        name += length;
        if (*name) *end++ = *name++;
    }
    return pattern;
}

bool name_has_parts(const char *name, const char *parts) {
    size_t length = strlen(parts);
    for (const char *part = name;; part++) {
        if (strncmp(part, parts, length) == 0 && (part[length] == '.' || !part[length])) return true;
        part = strchr(part, '.');
        if (!part) return false;
    }
}

const char *work_kind_name(enum work_kind kind) {
    static const char *const names[WORK_KIND_COUNT] = {[WORK_CONVOLUTIONS] = "convolutions",
                                                       [WORK_POOLS] = "pools",
                                                       [WORK_PRODUCTS] = "products",
                                                       [WORK_PACKING] = "packing",
                                                       [WORK_ATTENTION] = "attention",
                                                       [WORK_SOFTMAX] = "softmax",
                                                       [WORK_ACTIVATIONS] = "activations",
                                                       [WORK_ROPE] = "rope",
                                                       [WORK_NORMS] = "norms",
                                                       [WORK_ROTATIONS] = "rotations",
                                                       [WORK_ELEMENTWISE] = "element-wise",
                                                       [WORK_SUMS] = "sums",
                                                       [WORK_QUANTISING] = "quantising",
                                                       [WORK_COPIES] = "copies",
                                                       [WORK_SUBMITS] = "submits",
                                                       [WORK_SWITCHES] = "domain switches",
                                                       [WORK_SYNCS] = "cache syncs",
                                                       [WORK_SHARING] = "sharing DRAM",
                                                       [WORK_IDLE] = "idle"};
    return names[kind];
}

static bool quantises_rows(const struct host_kernel *host) {
    VEC_EACH (node, &host->program)
        if (node->instruction.op == ROW_QUANTISE_ROW) return true;
    return false;
}

static enum work_kind kind_of_purpose(const struct kernel *kernel, const struct purpose *purpose) {
    const struct node *node = purpose->node;
    if (kernel->kind == KERNEL_SPATIAL && node->op == OP_CONCAT) return WORK_COPIES;
    if (node->op == OP_CONV && kernel_on_npu(kernel)) return WORK_CONVOLUTIONS;
    /* A pool's node also names the copies around it. */
    if (node_has_trait(node, TRAIT_SPATIAL) && strcmp(purpose->what, op_infos[node->op].name) == 0)
        return WORK_POOLS;
    if (kernel_on_npu(kernel)) {
        if (node->op == OP_ATTENTION) return WORK_ATTENTION;
        return kernel->kind == KERNEL_CONVOLUTION ? WORK_PRODUCTS : WORK_ELEMENTWISE;
    }
    if (kernel->host.routine == ROUTINE_PACK) return WORK_PACKING;
    if (kernel->host.routine == ROUTINE_CHECK) return WORK_COPIES;
    if (purpose->prepares) return quantises_rows(&kernel->host) ? WORK_QUANTISING : WORK_COPIES;
    if (node->op == OP_ATTENTION) return WORK_ATTENTION;
    /* A copy to an output has the node whose value it copies. */
    if (strcmp(purpose->what, "output") == 0) return WORK_COPIES;

    if (node->op == OP_SOFTMAX) return WORK_SOFTMAX;
    if (node_has_trait(node, TRAIT_CURVE) || node->op == OP_RELU) return WORK_ACTIVATIONS;
    if (node->op == OP_ROPE) return WORK_ROPE;
    if (node_has_trait(node, TRAIT_NORM)) return WORK_NORMS;
    if (node->op == OP_HADAMARD) return WORK_ROTATIONS;
    if (node_has_trait(node, TRAIT_ELEMENTWISE | TRAIT_EXACT) || node->op == OP_WHERE)
        return WORK_ELEMENTWISE;
    if (kernel->host.routine == ROUTINE_SCAN) return WORK_SUMS;
    if (node_is_product(node) || node->op == OP_SUM || node->op == OP_MEAN) return WORK_SUMS;
    return node->op == OP_QUANTIZE ? WORK_QUANTISING : WORK_COPIES;
}

const struct purpose *main_purpose(const struct kernel *kernel) {
    const struct purpose *chosen = kernel->purposes.items;
    for (size_t i = 1; i < kernel->purposes.count; i++) {
        const struct purpose *purpose = &kernel->purposes.items[i];
        if (kind_of_purpose(kernel, purpose) < kind_of_purpose(kernel, chosen)) chosen = purpose;
    }
    return chosen;
}

enum work_kind kind_of_kernel(const struct kernel *kernel) {
    return kind_of_purpose(kernel, main_purpose(kernel));
}
