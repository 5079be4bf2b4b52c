/* ork-trace replay and check. */
#include "lab/trace/chip.h"
#include "lab/trace/commands.h"
#include "lab/trace/on_device.h"
#include "lab/trace/simulate.h"

#include <stdio.h>
#include <string.h>

struct trace_findings {
    const char *folder; /* If not NULL, each finding is printed. */
    const char *rules[TRACE_MOST_RULES];
    size_t rule_count, count;
};

static void take_finding(void *user, size_t job, const struct npu_finding *finding) {
    struct trace_findings *findings = user;
    size_t i = 0;
    while (i < findings->rule_count && strcmp(findings->rules[i], finding->rule) != 0) i++;
    if (i == findings->rule_count) findings->rules[findings->rule_count++] = finding->rule;
    findings->count++;
    if (!findings->folder) return;
    char text[TRACE_MESSAGE_SIZE];
    npu_finding_text(finding, text, sizeof text);
    printf("%s: job %zu, task %zu: %s\n", findings->folder, job, finding->task, text);
}

/* Leaves the trace loaded, or empty. */
static bool simulate_folder(const char *folder, struct trace *trace, struct trace_findings *findings,
                            char *message) {
    if (!trace_load(folder, trace, message)) return false;
    struct trace_simulation how = {.finding = take_finding, .user = findings};
    return trace_simulate_anew(trace, &how, message);
}

static bool run_again_on_device(const char *folder, struct trace *trace, bool migrates, ork_device *device,
                                char *message) {
    struct trace simulated = *trace;
    bool loaded = trace_load(folder, trace, message);
    if (loaded && migrates) trace_expect_results(trace, &simulated);
    trace_free(&simulated);
    if (!loaded) return false;
    if (replay_on_device(trace, device, 1, NULL) == ORK_OK) return true;
    snprintf(message, TRACE_MESSAGE_SIZE, "%s", ork_error_message());
    return false;
}

bool replay_folder(const char *folder, ork_device *device) {
    struct trace trace;
    struct trace_findings findings = {0};
    char message[TRACE_MESSAGE_SIZE];
    /* The name comes first, so that a hang leaves it on the screen. */
    printf("%s: ", folder);
    fflush(stdout);
    /* What faults or hangs on the simulator never reaches a board. */
    bool finished = simulate_folder(folder, &trace, &findings, message);
    bool migrates = finished && trace_has_old_rounding(folder, &trace);
    if (migrates) trace_expect_results(&trace, &trace);
    if (finished && device) finished = run_again_on_device(folder, &trace, migrates, device, message);
    bool passed = finished && trace_compare(&trace, message);
    if (passed && migrates)
        fputs("ok, once corrected for the simulator that recorded it, which rounded tables to nearest",
              stdout);
    else if (passed)
        fputs(trace.expectation_count ? "ok" : "ok, but it expects no values", stdout);
    else
        printf("FAILED: %s", message);
    for (size_t i = 0; i < findings.rule_count; i++)
        printf("%s%s", i ? ", " : " (breaks ", findings.rules[i]);
    puts(findings.rule_count ? ")" : "");
    trace_free(&trace);
    return passed;
}

bool check_folder(const char *folder) {
    struct trace trace;
    struct trace_findings findings = {.folder = folder};
    char message[TRACE_MESSAGE_SIZE];
    bool finished = simulate_folder(folder, &trace, &findings, message);
    if (!finished)
        printf("%s: FAILED: %s\n", folder, message);
    else if (findings.count)
        printf("%s: FAILED: %zu finding%s\n", folder, findings.count, findings.count == 1 ? "" : "s");
    else
        printf("%s: ok\n", folder);
    trace_free(&trace);
    return finished && !findings.count;
}
