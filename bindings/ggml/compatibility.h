/* ggml changes its backend interface without always changing GGML_BACKEND_API_VERSION. A backend that was
 * built for other tables or numbers would crash, or compute the wrong operation. */
#ifndef ORK_GGML_COMPATIBILITY_H
#define ORK_GGML_COMPATIBILITY_H

#include <stdbool.h>

/* Whether the process's ggml is the one that the backend was built for. If not, logs what differs. */
bool ggml_is_compatible(void);

#endif
