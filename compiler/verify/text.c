/* The result of --verify as text. It reads the JSON, so that the two always agree. */
#include "compiler/verify/verify.h"

#include <math.h>

static double real_of(const json_t *entry, const char *key) {
    return json_real_value(json_object_get(entry, key));
}

static void print_name(FILE *stream, const json_t *entry) {
    fprintf(stream, "%s, line %lld", json_string_value(json_object_get(entry, "name")),
            json_integer_value(json_object_get(entry, "line")));
}

static void print_comparison(FILE *stream, const json_t *entry, const char *kind) {
    fprintf(stream, "%s ", kind);
    print_name(stream, entry);
    json_int_t mismatches = json_integer_value(json_object_get(entry, "non_finite_mismatches"));
    const json_t *compared = json_object_get(entry, "compared");
    if (compared && json_integer_value(compared) == 0)
        fputs(": nothing was compared", stream);
    else
        fprintf(stream, ": max error %.4g, relative L2 error %.4g (values up to %.4g)",
                real_of(entry, "max_error"), real_of(entry, "relative_l2_error"),
                real_of(entry, "max_value"));
    if (mismatches) fprintf(stream, ", leaving out %lld that are NaN or infinite on one side", mismatches);
    fputc('\n', stream);
}

static void print_output(FILE *stream, const json_t *entry) {
    print_comparison(stream, entry, "output");
    if (json_integer_value(json_object_get(entry, "compared")) == 0) return;
    fprintf(stream, "  arithmetic error in the worst run: %.4g, where the limit is %g\n",
            real_of(entry, "arithmetic_error"), real_of(entry, "arithmetic_limit"));
    const json_t *layer = json_object_get(entry, "worst_layer");
    if (!layer) return;
    fprintf(stream, "  loss to quantisation: %.4g; the worst layer, with %.4g, is ",
            real_of(entry, "quantisation_loss"), real_of(layer, "loss"));
    print_name(stream, layer);
    fputc('\n', stream);
}

static void print_runs(FILE *stream, const json_t *verdict) {
    const json_t *layers = json_object_get(verdict, "layers");
    const json_t *outputs = json_object_get(verdict, "outputs");
    if (!outputs) return;
    size_t runs = json_array_size(json_object_get(verdict, "runs"));
    fprintf(stream, "The blob on the simulator, against the fp32 reference, in %zu run%s:\n", runs,
            runs == 1 ? "" : "s");
    for (size_t i = 0; i < json_array_size(layers); i++)
        print_comparison(stream, json_array_get(layers, i), "layer");
    for (size_t i = 0; i < json_array_size(outputs); i++) print_output(stream, json_array_get(outputs, i));
}

/* JSON has no infinity, so a perplexity that is infinite is missing. */
static double perplexity_of(const json_t *figures, const char *key) {
    return json_object_get(figures, key) ? real_of(figures, key) : INFINITY;
}

static void print_scores(FILE *stream, const json_t *figures) {
    json_int_t tokens = json_integer_value(json_object_get(figures, "tokens"));
    json_int_t windows = json_integer_value(json_object_get(figures, "windows"));
    fprintf(stream, "Predicting %lld token%s of the text, in %lld window%s:\n", tokens,
            tokens == 1 ? "" : "s", windows, windows == 1 ? "" : "s");
    fprintf(stream, "  perplexity: %.5g, where the fp32 reference has %.5g\n",
            perplexity_of(figures, "perplexity"), perplexity_of(figures, "reference_perplexity"));
    fprintf(stream, "  KL divergence: %.4g\n", real_of(figures, "kl_divergence"));
    fprintf(stream, "  top-1 agreement: %.2f%%\n", 100 * real_of(figures, "top1_agreement"));
}

void print_verdict(FILE *stream, const json_t *verdict) {
    const json_t *figures = json_object_get(verdict, "text");
    print_runs(stream, verdict);
    if (figures) print_scores(stream, figures);
}
