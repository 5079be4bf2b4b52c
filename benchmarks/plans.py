"""Describes a tiling as tasks, submits and host passes, and has price_plan put the C cost model's price on it."""

import json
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
LAYOUTS = ("rows", "cube", "panel")
# Every host pass is credited with enough pieces for all the threads.
HOST_PIECES = 64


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
class Price:
    """A plan's counts, and its modelled times. `host_us` includes cache syncs, and work that a submit hides."""

    submits: int
    tasks: int
    npu_bytes: int
    host_bytes: int
    modelled_us: float
    host_us: float
    roofline_us: float


class Plan:
    """Steps in order. A plan `on_device` is timed by the driver: no host work and no submit overhead."""

    def __init__(self, driver: str = "rknpu", clock_mhz: int | None = None, on_device: bool = False) -> None:
        self.driver = driver
        self.on_device = on_device
        self.submits = 0
        self.lines: list[str] = []
        self.waiting: Counter[tuple[int, str, Task]] = Counter()
        if clock_mhz:
            self._write("clock", clock_mhz)

    def _write(self, command: str, *numbers: int) -> None:
        self.lines.append(" ".join([command, *(str(int(number)) for number in numbers)]))

    def add(self, core: int, dtype: str, task: Task, count: int = 1) -> None:
        self.waiting[core, dtype, task] += count

    def submit(self, ioctls: int = 1) -> None:
        """Runs the waiting tasks. Several `ioctls`, one from each core's thread, cost the time of one."""
        for (core, dtype, task), count in self.waiting.items():
            self._write("tasks", core, count, TYPE_CODES[dtype], *astuple(task))
        self.waiting.clear()
        self._write("submit", DRIVER_CODES[self.driver], self.on_device)
        self.submits += ioctls

    def host(self, traffic: Sequence[tuple[str, int]], simple: int = 0, functions: int = 0,
             beside: bool = False) -> None:
        """One pass over `traffic`, as (layout, bytes); `beside` lets the next submit hide it."""
        if not self.on_device:
            totals = [sum(size for name, size in traffic if name == layout) for layout in LAYOUTS]
            self._write("host", *totals, simple, functions, HOST_PIECES, beside)

    def sync(self, size: int, beside: bool = False) -> None:
        if not self.on_device:
            self._write("sync", size, beside)


def price(plans: Sequence[Plan], build: Path, target: str = "rk3588") -> list[Price]:
    text = "".join(line + "\n" for plan in plans for line in [*plan.lines, "end"])
    done = subprocess.run([str(build / "benchmarks" / "price_plan"), target], input=text, stdout=subprocess.PIPE,
                          text=True, check=True)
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
