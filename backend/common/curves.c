#include "backend/common/curves.h"

#include "backend/common/curve_samples.h"
#include "base/half.h"

#include <math.h>
#include <string.h>

enum { NARROWEST_INT8_POWER = -8, COUNT_FRACTION_BITS = 7 };
/* A table is compared with its curve at so many places from each entry to the next. */
enum { SAMPLES_IN_STEP = 4 };
/* A table that levels off has so many steps without a change at each end. */
enum { FLAT_STEPS = 3 };
/* So many of the latest tables are tried before another is made. */
enum { MOST_TABLES_TRIED = 8 };

/* In counts: what a table may be off by if it is shared, if it is made for sharing, and at all. */
static const double shared_error = 0.1, wanted_error = 0.05, largest_error = 0.6;
/* An int8 table's entries reach so many counts, which leaves room for layers with larger scales. */
static const double counts_in_entries = 1024;
/* A curve may step at 0, where each half of a table has an entry of its own. */
static const double beside_zero = 1e-9;

static double value_at_entry(const struct activation *curve, const struct dpu_table *table, int half,
                             double entry) {
    double x = input_of_entry(table, half, entry);
    if (x == 0) x = half ? beside_zero : -beside_zero;
    return activation_value(curve, x);
}

struct dpu_table table_of_range(int power) {
    return (struct dpu_table){.gain = (float)ldexp(TABLE_REACH, -power), .loaded_apart = true};
}

static bool tables_equal(const struct dpu_table *a, const struct dpu_table *b) {
    return a->gain == b->gain && a->offset == b->offset && a->shift == b->shift && a->level == b->level &&
           a->base == b->base && memcmp(a->entries, b->entries, sizeof a->entries) == 0;
}

/* Returns the table `age` places before the latest, which it then becomes. */
static const struct table *reuse_table(struct chip_context *context, size_t age) {
    const struct table **tables = context->spatial_tables.items;
    size_t last = context->spatial_tables.count - 1;
    const struct table *table = tables[last - age];
    for (size_t i = last - age; i < last; i++) tables[i] = tables[i + 1];
    tables[last] = table;
    return table;
}

/* NULL if there is no table so old, or it is too old to try. */
static const struct dpu_table *recent_table(const struct chip_context *context, size_t age) {
    size_t count = context->spatial_tables.count;
    if (age >= count || age >= MOST_TABLES_TRIED) return NULL;
    return context->spatial_tables.items[count - 1 - age]->encoding;
}

const struct table *keep_table(struct chip_context *context, const struct activation *curve,
                               const struct dpu_table *encoding) {
    for (size_t age = 0; recent_table(context, age); age++)
        if (tables_equal(recent_table(context, age), encoding)) return reuse_table(context, age);

    struct dpu_table *kept = POOL_NEW(context->pool, struct dpu_table);
    *kept = *encoding;
    const char *name = "copy";
    if (curve->kind != ACTIVATION_NONE) name = curve->kind == ACTIVATION_CLAMP ? "clamp" : curve->name;
    struct table *table = POOL_NEW(context->pool, struct table);
    *table = (struct table){pool_printf(context->pool, "%s", name),
                            FORM_TABLE | (encoding->offset < 0 ? FORM_SIGNED_TABLE : 0), kept};
    VEC_PUSH(context->pool, &context->spatial_tables, table);
    return table;
}

static double saturated(const struct curve_check *check, double value) {
    return fmin(fmax(value, check->low), check->high);
}

static void note_error(struct curve_check *check, double got, double wanted, double rounding) {
    double error = fabs(saturated(check, got) - saturated(check, wanted)) + rounding;
    check->error = isnan(wanted) || isnan(error) ? INFINITY : fmax(check->error, error);
}

static double entry_value(const struct dpu_table *table, int half, int entry) {
    return (table->entries[half][entry] + table->offset) * table->level + table->base;
}

/* The index is rounded to the nearest, and the interpolated value can lose a level. */
static void compare_step(struct curve_check *check, const struct dpu_table *table, int half, int entry) {
    if (fabs(input_of_entry(table, half, half ? entry : entry + 1)) > check->bound) return;
    double left = entry_value(table, half, entry), right = entry_value(table, half, entry + 1);
    bool is_flat = saturated(check, left) == saturated(check, right);
    double for_each_index = is_flat ? 0 : fabs(right - left) / TABLE_STEP;
    check->steepest = fmax(check->steepest, for_each_index * table->gain);
    for (int sample = 0; sample < SAMPLES_IN_STEP; sample++) {
        double part = (double)sample / SAMPLES_IN_STEP;
        note_error(check, left + (right - left) * part,
                   value_at_entry(check->curve, table, half, entry + part),
                   (for_each_index + table->level) / 2);
    }
}

/* Beyond its ends a table is flat. */
static void compare_tails(struct curve_check *check, const struct dpu_table *table) {
    double end = TABLE_REACH / table->gain;
    for (int half_powers = 0; end < check->bound; half_powers++) {
        double x = fmin(ldexp(half_powers % 2 ? 1.5 * end : end, half_powers / 2), check->bound);
        note_error(check, entry_value(table, 0, 0), activation_value(check->curve, -x), 0);
        note_error(check, entry_value(table, 1, HALF_TABLE_ENTRIES - 1), activation_value(check->curve, x),
                   0);
        if (x == check->bound) return;
    }
}

struct curve_check compare_with_curve(struct curve_check check, const struct dpu_table *table) {
    compare_tails(&check, table);
    for (int half = 0; half < 2; half++)
        for (int entry = 0; entry + 1 < HALF_TABLE_ENTRIES && check.error <= check.give_up; entry++)
            compare_step(&check, table, half, entry);
    return check;
}

void sample_curve(const struct activation *curve, const struct dpu_table *table,
                  struct curve_samples *samples) {
    for (int half = 0; half < 2; half++) {
        samples->lowest[half] = INFINITY;
        samples->highest[half] = -INFINITY;
        for (int entry = 0; entry < HALF_TABLE_ENTRIES; entry++) {
            double value = value_at_entry(curve, table, half, entry);
            samples->values[half][entry] = value;
            samples->lowest[half] = fmin(samples->lowest[half], value);
            samples->highest[half] = fmax(samples->highest[half], value);
        }
    }
}

void level_off(struct dpu_table *table) {
    enum { LAST = HALF_TABLE_ENTRIES - 1 };
    for (int i = 0; i < FLAT_STEPS; i++) {
        table->entries[0][i] = table->entries[0][FLAT_STEPS];
        table->entries[1][LAST - i] = table->entries[1][LAST - FLAT_STEPS];
    }
}

const struct table *step_curve(struct chip_context *context, const struct activation *curve,
                               struct spatial_number input, struct spatial_number output, int indexes) {
    struct dpu_table table = {.gain = (float)indexes, .shift = COUNT_FRACTION_BITS, .loaded_apart = true};
    for (int half = 0; half < 2; half++) {
        for (int entry = 0; entry < HALF_TABLE_ENTRIES; entry++) {
            double x = round(input_of_entry(&table, half, entry)) * input.scale;
            double y = activation_value(curve, fmin(fmax(x, lowest_value(input)), highest_value(input)));
            y = isnan(y) ? 0 : fmin(fmax(y, lowest_value(output)), highest_value(output));
            double count = rint(y / output.scale) + output.zero_point - INT8_MIN;
            table.entries[half][entry] = (int16_t)ldexp(count, table.shift);
        }
    }
    return keep_table(context, curve, &table);
}

/* No board has shown what lies below a negative first entry. So a table whose curve starts below 0 counts
 * from a whole count that is no higher, or from the lowest count. */
static double base_of_int8_table(double first_value, struct spatial_number output) {
    if (!(first_value < -wanted_error * output.scale)) return 0;
    return fmax(floor(first_value / output.scale) * output.scale, lowest_value(output));
}

static void make_int8_table(const struct activation *curve, int power, struct spatial_number output,
                            struct dpu_table *table) {
    *table = table_of_range(power);
    struct curve_samples samples;
    sample_curve(curve, table, &samples);
    double base = table->base = base_of_int8_table(samples.values[0][FLAT_STEPS], output);
    double largest = output.scale;
    for (int half = 0; half < 2; half++)
        largest = fmax(largest, fmax(base - samples.lowest[half], samples.highest[half] - base));
    /* As a float, so that the last bit of a library's function does not reach the blob. */
    table->level = (float)(fmin(largest, counts_in_entries * output.scale) / INT16_MAX);
    for (int half = 0; half < 2; half++) {
        for (int entry = 0; entry < HALF_TABLE_ENTRIES; entry++) {
            double level = rint((samples.values[half][entry] - base) / table->level);
            double least = half == 0 && entry <= FLAT_STEPS ? 0 : -INT16_MAX;
            table->entries[half][entry] = (int16_t)fmin(fmax(level, least), INT16_MAX);
        }
    }
    level_off(table);
}

static struct curve_fit fit_of(const struct table *table, struct curve_check check,
                               struct spatial_number output) {
    const struct dpu_table *encoding = table->encoding;
    double reach = TABLE_REACH / encoding->gain;
    double spare_counts = ALL_ERRORS - check.error / output.scale;
    return (struct curve_fit){.table = table,
                              .converter = fixed_point_of(encoding->level / output.scale),
                              .offset = output.zero_point + (int)rint(encoding->base / output.scale),
                              .limits = {reach, fmin(spare_counts / (check.steepest / output.scale), reach)}};
}

struct curve_fit smooth_curve(struct chip_context *context, const struct activation *curve,
                              struct spatial_number output) {
    double scale = output.scale;
    struct curve_check wish = {curve, lowest_value(output), highest_value(output), F16_MAX,
                               .give_up = shared_error * scale};
    for (size_t age = 0; recent_table(context, age); age++) {
        struct dpu_table shared = *recent_table(context, age);
        /* The other kinds of table have a shift or an offset. */
        if (shared.shift || shared.offset) continue;
        /* The converter adds only whole counts. */
        shared.base = rint(shared.base / scale) * scale;
        struct curve_check found = compare_with_curve(wish, &shared);
        if (found.error <= wish.give_up) return fit_of(reuse_table(context, age), found, output);
    }

    /* The widest table that is good serves the most layers. Failing that, the best will do. */
    wish.give_up = largest_error * scale;
    struct curve_check best = {.error = INFINITY};
    struct dpu_table chosen = {0}, trial;
    for (int power = WIDEST_POWER; power >= NARROWEST_INT8_POWER && best.error > wanted_error * scale;
         power--) {
        make_int8_table(curve, power, output, &trial);
        struct curve_check found = compare_with_curve(wish, &trial);
        if (found.error > wish.give_up) continue;
        best = found;
        wish.give_up = found.error;
        chosen = trial;
    }
    if (isinf(best.error)) return (struct curve_fit){0};
    return fit_of(keep_table(context, curve, &chosen), best, output);
}
