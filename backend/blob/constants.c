#include "backend/blob/pack.h"
#include "base/guard.h"
#include "base/system.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

/* A piece's floats fit a CPU's second-level cache. */
enum { PIECE_ELEMENTS = 1 << 17 };
/* As many as a board has CPUs. */
enum { MOST_THREADS = 8 };
/* Fewer pieces than this are not worth starting a thread for. */
enum { LEAST_PIECES_FOR_THREAD = 16 };

struct packing_work {
    const struct module *module;
    const struct blob_sink *sink;
    const int64_t *positions;
    VEC(struct piece) pieces;
    atomic_size_t next;
    atomic_bool stopped;
};

struct packing_thread {
    struct packing_work *work;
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

static void add_pieces(struct pool *pool, struct packing_work *work, const struct storage *storage) {
    const struct weights *weights = storage->weights;
    int64_t total = 0;
    int64_t step = PIECE_ELEMENTS;
    if (weights) {
        total = weights_part_filters(weights, storage->first_filter);
        step = round_up(divide_up(PIECE_ELEMENTS, weights->padded_channels), weights->filter_group);
    } else if (storage->data) {
        total = data_count(storage->data);
    } else if (storage->literal) {
        total = 1;
    }
    for (int64_t first = 0; first < total; first += step) {
        struct piece piece = {storage, storage->first_filter + first, min_i64(step, total - first)};
        VEC_PUSH(pool, &work->pieces, piece);
    }
}

static void work_on_pieces(void *argument) {
    struct packing_thread *worker = argument;
    struct packing_work *work = worker->work;
    struct packer packer = {.module = work->module, .sink = work->sink, .positions = work->positions};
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

static void note_lack_of_memory(struct packing_thread *worker) {
    worker->lacked_memory = true;
    worker->work->stopped = true;
}

static void *run_worker(void *worker) {
    if (!guard_run(work_on_pieces, worker)) note_lack_of_memory(worker);
    return NULL;
}

static void report_fault(struct pool *pool, const struct packing_work *work,
                         const struct packing_thread *worker, struct diag *diag) {
    const struct piece_fault *fault = &worker->fault;
    if (fault->write_error) {
        diag_error(diag, NO_SPAN, "cannot write '%s': %s", work->sink->name,
                   system_error(fault->write_error));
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
    ork_type type = storage->weights ? storage->weights->type : storage->type;
    diag_error(diag, storage->span, "tensor '%s' has %g at [%s], which is too large for %s", data->name,
               value, place, type_name(type));
    if (type == ORK_F16 && isfinite(fault->value)) diag_hint(diag, "bf16 has the range of f32");
}

bool write_constants(const struct module *module, const int64_t *positions, const struct blob_sink *sink,
                     struct diag *diag) {
    struct pool pool = {0};
    struct packing_work work = {.module = module, .sink = sink, .positions = positions};
    VEC_EACH (placed, &module->storages) add_pieces(&pool, &work, placed->storage);
    struct packing_thread workers[MOST_THREADS];
    for (int i = 0; i < MOST_THREADS; i++)
        workers[i] = (struct packing_thread){
            .work = &work, .reports_progress = i == 0 && sink->progress, .failed_piece = SIZE_MAX};
    int64_t wanted = min_i64(MOST_THREADS, sysconf(_SC_NPROCESSORS_ONLN));
    wanted = min_i64(wanted, (int64_t)work.pieces.count / LEAST_PIECES_FOR_THREAD);
    int64_t started = 1;
    while (started < wanted &&
           pthread_create(&workers[started].thread, NULL, run_worker, &workers[started]) == 0)
        started++;
    /* This thread must not unwind past the others, which use its stack. */
    if (!pool_try(work_on_pieces, &workers[0])) note_lack_of_memory(&workers[0]);
    /* Every piece before a failed one was taken before it, so the first fault is the same with any number of
     * threads. */
    const struct packing_thread *first = &workers[0];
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
