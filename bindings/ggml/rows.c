#include "bindings/ggml/rows.h"

#include "bindings/ggml/translate.h"

#include <stdlib.h>
#include <string.h>

struct work_counts work_counts;

/* A row of the results. With experts there is one for each choice of each token. */
struct row {
    int64_t index;
    int64_t expert; /* Negative if the token has skipped this choice. */
    const void *input;
};

struct job {
    const struct subgraph *subgraph;
    const struct compiled *compiled;
    float *const *results;
};

static struct row find_row(const struct subgraph *subgraph, int64_t index) {
    const int64_t *sizes = subgraph->members[0].node->ne;
    int64_t i1 = index % sizes[1];
    int64_t i2 = index / sizes[1] % sizes[2];
    int64_t i3 = index / sizes[1] / sizes[2];
    const struct ggml_tensor *input = subgraph->input;
    const struct ggml_tensor *experts = subgraph->experts;
    /* A token's choices may all read one row. */
    size_t offset = i1 % input->ne[1] * input->nb[1] + i2 * input->nb[2] + i3 * input->nb[3];
    struct row row = {.index = index, .input = (const char *)input->data + offset};
    if (experts)
        row.expert =
            *(const int32_t *)((const char *)experts->data + i1 * experts->nb[0] + i2 * experts->nb[1]);
    return row;
}

static int compare_rows(const void *left, const void *right) {
    const struct row *a = left;
    const struct row *b = right;
    if (a->expert != b->expert) return a->expert < b->expert ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static ork_status give_input(const struct job *job, ork_model *model, const struct row *rows, int64_t count) {
    size_t row_bytes = job->subgraph->input->ne[0] * sizeof(float);
    void *input;
    ork_status status = ork_set_dim(model, ROWS_DIM, count);
    if (status == ORK_OK) status = ork_input_in_place(model, INPUT_NAME, &input, count * row_bytes);
    for (int64_t i = 0; status == ORK_OK && i < count; i++)
        memcpy((char *)input + i * row_bytes, rows[i].input, row_bytes);
    return status;
}

static ork_status take_result(const struct job *job, const ork_model *model, int member,
                              const struct row *rows, int64_t count) {
    int64_t width = job->subgraph->members[member].node->ne[0];
    const void *output;
    ork_status status =
        ork_output_in_place(model, result_name(member).text, &output, count * width * sizeof(float));
    for (int64_t i = 0; status == ORK_OK && i < count; i++)
        memcpy(job->results[member] + rows[i].index * width, (const float *)output + i * width,
               width * sizeof(float));
    return status;
}

static ork_status run_rows(const struct job *job, const struct row *rows, int64_t count) {
    ork_model *model = job->compiled->experts[rows->expert].model;
    ork_run_stats stats = {.size = sizeof stats};
    ork_status status = give_input(job, model, rows, count);
    if (status == ORK_OK) status = ork_run(model);
    if (status == ORK_OK) status = ork_get_stats(model, &stats);
    for (int i = 0; status == ORK_OK && i < job->subgraph->count; i++)
        if (job->subgraph->members[i].is_result) status = take_result(job, model, i, rows, count);
    if (status != ORK_OK) return status;
    work_counts.runs++;
    work_counts.submits += stats.submits;
    work_counts.macs += count * job->compiled->cost.row_macs;
    return ORK_OK;
}

static void clear_rows(const struct job *job, const struct row *rows, int64_t count) {
    for (int member = 0; member < job->subgraph->count; member++) {
        if (!job->subgraph->members[member].is_result) continue;
        int64_t width = job->subgraph->members[member].node->ne[0];
        for (int64_t i = 0; i < count; i++)
            memset(job->results[member] + rows[i].index * width, 0, width * sizeof(float));
    }
}

static const char *run_sorted_rows(const struct job *job, const struct row *rows, int64_t count) {
    if (rows[count - 1].expert >= job->compiled->expert_count)
        return "a row names an expert that is not there";
    int64_t bound = translate_row_bound(job->subgraph);
    for (const struct row *end = rows + count; rows < end;) {
        int64_t taken = 1;
        while (taken < bound && rows + taken < end && rows[taken].expert == rows->expert) taken++;
        if (rows->expert < 0)
            clear_rows(job, rows, taken);
        else if (run_rows(job, rows, taken) != ORK_OK)
            return ork_error_message();
        rows += taken;
    }
    return NULL;
}

const char *rows_run(const struct subgraph *subgraph, const struct compiled *compiled,
                     float *const *results) {
    int64_t count = ggml_nrows(subgraph->members[0].node);
    struct row *rows = reallocarray(NULL, count, sizeof *rows);
    if (!rows) return "out of memory";
    for (int64_t i = 0; i < count; i++) rows[i] = find_row(subgraph, i);
    if (subgraph->experts) qsort(rows, count, sizeof *rows, compare_rows);
    const char *failure = run_sorted_rows(&(struct job){subgraph, compiled, results}, rows, count);
    free(rows);
    return failure;
}
