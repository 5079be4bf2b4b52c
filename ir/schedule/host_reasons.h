/* The reasons for a place on the host that more than one file gives, or that the report's advice acts on. */
#ifndef ORK_IR_SCHEDULE_HOST_REASONS_H
#define ORK_IR_SCHEDULE_HOST_REASONS_H

/* The cost model chose it. */
#define HOST_IS_QUICKER "the host is modelled as quicker"
#define HOST_IS_QUICKER_FOR_FEW_KEYS "the host is modelled as quicker for so few keys"

/* The chip's limits on feature maps. */
#define MAPS_ARE_F16_OR_INT8 "the NPU's feature maps are f16 or int8"
#define CONVERTS_AT_BOUNDARY "it is on the way into a feature map, or out of one"
#define NO_FLOATS_FROM_INT8 "the NPU leaves no floats from int8 feature maps"

/* A flag or a setting can lift these. */
#define NOT_OPTIMISING "-O0 leaves all but the products on the host"
#define NO_RECORDED_FORM "no recorded form computes it"
#define REQUANTISING_IS_DERIVED "requantising on the NPU is a derived, fused form"
#define ROCKET_LACKS_PPU "stock rocket cannot finish a task of the PPU"
#define DRIVER_LACKS_TABLES "its activation needs a table, which the driver cannot load"
#define KEYS_OR_VALUES_ARE_F32 "the NPU would narrow its f32 keys or values"

#endif
