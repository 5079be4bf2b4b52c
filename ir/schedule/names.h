/* What the choices of a schedule are called in dumps, listings and reports. */
#ifndef ORK_IR_SCHEDULE_NAMES_H
#define ORK_IR_SCHEDULE_NAMES_H

#include "npu/target.h"
#include "runtime/host_format.h"

const char *row_op_name(enum row_op op);
const char *host_routine_name(enum host_routine routine);
const char *arena_kind_name(enum blob_arena_kind kind);
const char *layout_name(enum npu_layout layout);
const char *mode_name(enum npu_mode mode);

#endif
