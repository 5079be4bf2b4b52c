#include "bindings/ggml/cost.h"

#include "bindings/ggml/settings.h"
#include "bindings/ggml/translate.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>

/* The RK3588's four big cores, from figures that others have published. docs/llama-cpp.md has the sources. An
 * RK3576's are slower, so there these leave some work on the CPU that the NPU would do sooner. */
static const double cpu_macs_per_us = 51000;
static const double cpu_bytes_per_us = 17000;
static const double copy_bytes_per_us = 10000;

static void write_to_stream(void *stream, const char *bytes, size_t count) {
    fwrite(bytes, 1, count, stream);
}

static json_t *read_report(ork_compiler *compiler) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (!stream) return NULL;
    ork_status status = ork_compiler_write_text(compiler, ORK_TEXT_REPORT_JSON, write_to_stream, stream);
    json_t *report = fclose(stream) == 0 && status == ORK_OK ? json_loadb(text, size, 0, NULL) : NULL;
    free(text);
    return report;
}

static double number_in(const json_t *parent, const char *object, const char *name) {
    return json_number_value(json_object_get(json_object_get(parent, object), name));
}

static void count_work(const struct subgraph *subgraph, struct cost *cost) {
    cost->row_copy_bytes = subgraph->input->ne[0] * (int64_t)sizeof(float);
    for (int i = 0; i < subgraph->count; i++) {
        const struct member *member = &subgraph->members[i];
        if (member->is_result) cost->row_copy_bytes += member->node->ne[0] * (int64_t)sizeof(float);
        if (member->operation.kind != OPERATION_PRODUCT) continue;
        const struct ggml_tensor *weight = member->operation.weight;
        cost->row_macs += weight->ne[0] * weight->ne[1];
        cost->ggml_bytes += (int64_t)ggml_nbytes(weight) / weight->ne[2];
    }
}

bool cost_read(ork_compiler *compiler, const struct subgraph *subgraph, size_t blob_bytes,
               struct cost *cost) {
    json_t *report = read_report(compiler);
    const json_t *schedules = json_object_get(report, "schedules");
    *cost = (struct cost){.blob_bytes = blob_bytes};
    for (size_t i = 0; i < json_array_size(schedules) && i < MOST_BUCKETS; i++) {
        const json_t *schedule = json_array_get(schedules, i);
        cost->buckets[cost->bucket_count++] = (struct bucket){(int64_t)number_in(schedule, "dims", ROWS_DIM),
                                                              number_in(schedule, "totals", "modelled_us")};
    }
    double loaded_bytes =
        number_in(report, "memory", "npu_bytes") + number_in(report, "memory", "host_bytes");
    cost->working_bytes = (uint64_t)fmax(loaded_bytes - (double)blob_bytes, 0);
    /* libork keeps the blob's words, their copy for the NPU, and records that take about as much again. */
    cost->own_bytes = blob_bytes + 2 * (uint64_t)number_in(report, "memory", "command_bytes");
    count_work(subgraph, cost);
    json_decref(report);
    return cost->bucket_count > 0;
}

static double npu_us(const struct cost *cost, int64_t rows) {
    const struct bucket *largest = &cost->buckets[cost->bucket_count - 1];
    int64_t whole_runs = (rows - 1) / largest->rows;
    const struct bucket *last_run = cost->buckets;
    while (last_run->rows < rows - whole_runs * largest->rows) last_run++;
    return (double)whole_runs * largest->npu_us + last_run->npu_us +
           (double)(rows * cost->row_copy_bytes) / copy_bytes_per_us;
}

static double cpu_us(const struct cost *cost, int64_t rows) {
    return fmax((double)cost->ggml_bytes / cpu_bytes_per_us,
                (double)(rows * cost->row_macs) / cpu_macs_per_us);
}

bool cost_favours_npu(const struct cost *cost, int64_t rows, int64_t experts) {
    int64_t rows_each = (rows + experts - 1) / experts;
    if (settings.min_rows) return rows_each >= settings.min_rows;
    return npu_us(cost, rows_each) < cpu_us(cost, rows_each);
}

bool cost_ever_favours_npu(const struct cost *cost) {
    for (int i = 0; i < cost->bucket_count; i++)
        if (cost_favours_npu(cost, cost->buckets[i].rows, 1)) return true;
    return settings.min_rows != 0;
}
