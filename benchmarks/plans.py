"""Describes a tiling as tasks, submits and host passes, and has price_plan put the C cost model's price on it."""

import json
import math
import subprocess
from collections import Counter
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Sequence

ROOT = Path(__file__).resolve().parents[1]
TYPE_CODES = {"fp16": 1, "int8": 4, "int4": 5}  # As ork_type numbers them.
BITS = {"int8": 8, "fp16": 16, "int4": 4}
KERNEL_GROUPS = {"int8": 32, "fp16": 16, "int4": 64}
DRIVER_CODES = {"rknpu": 0, "rocket": 1}
FORM_CODES = {"conv": 0, "depthwise": 1, "image": 2, "int32": 3, "float": 5, "w4": 6, "max pool": 9, "average pool": 10}
LAYOUTS = ("rows", "cube", "panel")
# Every host pass is credited with enough pieces for all the threads.
HOST_PIECES = 64
# What a thread of another stack takes for one vector operation on one element. fit_cost.py fits it with the target's
# constants, so that those stacks' arithmetic does not pass for the time of memory.
OPERATION_NS = 0.05


@dataclass(frozen=True)
class Task:
    """What one task does, as `struct task_work` counts it."""

    macs: int = 0
    feature_bytes: int = 0
    weight_bytes: int = 0
    operand_bytes: int = 0
    written_bytes: int = 0
    row_pitch_bytes: int = 0
    loads_table: bool = False


@dataclass(frozen=True)
class Form:
    """A task of the RK3576, as `struct rk3576_form` has it. Sizes are width, height and channels."""

    kind: str
    reads: tuple[int, int, int]
    writes: tuple[int, int, int]
    side: int = 1
    stride: int = 1


@dataclass(frozen=True)
class Price:
    """A plan's counts, and its modelled times.

    `npu_us` is of whole submits, `tasks_us` is that less the cost of submitting, and `host_us` includes cache syncs.
    A report of orkc's has no `tasks_us`.
    """

    submits: int
    tasks: int
    npu_bytes: int
    host_bytes: int
    modelled_us: float
    npu_us: float
    host_us: float
    roofline_us: float
    tasks_us: float = math.nan


class Plan:
    """What the calling thread does, in order."""

    def __init__(self, driver: str = "rknpu", clock_mhz: int | None = None) -> None:
        self.driver = driver
        self.submits = 0
        self.lines: list[str] = []
        self.waiting: Counter[tuple[int, str, Task]] = Counter()
        if clock_mhz:
            self._write("clock", clock_mhz)

    def _write(self, command: str, *numbers: int) -> None:
        self.lines.append(" ".join([command, *(str(int(number)) for number in numbers)]))

    def add(self, core: int, dtype: str, task: Task, count: int = 1) -> None:
        self.waiting[core, dtype, task] += count

    def add_form(self, core: int, form: Form, count: int = 1) -> None:
        self._write("forms", core, count, FORM_CODES[form.kind], *form.reads, *form.writes, form.side, form.stride)

    def start(self, ioctls: int = 1) -> None:
        """Starts the waiting tasks and goes on. Several `ioctls`, one from each core's thread, take the time of one."""
        for (core, dtype, task), count in self.waiting.items():
            self._write("tasks", core, count, TYPE_CODES[dtype], *astuple(task))
        self.waiting.clear()
        self._write("submit", DRIVER_CODES[self.driver])
        self.submits += ioctls

    def wait(self) -> None:
        self._write("wait")

    def submit(self, ioctls: int = 1) -> None:
        self.start(ioctls)
        self.wait()

    def host(self, traffic: Sequence[tuple[str, int]], operations: int = 0, threads: int = HOST_PIECES) -> None:
        """One pass over `traffic`, as (layout, bytes). Bytes that are taken in the order they lie in count as rows."""
        totals = [sum(size for name, size in traffic if name == layout) for layout in LAYOUTS]
        self._write("host", *totals, operations, threads)

    def sync(self, size: int) -> None:
        self._write("sync", size)


def price(plans: Sequence[Plan], build: Path, target: str = "rk3588",
          operation_ns: float = OPERATION_NS, copies: bool = False) -> list[Price]:
    """With `copies`, each host pass also takes the counted cycles of a plain copy, as the least of ours does."""
    text = "".join(line + "\n" for plan in plans for line in [*plan.lines, "end"])
    command = [str(build / "benchmarks" / "price_plan"), target, str(operation_ns), *["--copies"] * copies]
    done = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True)
    return [Price(submits=plan.submits, **json.loads(line))
            for plan, line in zip(plans, done.stdout.splitlines(), strict=True)]


def pieces(total: int, most: int) -> list[int]:
    """Cuts `total` into full pieces and a remainder."""
    return [min(most, total - start) for start in range(0, total, most)]


def shares(total: int, count: int, group: int = 1) -> list[int]:
    """Cuts `total`, padded to whole groups, into at most `count` pieces that are as even as groups allow."""
    groups = -(-total // group)
    return [size for index in range(count) if (size := (groups + count - 1 - index) // count * group)]


def even_pieces(total: int, most: int, group: int) -> list[int]:
    return shares(total, -(-total // most), group)


def product(dtype: str, m: int, k: int, n: int, output_bytes: int, row_pitch_bytes: int = 0) -> Task:
    """A task that fetches both its operands."""
    row_bytes = k * BITS[dtype] // 8
    return Task(m * k * n, m * row_bytes, n * row_bytes, 0, m * n * output_bytes, row_pitch_bytes if m > 1 else 0)
