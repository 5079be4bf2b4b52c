#include "tests/e2e/whole_compile.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct running_job {
    const struct compile_job *job;
    ork_compiler *compiler;
    struct compile_outcome outcome;
};

static bool take_value(const char *word, const char *prefix, const char **value) {
    if (strncmp(word, prefix, strlen(prefix)) != 0) return false;
    *value = word + strlen(prefix);
    return true;
}

struct compile_job parse_job(int argc, char **argv) {
    if (argc < 2) exit(2);
    struct compile_job job = {.source = argv[1]};
    for (int i = 2; i < argc; i++) {
        if (strcmp(argv[i], "texts") == 0)
            job.writes_texts = true;
        else if (strcmp(argv[i], "reports") == 0)
            job.writes_reports = true;
        else if (strcmp(argv[i], "verify") == 0)
            job.verifies = true;
        else if (!take_value(argv[i], "target=", &job.target) && !take_value(argv[i], "bits=", &job.bits) &&
                 !take_value(argv[i], "calibrate=", &job.calibrate) &&
                 !take_value(argv[i], "define=", &job.define) && !take_value(argv[i], "input=", &job.input))
            exit(2);
    }
    return job;
}

/* The result does not depend on how the bytes are cut into pieces. */
static void add_to_hash(uint64_t *hash, const void *bytes, size_t count) {
    const uint64_t odd_multiplier = 1000003;
    for (size_t i = 0; i < count; i++) *hash = *hash * odd_multiplier + ((const uint8_t *)bytes)[i] + 1;
}

static void take_progress(void *user, double fraction) {
    const struct running_job *running = user;
    (void)fraction;
    if (running->job->in_callback) running->job->in_callback();
}

static void take_text(void *user, const char *bytes, size_t count) {
    struct running_job *running = user;
    if (running->job->in_callback) running->job->in_callback();
    add_to_hash(&running->outcome.text_hash, bytes, count);
}

static void take_diagnostic(void *user, const ork_diagnostic *diagnostic) {
    struct running_job *running = user;
    running->outcome.diagnostics++;
    take_text(user, diagnostic->text, strlen(diagnostic->text));
}

static bool works(struct running_job *running, ork_status status) {
    running->outcome.status = status;
    return status == ORK_OK;
}

static bool build_graph(struct running_job *running) {
    static const float values[2][4] = {{0.1F, 0.2F, 0.3F, 0.4F}, {-1, 0.7F, 0, 2}};
    const ork_value_info input = {
        .size = sizeof input, .name = "x", .type = ORK_F16, .shape = {2, {{1, "M"}, {4, NULL}}}};
    const ork_weight weight = {.size = sizeof weight,
                               .name = "w",
                               .type = ORK_I8,
                               .shape = {2, {{2, NULL}, {4, NULL}}},
                               .values = values,
                               .bytes = sizeof values};
    const ork_value *operands[2];
    const ork_operation linear = {
        .size = sizeof linear, .op = "linear", .operands = operands, .operand_count = 2};
    const ork_value *y;
    ork_compiler *compiler = running->compiler;
    return works(running, ork_compiler_add_dim(compiler, "M", 2)) &&
           works(running, ork_compiler_add_input(compiler, &input, &operands[0])) &&
           works(running, ork_compiler_add_weight(compiler, &weight, &operands[1])) &&
           works(running, ork_compiler_add_operation(compiler, &linear, &y)) &&
           works(running, ork_compiler_add_output(compiler, "y", y)) &&
           works(running, ork_compiler_add_meta(compiler, "made", "by calls"));
}

static bool write_text(struct running_job *running, ork_text text) {
    return works(running, ork_compiler_write_text(running->compiler, text, take_text, running));
}

static bool give_graph(struct running_job *running) {
    static const char text[] = "input x : f16[1, 8]\n"
                               "weight w : f16[4, 8] = random(1)\n"
                               "output y = linear(x, w) * 0.5\n";
    if (strcmp(running->job->source, "built") == 0) return build_graph(running);
    if (strcmp(running->job->source, "in-memory") == 0)
        return works(running, ork_compiler_read_text(running->compiler, "text.ork", text, strlen(text)));
    return works(running, ork_compiler_read_file(running->compiler, running->job->source)) &&
           (!running->job->writes_texts || write_text(running, ORK_TEXT_SOURCE));
}

static bool compile(struct running_job *running) {
    const void *blob;
    size_t bytes;
    if (!works(running, ork_compiler_compile(running->compiler, &blob, &bytes))) return false;
    add_to_hash(&running->outcome.blob_hash, blob, bytes);
    return true;
}

static bool verify(struct running_job *running) {
    const ork_verify_options options = {.size = sizeof options,
                                        .inputs = &running->job->input,
                                        .input_count = running->job->input ? 1 : 0,
                                        .flags = ORK_VERIFY_LAYERS};
    return works(running, ork_compiler_verify(running->compiler, &options)) &&
           write_text(running, ORK_TEXT_VERDICT);
}

static bool write_reports(struct running_job *running) {
    return write_text(running, ORK_TEXT_REPORT) && write_text(running, ORK_TEXT_REPORT_JSON) &&
           write_text(running, ORK_TEXT_PLOT);
}

static bool write_listing(struct running_job *running) {
    return works(running, ork_compiler_write_listing(running->compiler, ORK_ALL_STEPS, take_text, running));
}

struct compile_outcome run_job(const struct compile_job *job) {
    struct running_job running = {.job = job};
    const ork_compiler_options options = {.size = sizeof options,
                                          .target = job->target,
                                          .defines = &job->define,
                                          .define_count = job->define ? 1 : 0,
                                          .user = &running,
                                          .diagnose = take_diagnostic,
                                          .progress = take_progress,
                                          .calibrate = job->calibrate,
                                          .bits = job->bits ? (double)strtol(job->bits, NULL, 10) : 0,
                                          .calibration_progress = take_progress,
                                          .dump = job->writes_texts ? take_text : NULL,
                                          .dump_after = job->writes_texts ? "all" : NULL};
    bool all_worked = works(&running, ork_compiler_create(&options, &running.compiler)) &&
                      give_graph(&running) && compile(&running) && (!job->verifies || verify(&running)) &&
                      (!job->writes_reports || write_reports(&running)) &&
                      (!job->writes_texts || write_listing(&running));
    if (!all_worked)
        snprintf(running.outcome.message, sizeof running.outcome.message, "%s",
                 ork_compiler_message(running.compiler));
    ork_compiler_free(running.compiler);
    return running.outcome;
}

bool outcomes_are_equal(const struct compile_outcome *a, const struct compile_outcome *b) {
    return a->status == b->status && a->blob_hash == b->blob_hash && a->text_hash == b->text_hash &&
           strcmp(a->message, b->message) == 0;
}
