/* A file as a whole model's weights. */
#include "frontend/weights/format.h"

bool weight_file_as_model(struct weight_file *file, const json_t *quantization_config, struct diag *diag) {
    if (!json_is_object(quantization_config)) return true;
    const char *method = json_string_value(json_object_get(quantization_config, "quant_method"));
    return DIAG_FAIL(diag, NO_SPAN, "'%s' is quantised by '%s' (quantization_config), which is not supported",
                     file->path, printable(file->files->pool, method ? method : "an unnamed method"));
}
