#ifndef ORK_BACKEND_BLOB_BLOB_WRITER_H
#define ORK_BACKEND_BLOB_BLOB_WRITER_H

#include "backend/blob/constants.h"

/* Emits and checks the module's tasks, and writes its blob over whatever the sink held. Without a sink it
 * packs no weight, and writes nothing. */
bool write_blob(const struct module *module, const struct blob_sink *sink, struct diag *diag);

#endif
