#include "backend/rk3588/forms.h"

#include <string.h>

#define CONVOLUTION(in, out, from, to)                                                            \
    .convolves = true, .input = ORK_##in, .output = ORK_##out, .input_layout = NPU_LAYOUT_##from, \
    .output_layout = NPU_LAYOUT_##to
#define ELTWISE(type)                                                           \
    .input = ORK_##type, .output = ORK_##type, .input_layout = NPU_LAYOUT_CUBE, \
    .output_layout = NPU_LAYOUT_CUBE

const struct recorded_form rk3588_recorded_forms[] = {
    {{CONVOLUTION(F16, F16, CUBE, CUBE)}, "rocket-fp16-100x160x48", 0},
    {{CONVOLUTION(F16, F16, CUBE, CUBE), .features = FORM_DATA_REUSE}, "rocket-data-reuse-32x128x128", 1},
    {{CONVOLUTION(F16, F16, CUBE, CUBE), .mode = NPU_MODE_BATCH}, "rocket-weight-reuse-96x128x48", 1},
    {{CONVOLUTION(F16, F16, CUBE, CUBE), .operation = FORM_ADD}, "rocket-kacc-64x416x48", 1},
    {{CONVOLUTION(F16, F16, CUBE, CUBE), .operation = FORM_ADD, .features = FORM_DATA_REUSE},
     "rocket-kacc-tiled-44x256x80",
     7},
    {{CONVOLUTION(F16, F16, CUBE, CUBE), .operation = FORM_MULTIPLY}, "rocket-ew-mul-12x32", 0},
    {{CONVOLUTION(F16, F16, CUBE, CUBE), .operation = FORM_MAX}, "rocket-ew-max-16x32", 0},
    {{CONVOLUTION(F16, F16, CUBE, CUBE), .features = FORM_TABLE}, "rocket-conv1x1-silu", 0},
    {{CONVOLUTION(F16, F16, ROWS, ROWS)}, "open-f16-rows-rows", 0},
    {{CONVOLUTION(F16, F16, ROWS, CUBE)}, "open-f16-mixed-layouts", 0},
    {{CONVOLUTION(F16, F16, ROWS, PANEL)}, "open-f16-panels", 8},
    {{CONVOLUTION(F16, F16, PANEL, CUBE)}, "open-f16-panels", 0},
    {{CONVOLUTION(F16, F16, PANEL, PANEL)}, "open-f16-panels", 12},
    {{CONVOLUTION(F16, F32, CUBE, CUBE)}, "rocket-fp16-fp32-64x256x64", 0},
    {{CONVOLUTION(F16, F32, ROWS, ROWS)}, "ork-f16-42x384x64", 0},
    {{CONVOLUTION(BF16, F32, CUBE, CUBE)}, "rocket-bf16-52x192x80", 0},
    {{CONVOLUTION(I8, I32, CUBE, CUBE)}, "mtx-i8-i32-m544-k544-n4096", 0},
    {{CONVOLUTION(I8, I32, ROWS, ROWS)}, "ork-i8-128x256x32", 0},
    {{CONVOLUTION(I8, I32, ROWS, CUBE)}, "open-i8-rows-cube", 0},
    {{CONVOLUTION(I8, I32, ROWS, PANEL)}, "open-i8-panels", 4},
    {{CONVOLUTION(I8, I32, PANEL, CUBE)}, "open-i8-panels", 0},
    {{CONVOLUTION(I8, I32, PANEL, PANEL)}, "open-i8-panels", 6},
    {{CONVOLUTION(I4, I16, CUBE, CUBE)}, "rocket-int4-132x96x64", 0},
    {{ELTWISE(F16), .operation = FORM_ADD}, "vendor-add-f16-8x64", 0},
    {{ELTWISE(F16), .operation = FORM_MULTIPLY}, "vendor-mul-f16-8x64", 0},
    {{ELTWISE(F16), .operation = FORM_MAX}, "allbilly-ew-max-f16-4096", 0},
    {{ELTWISE(F16), .operation = FORM_DIVIDE}, "allbilly-ew-fdiv-f16-4096", 0},
    {{ELTWISE(F16), .features = FORM_TABLE}, "rocket-lut-exp", 0},
    {{ELTWISE(I32), .operation = FORM_ADD}, "open-i8-accumulate-chain", 2},
};

const size_t rk3588_recorded_form_count = COUNT_OF(rk3588_recorded_forms);

const struct recorded_form *rk3588_form_record(const struct form *form) {
    for (size_t i = 0; i < rk3588_recorded_form_count; i++)
        if (memcmp(&rk3588_recorded_forms[i].form, form, sizeof *form) == 0) return &rk3588_recorded_forms[i];
    return NULL;
}

const char *rk3588_trace_of_form(const struct form *form) {
    const struct recorded_form *record = rk3588_form_record(form);
    return record ? record->trace : NULL;
}

/* The DPU is known to read from memory only with cubes on both sides. */
static bool suits_layouts(const struct form *form) {
    bool dpu_reads = !form->convolves || form->operation != FORM_NO_OPERAND;
    return !dpu_reads || (form->input_layout == NPU_LAYOUT_CUBE && form->output_layout == NPU_LAYOUT_CUBE);
}

bool rk3588_has_form(const struct chip_context *context, const struct form *form) {
    return suits_layouts(form) && (!context->recorded_only || rk3588_form_record(form));
}
