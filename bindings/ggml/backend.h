/* ggml's "backend": one stream of graphs on the device. llama.cpp makes one for each context. */
#ifndef ORK_GGML_BACKEND_H
#define ORK_GGML_BACKEND_H

#include <ggml-backend.h>

ggml_backend_t backend_create(ggml_backend_dev_t device, const char *parameters);
/* For the nodes that the backend hands back to the CPU. */
void backend_set_threads(ggml_backend_t backend, int count);

#endif
