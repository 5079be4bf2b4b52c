/* What all chips do to a trace's tasks for a device whose buffers lie elsewhere. */
#include "base/numbers.h"
#include "lab/trace/chip.h"

/* A cautious guess of a task's speed, for a driver's time limit: half the MACs of fp16 or half an atom a
 * cycle, one after the other. */
enum { MACS_A_CYCLE = 256, BYTES_A_CYCLE = 8 };

uint64_t trace_relocate_word(const struct trace_relocation *relocation, uint64_t word) {
    const struct npu_register_map *map = relocation->trace->chip->registers;
    if (!npu_register_is_address(map, map->word_register(word))) return word;
    const struct trace_buffer *buffer = trace_buffer_at(relocation->trace, npu_word_value(word), 1);
    if (!buffer) return word;
    uint32_t base = relocation->buffers[buffer - relocation->trace->buffers].address;
    return npu_word(npu_word_target(word), npu_word_offset(word),
                    base + (npu_word_value(word) - buffer->address));
}

uint32_t trace_guess_cycles(struct task_work work) {
    uint64_t bytes = work.feature_bytes + work.weight_bytes + work.operand_bytes + work.written_bytes;
    return (uint32_t)min_i64((int64_t)(work.macs / MACS_A_CYCLE + bytes / BYTES_A_CYCLE), UINT32_MAX);
}
