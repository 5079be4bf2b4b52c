#include "npu/finding.h"

#include <stdio.h>

void npu_finding_text(const struct npu_finding *finding, char *text, size_t size) {
    if (finding->field)
        snprintf(text, size, "%s.%s: %s [%s]", finding->block, finding->field, finding->message,
                 finding->rule);
    else
        snprintf(text, size, "%s [%s]", finding->message, finding->rule);
}

void npu_report(const struct npu_rule_context *context, struct npu_finding *finding, const char *format,
                va_list arguments) {
    vsnprintf(finding->message, sizeof finding->message, format, arguments);
    if (context->report) context->report(context->user, finding);
}
