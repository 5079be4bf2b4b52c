/* The cases: each form that the compiler can emit, at the edges of what it may ask of it. */
#include "lab/selftest/rk3588/cases.h"
#include "backend/rk3588/cbuf.h"
#include "backend/rk3588/join.h"

enum { ANY = 1 << 20, CHANNEL_UNIT = 32 };

/* Wishes, which are then cut down to what the form allows. Filters count groups. */
static const struct edge {
    int64_t rows, channels, groups, panel_rows;
} edges[] = {
    {16, 64, 2, 8},     /* ordinary */
    {1, 32, 1, 8},      /* least */
    {3, 96, 3, 16},     /* odd */
    {ANY, 32, 1, 8},    /* tallest */
    {ANY, 1024, 2, 16}, /* fullest CBUF */
    {1, ANY, 2, 8},     /* deepest */
    {1, 32, ANY, 16},   /* widest */
};

static bool has_panel(const struct form *form) {
    return form->input_layout == NPU_LAYOUT_PANEL || form->output_layout == NPU_LAYOUT_PANEL;
}

static void fit_product(const struct target *target, const struct edge *edge, struct test_case *item) {
    enum { NOTCH_LIMIT = 8190 };
    const struct form *form = &item->form;
    const struct target_type *type = &target->types[form->input];
    const struct target_mode *mode = &type->modes[form->mode];
    int64_t unit = has_panel(form) ? item->panel_rows : 1,
            width = form->input_layout == NPU_LAYOUT_PANEL ? unit : 1;
    int64_t least_rows = form->operation ? target->min_operand_rows : unit, most_rows = 0;
    int64_t channels = min_i64(edge->channels, type->max_channels);
    if (width > 1) channels = min_i64(channels, width == 8 ? type->panel8_channels : type->panel16_channels);
    for (channels += CHANNEL_UNIT; most_rows < least_rows;) {
        channels -= CHANNEL_UNIT;
        int64_t banks =
            min_i64(mode->data_banks, target->banks - cbuf_least_weight_banks(target, form->input, channels));
        int64_t lines = banks * target->bank_bytes / target->entry_bytes /
                        cbuf_line_entries(target, form->input, width, channels);
        most_rows = min_i64(lines * width, target->max_rows) / unit * unit;
    }
    item->channels = channels;
    item->rows = min_i64(round_up(edge->rows + least_rows - 1, unit), most_rows);

    int64_t filters = min_i64(edge->groups * type->filter_group, type->max_filters);
    if (form->mode == NPU_MODE_BATCH) {
        int64_t banks =
            target->banks - cbuf_data_banks(target, form->input, width, item->rows / width, channels);
        filters = min_i64(filters, min_i64(banks, mode->weight_banks) * target->bank_bytes /
                                       packed_bytes(form->input, channels));
    }
    if (form->output_layout == NPU_LAYOUT_PANEL)
        filters = min_i64(filters, NOTCH_LIMIT / unit * NPU_ATOM_BYTES * 8 / type_bits(form->output));
    item->filters = filters / type->filter_group * type->filter_group;
}

static struct test_case fit(const struct target *target, const struct form *form, const struct edge *edge,
                            int cores) {
    bool reuses = form->mode == NPU_MODE_BATCH || (form->features & FORM_DATA_REUSE);
    struct test_case item = {
        .form = *form, .panel_rows = edge->panel_rows, .cores = cores, .tasks = reuses ? 3 : 1};
    if (form->convolves) {
        fit_product(target, edge, &item);
    } else {
        item.rows = min_i64(edge->rows, target->max_rows);
        item.filters = min_i64(edge->groups * CHANNEL_UNIT, target->max_dpu_channels);
    }
    return item;
}

static void run_edges(struct selftest *test, const char *group, const struct form *form) {
    struct test_case cases[COUNT_OF(edges)];
    for (size_t i = 0; i < COUNT_OF(edges); i++) {
        const struct test_case *item = &cases[i];
        cases[i] = fit(&test->target, form, &edges[i], 1);
        bool repeats = false;
        for (const struct test_case *earlier = cases; earlier < item; earlier++)
            repeats |= earlier->rows == item->rows && earlier->channels == item->channels &&
                       earlier->filters == item->filters;
        if (!repeats) rk3588_run_case(test, group, item, 1);
    }
}

static bool stages_can_occur(const struct form *form) {
    unsigned features = form->features & ~FORM_DATA_REUSE;
    bool table = features & FORM_TABLE;
    if (((features & FORM_SIGNED_TABLE) && !table) || (table && form->operation)) return false;
    if ((features & FORM_LATE_RELU) && (!form->convolves || form->operation != FORM_ADD)) return false;
    if (form->output == ORK_I8)
        return (features & ~(FORM_EARLY_RELU | FORM_TABLE)) == FORM_REQUANTISE && !form->operation;
    if (form->input == ORK_I8 && form->output == ORK_I16)
        return features == FORM_REQUANTISE && !form->operation;
    if (form->output != ORK_F16) return !features && !form->operation;
    if (features & FORM_REQUANTISE) return false;
    if (form->convolves)
        return form->operation != FORM_SUBTRACT && form->operation != FORM_DIVIDE &&
               form->operation != FORM_MIN;
    return !(features & FORM_BIAS) && table + !!form->operation + !!(features & FORM_EARLY_RELU) == 1;
}

static bool layouts_can_occur(const struct target *target, const struct form *form) {
    if (form->input_layout == NPU_LAYOUT_CUBE && form->output_layout == NPU_LAYOUT_CUBE) return true;
    if (form->operation || !form->convolves) return false;
    if (form->input == ORK_I4 && form->input_layout != NPU_LAYOUT_CUBE) return false;
    if (form->output == ORK_I16 && form->output_layout == NPU_LAYOUT_PANEL) return false;
    return form->input_layout != NPU_LAYOUT_PANEL || target->types[form->input].panel8_channels;
}

/* Every type, operation and set of features, in the layouts and the way of reuse of `frame`. */
static void run_derived_in(struct selftest *test, struct form frame) {
    static const uint8_t types[][2] = {{ORK_F16, ORK_F16},   {ORK_F16, ORK_F32}, {ORK_BF16, ORK_F32},
                                       {ORK_BF16, ORK_BF16}, {ORK_I8, ORK_I32},  {ORK_I8, ORK_I8},
                                       {ORK_I8, ORK_I16},    {ORK_I4, ORK_I16}};
    for (size_t type = 0; type < (frame.convolves ? COUNT_OF(types) : 1); type++) {
        for (unsigned features = 0; features < FORM_DATA_REUSE; features++) {
            for (unsigned operation = FORM_NO_OPERAND; operation <= FORM_MAX; operation++) {
                struct form form = frame;
                form.input = types[type][0];
                form.output = types[type][1];
                form.features |= features;
                form.operation = operation;
                if (stages_can_occur(&form) && layouts_can_occur(&test->target, &form) &&
                    !rk3588_form_record(&form))
                    run_edges(test, "derived", &form);
            }
        }
    }
}

static void run_derived(struct selftest *test) {
    static const uint8_t layouts[] = {NPU_LAYOUT_CUBE, NPU_LAYOUT_ROWS, NPU_LAYOUT_PANEL};
    run_derived_in(test, (struct form){.input_layout = NPU_LAYOUT_CUBE, .output_layout = NPU_LAYOUT_CUBE});
    for (size_t pair = 0; pair < COUNT_OF(layouts) * COUNT_OF(layouts); pair++) {
        struct form stream = {.convolves = true,
                              .input_layout = layouts[pair / COUNT_OF(layouts)],
                              .output_layout = layouts[pair % COUNT_OF(layouts)]};
        struct form reusing = stream, batch = stream;
        reusing.features = FORM_DATA_REUSE;
        batch.mode = NPU_MODE_BATCH;
        run_derived_in(test, stream);
        run_derived_in(test, reusing);
        run_derived_in(test, batch);
    }
}

/* The fewest rows and the most, of few slices and of many. */
static void run_joins(struct selftest *test, enum npu_layout output) {
    static const int64_t slice_counts[] = {3, 6, MOST_JOINED_SLICES};
    struct test_case item = {
        .form = {true, ORK_I16, ORK_I32, NPU_LAYOUT_CUBE, output, .mode = NPU_MODE_BATCH},
        .channels = JOIN_COLUMNS,
        .filters = JOIN_COLUMNS,
        .cores = 1,
        .tasks = 3};
    for (size_t i = 0; i < COUNT_OF(slice_counts); i++) {
        item.joined_slices = slice_counts[i];
        item.rows = CNA_LINE_GROUP / JOIN_WIDTH;
        rk3588_run_case(test, "derived", &item, 1);
        while (rk3588_can_join(&test->target, item.joined_slices, (item.rows + 1) * JOIN_WIDTH)) item.rows++;
        rk3588_run_case(test, "derived", &item, 1);
    }
}

/* A feature that the task before wrote has little evidence. DPU tasks between products on three cores have
 * timed out, and so have chains that mix table tasks with other DPU tasks. */
static void run_dependent(struct selftest *test) {
    const struct form product = {
        true, ORK_F16, ORK_F16, NPU_LAYOUT_CUBE, NPU_LAYOUT_CUBE, .mode = NPU_MODE_STREAM};
    const struct form table = {false,           ORK_F16,         ORK_F16,
                               NPU_LAYOUT_CUBE, NPU_LAYOUT_CUBE, .features = FORM_TABLE};
    struct form product_with_table = product;
    product_with_table.features = FORM_TABLE;
    const struct test_case chains[] = {{64, 256, 256, .form = product, .sequel = SEQUEL_ADD},
                                       {64, 256, 256, .form = product, .sequel = SEQUEL_PRODUCT},
                                       {64, 0, 256, .form = table, .sequel = SEQUEL_ADD},
                                       {64, 256, 256, .form = product_with_table, .sequel = SEQUEL_ADD}};
    for (int cores = 1; cores <= test->cores; cores++) {
        for (size_t i = 0; i < COUNT_OF(chains); i++) {
            struct test_case item = chains[i];
            item.cores = cores;
            item.tasks = 8;
            rk3588_run_case(test, "dependent", &item, 1);
        }
    }
}

static void run_on_all_cores(struct selftest *test, const struct form *form) {
    static const struct edge middling = {96, 512, 8, 8};
    struct test_case item = fit(&test->target, form, &middling, test->cores);
    rk3588_run_case(test, "cores", &item, 1);
}

/* The safest first. */
static void run_cases(struct selftest *test) {
    for (size_t i = 0; i < rk3588_recorded_form_count; i++)
        run_edges(test, "recorded", &rk3588_recorded_forms[i].form);
    rk3588_run_spatial_cases(test, "recorded");
    for (size_t i = 0; test->cores > 1 && i < rk3588_recorded_form_count; i++)
        run_on_all_cores(test, &rk3588_recorded_forms[i].form);
    rk3588_run_measurements(test);
    run_derived(test);
    run_joins(test, NPU_LAYOUT_CUBE);
    run_joins(test, NPU_LAYOUT_ROWS);
    rk3588_run_spatial_cases(test, "derived");
    run_dependent(test);
    rk3588_run_changes_of_table(test);
}

const struct selftest_chip rk3588_selftest_chip = {.name = "rk3588", .run_cases = run_cases};
