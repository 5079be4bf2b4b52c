/* The machine's memory, as `ram=` and `swap=` give it. */
#include "lab/vnpu/interpose.h"
#include "lab/vnpu/settings.h"

#include <sys/sysinfo.h>

static int on_sysinfo(struct sysinfo *machine) {
    if (REAL(sysinfo)(machine) != 0) return -1;
    if (has_fault(FAULT_RAM)) {
        machine->totalram = fault_bytes(FAULT_RAM, 0) / machine->mem_unit;
        machine->freeram = machine->totalram;
    }
    if (has_fault(FAULT_SWAP)) {
        machine->totalswap = fault_bytes(FAULT_SWAP, 0) / machine->mem_unit;
        machine->freeswap = machine->totalswap;
    }
    return 0;
}
EXPORT_AS(on_sysinfo, sysinfo);
