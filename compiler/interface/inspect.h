/* From the caller's options to what the report and the plot are of. */
#ifndef ORK_COMPILER_INTERFACE_INSPECT_H
#define ORK_COMPILER_INTERFACE_INSPECT_H

#include "backend/inspect/inspection.h"
#include "compiler/interface/handle.h"

/* Of the options `dims` and `layer` against the graph. It comes before the passes, which can take minutes. */
bool check_inspection(ork_compiler *compiler, struct pool *scratch);
/* After those. */
struct inspection inspection_of(ork_compiler *compiler);

#endif
