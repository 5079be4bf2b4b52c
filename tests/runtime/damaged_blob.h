/* What the mutation test and the fuzzer do with a blob that they have damaged. */
#ifndef ORK_TESTS_RUNTIME_DAMAGED_BLOB_H
#define ORK_TESTS_RUNTIME_DAMAGED_BLOB_H

#include "runtime/blob_format.h"

/* Makes the checksums of any blob right again, as far as its damage lets them be found. */
void repair_checksums(void *blob, size_t size);

/* Loads a blob that may be damaged, and if it is accepted runs it on zeros at the dims that `seed` picks.
 * Returns the load's status, and sets `ran` if the run ended well. */
ork_status load_and_run(ork_device *device, const void *blob, size_t size, uint64_t seed, bool *ran);

#endif
