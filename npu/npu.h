/* What all of Rockchip's NPUs have in common. */
#ifndef ORK_NPU_NPU_H
#define ORK_NPU_NPU_H

enum {
    NPU_MAX_CORES = 3,
    NPU_ATOM_BYTES = 16, /* The unit in which a core reads and writes memory. */
};

#endif
