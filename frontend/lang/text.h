/* Sources as people save them: encodings, and characters that look like others. */
#ifndef ORK_FRONTEND_LANG_TEXT_H
#define ORK_FRONTEND_LANG_TEXT_H

#include "base/diag.h"

/* Refuses what is too long, UTF-16 or binary. `start` is the offset after any byte-order mark. */
bool text_check_source(const struct source *source, struct diag *diag, size_t *start);
bool text_is_utf8(const char *text, size_t size);
/* The span, of no length, that follows `span`. */
struct span text_span_after(struct span span);
/* Explains a character that is no part of the language. */
void text_report_stray(struct diag *diag, struct span span);
void text_report_unclosed_string(struct diag *diag, struct span quote, struct span end);

#endif
