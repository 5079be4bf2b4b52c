/* The backend's buffers are plain memory, in ggml's own layout, so the CPU can use any weight in them too.
 * They exist because llama.cpp would otherwise repack the weights into a form that only the CPU reads, and
 * because they tell the backend when a weight changes or is freed. */
#ifndef ORK_GGML_BUFFER_H
#define ORK_GGML_BUFFER_H

#include <ggml-backend.h>

ggml_backend_buffer_type_t buffer_type_of(ggml_backend_dev_t device);
/* Wraps memory that stays the caller's, such as a mapped model. */
ggml_backend_buffer_t buffer_wrap(ggml_backend_dev_t device, void *bytes, size_t size, size_t largest_tensor);

bool buffer_is_ours(ggml_backend_buffer_t buffer);
/* Whether the application has declared the tensor's buffer to hold weights. */
bool is_model_weight(const struct ggml_tensor *tensor);
/* Whether the backend hears of every change to the tensor. If not, it compares the contents at each use. */
bool is_watched(const struct ggml_tensor *tensor);
/* Whether the tensor is a matrix of a LoRA adapter, and whether any has ever been put in a buffer. */
bool is_adapter(const struct ggml_tensor *tensor);
bool buffer_has_held_adapter(void);
/* The size of all buffers that exist. */
uint64_t buffer_total_bytes(void);

#endif
