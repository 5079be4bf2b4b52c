/* Checks what all calls have in common, and hands each to its routine. */
#include "runtime/host/call.h"

#define MAX_SCRATCH_BYTES ((size_t)1 << 30)
#define MAX_VIEW_ELEMENTS ((size_t)1 << 36)

enum { MAX_PLANES = 1 << 24 }; /* So that a sum of planes fits an int64. */

size_t host_size_at(struct blob_size size, const uint32_t dims[BLOB_MAX_DIMS]) {
    size_t value = size.factor;
    for (int dim = 0; dim < BLOB_MAX_DIMS; dim++)
        for (int power = 0; power < size.power[dim]; power++) value = times(value, dims[dim]);
    return value;
}

static void resolve_view(const struct host_view *stored, const uint32_t *dims, struct resolved_view *view) {
    view->type = stored->type;
    view->batch_rows = host_size_at(stored->rows, dims);
    view->height = times(host_size_at(stored->batches, dims), view->batch_rows);
    view->columns = host_size_at(stored->columns, dims);
    view->elements = times(view->height, view->columns);
    view->planes = stored->planes;
    view->panel_rows = stored->panel_rows;
    view->is_paired = stored->flags & VIEW_PAIRED;
    if (!view->panel_rows) {
        view->plane_bytes = bytes_of(view->type, view->elements + (view->type == ORK_I4_PACKED));
        return;
    }
    view->padded_batches = stored->padded_batches;
    view->padded_rows = stored->padded_rows;
    view->row_atoms = pieces(stored->padded_columns, (size_t)1 << atom_shift(view->type));
    view->strip_atoms = stored->strip_columns >> atom_shift(view->type);
    view->plane_bytes = times(view->padded_batches * view->padded_rows, view->row_atoms * ATOM_BYTES);
}

/* Sets all but the views' addresses. */
static void resolve_call(const struct host_call *header, const uint32_t *dims, struct resolved_call *call) {
    call->header = header;
    call->stored_views = (const struct host_view *)(header + 1);
    call->arguments = call->stored_views + header->view_count;
    call->dims = dims;
    for (size_t i = 0; i < header->view_count; i++)
        resolve_view(&call->stored_views[i], dims, &call->views[i]);
}

ork_status host_need_view(const struct resolved_call *call, unsigned index, unsigned need) {
    if (index == NO_VIEW && (need & MAY_BE_ABSENT)) return ORK_OK;
    REQUIRE(index < call->header->view_count, "view %u is named, but there are only %u", index,
            call->header->view_count);
    const struct resolved_view *view = &call->views[index];
    REQUIRE(need & 1u << view->type, "view %u has the wrong type (%u) for its use", index, view->type);
    if (need & NEED_WRITTEN)
        REQUIRE(is_written(call, index), "view %u is written, but not marked so", index);
    else
        REQUIRE(!is_written(call, index), "view %u is read, but marked as written", index);
    REQUIRE(!(need & NEED_DENSE) || !view->panel_rows, "view %u must be dense", index);
    REQUIRE((need & MAY_HAVE_PLANES) || (view->planes == 1 && !view->is_paired),
            "view %u has planes that nothing sums", index);
    return ORK_OK;
}

ork_status host_need_matrix(const struct resolved_call *call, unsigned index, unsigned need, size_t height,
                            size_t columns) {
    TRY(host_need_view(call, index, need));
    if (index == NO_VIEW) return ORK_OK;
    const struct resolved_view *view = &call->views[index];
    REQUIRE(view->height == height && view->columns == columns, "view %u is %zu x %zu, but must be %zu x %zu",
            index, view->height, view->columns, height, columns);
    return ORK_OK;
}

ork_status host_need_elements(const struct resolved_call *call, unsigned index, unsigned need,
                              size_t elements) {
    TRY(host_need_view(call, index, need));
    REQUIRE(index == NO_VIEW || call->views[index].elements == elements,
            "view %u has %zu elements, but must have %zu", index, call->views[index].elements, elements);
    return ORK_OK;
}

ork_status host_need_cache(const struct resolved_call *call, unsigned index, struct cache_layout layout,
                           size_t rows, size_t columns, unsigned need) {
    REQUIRE(cache_layout_is_valid(layout) && columns % layout.head == 0,
            "view %u cannot be a cache with heads of %u and blocks of 2^%u rows", index, layout.head,
            layout.block_shift);
    TRY(host_need_matrix(call, index, 1u << ORK_F16 | NEED_DENSE | need,
                         round_up(rows, cache_block_rows(layout)), columns));
    /* Rounding up would spoil the proof by corners. */
    const struct host_view *view = &call->stored_views[index];
    for (int dim = 0; dim < BLOB_MAX_DIMS; dim++)
        REQUIRE(!view->batches.power[dim] && !view->rows.power[dim] && !view->columns.power[dim],
                "view %u is a cache, but its size varies", index);
    return ORK_OK;
}

ork_status host_need_range(const struct resolved_call *call, unsigned index, int64_t first, size_t span) {
    size_t elements = call->views[index].elements;
    if (first >= 0 && (size_t)first + span < elements) return ORK_OK;
    return ork_fail(ORK_ERROR_RANGE, "at these dims, element %lld is outside a tensor of %zu elements",
                    (long long)(first < 0 ? first : first + (int64_t)span), elements);
}

ork_status host_need_index(enum host_check_subject subject, int32_t value, size_t span, size_t limit) {
    if (value >= 0 && (size_t)value + span <= limit) return ORK_OK;
    if (subject == CHECK_ID)
        return ork_fail(ORK_ERROR_RANGE, "id %d is outside a table of %zu rows", value, limit);
    return ork_fail(ORK_ERROR_RANGE, "position %d, with %zu row%s from there, is outside a state of %zu rows",
                    value, span, span == 1 ? "" : "s", limit);
}

ork_status host_need_no_overflow(int64_t overflow) {
    if (!overflow) return ORK_OK;
    return ork_fail(ORK_ERROR_RANGE, "an integer result, %lld, is outside i32's range of %d to %d",
                    (long long)overflow, INT32_MIN, INT32_MAX);
}

void host_copy_arguments(const struct resolved_call *call, void *arguments, size_t bytes) {
    memset(arguments, 0, bytes);
    memcpy(arguments, call->arguments, smaller(bytes, call->header->argument_bytes));
}

void host_begin_writing(const struct resolved_call *call) {
    for (size_t i = 0; i < call->header->view_count; i++)
        if (is_written(call, i)) host_view_zero_padding(&call->views[i]);
}

static ork_status indexes_check(const struct resolved_call *call, const uint32_t limit[BLOB_MAX_DIMS],
                                size_t *scratch) {
    (void)limit;
    const struct host_check *check = call->arguments;
    *scratch = 0;
    REQUIRE(check->subject <= CHECK_POSITION, "unknown subject %u", check->subject);
    REQUIRE(size_of(call, check->span) < SIZE_CEILING && size_of(call, check->limit) < SIZE_CEILING,
            "a size is too large");
    return host_need_view(call, 0, NEED_I32);
}

static ork_status indexes_run(const struct resolved_call *call, struct host_pool *pool) {
    (void)pool;
    const struct host_check *check = call->arguments;
    size_t span = size_of(call, check->span);
    size_t limit = size_of(call, check->limit);
    for (size_t i = 0; i < call->views[0].elements; i++)
        TRY(host_need_index(check->subject, host_view_integer(&call->views[0], i), span, limit));
    return ORK_OK;
}

static const struct routine_entry {
    const char *name;
    size_t argument_bytes; /* At least. */
    routine_check *check;
    routine_run *run;
} routines[ROUTINE_END] = {
    [ROUTINE_ROWS] = {"rows", sizeof(struct host_rows), host_rows_check, host_rows_run},
    [ROUTINE_COPY] = {"copy", sizeof(struct host_copy), host_copy_check, host_copy_run},
    [ROUTINE_REDUCE] = {"reduce", sizeof(struct host_reduce), host_reduce_check, host_reduce_run},
    [ROUTINE_PACK] = {"pack", offsetof(struct host_pack, window), host_pack_check, host_pack_run},
    [ROUTINE_ATTENTION] = {"attention", offsetof(struct host_attention, window), host_attention_check,
                           host_attention_run},
    [ROUTINE_CHECK] = {"check", sizeof(struct host_check), indexes_check, indexes_run},
    [ROUTINE_UNPACK] = {"unpack", sizeof(struct host_unpack), host_unpack_check, host_unpack_run},
    [ROUTINE_APPEND] = {"append", sizeof(struct host_append), host_append_check, host_append_run},
    [ROUTINE_SHARES] = {"shares", sizeof(struct host_blocks), host_shares_check, host_shares_run},
    [ROUTINE_MERGE] = {"merge", sizeof(struct host_blocks), host_merge_check, host_merge_run},
    [ROUTINE_SCAN] = {"scan", sizeof(struct host_scan), host_scan_check, host_scan_run},
    [ROUTINE_GATHER] = {"gather", sizeof(struct host_gather), host_gather_check, host_gather_run},
    [ROUTINE_CONVERT] = {"convert", sizeof(struct host_convert), host_convert_check, host_convert_run},
    [ROUTINE_POOLING] = {"pooling", sizeof(struct host_pooling), host_pooling_check, host_pooling_run},
};

static size_t view_bytes(const struct resolved_view *view) {
    return times(view->plane_bytes, view->planes);
}

size_t host_view_bytes(const struct host_view *view, const uint32_t dims[BLOB_MAX_DIMS]) {
    struct resolved_view resolved;
    resolve_view(view, dims, &resolved);
    return view_bytes(&resolved);
}

static ork_status check_placement(const struct resolved_call *call, unsigned index,
                                  const struct host_arena *arena) {
    const struct host_view *stored = &call->stored_views[index];
    const struct resolved_view *view = &call->views[index];
    size_t bytes = view_bytes(view);
    REQUIRE(view->elements && view->planes, "view %u is empty", index);
    REQUIRE(view->elements <= MAX_VIEW_ELEMENTS && view->planes <= MAX_PLANES && bytes < SIZE_CEILING,
            "view %u is too large", index);
    if (view->panel_rows) {
        REQUIRE(view->height / view->batch_rows <= view->padded_batches &&
                    view->batch_rows <= view->padded_rows && view->columns <= stored->padded_columns,
                "view %u is larger than its padded size", index);
        REQUIRE(view->padded_rows % view->panel_rows == 0, "view %u has %zu rows in panels of %zu", index,
                view->padded_rows, view->panel_rows);
        REQUIRE(view->strip_atoms << atom_shift(view->type) == stored->strip_columns,
                "view %u has strips that are not whole atoms", index);
    }
    REQUIRE(!view->is_paired || (view->type == ORK_I32 && view->panel_rows && view->panel_rows % 2 == 0 &&
                                 !stored->strip_columns && stored->padded_columns % (2 * PAIRED_RUN) == 0),
            "view %u cannot be paired", index);
    REQUIRE(stored->offset % ATOM_BYTES == 0, "view %u is misaligned", index);
    REQUIRE(stored->offset <= arena->size && bytes <= arena->size - stored->offset,
            "view %u, %zu bytes at %zu, is outside its arena of %zu", index, bytes, (size_t)stored->offset,
            (size_t)arena->size);
    bool writable = call->header->routine == ROUTINE_APPEND ? arena->is_cache : arena->writable;
    REQUIRE(is_written(call, index) ? writable : arena->readable,
            "view %u is in an arena that the host may not %s", index,
            is_written(call, index) ? "write" : "read");
    return ORK_OK;
}

/* Otherwise a result would depend on the order in which threads run. */
static ork_status check_overlaps(const struct resolved_call *call, unsigned index) {
    const struct host_view *one = &call->stored_views[index];
    for (unsigned earlier = 0; earlier < index; earlier++) {
        const struct host_view *other = &call->stored_views[earlier];
        if (one->arena != other->arena || !(is_written(call, index) || is_written(call, earlier))) continue;
        REQUIRE(one->offset + view_bytes(&call->views[index]) <= other->offset ||
                    other->offset + view_bytes(&call->views[earlier]) <= one->offset,
                "views %u and %u overlap, and one is written", earlier, index);
    }
    return ORK_OK;
}

static ork_status check_views(const struct host_call *header, const struct host_arena *arenas,
                              size_t arena_count, const uint32_t *limit) {
    const struct host_view *stored = (const struct host_view *)(header + 1);
    for (unsigned i = 0; i < header->view_count; i++) {
        REQUIRE(stored[i].arena < arena_count, "view %u is in unknown arena %u", i, stored[i].arena);
        REQUIRE(stored[i].type < TYPE_COUNT, "view %u has unknown type %u", i, stored[i].type);
        REQUIRE(!(stored[i].flags & ~(VIEW_WRITTEN | VIEW_PAIRED)), "view %u has unknown flags %#x", i,
                stored[i].flags);
    }
    struct resolved_call call;
    resolve_call(header, limit, &call);
    for (unsigned i = 0; i < header->view_count; i++) {
        TRY(check_placement(&call, i, &arenas[stored[i].arena]));
        TRY(check_overlaps(&call, i));
    }
    return ORK_OK;
}

static ork_status check_corners(const struct host_call *header, const uint32_t *limit,
                                size_t *scratch_bytes) {
    size_t most = 0;
    for (unsigned lowered = 0; lowered < 1u << BLOB_MAX_DIMS; lowered++) {
        uint32_t dims[BLOB_MAX_DIMS];
        bool repeated = false;
        for (int dim = 0; dim < BLOB_MAX_DIMS; dim++) {
            dims[dim] = lowered >> dim & 1 ? 1 : limit[dim];
            repeated |= (lowered >> dim & 1) && limit[dim] == 1;
        }
        if (repeated) continue;
        struct resolved_call call;
        size_t scratch = 0;
        resolve_call(header, dims, &call);
        TRY(routines[header->routine].check(&call, limit, &scratch));
        most = larger(most, times(scratch, sizeof(slot)));
    }
    REQUIRE(most <= MAX_SCRATCH_BYTES, "it needs %zu bytes of scratch memory; the limit is %zu", most,
            MAX_SCRATCH_BYTES);
    *scratch_bytes = larger(*scratch_bytes, most);
    return ORK_OK;
}

ork_status host_call_check(const struct host_call *call, size_t available, const struct host_arena *arenas,
                           size_t arena_count, const uint32_t limit[BLOB_MAX_DIMS], size_t *scratch_bytes) {
    REQUIRE((uintptr_t)call % _Alignof(struct host_view) == 0, "a host call is misaligned");
    REQUIRE(available >= sizeof *call, "a host call is truncated");
    REQUIRE(call->routine < ROUTINE_END && routines[call->routine].run, "unknown host kernel %u",
            call->routine);
    REQUIRE(call->view_count <= HOST_MAX_VIEWS, "a host call has %u views; the limit is %d", call->view_count,
            HOST_MAX_VIEWS);
    REQUIRE(call->argument_bytes % 8 == 0 && call->argument_bytes >= routines[call->routine].argument_bytes,
            "host kernel %s cannot have %u bytes of arguments", routines[call->routine].name,
            call->argument_bytes);
    REQUIRE(call->view_count * sizeof(struct host_view) + call->argument_bytes <= available - sizeof *call,
            "a host call is truncated");
    for (int dim = 0; dim < BLOB_MAX_DIMS; dim++) REQUIRE(limit[dim], "a dim's limit is 0");
    REQUIRE(check_views(call, arenas, arena_count, limit) == ORK_OK &&
                check_corners(call, limit, scratch_bytes) == ORK_OK,
            "host kernel %s: %s", routines[call->routine].name, ork_error_message());
    return ORK_OK;
}

ork_status host_call_run(struct host_pool *pool, const struct host_call *call,
                         const struct host_arena *arenas, const uint32_t dims[BLOB_MAX_DIMS]) {
    struct resolved_call resolved;
    resolve_call(call, dims, &resolved);
    resolved.arenas = arenas;
    for (size_t i = 0; i < call->view_count; i++)
        resolved.views[i].base =
            arenas[resolved.stored_views[i].arena].base + resolved.stored_views[i].offset;
    return routines[call->routine].run(&resolved, pool);
}
