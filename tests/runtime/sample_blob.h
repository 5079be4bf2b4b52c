/* A small blob put together by hand, so that the runtime's tests need no compiler and can damage any part.
 *
 *     dim M <= 8                          two schedules, for 4 rows and for 8
 *     input x : f16[M, 32]
 *     input pos : i32[1]
 *     state cache : f16[16, 32]
 *     output y = linear(x, w)             f16[M, 64]; three tasks in two lanes
 *     output seen = store(cache, x, pos)  the store overlaps the submit, and the copy out has a guard
 */
#ifndef ORK_TESTS_RUNTIME_SAMPLE_BLOB_H
#define ORK_TESTS_RUNTIME_SAMPLE_BLOB_H

#include "npu/rk3588/registers.h"
#include "runtime/blob_format_1.h"
#include "runtime/host_format.h"
#include "tests/runtime/damaged_blob.h"

enum { SAMPLE_M = 8, SAMPLE_K = 32, SAMPLE_N = 64, SAMPLE_CACHE_ROWS = 16, SAMPLE_LAST_GUARDED_POS = 8 };

enum sample_arena { IN_WEIGHTS, IN_TO_NPU, IN_FROM_NPU, IN_HOST, IN_STATE, SAMPLE_ARENAS };
enum sample_tensor { SAMPLE_X, SAMPLE_Y, SAMPLE_POS, SAMPLE_SEEN, SAMPLE_TENSORS };
/* The steps of each schedule. */
enum sample_step { AT_CHECK, AT_COPY_IN, AT_SUBMIT, AT_STORE, AT_COPY_OUT, AT_COPY_SEEN, SAMPLE_STEPS };
enum { SAMPLE_SCHEDULES = 2, SAMPLE_TASKS = 3, SAMPLE_TASK_WORDS = 122, SAMPLE_TASK_RELOCATIONS = 3 };

/* A blob's sections, with the data sections after the records. */
struct sample {
    struct blob_header header;
    struct blob_section sections[SECTION_DATA + 1];
    char strings[256];
    struct blob_dim dims[1];
    struct blob_tensor tensors[SAMPLE_TENSORS];
    struct blob_meta meta[1];
    struct blob_arena arenas[SAMPLE_ARENAS];
    struct blob_schedule schedules[SAMPLE_SCHEDULES];
    union {
        struct blob_step steps[SAMPLE_SCHEDULES * SAMPLE_STEPS];
        struct format_1_step format_1_steps[SAMPLE_SCHEDULES * SAMPLE_STEPS];
    };
    struct blob_task tasks[SAMPLE_SCHEDULES * SAMPLE_TASKS];
    uint64_t words[SAMPLE_SCHEDULES * SAMPLE_TASKS * SAMPLE_TASK_WORDS];
    struct blob_relocation relocations[SAMPLE_SCHEDULES * SAMPLE_TASKS * SAMPLE_TASK_RELOCATIONS];
    uint64_t host[512];
    _Alignas(BLOB_PAGE) uint16_t weights[SAMPLE_N * SAMPLE_K];
};

/* The struct's bytes are the blob. Its last section is an optional one of an unknown kind. */
void sample_make(struct sample *sample);
/* The same blob as the first release would have written it. */
void sample_to_format_1(struct sample *sample);
/* Makes the store wait for the submit, in both schedules. */
void sample_forbid_overlap(struct sample *sample);
/* Makes one schedule of both, for up to 4 rows, so that a run has two submits. */
void sample_join_schedules(struct sample *sample);
float sample_weight(int filter, int channel);

/* The word of a task that writes a register. */
uint64_t *sample_word(struct sample *sample, int task, enum rk3588_register reg);
void sample_set_field(struct sample *sample, int task, enum rk3588_field field, uint32_t value);
/* The views of a host step. */
struct host_view *sample_views(struct sample *sample, int step);

#endif
