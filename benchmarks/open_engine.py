"""What happyme531's inference engine and its library, rknpu2_matmul_open, do in the calls that have been timed.

The tiles, and the order of the host's passes among the submits, are those that the author's pages describe. The
operations of a pass are counted from its algorithm, and not from its code.
"""

from dataclasses import dataclass, replace
from typing import Iterator

import tilings
from plans import KERNEL_GROUPS, Plan, Task, pieces, product, shares
from tilings import SWIGLU_OPS, OpenChoice, Product

FLOAT_BYTES = 4
# Vector operations for one element.
SCAN_OPS, QUANTISE_OPS, SPLIT_OPS, JOIN_OPS, SCALE_OPS = 2, 5, 5, 3, 3
ADD_CHANNELS = 1024  # Of a task for the DPU alone.
KV_HEADS, GROUP, HEAD = 8, 4, 128
KEY_BLOCK = 512
MIXED_COLUMNS = 160  # A head's values and a column of ones, padded.


@dataclass(frozen=True)
class Linear:
    """A quantised product from fp32 rows to fp32 rows."""

    work: Product
    choice: OpenChoice
    swiglu: str = ""  # A key of SWIGLU_OPS, if the last pass gates one half of the columns by the other.
    scans: bool = True  # False if the pass before has found each row's scale.
    sums_last: bool = False  # The last pass reads every slice's partial sums, and there is no running sum.
    chained: bool = False  # All slices are in one submit.

    @property
    def slices(self) -> list[int]:
        return pieces(self.work.k, self.choice.most_k)

    @property
    def outputs(self) -> int:
        return self.work.m * self.work.n

    @property
    def plane_bytes(self) -> int:
        """Of a slice's partial sums: int32, or two rows of int16."""
        return 4 * self.outputs

    @property
    def join_ops(self) -> int:
        return self.outputs * (JOIN_OPS if self.work.dtype == "w4a8" else 1)


def scan(plan: Plan, linear: Linear) -> None:
    count = linear.work.m * linear.work.k
    if linear.scans:
        plan.host([("rows", FLOAT_BYTES * count)], SCAN_OPS * count)


def quantise(plan: Plan, linear: Linear, k: int) -> None:
    count = linear.work.m * k
    operations = QUANTISE_OPS + (SPLIT_OPS if linear.work.dtype == "w4a8" else 0)
    plan.host([("rows", FLOAT_BYTES * count), ("panel", count)], operations * count)
    plan.sync(count)


def accumulate(plan: Plan, linear: Linear, index: int) -> None:
    plan.host([("rows", (3 if index else 2) * linear.plane_bytes)], linear.join_ops)


def finish(plan: Plan, linear: Linear, planes: int) -> None:
    results = linear.outputs // 2 if linear.swiglu else linear.outputs
    operations = planes * linear.join_ops + SCALE_OPS * linear.outputs + SWIGLU_OPS.get(linear.swiglu, 0) * results
    layout = "cube" if linear.work.dtype == "w4a8" else "panel"
    plan.host([(layout, planes * linear.plane_bytes), ("rows", FLOAT_BYTES * results)], operations)


def run_chained(plan: Plan, linear: Linear) -> None:
    quantise(plan, linear, linear.work.k)
    for k in linear.slices:
        tilings.add_open_slice(plan, linear.work, linear.choice, k)
    plan.submit()
    plan.sync(len(linear.slices) * linear.plane_bytes)
    finish(plan, linear, len(linear.slices))


def run_linear(plan: Plan, linear: Linear) -> None:
    """While a slice runs, the host packs the next one, and then takes the partial sums of the one before."""
    scan(plan, linear)
    if linear.chained:
        run_chained(plan, linear)
        return
    slices = linear.slices
    quantise(plan, linear, slices[0])
    for index, k in enumerate(slices):
        tilings.add_open_slice(plan, linear.work, linear.choice, k)
        plan.start()
        if index + 1 < len(slices):
            quantise(plan, linear, slices[index + 1])
        if index:
            plan.sync(linear.plane_bytes)
        if index and not linear.sums_last:
            accumulate(plan, linear, index - 1)
        plan.wait()
    plan.sync(linear.plane_bytes)
    finish(plan, linear, len(slices) if linear.sums_last else min(len(slices), 2))


def w4a8(m: int, k: int, n: int, most_k: int) -> Linear:
    return Linear(Product("w4a8", m, k, n), OpenChoice(most_k, most_n=4096))


# Qwen3-4B's products, with the slices that the engine's bound on int16 sums allows for their weights.
def gate_and_up(m: int) -> Linear:
    return w4a8(m, 2560, 19456, 1472)


def down(m: int) -> Linear:
    return w4a8(m, 9728, 2560, 1888)


def attention_output(m: int) -> Linear:
    return w4a8(m, 4096, 2560, 1536)


def w4a8_ffn(plan: Plan, first: Linear, second: Linear, chained: bool = False) -> None:
    run_linear(plan, replace(first, swiglu="fp32", sums_last=True, chained=chained))
    run_linear(plan, replace(second, scans=False, chained=chained))


def add_dpu_sums(plan: Plan, linear: Linear, dequantises: bool) -> None:
    """After each slice but the first come tasks that add its sums. Dequantising takes a task for each row."""
    work = linear.work
    for core, columns in enumerate(shares(work.n, linear.choice.cores, KERNEL_GROUPS["int8"])):
        for n in pieces(columns, ADD_CHANNELS):
            size = 4 * work.m * n
            plan.add(core, "int8", Task(operand_bytes=2 * size, written_bytes=size), len(linear.slices) - 1)
            if dequantises:
                # A row has one atom of 16 bytes in each line of 64 that is fetched. The columns' scales are read too.
                plan.add(core, "int8", Task(operand_bytes=(4 + 1) * 4 * n, written_bytes=4 * n), work.m)


def run_int8_on_npu(plan: Plan, linear: Linear, dequantises: bool) -> None:
    scan(plan, linear)
    quantise(plan, linear, linear.work.k)
    for k in linear.slices:
        tilings.add_open_slice(plan, linear.work, linear.choice, k)
    add_dpu_sums(plan, linear, dequantises)
    plan.submit()
    plan.sync(linear.plane_bytes)
    if dequantises:
        plan.host([("rows", 2 * linear.plane_bytes)])
    else:
        finish(plan, linear, 1)


def int8_ffn(plan: Plan, m: int, npu_sums: bool = False, npu_dequantises: bool = False) -> None:
    """The gate is a pass of its own, between the two calls."""
    def run(k: int, n: int) -> None:
        linear = Linear(Product("int8", m, k, n), OpenChoice())
        if npu_sums:
            run_int8_on_npu(plan, linear, npu_dequantises)
        else:
            run_linear(plan, linear)

    run(2560, 19456)
    plan.host([("rows", 3 * FLOAT_BYTES * m * 9728)], SWIGLU_OPS["fp32"] * m * 9728)
    run(9728, 2560)


def heads_by_core(cores: int) -> Iterator[tuple[int, int]]:
    return enumerate(shares(KV_HEADS, cores))


def add_scores(plan: Plan, queries: int, keys: int, cores: int, masked: bool = False) -> None:
    task = product("fp16", GROUP * queries, HEAD, keys, 2)
    for core, heads in heads_by_core(cores):
        plan.add(core, "fp16", replace(task, operand_bytes=task.written_bytes if masked else 0), heads)


def add_exp(plan: Plan, queries: int, keys: int, cores: int) -> None:
    size = 2 * GROUP * queries * keys
    for core, heads in heads_by_core(cores):
        plan.add(core, "fp16", Task(operand_bytes=size, written_bytes=size, loads_table=True), heads)


def add_mixing(plan: Plan, queries: int, keys: int, cores: int) -> None:
    for core, heads in heads_by_core(cores):
        for block in pieces(keys, KEY_BLOCK):
            plan.add(core, "fp16", product("fp16", GROUP * queries, block, MIXED_COLUMNS, 2), heads)


def fused_attention(plan: Plan, queries: int, keys: int, cores: int) -> None:
    """The kind with a fixed shift: one submit, after which one thread adds up the blocks and divides."""
    count = KV_HEADS * GROUP * queries * HEAD
    plan.host([("rows", 2 * count), ("cube", 2 * count)], threads=1)
    plan.sync(2 * count)
    add_scores(plan, queries, keys, cores, masked=queries > 1)
    add_mixing(plan, queries, keys, cores)
    plan.submit()
    partials = len(pieces(keys, KEY_BLOCK)) * count // HEAD * MIXED_COLUMNS
    plan.sync(2 * partials)
    plan.host([("cube", 2 * partials), ("rows", FLOAT_BYTES * count)], 2 * partials, threads=1)


def decode_qwen3_4b(plan: Plan, position: int) -> None:
    """One token. The output projection is int8, and so are six others, taken to be of the size of `down`."""
    def run(linear: Linear) -> None:
        run_linear(plan, replace(linear, chained=True))

    for layer in range(36):
        run(w4a8(1, 2560, 6144, 1472))
        add_scores(plan, 1, position, 3)
        plan.submit()
        scores = KV_HEADS * GROUP * position
        plan.sync(2 * scores)
        plan.host([("cube", 4 * scores)], SWIGLU_OPS["fp32"] * scores)
        plan.sync(2 * scores)
        add_mixing(plan, 1, position, 3)
        plan.submit()
        run(attention_output(1))
        second = Linear(Product("int8", 1, 9728, 2560), OpenChoice()) if layer < 6 else down(1)
        w4a8_ffn(plan, gate_and_up(1), second, chained=True)
    run(Linear(Product("int8", 1, 2560, 151936), OpenChoice()))
