#ifndef ORK_TOOLS_ORKC_DRIVER_H
#define ORK_TOOLS_ORKC_DRIVER_H

#include "tools/orkc/arguments.h"

/* Does all that the arguments ask, and returns the exit status. */
int run_orkc(struct pool *pool, struct arguments *arguments, struct diag *diag);

#endif
