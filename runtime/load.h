/* Loading with the aids for debugging asked for directly, as the commands do. */
#ifndef ORK_RUNTIME_LOAD_H
#define ORK_RUNTIME_LOAD_H

#include "runtime/blob.h"

struct load_options {
    const char *record; /* The directory that gets a trace of each submit, or NULL. */
    bool step;          /* One task at a time, each named first on standard error. */
    /* As in ork_model_options. */
    uint64_t core_mask, first_domain;
    const ork_model *shares_with;
};

/* By ORK_RECORD and ORK_STEP, as the public calls load. */
struct load_options load_options_from_environment(void);

ork_status model_load(ork_device *device, const struct blob_source *source, struct load_options options,
                      ork_model **model);
ork_status model_load_file(ork_device *device, const char *path, struct load_options options,
                           ork_model **model);

#endif
