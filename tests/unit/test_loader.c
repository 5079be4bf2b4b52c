/* Each check of the loader, by a blob that breaks just that one. */
#include "runtime/blob.h"
#include "tests/runtime/idle_device.h"
#include "tests/runtime/sample_checks.h"

static struct sample sample;
static struct idle_device device;

static ork_status try_bytes(const void *bytes, size_t size) {
    idle_device_init(&device, true);
    ork_model *model;
    ork_status status = ork_model_load(&device.base, bytes, size, &model);
    assert_true((status == ORK_OK) == (model != NULL));
    ork_model_free(model);
    assert_true(device.buffers == 0 && device.prepared == 0 && device.base.models == 0);
    return status;
}

static ork_status try_repaired(void) {
    repair_checksums(&sample, sizeof sample);
    return try_bytes(&sample, sizeof sample);
}

/* `damage` is an expression that edits `sample`. Nothing may be allocated on the device for such a blob. */
#define REFUSED(damage, text)                                                          \
    (sample_make(&sample), damage, assert_fails(try_repaired(), ORK_ERROR_BLOB, text), \
     assert_int_equal(device.calls, 0))
#define ACCEPTED(change) (sample_make(&sample), change, assert_ok(try_repaired()))
#define SET_FIELD(task, field, value) sample_set_field(&sample, task, field, value)
#define WORD(task, reg) (*sample_word(&sample, task, reg))
#define SECTION_OF(kind) sample.sections[(kind)-1]

enum { LAST_TASK = SAMPLE_SCHEDULES * SAMPLE_TASKS - 1, UNKNOWN_SECTION = SECTION_DATA };

static void foreign_files_are_named(void **state) {
    (void)state;
    const char *const files[][2] = {{"GGUF\3", "a GGUF model"},
                                    {"RKNN\6", "Rockchip's own runtime"},
                                    {"\x93NUMPY\1", "a NumPy array"},
                                    {"version https://git-lfs", "Git LFS pointer"},
                                    {"\x89ORK\n\x1a\n", "text mode"},
                                    {"input x : f16[4]\n", "compile a source with orkc"},
                                    {"\177ELF\2\1", "not an ork blob: its magic number is wrong"},
                                    {"", "empty"}};
    for (size_t i = 0; i < sizeof files / sizeof *files; i++)
        assert_fails(try_bytes(files[i][0], strlen(files[i][0])), ORK_ERROR_BLOB, files[i][1]);
}

static void every_truncation_is_named(void **state) {
    (void)state;
    sample_make(&sample);
    for (size_t size = 1; size < sizeof sample; size += size < 600 ? 1 : 97) {
        void *cut = memcpy(test_malloc(size), &sample, size);
        assert_fails(try_bytes(cut, size), ORK_ERROR_BLOB, "truncated");
        test_free(cut);
    }
    REFUSED(sample.header.file_size--, "its header says");
}

static void a_changed_byte_in_any_section_is_found(void **state) {
    (void)state;
    sample_make(&sample);
    uint8_t *bytes = (uint8_t *)&sample;
    size_t tables_end = offsetof(struct sample, host) + sizeof sample.host;
    for (size_t at = 0; at < sizeof sample; at += at < 600 ? 1 : 61) {
        if (at >= tables_end && at < offsetof(struct sample, weights)) continue; /* Padding. */
        bytes[at] ^= 0x10;
        assert_fails(try_bytes(bytes, sizeof sample), ORK_ERROR_BLOB, at < 16 ? "" : "checksum");
        bytes[at] ^= 0x10;
    }
    assert_ok(try_bytes(bytes, sizeof sample));
}

static void newer_blobs_and_other_chips_are_named(void **state) {
    (void)state;
    REFUSED(sample.header.version = 3, "newer than this runtime: its format version is 3");
    REFUSED(sample.header.version = 0, "version 0");
    REFUSED(sample.sections[UNKNOWN_SECTION].flags = 0, "does not know its required section 12 (kind 1000");
    REFUSED(SECTION_OF(SECTION_META).flags = 2, "newer");
    REFUSED(memcpy(sample.header.target, "rk3576", 7),
            "another chip: its target is 'rk3576', and this device is an rk3588; compile it again with "
            "--target rk3588");
    REFUSED(memset(sample.header.target, 'a', sizeof sample.header.target), "no end");
}

static void unknown_optional_sections_are_not_even_read(void **state) {
    (void)state;
    sample_make(&sample);
    sample.sections[UNKNOWN_SECTION].offset = offsetof(struct sample, weights) - 8;
    repair_checksums(&sample, sizeof sample);
    ((uint8_t *)&sample)[sample.sections[UNKNOWN_SECTION].offset] ^= 1;
    assert_ok(try_bytes(&sample, sizeof sample));
}

static void sections_are_checked(void **state) {
    (void)state;
    REFUSED(sample.header.section_count = UINT32_MAX, "sections; the limit");
    REFUSED(sample.header.section_count = 60000, "with 60000 sections");
    REFUSED(SECTION_OF(SECTION_WORDS).offset = UINT64_MAX - 7, "section 8 lies outside");
    REFUSED(SECTION_OF(SECTION_WORDS).size = UINT64_MAX - 7, "section 8 lies outside");
    REFUSED(SECTION_OF(SECTION_STEPS).size--, "'steps' has the impossible size");
    REFUSED(SECTION_OF(SECTION_META).kind = SECTION_DIMS, "two sections 'dims'");
    REFUSED(SECTION_OF(SECTION_STRINGS).size = 0, "strings");
    REFUSED(SECTION_OF(SECTION_STRINGS).size = 4, "end with a NUL");
    REFUSED(SECTION_OF(SECTION_SCHEDULES).size = 0, "0 schedules");
    REFUSED(SECTION_OF(SECTION_DIMS).size *= 5, "5 dims");
}

static void dims_tensors_and_meta_are_checked(void **state) {
    (void)state;
    REFUSED(sample.meta[0].value = sizeof sample.strings, "meta entry 0");
    REFUSED(sample.dims[0].name = BLOB_NONE, "name of dim 0");
    REFUSED(sample.dims[0].name = BLOB_CAPPED_DIM, "name of dim 0");
    REFUSED(sample.dims[0].name = BLOB_REST_DIM, "name of dim 0");
    REFUSED(sample.dims[0].bound = 0, "impossible bound");
    struct blob_tensor *y = &sample.tensors[SAMPLE_Y];
    REFUSED(y->name = BLOB_NONE, "tensor 1");
    REFUSED(y->role = 2, "tensor 1");
    REFUSED(y->type = ORK_I4 + 1, "tensor 1");
    REFUSED(y->rank = ORK_MAX_RANK + 1, "tensor 1");
    REFUSED(y->shape[1].factor = 0, "tensor 1");
    REFUSED(y->shape[0].power[0] = 2, "tensor 1");
    REFUSED(y->shape[1].power[1] = 1, "tensor 1");
    REFUSED(y->arena = IN_FROM_NPU, "tensor 'y' lies outside");
    REFUSED(y->arena = SAMPLE_ARENAS, "tensor 'y' lies outside");
    REFUSED(y->offset = UINT64_MAX, "tensor 'y' lies outside");
    REFUSED(y->shape[0].factor = y->shape[1].factor = 1U << 31, "tensor 'y' lies outside");
    REFUSED(sample.tensors[SAMPLE_SEEN].offset++, "tensor 'seen' lies outside");
}

static void absurd_arenas_are_refused_before_any_is_allocated(void **state) {
    (void)state;
    struct blob_arena *arenas = sample.arenas;
    REFUSED(arenas[IN_HOST].kind = ARENA_KIND_COUNT, "arena 3");
    REFUSED(arenas[IN_HOST].size = 0, "arena 'host' has 0 bytes");
    REFUSED(arenas[IN_STATE].size = UINT64_MAX, "arena 'state' has");
    REFUSED(arenas[IN_TO_NPU].size = 1U << 31, "arena 'to_npu' has 2147483648 bytes");
    REFUSED(arenas[IN_TO_NPU].size = arenas[IN_FROM_NPU].size = INT32_MAX, "4 GiB window");
    REFUSED(arenas[IN_FROM_NPU].size = 1U << 30, "its tasks reach 1536");
    REFUSED(arenas[IN_WEIGHTS].size += 16, "'weights' names the wrong section");
    REFUSED(arenas[IN_WEIGHTS].section = BLOB_NONE, "'weights' names the wrong section");
    REFUSED(arenas[IN_STATE].section = arenas[IN_WEIGHTS].section, "'state' names the wrong section");
}

static void schedules_and_steps_are_checked(void **state) {
    (void)state;
    struct blob_step *submit = &sample.steps[AT_SUBMIT], *host = &sample.steps[AT_COPY_SEEN];
    REFUSED(sample.schedules[1].limit[0]--, "limits of schedule 1");
    REFUSED(sample.schedules[0].limit[2] = 0, "limits of schedule 0");
    REFUSED(sample.schedules[1].step_count = UINT32_MAX, "steps of schedule 1");
    REFUSED(sample.schedules[1].first_step = 0, "belong to another");
    REFUSED(sample.schedules[1].step_count--, "no schedule runs");
    REFUSED(host->queue = 2, "step 5 has an unknown kind");
    REFUSED(host->note = BLOB_NONE, "texts of step 5");
    REFUSED(host->guard.arena = IN_WEIGHTS, "guard of step 5");
    REFUSED(host->guard.arena = SAMPLE_ARENAS, "guard of step 5");
    REFUSED(host->guard.offset = sample.arenas[IN_HOST].size - 3, "guard of step 5");
    REFUSED(host->host_call += 4, "call of step 5");
    REFUSED(host->host_call = sizeof sample.host, "call of step 5");
    REFUSED(submit->lane_tasks[0] = 0, "empty lane");
    REFUSED((submit->lane_tasks[1] = 0, submit->lane_tasks[2] = 1), "empty lane");
    REFUSED(submit->lane_tasks[2] = UINT32_MAX, "tasks of step 2");
    REFUSED(submit->first_task = 1, "belong to another step");
    REFUSED(submit->flags = 2, "step 2 has an unknown flag");
    REFUSED(submit->reserved = 1, "step 2 has an unknown flag");
}

static void format_1_steps_are_checked(void **state) {
    (void)state;
    struct format_1_step *submit = &sample.format_1_steps[AT_SUBMIT];
    ACCEPTED(sample_to_format_1(&sample));
    REFUSED((sample_to_format_1(&sample), submit->overlapped = 4), "past the end of its schedule");
    REFUSED((sample_to_format_1(&sample), submit[1].queue = STEP_ON_NPU), "overlaps another submit");
    REFUSED((sample_to_format_1(&sample), submit[1].queue = 2), "step 3 has an unknown kind");
    REFUSED((sample_to_format_1(&sample), submit->flags = 1 << 16),
            "step 2 has a flag or a wait that format 1");
    REFUSED((sample_to_format_1(&sample), submit->overlapped = 2),
            "step 4 reads a cache line of 'from_npu' that step 2 writes");
    /* Neither format passes for the other. */
    REFUSED(sample.header.version = 1, "step 0 has a flag or a wait that format 1 lacks");
    REFUSED((sample_to_format_1(&sample), sample.header.version = 2), "step 0 waits for step 0");
}

static void a_wait_names_an_earlier_step_of_the_other_queue(void **state) {
    (void)state;
    struct blob_step *steps = sample.steps;
    REFUSED(steps[AT_SUBMIT].waits_for = AT_SUBMIT, "step 2 waits for step 2, which does not come before it");
    REFUSED(steps[AT_SUBMIT].waits_for = AT_COPY_OUT, "step 2 waits for step 4, which does not come before");
    REFUSED(steps[AT_STORE].waits_for = BLOB_NONE - 1, "which does not come before it");
    REFUSED(steps[AT_STORE].waits_for = AT_COPY_IN, "step 3 waits for step 1, which is on its own queue");
    REFUSED(steps[SAMPLE_STEPS].waits_for = AT_SUBMIT,
            "step 6 waits for step 2, which is in another schedule");
}

static void a_missing_wait_is_refused(void **state) {
    (void)state;
    struct blob_step *steps = sample.steps;
    const char *early_submit = "step 2 reads a cache line of 'to_npu' that step 1 writes, and does not wait";
    REFUSED(steps[AT_SUBMIT].waits_for = BLOB_NONE, early_submit);
    REFUSED(steps[AT_SUBMIT].waits_for = AT_CHECK, early_submit);
    REFUSED(steps[AT_COPY_OUT].waits_for = BLOB_NONE, "step 4 reads a cache line of 'from_npu' that step 2");
    /* A step inherits the waits of those before it on its queue. */
    ACCEPTED((sample_forbid_overlap(&sample), steps[AT_COPY_OUT].waits_for = BLOB_NONE));

    struct blob_step *second = steps + SAMPLE_STEPS;
    ACCEPTED(sample_join_schedules(&sample));
    REFUSED((sample_join_schedules(&sample), second[AT_COPY_OUT].waits_for = AT_SUBMIT),
            "step 10 reads a cache line of 'from_npu' that step 8 writes");
    /* With the second copy in gone, the second submit may still not overwrite what the host is reading. */
    REFUSED((sample_join_schedules(&sample), second[AT_COPY_IN] = second[AT_CHECK],
             second[AT_SUBMIT].waits_for = AT_STORE),
            "step 8 writes a cache line of 'from_npu' that step 4 reads");
    ACCEPTED((sample_join_schedules(&sample), second[AT_COPY_IN] = second[AT_CHECK],
              second[AT_SUBMIT].waits_for = AT_COPY_OUT));
}

/* Stores the one dim as a later release might, with a longer record, in the unused end of the strings. */
static void lengthen_the_dim(uint64_t added) {
    char *place = sample.strings + sizeof sample.strings - 32;
    memcpy(place, &sample.dims[0], sizeof sample.dims[0]);
    memcpy(place + sizeof sample.dims[0], &added, sizeof added);
    SECTION_OF(SECTION_DIMS).offset = place - (char *)&sample;
    SECTION_OF(SECTION_DIMS).size += sizeof added;
    SECTION_OF(SECTION_DIMS).added_bytes = sizeof added;
}

static void move_to_domain(uint16_t domain) {
    for (size_t i = 0; i < sizeof sample.arenas / sizeof *sample.arenas; i++)
        if (arena_is_on_device(sample.arenas[i].kind)) sample.arenas[i].domain = domain;
    for (size_t i = 0; i < sizeof sample.steps / sizeof *sample.steps; i++)
        if (sample.steps[i].queue == STEP_ON_NPU) sample.steps[i].domain = domain;
}

static void a_submit_keeps_to_its_address_domain(void **state) {
    (void)state;
    ACCEPTED(move_to_domain(15));
    REFUSED(move_to_domain(16), "cannot be in address domain 16");
    REFUSED(sample.arenas[IN_WEIGHTS].domain = 1, "runs in address domain 0, but has an address in domain 1");
    REFUSED(sample.arenas[IN_FROM_NPU].domain = 3,
            "runs in address domain 0, but has an address in domain 3");
    REFUSED(sample.steps[AT_SUBMIT].domain = 2, "runs in address domain 2, but has an address in domain 0");
    REFUSED(sample.steps[AT_SUBMIT].domain = 16, "step 2 cannot be in address domain 16");
    REFUSED(sample.steps[0].domain = 1, "step 0 cannot be in address domain 1");
    REFUSED(sample.arenas[sample.tensors[0].arena].domain = 1, "cannot be in address domain 1");
}

static void what_later_releases_add_is_skipped_or_named(void **state) {
    (void)state;
    ACCEPTED(sample.sections[UNKNOWN_SECTION].kind = SECTION_VOCABULARY);
    ACCEPTED(lengthen_the_dim(0));
    REFUSED(lengthen_the_dim(UINT64_C(1) << 56), "record 0 of its section 'dims' sets a member");
    REFUSED(SECTION_OF(SECTION_DIMS).added_bytes = 8, "'dims' has the impossible size");
    REFUSED(SECTION_OF(SECTION_DATA).added_bytes = 8, "section 11 adds bytes to records, and holds none");
}

/* Lists one state, whose record lies in the spare end of the strings. */
static void list_state(uint32_t arena, uint32_t rows, uint64_t row_bytes, uint64_t offset) {
    struct blob_state listed = {.arena = arena,
                                .positions = SAMPLE_CACHE_ROWS,
                                .rows = rows,
                                .row_bytes = row_bytes,
                                .offset = offset};
    char *place = sample.strings + sizeof sample.strings - sizeof listed - sizeof(uint64_t);
    memcpy(place, &listed, sizeof listed);
    sample.sections[UNKNOWN_SECTION] = (struct blob_section){.kind = SECTION_STATES,
                                                             .flags = SECTION_OPTIONAL,
                                                             .offset = place - (char *)&sample,
                                                             .size = sizeof listed};
}

static void a_listed_state_lies_in_an_arena_for_states(void **state) {
    (void)state;
    ACCEPTED(list_state(IN_STATE, 1, sample.arenas[IN_STATE].size, 0));
    REFUSED(list_state(IN_STATE, 1, sample.arenas[IN_STATE].size, 1), "outside the arenas for states");
    REFUSED(list_state(IN_STATE, 2, UINT64_C(1) << 63, 0), "outside the arenas for states");
    REFUSED(list_state(IN_HOST, 1, 2, 0), "outside the arenas for states");
    REFUSED(list_state(SAMPLE_ARENAS, 1, 2, 0), "outside the arenas for states");
    REFUSED(list_state(IN_STATE, SAMPLE_CACHE_ROWS + 1, 2, 0), "state 0 has a wrong name, type or shape");
}

static void host_calls_stay_in_the_arenas_that_they_may_use(void **state) {
    (void)state;
    REFUSED(sample_views(&sample, AT_COPY_IN)[1].arena = IN_FROM_NPU, "step 1: ");
    REFUSED(sample_views(&sample, AT_COPY_IN)[1].arena = IN_WEIGHTS, "step 1: ");
    sample_make(&sample);
    sample_views(&sample, AT_COPY_IN)[0].arena = IN_WEIGHTS;
    assert_int_equal(try_repaired(), ORK_OK);
    REFUSED(sample.arenas[IN_FROM_NPU].kind = ARENA_SCRATCH, "step 4: ");
    REFUSED(sample_views(&sample, AT_STORE)[1].offset = 16, "step 3: ");
    REFUSED(sample.schedules[0].limit[0]++, "step 1: ");
    REFUSED(sample.host[0] += ROUTINE_END, "newer than this runtime: step 0: ");
}

static void tasks_write_just_their_own_registers(void **state) {
    (void)state;
    struct blob_task *task = &sample.tasks[1];
    uint64_t trailer[NPU_TRAILER_WORDS];
    npu_write_trailer(trailer, NPU_ENABLE_CONVOLUTION, 0x1000, 126);
    for (int i = 0; i < NPU_TRAILER_WORDS; i++)
        REFUSED(WORD(1, REG_CNA_PAD_CON1) = trailer[i], "step 2, task 1 has the word");
    REFUSED(task->form = BLOB_NONE, "texts");
    REFUSED(task->flags = 2, "unknown flag");
    REFUSED(task->enable = NPU_ENABLE_PPU, "enable mask 0x20");
    REFUSED(task->enable = NPU_ENABLE_POOLING, "no register that it may write");
    REFUSED(task->enable = NPU_ENABLE_DPU_ALONE, "no register that it may write");
    REFUSED(task->first_word = UINT32_MAX, "words outside");
    REFUSED((sample.tasks[LAST_TASK].first_word = 0, SECTION_OF(SECTION_WORDS).size -= 8),
            "shares its words");
    REFUSED(task->word_count--, "does not write register 0x506c");
    REFUSED(WORD(1, REG_CNA_PAD_CON1) = 0, "no register that it may write");
    REFUSED(WORD(1, REG_CNA_PAD_CON1) ^= UINT64_C(1) << 60, "no register that it may write");
    REFUSED(WORD(1, REG_CNA_PAD_CON1) = rk3588_word(REG_CNA_S_POINTER, 0xe), "no register that it may write");
    REFUSED(WORD(1, REG_CNA_PAD_CON1) = rk3588_word(REG_DPU_OPERATION_ENABLE, 1),
            "no register that it may write");
    REFUSED(WORD(1, REG_RDMA_WEIGHT) = rk3588_word(REG_DPU_DST_BASE_ADDR, 0), "register 0x4020 twice");
    REFUSED(SET_FIELD(1, DPU_POINTER, 1), "pointer at 0xe");
    REFUSED(WORD(1, REG_DPU_S_POINTER) = rk3588_word(REG_DPU_BS_CFG, 0x53), "pointer at 0xe");
    REFUSED(WORD(1, REG_CNA_PAD_CON0) = rk3588_word(REG_CNA_PAD_CON0, 0x100),
            "bits of unknown effect in register 0x1068");
    REFUSED(SET_FIELD(1, CNA_DECOMP_CONTROL, 1), "unknown reach in register 0x1100");
    REFUSED(SET_FIELD(1, DPU_TP_EN, 1), "unknown reach in register 0x400c");
    REFUSED(SET_FIELD(1, CNA_DMA_HEIGHT, 500), "contradicts its own sizes in register 0x1084");
    REFUSED(task->flags = TASK_MAY_START_JOB, "reuses what another job left");
    REFUSED((sample.tasks[2].flags = 0, SET_FIELD(2, CNA_WEIGHT_REUSE, 1)), "task 2 reuses");
}

static void tasks_touch_only_the_blobs_arenas(void **state) {
    (void)state;
    struct blob_relocation *feature = &sample.relocations[0], *output = &sample.relocations[2];
    REFUSED(sample.tasks[0].first_relocation = UINT32_MAX, "relocations outside");
    REFUSED(output->word = SAMPLE_TASK_WORDS, "outside its words");
    REFUSED(output->word = feature->word, "out of order");
    REFUSED(output->word++, "relocates register 0x4024, which holds no address");
    REFUSED(feature->arena = IN_HOST, "no arena of the NPU's");
    REFUSED(feature->arena = SAMPLE_ARENAS, "no arena of the NPU's");
    REFUSED(output->arena = IN_WEIGHTS, "writes arena 'weights'");
    REFUSED(output->arena = IN_TO_NPU, "writes arena 'to_npu'");
    REFUSED(sample.tasks[0].relocation_count--, "register 0x4020 with no relocation");
    REFUSED(SET_FIELD(0, RDMA_BRDMA_DATA_USE, 1), "register 0x5020 with no relocation");
    REFUSED(SET_FIELD(0, RDMA_NRDMA_DATA_USE, 1), "register 0x502c with no relocation");
    REFUSED(SET_FIELD(0, RDMA_MRDMA_DISABLE, 0), "register 0x5018 with no relocation");
    REFUSED(SET_FIELD(0, RDMA_ERDMA_DISABLE, 0), "register 0x5038 with no relocation");
    REFUSED(SET_FIELD(0, DPU_DST_BASE_ADDR, 8), "misaligned");
    REFUSED(SET_FIELD(0, DPU_DST_BASE_ADDR, 0xfffffff0), "outside its arena");
    REFUSED(SET_FIELD(LAST_TASK, DPU_DST_BASE_ADDR, 80),
            "step 8, task 2 reaches outside its arena: register 0x4020 spans bytes 80 to 1040 of 'from_npu', "
            "which has 1024");
    REFUSED(SET_FIELD(LAST_TASK, CNA_DECOMPRESS_ADDR0, 2064), "of 'weights'");
    REFUSED(SET_FIELD(LAST_TASK, CNA_LINE_STRIDE, 5), "of 'to_npu'");
    REFUSED(SET_FIELD(0, CNA_SURF_STRIDE, 0xffffffe), "spans bytes -48");
    REFUSED(SET_FIELD(2, DPU_SURF_ADD, 0xfffffff), "of 'from_npu'");
}

/* In the sample's rows of 128 bytes, lane 0 writes the first 64 and lane 1 the rest. */
static void lanes_may_interleave_but_not_meet(void **state) {
    (void)state;
    struct blob_relocation *feature = &sample.relocations[2 * SAMPLE_TASK_RELOCATIONS];
    REFUSED(SET_FIELD(2, DPU_DST_BASE_ADDR, 48),
            "step 2, task 2 of lane 1 writes bytes of 'from_npu' that lane 0 writes");
    REFUSED(SET_FIELD(2, DPU_DST_BASE_ADDR, 80), "lane 0 writes"); /* Its last atom is in the next row. */
    REFUSED(SET_FIELD(2, DPU_DST_BASE_ADDR, 432), "lane 0 writes");
    ACCEPTED(SET_FIELD(2, DPU_DST_BASE_ADDR, 448));
    ACCEPTED(SET_FIELD(1, DPU_DST_BASE_ADDR, 0)); /* A lane's own tasks are ordered. */
    REFUSED(feature->arena = IN_FROM_NPU,
            "step 2, task 2 of lane 1 reads bytes of 'from_npu' that lane 0 writes");
    REFUSED(sample.relocations[0].arena = IN_FROM_NPU,
            "task 0 of lane 0 reads bytes of 'from_npu' that lane 1 writes");
    ACCEPTED((feature->arena = IN_FROM_NPU, SET_FIELD(2, CNA_FEATURE_BASE_ADDR, 64),
              SET_FIELD(2, CNA_LINE_STRIDE, 8)));
    /* The second submit swaps the lanes' columns, so marks that were left from the first would refuse it. */
    ACCEPTED((SET_FIELD(3, DPU_DST_BASE_ADDR, 64), SET_FIELD(4, DPU_DST_BASE_ADDR, 96),
              SET_FIELD(5, DPU_DST_BASE_ADDR, 0)));
}

/* Task 0 reads a feature of 2^24 runs, which a few bytes of registers describe. */
static void scatter_first_task(void) {
    const uint32_t fields[][2] = {
        {CNA_DATAIN_HEIGHT, 2047},   {CNA_DMA_HEIGHT, 2047},     {CNA_LINE_STRIDE, 0},
        {CNA_DATAIN_CHANNEL, 65504}, {CNA_DMA_CHANNEL, 65504},   {CNA_SURF_STRIDE, 1},
        {CNA_WEIGHT_KERNELS, 1},     {CNA_WEIGHT_BYTES, 131008}, {CNA_WEIGHT_BYTES_PER_KERNEL, 131008}};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) SET_FIELD(0, fields[i][0], fields[i][1]);
    sample.arenas[IN_FROM_NPU].size = 1 << 20;
    sample.relocations[0].arena = sample.relocations[1].arena = IN_FROM_NPU;
    SET_FIELD(0, CNA_FEATURE_BASE_ADDR, 4096);
    SET_FIELD(0, CNA_DECOMPRESS_ADDR0, 4096);
}

static void the_proof_for_lanes_takes_bounded_time(void **state) {
    (void)state;
    REFUSED(scatter_first_task(), "step 2, task 0 is too scattered");
}

/* The step that overlaps the first submit becomes a copy of another, which has moved in its arena. */
static void overlap_with(enum sample_step step, int view, uint64_t offset) {
    sample.arenas[IN_TO_NPU].size = sample.arenas[IN_FROM_NPU].size = 4096;
    sample.steps[AT_STORE].host_call = sample.steps[step].host_call;
    sample_views(&sample, step)[view].offset = offset;
}

static void guard_the_store(uint64_t offset) {
    sample.steps[AT_STORE].guard = (struct blob_guard){.arena = IN_FROM_NPU, .offset = offset};
}

/* The first submit reads bytes 0 to 256 of to_npu, and writes 0 to 512 of from_npu. */
static void steps_that_may_overlap_share_no_cache_line(void **state) {
    (void)state;
    REFUSED(overlap_with(AT_COPY_IN, 1, 240), "step 3 writes a cache line of 'to_npu' that step 2 reads");
    ACCEPTED(overlap_with(AT_COPY_IN, 1, 256));
    REFUSED((overlap_with(AT_COPY_IN, 1, 272), SET_FIELD(2, CNA_FEATURE_BASE_ADDR, 16)),
            "step 3 writes a cache line");
    REFUSED((overlap_with(AT_COPY_IN, 1, 272), SET_FIELD(2, CNA_FEATURE_BASE_ADDR, 560)),
            "step 3 writes a cache line");
    ACCEPTED((overlap_with(AT_COPY_IN, 1, 272), SET_FIELD(2, CNA_FEATURE_BASE_ADDR, 576)));
    REFUSED(overlap_with(AT_COPY_OUT, 0, 496), "step 3 reads a cache line of 'from_npu' that step 2 writes");
    ACCEPTED(overlap_with(AT_COPY_OUT, 0, 512));
    ACCEPTED(sample_views(&sample, AT_STORE)[0].arena = IN_TO_NPU); /* Both only read. */
    REFUSED(guard_the_store(508), "step 3 reads a cache line of 'from_npu'");
    ACCEPTED(guard_the_store(512));
    /* A step waits before its guard is read. */
    ACCEPTED((guard_the_store(508), sample_forbid_overlap(&sample)));
}

static void a_submits_uses_are_merged(void **state) {
    (void)state;
    sample_make(&sample);
    struct blob blob;
    assert_ok(blob_read(&(struct blob_source){.bytes = (uint8_t *)&sample, .size = sizeof sample}, &blob));
    const struct blob_use wanted[] = {{IN_WEIGHTS, 0, sizeof sample.weights, false},
                                      {IN_TO_NPU, 0, 256, false},
                                      {IN_FROM_NPU, 0, 512, true}};
    assert_int_equal(blob.footprints[AT_SUBMIT].use_count, 3);
    for (size_t i = 0; i < 3; i++) {
        const struct blob_use *use = &blob.uses[blob.footprints[AT_SUBMIT].first_use + i];
        assert_true(use->arena == wanted[i].arena && use->begin == wanted[i].begin &&
                    use->end == wanted[i].end && use->written == wanted[i].written);
    }
    blob_free(&blob);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(foreign_files_are_named),
        cmocka_unit_test(every_truncation_is_named),
        cmocka_unit_test(a_changed_byte_in_any_section_is_found),
        cmocka_unit_test(newer_blobs_and_other_chips_are_named),
        cmocka_unit_test(unknown_optional_sections_are_not_even_read),
        cmocka_unit_test(sections_are_checked),
        cmocka_unit_test(dims_tensors_and_meta_are_checked),
        cmocka_unit_test(absurd_arenas_are_refused_before_any_is_allocated),
        cmocka_unit_test(schedules_and_steps_are_checked),
        cmocka_unit_test(format_1_steps_are_checked),
        cmocka_unit_test(a_wait_names_an_earlier_step_of_the_other_queue),
        cmocka_unit_test(a_missing_wait_is_refused),
        cmocka_unit_test(a_submit_keeps_to_its_address_domain),
        cmocka_unit_test(what_later_releases_add_is_skipped_or_named),
        cmocka_unit_test(a_listed_state_lies_in_an_arena_for_states),
        cmocka_unit_test(host_calls_stay_in_the_arenas_that_they_may_use),
        cmocka_unit_test(tasks_write_just_their_own_registers),
        cmocka_unit_test(tasks_touch_only_the_blobs_arenas),
        cmocka_unit_test(lanes_may_interleave_but_not_meet),
        cmocka_unit_test(the_proof_for_lanes_takes_bounded_time),
        cmocka_unit_test(steps_that_may_overlap_share_no_cache_line),
        cmocka_unit_test(a_submits_uses_are_merged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
