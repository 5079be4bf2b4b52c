/* Constants that are worked out once. Large ones lie in temporary files, which the system can page out as it
 * does a weight file. */
#include "base/system.h"
#include "passes/graph/simplify/fold.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Up to here an array is in memory. That covers a vector for each layer of any model, and keeps the number of
 * mappings far below the system's limit. */
enum { LARGEST_IN_MEMORY_BYTES = 1 << 20 };

struct stored_values {
    void *start; /* NULL once they are released. */
    size_t size;
    bool is_mapped;
};

void release_values(struct stored_values *values) {
    if (values->is_mapped)
        munmap(values->start, values->size);
    else
        free(values->start);
    *values = (struct stored_values){0};
}

static void release_with_pool(void *values) {
    release_values(values);
}

/* Gives an errno, or 0. The room is reserved first, since a full disk would otherwise be a signal later. */
static int map_file(int fd, struct stored_values *values) {
    int error = posix_fallocate(fd, 0, (off_t)values->size);
    if (error) return error;
    void *start = mmap(NULL, values->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (start == MAP_FAILED) return errno;
    values->start = start;
    values->is_mapped = true;
    return 0;
}

/* Zeroed. They last until they are released, or `owner` is freed. Where no temporary file can be made, memory
 * has to serve. */
static struct stored_values *reserve(struct pool *owner, int64_t bytes, const struct node *node,
                                     struct diag *diag) {
    struct stored_values *values = POOL_NEW(owner, struct stored_values);
    values->size = bytes;
    pool_defer(owner, release_with_pool, values);

    int fd = bytes > LARGEST_IN_MEMORY_BYTES
                 ? open(P_tmpdir, O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR)
                 : -1;
    if (fd < 0) {
        values->start = calloc(bytes, 1);
        if (!values->start) pool_out_of_memory();
        return values;
    }
    int error = map_file(fd, values);
    close(fd);
    if (!error) return values;
    diag_error(diag, node->span, "cannot keep the %" PRId64 " bytes of this constant in " P_tmpdir ": %s",
               bytes, system_error(error));
    return NULL;
}

/* NULL, with a message, if there is no room. */
static struct stored_values *new_array(struct pool *owner, const struct node *node, struct diag *diag,
                                       struct array *array) {
    *array = array_like(node);
    struct stored_values *values = reserve(owner, array->count * (int64_t)sizeof(float), node, diag);
    if (!values) return NULL;
    if (holds_integers(node))
        array->integers = values->start;
    else
        array->floats = values->start;
    return values;
}

static struct tensor_data *data_of(struct pool *pool, const struct array *array) {
    if (array->floats) return data_from_floats(pool, NULL, array->rank, array->sizes, array->floats);
    return data_from_integers(pool, NULL, array->rank, array->sizes, array->integers);
}

bool store_view(struct pool *pool, const struct node *node, struct diag *diag, struct fold_result *view) {
    struct array array;
    view->stored = new_array(pool, node, diag, &array);
    if (!view->stored) return false;
    read_operand((struct fold_operand){view->data, ORK_F32}, 0, array.count, array);
    view->data = data_of(pool, &array);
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
                                        struct evaluation *evaluation, struct diag *diag,
                                        struct stored_values **stored) {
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
    *stored = new_array(pool, node, diag, &evaluation->result);
    if (!*stored) return FOLD_NO_ROOM;
    return op_infos[node->op].evaluate(evaluation) ? FOLD_DONE : FOLD_FAULTY;
}

enum fold_outcome store_result(struct pool *pool, const struct fold_request *request, struct diag *faults,
                               struct diag *diag, struct fold_result *result) {
    struct pool scratch = {0};
    struct evaluation evaluation = {.quantising = request->quantising, .scratch = &scratch, .diag = faults};
    enum fold_outcome outcome = evaluate_whole(pool, request, &evaluation, diag, &result->stored);
    pool_free(&scratch);
    result->data = outcome == FOLD_DONE ? data_of(pool, &evaluation.result) : NULL;
    return outcome;
}
