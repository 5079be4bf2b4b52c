#include "bindings/ggml/compatibility.h"

#include "bindings/ggml/log.h"

#include <ggml-backend-impl.h>

/* Room for any of ggml's structs, even in a release where it is larger. */
union probe {
    struct ggml_backend_device device;
    struct ggml_backend backend;
    struct ggml_backend_buffer_type buffer_type;
    struct ggml_backend_buffer buffer;
    struct ggml_tensor tensor;
    void *room[256];
};

/* Each of these members follows a table of functions. ggml finds it only if its table is as long as ours. */
static const char *differing_struct(void) {
    static union probe device;
    static union probe backend;
    static union probe buffer_type;
    static union probe buffer;
    static union probe tensor;
    void *mark = &tensor;
    device.device.reg = mark;
    backend.backend.device = mark;
    buffer_type.buffer_type.device = mark;
    buffer.buffer.buft = mark;
    if (ggml_backend_dev_backend_reg(&device.device) != mark) return "struct ggml_backend_device_i";
    if (ggml_backend_get_device(&backend.backend) != mark) return "struct ggml_backend_i";
    if (ggml_backend_buft_get_device(&buffer_type.buffer_type) != mark)
        return "struct ggml_backend_buffer_type_i";
    if (ggml_backend_buffer_get_type(&buffer.buffer) != mark) return "struct ggml_backend_buffer_i";
    if (ggml_get_name(&tensor.tensor) != tensor.tensor.name) return "struct ggml_tensor";
    return NULL;
}

/* These are the last operations of each list that the backend uses, so any new one before them shows. */
static const char *differing_enum(void) {
    if (strcmp(ggml_op_name(GGML_OP_GLU), "GLU") != 0) return "enum ggml_op";
    if (strcmp(ggml_unary_op_name(GGML_UNARY_OP_GELU_ERF), "GELU_ERF") != 0) return "enum ggml_unary_op";
    if (strcmp(ggml_glu_op_name(GGML_GLU_OP_GEGLU_ERF), "GEGLU_ERF") != 0) return "enum ggml_glu_op";
    return NULL;
}

bool ggml_is_compatible(void) {
    const char *difference = differing_struct();
    if (!difference && strcmp(ggml_version(), BUILT_FOR_GGML) != 0) difference = "the version";
    if (!difference) difference = differing_enum();
    if (!difference) return true;
    LOG_ERROR("libggml-ork.so was built for ggml %s, with backend interface %d. This program has ggml %s, in "
              "which %s differs. Build the backend against this program's llama.cpp\n",
              BUILT_FOR_GGML, GGML_BACKEND_API_VERSION, ggml_version(), difference);
    return false;
}
