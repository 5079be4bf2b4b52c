/* Constants that are worked out once. Large ones lie in temporary files, which the system can page out as it
 * does a weight file. */
#include "base/system.h"
#include "passes/graph/simplify/fold.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* Up to here an array is in memory. That covers a vector for each layer of any model, and keeps the number of
 * mappings far below the system's limit. */
enum { LARGEST_IN_MEMORY_BYTES = 1 << 20 };

struct file_mapping {
    void *start;
    size_t size;
};

static void unmap(void *argument) {
    const struct file_mapping *mapping = argument;
    munmap(mapping->start, mapping->size);
}

/* Gives an errno, or 0. The room is reserved first, since a full disk would otherwise be a signal later. */
static int map_file(struct pool *owner, int fd, struct file_mapping *mapping) {
    int error = posix_fallocate(fd, 0, (off_t)mapping->size);
    if (error) return error;
    mapping->start = mmap(NULL, mapping->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapping->start == MAP_FAILED) return errno;
    pool_defer(owner, unmap, mapping);
    return 0;
}

/* Zeroed, and it lasts as long as `owner`. Where no temporary file can be made, memory has to serve. */
static void *reserve(struct pool *owner, int64_t bytes, const struct node *node, struct diag *diag) {
    if (bytes <= LARGEST_IN_MEMORY_BYTES) return pool_array(owner, bytes, 1);
    int fd = open(P_tmpdir, O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0) return pool_array(owner, bytes, 1);

    struct pool opened = {0};
    pool_own_descriptor(&opened, fd);
    struct file_mapping *mapping = POOL_NEW(owner, struct file_mapping);
    mapping->size = bytes;
    int error = map_file(owner, fd, mapping);
    pool_free(&opened);
    if (!error) return mapping->start;
    diag_error(diag, node->span, "cannot keep the %" PRId64 " bytes of this constant in " P_tmpdir ": %s",
               bytes, system_error(error));
    return NULL;
}

static bool new_array(struct pool *owner, const struct node *node, struct diag *diag, struct array *array) {
    *array = array_like(node);
    void *elements = reserve(owner, array->count * (int64_t)sizeof(float), node, diag);
    if (holds_integers(node))
        array->integers = elements;
    else
        array->floats = elements;
    return elements != NULL;
}

static struct tensor_data *data_of(struct pool *pool, const struct array *array) {
    if (array->floats) return data_from_floats(pool, NULL, array->rank, array->sizes, array->floats);
    return data_from_integers(pool, NULL, array->rank, array->sizes, array->integers);
}

bool store_view(struct pool *pool, const struct node *node, struct diag *diag, struct tensor_data **view) {
    struct array array;
    if (!new_array(pool, node, diag, &array)) return false;
    read_operand((struct fold_operand){*view, ORK_F32}, 0, array.count, array);
    *view = data_of(pool, &array);
    return true;
}

/* A WEIGHT in the operand's place, for an evaluation that reads it piece by piece. */
static struct node *stand_in(struct pool *pool, const struct node *operand, struct fold_operand values) {
    struct node *weight = POOL_NEW(pool, struct node);
    *weight = *operand;
    weight->op = OP_WEIGHT;
    weight->weight.data = values.data;
    if (!type_is_float(operand->type)) return weight;
    /* Through a view, which rounds as `values` asks. */
    struct node copy = {
        .op = OP_RESHAPE, .operands = {weight}, .type = operand->type, .shape = operand->shape};
    weight->weight.data = make_view(pool, &(struct fold_request){.node = &copy, .operands = {values}});
    return weight;
}

static enum fold_outcome evaluate_whole(struct pool *pool, const struct fold_request *request,
                                        struct evaluation *evaluation, struct diag *diag) {
    struct node *node = POOL_NEW(evaluation->scratch, struct node);
    *node = *request->node;
    evaluation->node = node;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        struct array *operand = &evaluation->operands[i];
        if (!node->operands[i]) continue;
        if (is_streamed(node, i)) {
            *operand = array_like(node->operands[i]);
            node->operands[i] = stand_in(evaluation->scratch, node->operands[i], request->operands[i]);
            continue;
        }
        if (!new_array(evaluation->scratch, node->operands[i], diag, operand)) return FOLD_NO_ROOM;
        read_operand(request->operands[i], 0, operand->count, *operand);
    }
    if (!new_array(pool, node, diag, &evaluation->result)) return FOLD_NO_ROOM;
    return op_infos[node->op].evaluate(evaluation) ? FOLD_DONE : FOLD_FAULTY;
}

enum fold_outcome store_result(struct pool *pool, const struct fold_request *request, struct diag *faults,
                               struct diag *diag, struct tensor_data **result) {
    struct pool scratch = {0};
    struct evaluation evaluation = {.quantising = request->quantising, .scratch = &scratch, .diag = faults};
    enum fold_outcome outcome = evaluate_whole(pool, request, &evaluation, diag);
    pool_free(&scratch);
    *result = outcome == FOLD_DONE ? data_of(pool, &evaluation.result) : NULL;
    return outcome;
}
