#include "npu/words.h"

void npu_write_trailer(uint64_t trailer[NPU_TRAILER_WORDS], uint32_t enable, uint32_t next_address,
                       uint32_t next_words) {
    trailer[0] = next_words ? npu_word(NPU_TARGET_PC, NPU_PC_BASE_ADDRESS, next_address) : 0;
    trailer[1] = npu_word(NPU_TARGET_PC, NPU_PC_REGISTER_AMOUNTS, next_words ? (next_words + 1) / 2 - 1 : 0);
    trailer[2] = npu_word(NPU_TARGET_SYNC, 0, 0);
    trailer[3] = npu_word(NPU_TARGET_ENABLE, NPU_PC_OPERATION_ENABLE, enable);
}
