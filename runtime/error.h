/* How the runtime reports a failure. */
#ifndef ORK_RUNTIME_ERROR_H
#define ORK_RUNTIME_ERROR_H

#include <ork/runtime.h>

enum { ERROR_MESSAGE_BYTES = 768 }; /* Room for a long path, a task's name and a reason. */

/* Sets the calling thread's message and returns `status`. An argument may be ork_error_message() itself.
 * Exported for libork-sim; not part of the public interface. */
ORK_API ork_status ork_fail(ork_status status, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define TRY(call)                                    \
    do {                                             \
        ork_status try_status = (call);              \
        if (try_status != ORK_OK) return try_status; \
    } while (0)

#endif
