/* host_call_check: each test damages a good call in one way at a time. */
#include "tests/unit/host_expect.h"

#include <string.h>

enum { X, Y, GAIN, POSITION, SCALES };
enum { LOAD, OPERATION, STORE };

/* Six rows of eight through one operation that can take a gain and a position. */
static struct builder *program(enum row_op op) {
    struct builder *b = builder_new_rows(6);
    add_load(b, 0, add_random(b, (struct view_spec){ORK_F16, 1, 6, 8, .panel_rows = 4}, 1));
    struct row_instruction *in = add_op(b, op, ORK_F16, 0, 8);
    add_store(b, 0, add_view(b, (struct view_spec){ORK_F32, 1, 6, 8, .written = true}));
    in->view[0] = in->view[1] = add_random(b, (struct view_spec){ORK_F32, .rows = 1, .columns = 4}, 1);
    add_integer(b, 0);
    in->count = 4;
    in->period = fixed(6);
    if (op == ROW_ROPE) in->count = 8;
    if (op == ROW_ROPE || op == ROW_SOFTMAX) in->view[0] = POSITION;
    if (op == ROW_HADAMARD)
        in->view[0] = add_random(b, (struct view_spec){ORK_F32, .rows = 1, .columns = 8}, 1);
    if (op == ROW_QUANTISE_ROW || op == ROW_NARROW_ROW)
        in->view[0] = add_view(b, (struct view_spec){ORK_F32, 1, 6, 1, .written = true});
    expect_run(b);
    return b;
}

static struct builder *relu(void) {
    return program(ROW_RELU);
}

static void damaged_headers_are_refused(void **state) {
    (void)state;
    REFUSED(relu(), b->header.routine = 0, "unknown host kernel 0");
    REFUSED(relu(), b->header.routine = ROUTINE_END, "unknown host kernel");
    REFUSED(relu(), b->header.argument_bytes = 8, "cannot have 8 bytes of arguments");
    REFUSED(relu(), b->header.argument_bytes += 4, "bytes of arguments");
    REFUSED(relu(), b->limit[2] = 0, "limit is 0");

    struct builder *b = relu();
    size_t bytes, scratch = 0;
    struct host_call *call = builder_finish(b, &bytes);
    for (size_t available = 0; available < bytes; available++) {
        assert_int_equal(host_call_check(call, available, b->arenas, 4, b->limit, &scratch), ORK_ERROR_BLOB);
        assert_non_null(strstr(ork_error_message(), "truncated"));
    }
    call->view_count = HOST_MAX_VIEWS + 1;
    assert_int_equal(host_call_check(call, bytes, b->arenas, 4, b->limit, &scratch), ORK_ERROR_BLOB);
    assert_non_null(strstr(ork_error_message(), "65 views"));
    free(call);
    builder_free(b);
}

static void damaged_views_are_refused(void **state) {
    (void)state;
    const struct blob_size enormous = {UINT32_MAX, {255, 255, 255, 255}};
    REFUSED(relu(), b->views[X].arena = 4, "unknown arena 4");
    REFUSED(relu(), b->views[X].type = TYPE_COUNT, "unknown type");
    REFUSED(relu(), b->views[X].flags = 4, "unknown flags");
    REFUSED(relu(), b->views[X].offset = 8, "misaligned");
    REFUSED(relu(), b->views[X].offset = 16, "128 bytes at 16, is outside its arena of 128");
    REFUSED(relu(), b->views[X].offset = (uint64_t)-16, "outside its arena");
    REFUSED(relu(), b->views[X].planes = 2, "outside its arena");
    REFUSED(relu(), (b->views[X].planes = 2, b->arenas[X].size *= 2), "planes that nothing sums");
    REFUSED(relu(), b->arenas[Y].size--, "outside its arena");
    REFUSED(relu(), b->arenas[Y].writable = false, "may not write");
    REFUSED(relu(), b->arenas[X].readable = false, "may not read");
    REFUSED(relu(), b->views[X].planes = 0, "empty");
    REFUSED(relu(), b->views[X].batches = fixed(0), "empty");
    REFUSED(relu(), (b->limit[1] = UINT32_MAX, b->views[Y].rows = enormous), "too large");
    REFUSED(relu(), b->views[X].padded_batches = b->views[X].padded_rows = 1U << 31, "too large");
    REFUSED(relu(), b->views[X].batches = fixed(2), "larger than its padded size");
    REFUSED(relu(), b->views[X].padded_rows = 4, "larger than its padded size");
    REFUSED(relu(), b->views[X].padded_columns = 7, "larger than its padded size");
    REFUSED(relu(), b->views[X].panel_rows = 3, "8 rows in panels of 3");
    REFUSED(relu(), b->views[X].strip_columns = 3, "not whole atoms");
    REFUSED(relu(), b->views[X].arena = Y, "views 0 and 1 overlap");
    REFUSED(relu(), b->code[LOAD].view[0] = Y, "is read, but marked as written");
    REFUSED(relu(), b->code[STORE].view[0] = X, "is written, but not marked");
    REFUSED(relu(), b->code[LOAD].view[0] = 4, "view 4 is named");
    REFUSED(relu(), b->code[LOAD].view[0] = NO_VIEW, "view 255 is named");
}

static void damaged_programs_are_refused(void **state) {
    (void)state;
    REFUSED(relu(), b->rows.rows = fixed(0), "no rows");
    REFUSED(relu(), b->rows.rows = fixed(5), "is 6 x 8, but must be 5 x 8");
    REFUSED(relu(), b->rows.register_count = 17, "17 registers");
    REFUSED(relu(), b->rows.instruction_count = 4, "cannot have 4 instructions");
    REFUSED(relu(), b->rows.instruction_count = 2, "stores nothing");
    REFUSED(relu(), b->code[OPERATION].op = 0, "instruction 1: unknown operation 0");
    REFUSED(relu(), b->code[OPERATION].op = ROW_OP_END, "unknown operation");
    REFUSED(relu(), b->code[OPERATION].type = 99, "unknown type 99");
    REFUSED(relu(), b->code[OPERATION].flags = 0x80, "unknown flags");
    REFUSED(relu(), b->code[OPERATION].result = 1, "unknown register 1");
    REFUSED(relu(), b->code[STORE].a = 200, "unknown register 200");
    REFUSED(program(ROW_ADD), (b->rows.register_count = 2, b->code[OPERATION].b = 1),
            "read before it is set");
    REFUSED(relu(), b->code[OPERATION].columns = fixed(7), "has 8 columns, but must have 7");
    REFUSED(program(ROW_CONSTANT), b->code[OPERATION].columns = fixed(1U << 30),
            "cannot have 1073741824 columns");
    REFUSED(relu(), b->code[OPERATION].type = ORK_I8, "must be a float");
    REFUSED(relu(), b->code[LOAD].type = ORK_I32, "view 0 has the wrong type");
    REFUSED(relu(), b->code[LOAD].type = b->views[X].type = ORK_I16, "register 0 holds the wrong type");
    REFUSED(program(ROW_CAST), b->code[OPERATION].type = ORK_I32, "view 1 has the wrong type");
    REFUSED(relu(), b->code[STORE].op = ROW_STORE_NIBBLES, "register 0 holds the wrong type");
    REFUSED(relu(), add_store(b, 0, Y), "written twice");
    REFUSED(relu(), add_view(b, any_layout(ORK_F32, 1, 99, true)), "marked as written, but is not");
    REFUSED(relu(), b->code[LOAD].broadcast = 1, "rank 0 cannot have broadcast");
    REFUSED(relu(), (b->code[LOAD].broadcast = 1, b->code[LOAD].rank = ORK_MAX_RANK), "rank 6");
    REFUSED(relu(), b->code[LOAD].broadcast = b->code[LOAD].rank = 1, "its shape has 0 rows");
}

static void damaged_operands_are_refused(void **state) {
    (void)state;
    REFUSED(relu(), b->code[OPERATION].op = ROW_INTEGER_ADD, "its result cannot have type");
    REFUSED(relu(), (b->code[OPERATION].op = ROW_INTEGER_ABS, b->code[OPERATION].type = ORK_I32),
            "holds the wrong type");
    REFUSED(relu(), b->code[OPERATION].op = ROW_COMPARE, "its result cannot have type");
    REFUSED(relu(), (b->code[OPERATION].op = ROW_COMPARE, b->code[OPERATION].a = 99), "unknown register 99");
    REFUSED(relu(), b->code[OPERATION].op = ROW_KEEP, "holds the wrong type");
    REFUSED(program(ROW_EITHER), b->code[OPERATION].b = 1, "unknown register 1");
    REFUSED(relu(), b->code[OPERATION].op = ROW_QUANTISE_ZERO, "its result cannot have type");
    REFUSED(relu(), b->code[OPERATION].op = ROW_DEQUANTISE, "holds the wrong type");
    REFUSED(program(ROW_RMSNORM), b->code[OPERATION].count = 3, "not runs of 3");
    REFUSED(program(ROW_RMSNORM), b->code[OPERATION].count = 0, "has 4 elements, but must have 8");
    REFUSED(program(ROW_LAYERNORM), b->code[OPERATION].view[1] = POSITION, "wrong type");
    REFUSED(program(ROW_SOFTMAX), b->code[OPERATION].period = fixed(0), "period is 0");
    REFUSED(program(ROW_SOFTMAX), b->code[OPERATION].view[0] = GAIN, "wrong type");
    REFUSED(program(ROW_HADAMARD), b->code[OPERATION].count = 2, "not a power of two");
    REFUSED(program(ROW_HADAMARD), b->code[OPERATION].count = 6, "not a power of two");
    REFUSED(program(ROW_HADAMARD), b->code[OPERATION].count = 16, "not a power of two");
    REFUSED(program(ROW_HADAMARD), b->code[OPERATION].view[0] = POSITION, "view");
    REFUSED(program(ROW_ROPE), b->code[OPERATION].count = 0, "not even heads");
    REFUSED(program(ROW_ROPE), b->code[OPERATION].count = 1, "not even heads");
    REFUSED(program(ROW_ROPE), b->code[OPERATION].count = 4, "must have 2");
    REFUSED(program(ROW_ROPE), b->code[OPERATION].turned = 10, "turns 10 columns of a head of 8");
    REFUSED(program(ROW_SOFTMAX),
            (b->code[OPERATION].view[0] = NO_VIEW, b->code[OPERATION].sliding.size = 2,
             b->code[OPERATION].period = fixed(0)),
            "period is 0");
    REFUSED(program(ROW_QUANTISE_ROW), b->code[OPERATION].count = 0, "0 levels");
    REFUSED(program(ROW_NARROW_ROW), b->views[SCALES].rows = fixed(5), "must be 6 x 1");
    REFUSED(program(ROW_QUANTISE_ROW), b->views[SCALES].rows = fixed(5), "must be 6 x 1");
    REFUSED(relu(), (b->code[LOAD].op = ROW_GATHER, b->code[LOAD].view[1] = POSITION), "must have 6");
    REFUSED(relu(), (b->code[STORE].op = ROW_STORE_AT, b->code[STORE].view[1] = GAIN), "wrong type");
    REFUSED(relu(),
            (b->code[STORE].op = ROW_STORE_AT, b->code[STORE].view[1] = POSITION,
             b->code[STORE].view[0] = add_view(b, (struct view_spec){ORK_F16, 1, 9, 8, 1, .written = true})),
            "must be dense");
}

static struct builder *sum(void) {
    struct builder *b = builder_new_rows(2);
    struct row_instruction *in = add_op(b, ROW_SUM, ORK_F32, 0, 8);
    in->count = 2;
    in->view[0] = add_random(b, (struct view_spec){ORK_I32, 1, 2, 8, .planes = 3}, 9);
    add_store(b, 0, add_view(b, any_layout(ORK_F32, 2, 8, true)));
    in->view[1] = add_random(b, any_layout(ORK_I32, 2, 8, false), 9);
    in->view[2] = add_random(b, any_layout(ORK_F32, 2, 8, false), 9);
    expect_run(b);
    return b;
}

static void damaged_sums_are_refused(void **state) {
    (void)state;
    REFUSED(sum(), b->code[0].count = 0, "no planes");
    REFUSED(sum(), b->code[0].count = 1, "must be 3 x 8");
    REFUSED(sum(), b->code[0].flags = ROW_NIBBLES, "must be 4 x 8");
    REFUSED(sum(), b->code[0].type = ORK_I32, "with no scale");
    REFUSED(sum(), b->views[0].type = ORK_F32, "view 0 has the wrong type");
    REFUSED(sum(), b->views[3].type = ORK_I32, "view 3 has the wrong type");
}

static struct builder *paired_sum(void) {
    struct builder *b = builder_new_rows(4);
    struct row_instruction *in = add_op(b, ROW_SUM, ORK_I32, 0, 8);
    in->count = 1;
    in->view[0] = add_random(b, (struct view_spec){ORK_I32, 1, 4, 8, .panel_rows = 4, .paired = true}, 9);
    add_store(b, 0, add_view(b, any_layout(ORK_I32, 4, 8, true)));
    expect_run(b);
    return b;
}

static void only_whole_pairs_of_sums_are_taken(void **state) {
    (void)state;
    REFUSED(paired_sum(), b->views[0].panel_rows = 1, "cannot be paired");
    REFUSED(paired_sum(), b->views[0].panel_rows = 0, "cannot be paired");
    REFUSED(paired_sum(), b->views[0].padded_columns = 16, "cannot be paired");
    REFUSED(paired_sum(), b->views[0].strip_columns = 16, "cannot be paired");
    REFUSED(paired_sum(), b->views[0].type = ORK_F32, "cannot be paired");
    REFUSED(paired_sum(), b->code[0].op = ROW_LOAD, "nothing sums");
}

static void sizes_must_agree_at_every_dim(void **state) {
    (void)state;
    REFUSED(relu(), (b->limit[0] = 6, b->views[X].rows = times_dim(1)), "is 1 x 8, but must be 6 x 8");
    /* At 1 the view would fill the register, and at 8 match it. */
    REFUSED(relu(), (b->limit[0] = 8, b->views[X].columns = times_dim(1)), "is 6 x 1, but must be 6 x 8");
    REFUSED(relu(),
            (b->limit[0] = b->limit[3] = 6, b->rows.rows = b->views[X].rows = times_dim(1),
             b->views[Y].rows = (struct blob_size){1, {0, 0, 0, 1}}),
            "but must be");
}

static void scratch_is_bounded(void **state) {
    (void)state;
    struct builder *b = program(ROW_SOFTMAX);
    b->views[X].panel_rows = 0;
    b->arenas[X].size = b->arenas[Y].size = UINT64_MAX;
    b->views[X].columns = b->views[Y].columns = b->code[LOAD].columns = b->code[OPERATION].columns =
        fixed(1U << 30);
    expect_refusal(b, "bytes of scratch memory");
}

/* A good call of another kernel, with all its views 32 x 32. */
static struct builder *other(enum host_routine kernel) {
    struct builder *b = builder_new(kernel);
    struct blob_size one = fixed(1), side = fixed(32);
    int inputs = kernel == ROUTINE_ATTENTION ? 3 : 1;
    for (int i = 0; i <= inputs; i++)
        add_random(b, (struct view_spec){ORK_F16, 1, 32, 32, .written = i == inputs}, 1);
    if (kernel == ROUTINE_COPY) b->copy = (struct host_copy){.rank = 1, .shape = {side}, .to.stride = {one}};
    if (kernel == ROUTINE_REDUCE) b->reduce = (struct host_reduce){side, one, side, .mean = 0};
    if (kernel == ROUTINE_PACK)
        b->pack = (struct host_pack){.filters = side,
                                     .channels = side,
                                     .padded_batches = 1,
                                     .padded_filters = 32,
                                     .padded_channels = 32,
                                     .slice_channels = 32,
                                     .filter_group = 16};
    if (kernel == ROUTINE_ATTENTION)
        b->attention =
            (struct host_attention){one, side, side, 8, 4, 4, .position_view = NO_VIEW, .mask_view = NO_VIEW};
    expect_run(b);
    return b;
}

static void damaged_moves_are_refused(void **state) {
    (void)state;
    REFUSED(other(ROUTINE_COPY), b->copy.rank = 7, "rank is 7");
    REFUSED(other(ROUTINE_COPY), b->copy.shape[0] = fixed(0), "cannot copy 0");
    REFUSED(other(ROUTINE_COPY), b->views[1].type = ORK_I16, "wrong type");
    REFUSED(other(ROUTINE_COPY), b->header.view_count = 1, "view 1 is named");
    REFUSED(other(ROUTINE_COPY), (b->limit[0] = 2, b->copy.from.back = (struct blob_size){1, {99}}),
            "too large");
    REFUSED(other(ROUTINE_REDUCE), b->reduce.length = fixed(2), "must have 2048");
    REFUSED(other(ROUTINE_REDUCE), (b->reduce.length = fixed(2), b->reduce.inner = fixed(16)),
            "must have 512");
    REFUSED(other(ROUTINE_REDUCE), b->views[0].type = ORK_I16, "wrong type");
    REFUSED(other(ROUTINE_PACK), b->pack.batch_rank = 7, "rank is 7");
    REFUSED(other(ROUTINE_PACK), b->pack.batch_rank = 1, "packs nothing");
    REFUSED(other(ROUTINE_PACK), b->pack.limit = 3, "unknown limit");
    REFUSED(other(ROUTINE_PACK), b->pack.window.keys = 9, "its window needs a limit");
    REFUSED(other(ROUTINE_PACK), b->pack.limit = PACK_LIMIT_FILTERS, "view 2 is named");
    REFUSED(other(ROUTINE_PACK), b->pack.filter_group = 0, "groups of 0");
    REFUSED(other(ROUTINE_PACK), b->pack.filter_group = 24, "groups of 24");
    REFUSED(other(ROUTINE_PACK), b->pack.slice_channels = 0, "slices of 0");
    REFUSED(other(ROUTINE_PACK), b->pack.slice_channels = 48, "slices of 48");
    REFUSED(other(ROUTINE_PACK), b->pack.filters = fixed(33), "larger than its padded size");
    REFUSED(other(ROUTINE_PACK), b->pack.padded_batches = 2, "must have 2048");
    REFUSED(other(ROUTINE_PACK), b->views[1].type = ORK_I8, "wrong type");
    REFUSED(builder_new(ROUTINE_CHECK), b->check.subject = 2, "unknown subject");
    REFUSED(builder_new(ROUTINE_CHECK), add_view(b, any_layout(ORK_F32, 1, 1, false)), "wrong type");
}

/* One row out of 32 filters of 64 channels, with two scales for each. */
static struct builder *unpacking(void) {
    struct builder *b = builder_new(ROUTINE_UNPACK);
    add_random(b, (struct view_spec){ORK_I8, 1, 32, 64, .written = false}, 100);
    add_view(b, (struct view_spec){ORK_F32, 1, 1, 50, .written = true});
    add_integer(b, 29);
    add_random(b, (struct view_spec){ORK_F32, 1, 2, 30, .written = false}, 1);
    b->unpack = (struct host_unpack){.all_filters = 30,
                                     .padded_filters = 32,
                                     .padded_channels = 64,
                                     .slice_channels = 32,
                                     .filter_group = 32,
                                     .scale_channels = 32};
    expect_run(b);
    return b;
}

static void a_damaged_unpacking_is_refused(void **state) {
    (void)state;
    REFUSED(unpacking(), b->unpack.filter_group = 0, "groups of 0");
    REFUSED(unpacking(), b->unpack.filter_group = 24, "groups of 24");
    REFUSED(unpacking(), b->unpack.slice_channels = 0, "slices of 0");
    REFUSED(unpacking(), b->unpack.slice_channels = 48, "slices of 48");
    REFUSED(unpacking(), b->unpack.scale_channels = 16, "cannot share a scale");
    REFUSED(unpacking(), b->unpack.scale_channels = 64, "must be 1 x 30");
    REFUSED(unpacking(), b->unpack.scale_channels = 0, "wrong type");
    REFUSED(unpacking(), b->unpack.all_filters = 31, "must be 2 x 31");
    REFUSED(unpacking(), b->unpack.padded_filters = 64, "must have 4096");
    REFUSED(unpacking(), (b->unpack.padded_filters = 64, b->unpack.padded_channels = 32), "wider than");
    REFUSED(unpacking(), (b->views[1].rows = fixed(2), b->views[1].columns = fixed(25)), "must have 2");
    REFUSED(unpacking(), b->header.view_count = 3, "view 3 is named");
}

static void damaged_attention_is_refused(void **state) {
    (void)state;
    REFUSED(other(ROUTINE_ATTENTION), b->attention.key_heads = 0, "cannot share 0");
    REFUSED(other(ROUTINE_ATTENTION), b->attention.key_heads = 3, "cannot share 3");
    REFUSED(other(ROUTINE_ATTENTION), b->attention.softcap = -1, "softcap");
    REFUSED(other(ROUTINE_ATTENTION), b->attention.ring_positions = 99, "a ring needs a position");
    REFUSED(other(ROUTINE_ATTENTION),
            (b->attention.ring_positions = 99, b->attention.window = 2,
             b->attention.position_view = add_integer(b, 0)),
            "a ring of 32 rows does not hold");
    REFUSED(other(ROUTINE_ATTENTION), b->attention.key_heads = 2, "must be 32 x 16");
    REFUSED(other(ROUTINE_ATTENTION), b->attention.head = 0, "must be 32 x 0");
    REFUSED(other(ROUTINE_ATTENTION), b->attention.keys = fixed(33), "must be 33 x 32");
    REFUSED(other(ROUTINE_ATTENTION), b->attention.position_view = 0, "wrong type");
    REFUSED(other(ROUTINE_ATTENTION), b->attention.mask_view = 3, "marked as written");
    struct builder *b = other(ROUTINE_ATTENTION);
    for (int i = 0; i < 4; i++) {
        b->views[i].rows = b->attention.queries = b->attention.keys = fixed(1U << 24);
        b->arenas[i].size = UINT64_MAX;
    }
    expect_refusal(b, "too much work");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damaged_headers_are_refused),   cmocka_unit_test(damaged_views_are_refused),
        cmocka_unit_test(damaged_programs_are_refused),  cmocka_unit_test(damaged_operands_are_refused),
        cmocka_unit_test(damaged_sums_are_refused),      cmocka_unit_test(only_whole_pairs_of_sums_are_taken),
        cmocka_unit_test(sizes_must_agree_at_every_dim), cmocka_unit_test(scratch_is_bounded),
        cmocka_unit_test(damaged_moves_are_refused),     cmocka_unit_test(a_damaged_unpacking_is_refused),
        cmocka_unit_test(damaged_attention_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
