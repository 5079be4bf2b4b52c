#include "backend/rk3588/forms.h"

#include <string.h>

#define PRODUCT(in, out, from, to)                                                                       \
    .is_product = true, .input = RK3588_##in, .output = RK3588_##out, .input_layout = NPU_LAYOUT_##from, \
    .output_layout = NPU_LAYOUT_##to
#define ELTWISE(type)                                                                 \
    .input = RK3588_##type, .output = RK3588_##type, .input_layout = NPU_LAYOUT_CUBE, \
    .output_layout = NPU_LAYOUT_CUBE

const struct recorded_form recorded_forms[] = {
    {{PRODUCT(FP16, FP16, CUBE, CUBE)}, "rocket-fp16-100x160x48", 0},
    {{PRODUCT(FP16, FP16, CUBE, CUBE), .features = FORM_DATA_REUSE}, "rocket-data-reuse-32x128x128", 1},
    {{PRODUCT(FP16, FP16, CUBE, CUBE), .mode = NPU_MODE_BATCH}, "rocket-weight-reuse-96x128x48", 1},
    {{PRODUCT(FP16, FP16, CUBE, CUBE), .operation = FORM_ADD}, "rocket-kacc-64x416x48", 1},
    {{PRODUCT(FP16, FP16, CUBE, CUBE), .operation = FORM_ADD, .features = FORM_DATA_REUSE},
     "rocket-kacc-tiled-44x256x80",
     7},
    {{PRODUCT(FP16, FP16, CUBE, CUBE), .operation = FORM_MULTIPLY}, "rocket-ew-mul-12x32", 0},
    {{PRODUCT(FP16, FP16, CUBE, CUBE), .operation = FORM_MAX}, "rocket-ew-max-16x32", 0},
    {{PRODUCT(FP16, FP16, CUBE, CUBE), .features = FORM_TABLE}, "rocket-conv1x1-silu", 0},
    {{PRODUCT(FP16, FP16, ROWS, ROWS)}, "open-f16-rows-rows", 0},
    {{PRODUCT(FP16, FP16, ROWS, CUBE)}, "open-f16-mixed-layouts", 0},
    {{PRODUCT(FP16, FP16, ROWS, PANEL)}, "open-f16-panels", 8},
    {{PRODUCT(FP16, FP16, PANEL, CUBE)}, "open-f16-panels", 0},
    {{PRODUCT(FP16, FP16, PANEL, PANEL)}, "open-f16-panels", 12},
    {{PRODUCT(FP16, FP32, CUBE, CUBE)}, "rocket-fp16-fp32-64x256x64", 0},
    {{PRODUCT(FP16, FP32, ROWS, ROWS)}, "ork-f16-42x384x64", 0},
    {{PRODUCT(BF16, FP32, CUBE, CUBE)}, "rocket-bf16-52x192x80", 0},
    {{PRODUCT(INT8, INT32, CUBE, CUBE)}, "mtx-i8-i32-m544-k544-n4096", 0},
    {{PRODUCT(INT8, INT32, ROWS, ROWS)}, "ork-i8-128x256x32", 0},
    {{PRODUCT(INT8, INT32, ROWS, CUBE)}, "open-i8-rows-cube", 0},
    {{PRODUCT(INT8, INT32, ROWS, PANEL)}, "open-i8-panels", 4},
    {{PRODUCT(INT8, INT32, PANEL, CUBE)}, "open-i8-panels", 0},
    {{PRODUCT(INT8, INT32, PANEL, PANEL)}, "open-i8-panels", 6},
    {{PRODUCT(INT4, INT16, CUBE, CUBE)}, "rocket-int4-132x96x64", 0},
    {{ELTWISE(FP16), .operation = FORM_ADD}, "vendor-add-f16-8x64", 0},
    {{ELTWISE(FP16), .operation = FORM_MULTIPLY}, "vendor-mul-f16-8x64", 0},
    {{ELTWISE(FP16), .operation = FORM_MAX}, "allbilly-ew-max-f16-4096", 0},
    {{ELTWISE(FP16), .operation = FORM_DIVIDE}, "allbilly-ew-fdiv-f16-4096", 0},
    {{ELTWISE(FP16), .features = FORM_TABLE}, "rocket-lut-exp", 0},
    {{ELTWISE(INT32), .operation = FORM_ADD}, "open-i8-accumulate-chain", 2},
};

const size_t recorded_form_count = COUNT_OF(recorded_forms);

const struct recorded_form *form_record(const struct form *form) {
    for (size_t i = 0; i < recorded_form_count; i++)
        if (memcmp(&recorded_forms[i].form, form, sizeof *form) == 0) return &recorded_forms[i];
    return NULL;
}

static void append(struct form_name *name, const char *separator, const char *word) {
    size_t length = strlen(name->text);
    snprintf(name->text + length, sizeof name->text - length, "%s%s", separator, word);
}

static const char *const operation_names[] = {
    [FORM_ADD] = "add",    [FORM_SUBTRACT] = "sub", [FORM_MULTIPLY] = "mul",
    [FORM_DIVIDE] = "div", [FORM_MIN] = "min",      [FORM_MAX] = "max"};

static const char *table_word(const struct form *form) {
    return form->features & FORM_SIGNED_TABLE ? "signed_table" : "table";
}

static void name_product(const struct form *form, struct form_name *name) {
    static const char *const layouts[] = {
        [NPU_LAYOUT_ROWS] = "rows", [NPU_LAYOUT_CUBE] = "cube", [NPU_LAYOUT_PANEL] = "panel"};
    append(name, "matmul.", rk3588_precision_name(form->input));
    if (form->output == RK3588_FP32) append(name, "-", rk3588_precision_name(form->output));
    append(name, ".", form->mode == NPU_MODE_BATCH ? "batch" : "stream");
    if (form->input_layout != NPU_LAYOUT_CUBE || form->output_layout != NPU_LAYOUT_CUBE) {
        append(name, ".", layouts[form->input_layout]);
        append(name, "-", layouts[form->output_layout]);
    }
    if (form->features & FORM_BIAS) append(name, "+", "bias");
    if (form->features & FORM_REQUANTISE) append(name, "+", "requant");
    if (form->features & FORM_EARLY_RELU) append(name, "+", "relu");
    if (form->features & FORM_TABLE) append(name, "+", table_word(form));
    if (form->operation) append(name, "+", operation_names[form->operation]);
}

struct form_name form_name(const struct form *form) {
    struct form_name name = {""};
    if (form->is_product) {
        name_product(form, &name);
    } else {
        const char *other = form->features & FORM_TABLE ? table_word(form) : "relu";
        append(&name, "eltwise.", form->operation ? operation_names[form->operation] : other);
        append(&name, ".", rk3588_precision_name(form->input));
    }
    if (form->features & FORM_LATE_RELU) append(&name, "+", "relu");
    if (form->features & FORM_DATA_REUSE) append(&name, "+", "reuse");
    return name;
}
