#include "backend/blob/pack.h"
#include "base/guard.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

/* A piece's floats fit a CPU's second-level cache. */
enum { PIECE_ELEMENTS = 1 << 17, MOST_THREADS = 8 };

struct work {
    const struct blob_sink *sink;
    const int64_t *positions;
    VEC(struct piece) pieces;
    atomic_size_t next;
    atomic_bool stopped;
};

struct worker {
    struct work *work;
    pthread_t thread;
    bool reports_progress;
    bool lacked_memory;
    size_t failed_piece; /* SIZE_MAX if none has. */
    struct piece_fault fault;
};

int sink_write(const struct blob_sink *sink, int64_t position, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(sink->fd, (const char *)bytes + done, size - done, position + (int64_t)done);
        if (written < 0 && errno != EINTR) return errno;
        if (written > 0) done += written;
    }
    return 0;
}

static void add_pieces(struct pool *pool, struct work *work, const struct storage *storage) {
    const struct weights *weights = storage->weights;
    int64_t total = weights         ? weights_part_kernels(weights, storage->first_kernel)
                    : storage->data ? data_count(storage->data)
                                    : storage->literal != NULL;
    int64_t step = weights
                       ? round_up(divide_up(PIECE_ELEMENTS, weights->padded_channels), weights->kernel_group)
                       : PIECE_ELEMENTS;
    for (int64_t first = 0; first < total; first += step)
        VEC_PUSH(pool, &work->pieces,
                 (struct piece){storage, storage->first_kernel + first, min_i64(step, total - first)});
}

static void work_on_pieces(void *argument) {
    struct worker *worker = argument;
    struct work *work = worker->work;
    struct packer packer = {.sink = work->sink, .positions = work->positions};
    while (!work->stopped) {
        size_t index = work->next++;
        if (index >= work->pieces.count) break;
        if (worker->reports_progress)
            work->sink->progress(work->sink->user, (double)index / (double)work->pieces.count);
        if (pack_piece(&packer, &work->pieces.items[index], &worker->fault)) continue;
        worker->failed_piece = index;
        work->stopped = true;
    }
    pool_free(&packer.pool);
}

static void note_lack_of_memory(struct worker *worker) {
    worker->lacked_memory = true;
    worker->work->stopped = true;
}

static void *run_worker(void *worker) {
    if (!guard_run(work_on_pieces, worker)) note_lack_of_memory(worker);
    return NULL;
}

static void report_fault(struct pool *pool, const struct work *work, const struct worker *worker,
                         struct diag *diag) {
    const struct piece_fault *fault = &worker->fault;
    if (fault->write_error) {
        diag_error(diag, NO_SPAN, "cannot write '%s': %s", work->sink->name, strerror(fault->write_error));
        return;
    }
    const struct storage *storage = work->pieces.items[worker->failed_piece].storage;
    const struct tensor_data *data = storage->weights ? storage->weights->data : storage->data;
    const char *place = "";
    int64_t rest = fault->index;
    for (int axis = data->rank; axis-- > 0; rest /= data->shape[axis])
        place = pool_printf(pool, "%s%" PRId64 "%s", axis ? ", " : "", rest % data->shape[axis], place);
    double value =
        isinf(fault->value) && data->wide_value ? data->wide_value(data, fault->index) : fault->value;
    if (!isfinite(value)) {
        diag_error(diag, storage->span, "tensor '%s' is %s at [%s]", data->name,
                   isnan(value) ? "NaN" : "infinite", place);
        return;
    }
    const char *type =
        storage->weights ? rk3588_precision_name(storage->weights->precision) : type_name(storage->type);
    diag_error(diag, storage->span, "tensor '%s' has %g at [%s], which is too large for %s", data->name,
               value, place, type);
    if (strcmp(type, "f16") == 0 && isfinite(fault->value)) diag_hint(diag, "bf16 has the range of f32");
}

bool write_constants(const struct program *program, const int64_t *positions, const struct blob_sink *sink,
                     struct diag *diag) {
    struct pool pool = {0};
    struct work work = {.sink = sink, .positions = positions};
    VEC_EACH (storage, &program->storages) add_pieces(&pool, &work, storage);
    struct worker workers[MOST_THREADS];
    for (int i = 0; i < MOST_THREADS; i++)
        workers[i] = (struct worker){
            .work = &work, .reports_progress = i == 0 && sink->progress, .failed_piece = SIZE_MAX};
    int64_t wanted = min_i64(min_i64(MOST_THREADS, sysconf(_SC_NPROCESSORS_ONLN)),
                             (int64_t)work.pieces.count / 16),
            started = 1;
    while (started < wanted &&
           pthread_create(&workers[started].thread, NULL, run_worker, &workers[started]) == 0)
        started++;
    /* This thread must not unwind past the others, which use its stack. */
    if (!pool_try(work_on_pieces, &workers[0])) note_lack_of_memory(&workers[0]);
    /* Every piece before a failed one was taken before it, so the first fault is the same with any number of
     * threads. */
    const struct worker *first = &workers[0];
    for (int i = 1; i < started; i++) {
        pthread_join(workers[i].thread, NULL);
        if (workers[i].failed_piece < first->failed_piece) first = &workers[i];
    }
    if (sink->progress) sink->progress(sink->user, 1);
    for (int i = 0; i < started; i++)
        if (workers[i].lacked_memory) pool_out_of_memory();
    if (work.stopped) report_fault(&pool, &work, first, diag);
    pool_free(&pool);
    return !work.stopped;
}
