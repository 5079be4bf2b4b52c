"""How other stacks for this chip tile a product, from their authors' published rules.

Where a rule is silent the stack gets the benefit: tasks are chained, cores are evenly loaded, host passes are fused
and threaded, and only the bytes that change hands are synced.
"""

from dataclasses import dataclass, replace

from plans import BITS, KERNEL_GROUPS, Plan, even_pieces, pieces, product, shares

BANK_BYTES = 32768
CHANNEL_GROUP = 32


@dataclass(frozen=True)
class Product:
    """[m, k] x [k, n] in fp16, int8, int4 or w4a8, from a dense input to a dense result."""

    dtype: str
    m: int
    k: int
    n: int
    packed: bool = False  # The pass before has left the input in the NPU's layout.
    gated: bool = False  # The last host pass gives silu(first half) * second half, in the input's type.

    @property
    def npu_type(self) -> str:
        return "int4" if self.dtype == "w4a8" else self.dtype

    @property
    def npu_rows(self) -> int:
        return 2 * self.m if self.dtype == "w4a8" else self.m

    @property
    def element_bytes(self) -> int:
        return 2 if self.dtype == "fp16" else 1


def pack_input(plan: Plan, work: Product, layout: str) -> None:
    packed = work.npu_rows * work.k * BITS[work.npu_type] // 8
    if not work.packed:
        plan.host([("rows", work.m * work.k * work.element_bytes), (layout, packed)])
    plan.sync(packed)


def gather(plan: Plan, work: Product, layout: str, size: int, planes: int) -> None:
    """The last host pass: `size` bytes, holding `planes` partial sums, become the result."""
    count = work.m * work.n
    if work.gated:
        result, functions = count // 2 * work.element_bytes, count // 2
    else:
        result, functions = count * (2 if work.dtype == "fp16" else 4), 0
    plan.host([(layout, size), ("rows", result)], simple=(planes - 1) * count + functions, functions=functions)


def vendor(plan: Plan, work: Product) -> None:
    """rknn_matmul on one core, native layouts: the whole K, and as many rows as four banks hold."""
    rows = max(1, 4 * BANK_BYTES * 8 // (work.k * BITS[work.dtype]))
    for m in pieces(work.m, rows):
        for n in pieces(work.n, 8192):
            plan.add(0, work.dtype, product(work.dtype, m, work.k, n, 4))
    plan.submit()


@dataclass(frozen=True)
class OpenChoice:
    """What rknpu2_matmul_open's tuner or its caller may choose."""

    most_k: int = 2048
    layout: str = "panel"
    cores: int = 3
    most_rows: int = 0  # 0 for the library's own rule.
    column_tasks: int = 1  # The fewest on each core.
    fused_gelu: bool = False


def open_rows(dtype: str, k: int) -> int:
    row_bytes = k * BITS[dtype] // 8
    if dtype == "fp16":
        weight_banks = min(max(-(-32 * row_bytes // BANK_BYTES), 2), 11)
        return min((12 - weight_banks) * BANK_BYTES // row_bytes, 1022) // 8 * 8
    return min(128 if dtype == "int8" else 512, 8 * BANK_BYTES // row_bytes // 8 * 8)


def matmul_open(plan: Plan, work: Product, choice: OpenChoice) -> None:
    """rknpu2_matmul_open: no reuse bits, columns over the cores, a submit for each K slice.

    The CPU takes each slice's partial sums while the next slice runs.
    """
    dtype = work.npu_type
    output_bytes = 4 if dtype == "int8" or choice.fused_gelu else 2
    most_n = {"int8": 3072, "fp16": 4096, "int4": 8128}[dtype]
    layout = choice.layout if work.npu_rows > 1 else "rows"
    partial = work.npu_rows * work.n * output_bytes
    slices = even_pieces(work.k, choice.most_k, CHANNEL_GROUP)
    pack_input(plan, work, layout)
    for index, k in enumerate(slices):
        for core, columns in enumerate(shares(work.n, choice.cores, KERNEL_GROUPS[dtype])):
            for n in shares(columns, max(choice.column_tasks, -(-columns // most_n)), KERNEL_GROUPS[dtype]):
                for m in pieces(work.npu_rows, choice.most_rows or open_rows(dtype, k)):
                    pitch = n * output_bytes if layout == "rows" else 0
                    plan.add(core, dtype, product(dtype, m, k, n, output_bytes, pitch))
        plan.submit()
        is_last = index == len(slices) - 1
        plan.sync(partial, beside=not is_last)
        if is_last:
            gather(plan, work, layout, partial * min(len(slices), 2), min(len(slices), 2))
        elif index > 0:
            plan.host([(layout, 3 * partial)], simple=work.npu_rows * work.n, beside=True)


def add_int4_batches(plan: Plan, core: int, m: int, k: int, columns: int) -> None:
    """ork-driver holds 64 KiB of weights and brings rows in batches, declaring each row as four lines."""
    for n in pieces(columns, 131072 // k // 64 * 64):
        for index, rows in enumerate(pieces(m, 16384 // k)):
            task = product("int4", 4 * rows if rows > 1 else 1, k, n, 2)
            plan.add(core, "int4", replace(task, weight_bytes=0) if index else task)


def ork_driver(plan: Plan, work: Product, most_k: int, cores: int = 3) -> None:
    """ork-driver: rows in and out, 32-bit sums (int4: 16), columns over the cores, K slices summed by the CPU."""
    output_bytes = 2 if work.dtype == "int4" else 4
    slices = even_pieces(work.k, most_k, CHANNEL_GROUP)
    lanes = shares(work.n, cores, KERNEL_GROUPS[work.dtype])
    pack_input(plan, work, "rows")
    for k in slices:
        int8_rows = 704 if k <= 512 else 320 if k <= 1024 else 128 if k <= 2048 else 64
        rows = min(180224 // k, 704) if work.dtype == "fp16" else int8_rows
        for core, columns in enumerate(lanes):
            if work.dtype == "int4":
                add_int4_batches(plan, core, work.m, k, columns)
                continue
            for n in pieces(columns, 8192):
                for m in pieces(work.m, rows):
                    plan.add(core, work.dtype, product(work.dtype, m, k, n, output_bytes, n * output_bytes))
    plan.submit(ioctls=len(lanes))
    partials = len(slices) * work.m * work.n * output_bytes
    plan.sync(partials)
    gather(plan, work, "rows", partials, len(slices))


def rocket_fp16(plan: Plan, work: Product, tile: tuple[int, int, int]) -> None:
    """rocket-userspace on one core: a submit for each K tile, which adds to the last one's sums and holds its rows."""
    for index, k in enumerate(pieces(work.k, tile[1])):
        for m in pieces(work.m, tile[0]):
            for column, n in enumerate(pieces(work.n, tile[2])):
                task = product("fp16", m, k, n, 2)
                plan.add(0, "fp16", replace(task, feature_bytes=0 if column else task.feature_bytes,
                                            operand_bytes=task.written_bytes if index else 0))
        plan.submit()
