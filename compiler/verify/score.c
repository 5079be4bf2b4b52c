/* The text is cut into windows of the model's context, and each starts from empty states. A window's first
 * input is the BOS token, or else the token before it, so every token is predicted once. Only the very first
 * cannot be, where there is no BOS. */
#include "compiler/verify/score.h"

#include "compiler/runtime_status.h"
#include "compiler/tensors/elements.h"
#include "compiler/verify/float_model.h"
#include "compiler/verify/predictions.h"
#include "compiler/verify/simulated.h"

#include <inttypes.h>
#include <math.h>

struct scorer {
    const struct scored_text *text;
    struct score_progress progress;
    struct diag *diag;
    ork_model *blob;
    struct float_model reference;
    int64_t chunk; /* The most tokens in a run. */
    int32_t *ids;  /* Of one run. */
    void *logits;  /* The blob's, of one run. */
    float *row;    /* One row of those, as floats. */
    struct predictions predictions;
};

static size_t first_predicted(const struct text_tokens *tokens) {
    return tokens->bos >= 0 ? 0 : 1;
}

bool read_scored_text(const struct graph *graph, const char *path, struct scored_text *text,
                      struct diag *diag) {
    const struct text_tokens *tokens = &text->tokens;
    if (!find_language_model(graph, &text->model, diag) ||
        !tokenise_file(graph->pool, graph, path, &text->tokens, diag))
        return false;
    if (tokens->count == 0) return DIAG_FAIL(diag, NO_SPAN, "'%s' holds no text", path);
    if (tokens->count == first_predicted(tokens))
        return DIAG_FAIL(diag, NO_SPAN, "'%s' is a single token, so there is nothing to predict", path);
    for (size_t i = 0; i < tokens->count; i++)
        if (tokens->ids[i] >= text->model.vocabulary)
            return DIAG_FAIL(diag, NO_SPAN,
                             "'%s' has the token %" PRId32 ", but 'logits' has only %" PRId64 " columns",
                             path, tokens->ids[i], text->model.vocabulary);
    return true;
}

static bool run_blob(struct scorer *scorer, int32_t position, int64_t count) {
    const struct graph *graph = scorer->reference.graph;
    const struct language_model *model = &scorer->text->model;
    size_t logit_bytes = count * model->vocabulary * type_bytes(logits_of(graph)->type);
    ork_status status = ORK_OK;
    if (model->token_dim != NO_DIM)
        status = ork_set_dim(scorer->blob, graph->dims[model->token_dim].name, count);
    if (status == ORK_OK)
        status = ork_set_input(scorer->blob, "ids", scorer->ids, count * sizeof *scorer->ids);
    if (status == ORK_OK) status = ork_set_input(scorer->blob, "pos", &position, sizeof position);
    if (status == ORK_OK) status = ork_run(scorer->blob);
    if (status == ORK_OK) status = ork_get_output(scorer->blob, "logits", scorer->logits, logit_bytes);
    return runtime_succeeded(scorer->diag, status);
}

static bool run_reference(struct scorer *scorer, int32_t position, int64_t count) {
    const struct graph *graph = scorer->reference.graph;
    struct reference_run *run = &scorer->reference.run;
    for (int dim = 0; dim < MAX_DIMS; dim++)
        run->dims[dim] = dim == scorer->text->model.token_dim ? count : 1;
    graph_cap_dims(graph, run->dims);
    VEC_EACH (node, &graph->nodes) {
        if (node->op != OP_INPUT) continue;
        run->values[node->id] = strcmp(node->name, "ids") == 0
                                    ? (struct reference_value){.count = count, .integers = scorer->ids}
                                    : (struct reference_value){.count = 1, .integers = &position};
    }
    return float_model_run(&scorer->reference, scorer->diag);
}

/* The last run's rows predict the text's tokens from `first` on. */
static bool add_predictions(struct scorer *scorer, size_t first, int64_t count) {
    const struct node *logits = logits_of(scorer->reference.graph);
    const float *reference = scorer->reference.run.values[logits->id].floats;
    int64_t columns = scorer->text->model.vocabulary;
    for (int64_t row = 0; row < count; row++) {
        for (int64_t i = 0; i < columns; i++)
            scorer->row[i] = (float)element_at(logits->type, scorer->logits, row * columns + i);
        const char *fault = predictions_add(&scorer->predictions, scorer->row, reference + row * columns,
                                            columns, scorer->text->tokens.ids[first + row]);
        if (fault)
            return DIAG_FAIL(scorer->diag, NO_SPAN, "%s logits for token %zu of the text are NaN or infinite",
                             fault, first + (size_t)row + 1);
    }
    return true;
}

static void report_progress(const struct scorer *scorer, double fraction) {
    if (scorer->progress.report) scorer->progress.report(scorer->progress.user, fraction);
}

/* Predicts `length` tokens from `first` on. */
static bool score_window(struct scorer *scorer, size_t first, int64_t length) {
    const struct text_tokens *tokens = &scorer->text->tokens;
    float_model_reset(&scorer->reference);
    if (!runtime_succeeded(scorer->diag, ork_reset_state(scorer->blob))) return false;
    for (int64_t position = 0; position < length; position += scorer->chunk) {
        int64_t count = min_i64(scorer->chunk, length - position);
        size_t answer = first + position;
        report_progress(scorer, (double)answer / (double)tokens->count);
        for (int64_t i = 0; i < count; i++)
            scorer->ids[i] =
                position + i == 0 && tokens->bos >= 0 ? tokens->bos : tokens->ids[answer + i - 1];
        if (!run_reference(scorer, (int32_t)position, count) || !run_blob(scorer, (int32_t)position, count) ||
            !add_predictions(scorer, answer, count))
            return false;
    }
    return true;
}

static bool score_windows(struct scorer *scorer, json_t *verdict) {
    const struct text_tokens *tokens = &scorer->text->tokens;
    int64_t context = scorer->text->model.context;
    int64_t windows = 0;
    for (size_t first = first_predicted(tokens); first < tokens->count; first += context, windows++)
        if (!score_window(scorer, first, min_i64(context, (int64_t)(tokens->count - first)))) return false;
    json_t *figures = json_put_object(verdict, "text");
    json_put_integer(figures, "windows", windows);
    describe_predictions(&scorer->predictions, figures);
    return true;
}

bool score_text(const struct verification *verification, const struct scored_text *text,
                struct score_progress progress, json_t *verdict, struct diag *diag) {
    struct pool owner = {0};
    struct graph source = *verification->graph;
    struct graph prepared = *verification->module->prepared;
    source.pool = &owner;
    prepared.pool = &owner;
    source = with_all_logits(&source, &text->model);
    prepared = with_all_logits(&prepared, &text->model);

    struct scorer scorer = {.text = text, .progress = progress, .diag = diag, .reference.graph = &source};
    scorer.chunk =
        min_i64(most_scored_tokens(&source, &text->model), most_scored_tokens(&prepared, &text->model));
    scorer.ids = POOL_ARRAY(&owner, int32_t, scorer.chunk);
    scorer.logits = POOL_ARRAY(&owner, float, scorer.chunk * text->model.vocabulary);
    scorer.row = POOL_ARRAY(&owner, float, text->model.vocabulary);

    ork_device *device;
    bool scored = float_model_start(&scorer.reference, diag) && open_simulator(&owner, &device, diag) &&
                  load_variant(verification, &prepared, device, &owner, &scorer.blob, diag) &&
                  score_windows(&scorer, verdict);
    report_progress(&scorer, 1);
    float_model_reset(&scorer.reference);
    pool_free(&owner);
    return scored;
}
