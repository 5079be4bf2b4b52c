/* LOOP_DEQUANTISE: adds a product's planes in vector registers, and scales them on the way out. */
#include "runtime/host/loops.h"

/* The atoms of a panel's row lie far apart, which defeats a processor's own prefetcher. */
enum { PREFETCH_LINES = 2 };

/* PLANES_JOINED is one plane of i32 in which the NPU has added up the nibbles' sums. PLANES_SCALED_F32
 * are the sums of f16 rows times int4 weights. PLANES_PAIRED are the i32 of a VIEW_PAIRED. */
enum plane_kind {
    PLANES_I32,
    PLANES_F32,
    PLANES_I16,
    PLANES_NIBBLES,
    PLANES_JOINED,
    PLANES_SCALED_F32,
    PLANES_PAIRED
};

_Static_assert((int)PAIRED_RUN == (int)LINE_SLOTS, "a run of a paired view is a line");

/* One group of planes, for a rectangle of the result whose sums lie evenly spaced. */
struct sum_band {
    const uint8_t *memory;
    size_t rows, columns;
    size_t row_bytes, atom_bytes; /* From one row of the result, and one of its atoms, to the next. */
    size_t low_bytes;             /* From high nibbles' sums to those of the low ones. */
    size_t plane_bytes, planes;
    bool starts_in_second_run;    /* Of a pair. */
    const slot *offsets, *scales; /* NULL if absent. */
    const float *factors;         /* NULL to add the group to what the sink holds. */
};

/* What a loop knows when it is compiled. */
struct sum_form {
    enum plane_kind kind;
    bool accumulates, one_plane;
};

INLINE size_t atoms_in_line(enum plane_kind kind) {
    return kind == PLANES_I16 || kind == PLANES_NIBBLES ? LINE_VECTORS / 2 : LINE_VECTORS;
}

INLINE bool has_floats(enum plane_kind kind) {
    return kind == PLANES_F32 || kind == PLANES_SCALED_F32;
}

/* Without a branch, so that clang-tidy follows it at any depth of calls. */
INLINE bool has_offsets(enum plane_kind kind) {
    return (kind == PLANES_NIBBLES) | (kind == PLANES_JOINED);
}

INLINE void add_i16_plane(i32x4 sums[LINE_VECTORS], enum plane_kind kind, const struct sum_band *band,
                          const uint8_t *at, bool first) {
    UNROLLED (atom, LINE_VECTORS / 2) {
        const uint8_t *high = at + atom * band->atom_bytes;
        i16x8 low = (i16x8)load_bits(kind == PLANES_NIBBLES ? high + band->low_bytes : high);
        if (first)
            widen_i16(low, sums + 2 * atom);
        else
            add_i16(sums + 2 * atom, low);
        if (kind == PLANES_NIBBLES) add_i16_times(sums + 2 * atom, (i16x8)load_bits(high), 16);
    }
}

INLINE void add_plane(i32x4 sums[LINE_VECTORS], enum plane_kind kind, const struct sum_band *band,
                      const uint8_t *at, bool first, struct overflow_watch *watch) {
    if (kind == PLANES_I16 || kind == PLANES_NIBBLES) {
        add_i16_plane(sums, kind, band, at, first);
        return;
    }
    EACH_VECTOR (v) {
        i32x4 term = load_bits(at + v * band->atom_bytes);
        if (first)
            sums[v] = term;
        else if (has_floats(kind))
            sums[v] = (i32x4)((f32x4)sums[v] + (f32x4)term);
        else
            sums[v] = add_watched(sums[v], term, watch);
    }
}

/* A line, whose first plane's sums are `at`, before it is scaled. */
INLINE struct line sum_line(enum plane_kind kind, const struct sum_band *band, const uint8_t *at,
                            struct line offsets, struct overflow_watch *watch) {
    i32x4 sums[LINE_VECTORS];
    add_plane(sums, kind, band, at, true, watch);
    for (size_t left = band->planes - 1; left; left--) {
        at += band->plane_bytes;
        add_plane(sums, kind, band, at, false, watch);
    }
    if (has_offsets(kind))
        EACH_VECTOR (v) sums[v] = add_watched(sums[v], (i32x4)offsets.vectors[v], watch);
    struct line line;
    EACH_VECTOR (v) line.vectors[v] = has_floats(kind) ? (f32x4)sums[v] : to_float(sums[v]);
    return line;
}

/* What a line's columns add to their sums, and then multiply them by. */
struct line_terms {
    struct line offsets, scales;
};

/* Moves both on. */
INLINE struct line_terms take_terms(enum plane_kind kind, const slot **offsets, const slot **scales) {
    return (struct line_terms){has_offsets(kind) ? take_line(offsets) : splat_line(0),
                               kind == PLANES_F32 ? splat_line(1) : take_line(scales)};
}

INLINE void put_sums(struct sink *to, struct sum_form form, struct line sums, struct line scales,
                     float factor) {
    if (!form.accumulates) {
        put_line(to, scale_line(multiply_lines(sums, scales), factor));
        return;
    }
    struct line total = load_line((slot *)to->memory);
    EACH_VECTOR (v)
        total.vectors[v] = fused_multiply_add(total.vectors[v], sums.vectors[v], scales.vectors[v]);
    put_line(to, total);
}

/* For rows whose atoms are adjacent. */
INLINE void sum_along(struct sink to, struct sum_form form, struct sum_band band,
                      struct overflow_watch *watch) {
    size_t line_bytes = atoms_in_line(form.kind) * ATOM_BYTES;
    band.atom_bytes = ATOM_BYTES;
    if (form.one_plane) band.planes = 1;
    for (size_t row = 0; row < band.rows; row++) {
        const slot *offsets = band.offsets;
        const slot *scales = band.scales;
        const uint8_t *at = band.memory + row * band.row_bytes;
        struct sink next = sink_at(to, row, 0);
        float factor = form.accumulates ? 1 : band.factors[row];
        for (const uint8_t *end = at + band.columns / LINE_SLOTS * line_bytes; at != end; at += line_bytes) {
            struct line_terms terms = take_terms(form.kind, &offsets, &scales);
            put_sums(&next, form, sum_line(form.kind, &band, at, terms.offsets, watch), terms.scales, factor);
        }
    }
}

INLINE void prefetch_line(enum plane_kind kind, const struct sum_band *band, size_t ahead) {
    size_t left = band->planes;
    do {
        UNROLLED (atom, atoms_in_line(kind)) {
            prefetch_beyond(band->memory, ahead + atom * band->atom_bytes);
            if (kind == PLANES_NIBBLES)
                prefetch_beyond(band->memory, ahead + atom * band->atom_bytes + CACHE_LINE);
        }
        ahead += band->plane_bytes;
    } while (--left);
}

INLINE size_t bytes_to_next_line(enum plane_kind kind, const struct sum_band *band, size_t column) {
    size_t line_bytes = atoms_in_line(kind) * band->atom_bytes;
    if (kind != PLANES_PAIRED) return line_bytes;
    bool ends_pair = (column / LINE_SLOTS + band->starts_in_second_run) % 2;
    return ends_pair ? 2 * line_bytes - ATOM_BYTES : ATOM_BYTES;
}

/* For a panel, whose rows share cache lines. */
INLINE void sum_down(struct sink to, struct sum_form form, struct sum_band band,
                     struct overflow_watch *watch) {
    size_t line_bytes = atoms_in_line(form.kind) * band.atom_bytes;
    if (form.one_plane) band.planes = 1;
    band.low_bytes = ATOM_BYTES;
    band.row_bytes = form.kind == PLANES_NIBBLES || form.kind == PLANES_PAIRED ? 2 * ATOM_BYTES : ATOM_BYTES;
    for (size_t column = 0; column < band.columns;
         band.memory += bytes_to_next_line(form.kind, &band, column), column += LINE_SLOTS) {
        prefetch_line(form.kind, &band, PREFETCH_LINES * line_bytes);
        struct line_terms terms = take_terms(form.kind, &band.offsets, &band.scales);
        const uint8_t *at = band.memory;
        struct sink first = sink_at(to, 0, column);
        for (size_t row = 0; row < band.rows; row++, at += band.row_bytes, first.memory += to.row_bytes) {
            struct sink next = first;
            struct line sums = sum_line(form.kind, &band, at, terms.offsets, watch);
            put_sums(&next, form, sums, terms.scales, form.accumulates ? 1 : band.factors[row]);
        }
    }
}

/* For one plane of i32 in a panel, and the LINE_ROWS rows that share its cache lines: four of those are
 * turned into a line of each row. */
INLINE void sum_four_rows(struct sink to, struct sum_band band) {
    struct sink next[LINE_ROWS];
    UNROLLED (row, LINE_ROWS) next[row] = sink_at(to, row, 0);
    f32x4 factors = load((const slot *)band.factors);
    size_t ahead = PREFETCH_LINES * LINE_VECTORS * band.atom_bytes;
    for (const slot *end = band.scales + band.columns; band.scales != end;) {
        struct line scales = take_line(&band.scales);
        struct line lines[LINE_ROWS];
        EACH_VECTOR (v) {
            const slot *atoms = (const slot *)band.memory;
            struct line sums = take_line(&atoms);
            UNROLLED (row, LINE_ROWS)
                lines[row].vectors[v] = to_float((i32x4)sums.vectors[row]) * scales.vectors[v];
            prefetch_beyond(band.memory, ahead);
            band.memory += band.atom_bytes;
        }
        UNROLLED (row, LINE_ROWS) put_line(&next[row], scale_line(lines[row], factors[row]));
    }
}

/* Only the common cases get a loop for each kind of sink, since the runtime has a size limit. */
INLINE void sum_finally(struct sink to, enum plane_kind kind, const struct sum_band *band,
                        struct overflow_watch *watch) {
    struct sum_form form = {.kind = kind, .one_plane = kind == PLANES_JOINED};
    if (band->atom_bytes == ATOM_BYTES)
        FOR_SINK(sum_along, to, form, *band, watch);
    else if (kind == PLANES_I32 && band->planes == 1 && band->rows == LINE_ROWS)
        FOR_SINK(sum_four_rows, to, *band);
    else
        sum_down(to, form, *band, watch);
}

INLINE void accumulate(struct sink to, struct sum_form form, const struct sum_band *band,
                       struct overflow_watch *watch) {
    to.kind = SINK_F32;
    if (band->atom_bytes == ATOM_BYTES)
        sum_along(to, form, *band, watch);
    else
        sum_down(to, form, *band, watch);
}

INLINE void sum_kind(struct sink to, enum plane_kind kind, const struct sum_band *band,
                     struct overflow_watch *watch) {
    if (band->factors)
        sum_finally(to, kind, band, watch);
    else if (kind == PLANES_NIBBLES && band->planes == 1)
        accumulate(to, (struct sum_form){kind, .accumulates = true, .one_plane = true}, band, watch);
    else if (kind != PLANES_F32 && kind != PLANES_JOINED)
        accumulate(to, (struct sum_form){kind, .accumulates = true}, band, watch);
}

/* The loop for panels takes any band. These kinds get no other, since the runtime has a size limit. */
INLINE void sum_any_band(struct sink to, enum plane_kind kind, const struct sum_band *band,
                         struct overflow_watch *watch) {
    sum_down(to, (struct sum_form){kind, .accumulates = !band->factors}, *band, watch);
}

static void sum_band(struct sink to, enum plane_kind kind, const struct sum_band *band,
                     struct overflow_watch *watch) {
    switch (kind) {
    case PLANES_I32: sum_kind(to, PLANES_I32, band, watch); break;
    case PLANES_F32: sum_kind(to, PLANES_F32, band, watch); break;
    case PLANES_I16: sum_kind(to, PLANES_I16, band, watch); break;
    case PLANES_NIBBLES: sum_kind(to, PLANES_NIBBLES, band, watch); break;
    case PLANES_JOINED: sum_kind(to, PLANES_JOINED, band, watch); break;
    case PLANES_SCALED_F32: sum_any_band(to, PLANES_SCALED_F32, band, watch); break;
    case PLANES_PAIRED: sum_any_band(to, PLANES_PAIRED, band, watch); break;
    }
}

/* The loops take sums as products give them: floats in one group or with scales, integers with scales, and
 * nibbles, in i16 or joined, with offsets too. */
static bool find_kind(const struct tile_step *step, enum plane_kind *kind) {
    const struct resolved_view *planes = step->view[0];
    bool nibbles = step->instruction->flags & ROW_NIBBLES;
    if (!has_view(step, 2)) {
        *kind = PLANES_F32;
        return planes->type == ORK_F32 && step->instruction->count >= planes->planes;
    }
    if (step->view[2]->panel_rows) return false;
    if (planes->type == ORK_F32 || planes->is_paired) {
        *kind = planes->is_paired ? PLANES_PAIRED : PLANES_SCALED_F32;
        return !nibbles && !has_view(step, 1);
    }
    if (planes->type == ORK_I32 && has_view(step, 1)) {
        *kind = PLANES_JOINED;
        return !nibbles && planes->planes == 1 && !step->view[1]->panel_rows;
    }
    if (has_view(step, 1) != nibbles) return false;
    if (planes->type == ORK_I32) {
        *kind = PLANES_I32;
        return !nibbles;
    }
    *kind = nibbles ? PLANES_NIBBLES : PLANES_I16;
    return step->instruction->count <= MAX_SAFE_PLANES && !(nibbles && step->view[1]->panel_rows);
}

/* The largest band from `row` and `column` of the tile on, in the first plane. */
static bool find_band(const struct tile_step *step, size_t row, size_t column, struct sum_band *band) {
    size_t each = step->instruction->flags & ROW_NIBBLES ? 2 : 1;
    struct view_band found = host_view_band(step->view[0], each * (step->row + row), step->column + column);
    *band = (struct sum_band){.memory = found.memory,
                              .rows = smaller(found.rows / each, step->result.rows - row),
                              .columns = smaller(found.columns, step->result.columns - column),
                              .row_bytes = each * found.row_bytes,
                              .atom_bytes = found.atom_bytes,
                              .low_bytes = found.row_bytes,
                              .plane_bytes = step->view[0]->plane_bytes,
                              .starts_in_second_run = (step->column + column) / PAIRED_RUN % 2};
    return band->rows && band->columns % LINE_SLOTS == 0;
}

static const slot *group_row(const struct tile_step *step, int view, size_t group, size_t column) {
    if (!has_view(step, view)) return NULL;
    return (const slot *)step->view[view]->base + group * step->view[view]->columns + step->column + column;
}

/* `factors` as in a band. */
static bool sum_groups(struct sink to, const struct tile_step *step, enum plane_kind kind,
                       const float *factors) {
    size_t planes = step->view[0]->planes;
    size_t count = step->instruction->count;
    struct overflow_watch watch = watch_for_overflow();
    struct sum_band band = {0};
    for (size_t row = 0; row < step->result.rows; row += band.rows)
        for (size_t column = 0; column < step->result.columns; column += band.columns) {
            if (!find_band(step, row, column, &band)) return false;
            /* Its loop goes on from run to run. */
            if (kind == PLANES_PAIRED) band.columns = step->result.columns - column;
            const uint8_t *first = band.memory;
            band.factors = factors ? factors + row : NULL;
            for (size_t group = 0; group * count < planes; group++) {
                band.memory = first + group * count * band.plane_bytes;
                band.planes = smaller(count, planes - group * count);
                band.offsets = group_row(step, 1, group, column);
                band.scales = group_row(step, 2, group, column);
                sum_band(sink_at(to, row, column), kind, &band, &watch);
            }
        }
    return !saw_overflow(watch);
}

bool host_loop_dequantise(struct sink to, const struct tile_step *sum, const float *factors) {
    enum plane_kind kind;
    if (!find_kind(sum, &kind)) return false;
    if (sum->instruction->count >= sum->view[0]->planes) return sum_groups(to, sum, kind, factors);

    /* A group at a time, so that only a few streams of memory are read at once. */
    struct block total = sum->result;
    for (size_t row = 0; row < total.rows; row++)
        for (size_t i = 0; i < total.columns; i += LINE_SLOTS)
            store_line(block_row(total, row) + i, splat_line(-0.0f));
    if (!sum_groups(sink_of(total, SINK_F32), sum, kind, NULL)) return false;
    host_loop_scale(to, total, factors);
    return true;
}

static void add_band_exactly(struct block to, const struct sum_band *band, struct overflow_watch *watch) {
    for (size_t row = 0; row < band->rows; row++) {
        const uint8_t *at = band->memory + row * band->row_bytes;
        for (size_t column = 0; column < band->columns; column += LINE_SLOTS) {
            i32x4 sums[LINE_VECTORS];
            add_plane(sums, PLANES_I32, band, at, true, watch);
            for (size_t plane = 1; plane < band->planes; plane++)
                add_plane(sums, PLANES_I32, band, at + plane * band->plane_bytes, false, watch);
            struct line line;
            EACH_VECTOR (v) line.vectors[v] = (f32x4)sums[v];
            store_line(block_row(to, row) + column, line);
            at += LINE_VECTORS * band->atom_bytes;
        }
    }
}

bool host_loop_add_words(const struct tile_step *sum) {
    const struct row_instruction *in = sum->instruction;
    if (in->type != ORK_I32 || sum->view[0]->type != ORK_I32 || has_view(sum, 1) || (in->flags & ROW_NIBBLES))
        return false;
    struct overflow_watch watch = watch_for_overflow();
    struct sum_band band = {0};
    for (size_t row = 0; row < sum->result.rows; row += band.rows)
        for (size_t column = 0; column < sum->result.columns; column += band.columns) {
            if (!find_band(sum, row, column, &band)) return false;
            band.planes = sum->view[0]->planes;
            struct block to = sum->result;
            to.slots = block_row(to, row) + column;
            add_band_exactly(to, &band, &watch);
        }
    return !saw_overflow(watch);
}
