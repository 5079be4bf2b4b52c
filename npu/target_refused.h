/* What to do with the text of a target file once it has been refused. A file that is good YAML never comes
 * here. */
#ifndef ORK_NPU_TARGET_REFUSED_H
#define ORK_NPU_TARGET_REFUSED_H

#include <stddef.h>

/* YAML forbids two things that target files may have: tabs in the indentation, and bytes in a comment that
 * are not printable UTF-8. This gives a copy without them, with the same lines, for the caller to free. It is
 * NULL without memory. */
char *target_text_as_ascii(const char *text, size_t size);

/* Names a character that an editor does not show to be wrong, such as a curly quote, and gives its line. NULL
 * if there is none. */
const char *target_text_stray(const char *text, size_t size, size_t *line);

#endif
