/* The runtime's failures, as diagnostics. */
#ifndef ORK_COMPILER_RUNTIME_STATUS_H
#define ORK_COMPILER_RUNTIME_STATUS_H

#include "base/diag.h"

#include <ork/runtime.h>

/* Reports the runtime's message unless the status is ORK_OK. After ORK_ERROR_NO_MEMORY it also unwinds. */
static inline bool runtime_succeeded(struct diag *diag, ork_status status) {
    if (status == ORK_OK) return true;
    diag_error(diag, NO_SPAN, "%s", ork_error_message());
    if (status == ORK_ERROR_NO_MEMORY) pool_out_of_memory();
    return false;
}

#endif
