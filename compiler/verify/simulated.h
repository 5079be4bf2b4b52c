/* The blobs that a verification runs on the simulator. The device and each model last as long as `owner`. */
#ifndef ORK_COMPILER_VERIFY_SIMULATED_H
#define ORK_COMPILER_VERIFY_SIMULATED_H

#include "compiler/verify/verify.h"

bool open_simulator(struct pool *owner, ork_device **device, struct diag *diag);
bool load_blob(int fd, ork_device *device, struct pool *owner, ork_model **model, struct diag *diag);
/* Compiles and loads a graph that differs from the one under verification only in what it shows. */
bool load_variant(const struct verification *verification, const struct graph *graph, ork_device *device,
                  struct pool *owner, ork_model **model, struct diag *diag);

#endif
