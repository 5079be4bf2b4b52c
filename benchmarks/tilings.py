"""How other stacks for this chip tile a product, from their authors' published rules.

Where a rule is silent the stack gets the benefit: tasks are chained, cores are evenly loaded, host passes are fused
and threaded, and only the bytes that change hands are synced.
"""

from dataclasses import dataclass, replace
from itertools import islice

from plans import BITS, KERNEL_GROUPS, Plan, even_pieces, pieces, product, shares

BANK_BYTES = 32768
CHANNEL_GROUP = 32
# Vector operations for one result. Its exp is a polynomial of degree 7, or of degree 12 in half as many lanes.
SWIGLU_OPS = {"fp32": 25, "fp64": 48}


@dataclass(frozen=True)
class Product:
    """[m, k] x [k, n] in fp16, int8, int4 or w4a8, from a dense input to a dense result."""

    dtype: str
    m: int
    k: int
    n: int
    packed: bool = False  # The pass before has left the input in the NPU's layout.
    gated: bool = False  # The last host pass gives silu(first half) * second half, in the input's type.

    def __str__(self) -> str:
        return f"{self.dtype} {self.m}x{self.k}x{self.n}"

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
        result, gating = count // 2 * work.element_bytes, count // 2 * SWIGLU_OPS["fp32"]
    else:
        result, gating = count * (2 if work.dtype == "fp16" else 4), 0
    plan.host([(layout, size), ("rows", result)], (planes - 1) * count + gating)


def vendor(plan: Plan, work: Product) -> None:
    """rknn_matmul on one core, native layouts: the whole K, and as many rows as four banks hold."""
    rows = max(1, 4 * BANK_BYTES * 8 // (work.k * BITS[work.dtype]))
    for m in pieces(work.m, rows):
        for n in pieces(work.n, 8192):
            plan.add(0, work.dtype, product(work.dtype, m, work.k, n, 4))
    plan.submit()


@dataclass(frozen=True)
class Decoder:
    """The sizes of a language model with gated feed-forward blocks."""

    layers: int
    width: int
    queries: int
    keys: int  # As many columns as the values.
    hidden: int
    vocabulary: int

    @property
    def products(self) -> list[tuple[int, int]]:
        """K and N of each product of a layer."""
        return [(self.width, self.queries), *2 * [(self.width, self.keys)], (self.queries, self.width),
                *2 * [(self.width, self.hidden)], (self.hidden, self.width)]


def vendor_decode(plan: Plan, model: Decoder, position: int) -> None:
    """A token in the vendor's rknn-llm, which is closed. One row can only stream every weight once, over three cores.

    Each product is taken to be a call of its own, and attention to read its cache on the host.
    """
    def run(k: int, n: int) -> None:
        work = Product("int8", 1, k, n)
        pack_input(plan, work, "rows")
        for core, columns in enumerate(shares(n, 3, KERNEL_GROUPS["int8"])):
            plan.add(core, "int8", product("int8", 1, k, columns, 4))
        plan.submit()
        plan.sync(4 * n)
        gather(plan, work, "rows", 4 * n, 1)

    for _ in range(model.layers):
        for k, n in model.products:
            run(k, n)
        plan.host([("rows", 2 * 2 * model.keys * position)], 2 * model.queries * position)
    run(model.width, model.vocabulary)


@dataclass(frozen=True)
class OpenChoice:
    """What rknpu2_matmul_open's tuner or its caller may choose."""

    most_k: int = 2048
    layout: str = "panel"
    cores: int = 3
    most_rows: int = 0  # 0 for the library's own rule.
    most_n: int = 0  # Likewise.
    column_tasks: int = 1  # The fewest on each core.
    whole_tiles: bool = False  # The columns are first cut into tiles, which are then dealt to the cores.
    fused_gelu: bool = False


def open_rows(dtype: str, k: int) -> int:
    row_bytes = k * BITS[dtype] // 8
    if dtype == "fp16":
        weight_banks = min(max(-(-32 * row_bytes // BANK_BYTES), 2), 11)
        return min((12 - weight_banks) * BANK_BYTES // row_bytes, 1022) // 8 * 8
    return min(128 if dtype == "int8" else 512, 8 * BANK_BYTES // row_bytes // 8 * 8)


def open_columns(work: Product, choice: OpenChoice) -> list[list[int]]:
    """The widths of each core's tasks."""
    group = max(KERNEL_GROUPS[work.npu_type], CHANNEL_GROUP)  # It pads fp16 columns to 32 too.
    most_n = choice.most_n or {"int8": 3072, "fp16": 4096, "int4": 8128}[work.npu_type]
    if choice.whole_tiles:
        tiles = iter(shares(work.n, count := max(choice.cores, -(-work.n // most_n)), group))
        return [list(islice(tiles, share)) for share in shares(count, choice.cores)]
    return [shares(columns, max(choice.column_tasks, -(-columns // most_n)), group)
            for columns in shares(work.n, choice.cores, group)]


def open_output_bytes(work: Product, choice: OpenChoice) -> int:
    return 4 if work.npu_type == "int8" or choice.fused_gelu else 2


def add_open_slice(plan: Plan, work: Product, choice: OpenChoice, k: int) -> None:
    """The tasks of one K slice in rknpu2_matmul_open: no reuse bits, and columns over the cores."""
    output_bytes = open_output_bytes(work, choice)
    for core, widths in enumerate(open_columns(work, choice)):
        for n in widths:
            pitch = n * output_bytes if choice.layout == "rows" else 0
            for m in pieces(work.npu_rows, choice.most_rows or open_rows(work.npu_type, k)):
                plan.add(core, work.npu_type, product(work.npu_type, m, k, n, output_bytes, pitch))


def matmul_open(plan: Plan, work: Product, choice: OpenChoice) -> None:
    """A submit for each K slice. The CPU takes each slice's partial sums while the next slice runs."""
    layout = choice.layout if work.npu_rows > 1 else "rows"
    partial = work.npu_rows * work.n * open_output_bytes(work, choice)
    slices = even_pieces(work.k, choice.most_k, CHANNEL_GROUP)
    pack_input(plan, work, layout)
    for index, k in enumerate(slices):
        add_open_slice(plan, work, choice, k)
        plan.start()
        if index > 0:
            plan.sync(partial)
        if index > 1:
            plan.host([("rows", 3 * partial)], work.npu_rows * work.n)
        plan.wait()
    plan.sync(partial)
    gather(plan, work, layout, partial * min(len(slices), 2), min(len(slices), 2))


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
