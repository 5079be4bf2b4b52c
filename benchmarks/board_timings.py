"""Timings that boards' owners have published, each with the plan of what was timed.

A timing is here if its core count and its tiling are known. Where one shape was timed several times in one set-up,
the fastest counts.
"""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

import tilings
from plans import Plan, product
from tilings import OpenChoice, Product

MICROSECONDS = {"us": 1, "ms": 1000}


@dataclass(frozen=True)
class Timing:
    stack: str
    work: Product
    setup: str
    source: str
    measured_us: float
    plan: Plan

    @property
    def family(self) -> tuple[str, str, int, int]:
        """Timings that share their weights are too alike to test one another."""
        return self.stack, self.work.dtype, self.work.k, self.work.n


@dataclass(frozen=True)
class Row:
    """A row of board-timings.csv that gives a product's time."""

    line: int
    cells: dict[str, str]
    work: Product
    measured_us: float

    def timing(self, stack: str, setup: str, plan: Plan) -> Timing:
        return Timing(stack, self.work, setup, f"board-timings.csv:{self.line}", self.measured_us, plan)


def read_rows(shared: Path) -> Iterator[Row]:
    with (shared / "hardware" / "board-timings.csv").open(newline="") as file:
        for line, cells in enumerate(csv.DictReader(file), 2):
            if not (cells["m"] and cells["k"] and cells["n"]):
                continue
            work = Product(cells["dtype"], int(cells["m"]), int(cells["k"]), int(cells["n"]))
            if cells["unit"] in MICROSECONDS:
                yield Row(line, cells, work, float(cells["value"]) * MICROSECONDS[cells["unit"]])
            elif cells["unit"] == "GOP/s":
                yield Row(line, cells, work, 2 * work.m * work.k * work.n / float(cells["value"]) / 1000)


def fastest(rows: list[Row]) -> list[Row]:
    best: dict[tuple[Product, str], Row] = {}
    for row in rows:
        key = row.work, row.cells["includes_host"]
        if key not in best or row.measured_us < best[key].measured_us:
            best[key] = row
    return list(best.values())


def vendor_timings(rows: list[Row]) -> Iterator[Timing]:
    """Past K = 8192 the library's tiling of more than one row is not known."""
    for row in fastest([row for row in rows if row.cells["stack"].startswith("rknn_matmul")
                        and row.cells["layout"] == "native" and (row.work.k <= 8192 or row.work.m == 1)]):
        plan, work = Plan(), row.work
        is_whole_call = row.cells["includes_host"] == "yes"
        if is_whole_call:
            tilings.pack_input(plan, work, "cube")
        tilings.vendor(plan, work)
        if is_whole_call:
            plan.sync(4 * work.m * work.n)
            tilings.gather(plan, work, "cube", 4 * work.m * work.n, 1)
        yield row.timing("vendor", "1 core, call" if is_whole_call else "1 core, submit", plan)


def open_timings(rows: list[Row]) -> Iterator[Timing]:
    for row in rows:
        if row.cells["stack"] == "rknpu2_matmul_open":
            plan, cores = Plan(), int(row.cells["cores"])
            tilings.matmul_open(plan, row.work, OpenChoice(cores=cores))
            yield row.timing("rknpu2_matmul_open", f"{cores} core{'s' * (cores > 1)}, call", plan)


def rocket_timings(rows: list[Row]) -> Iterator[Timing]:
    """The planner's fp16 tiles are known for 128 rows and for multiples of 256."""
    for row in fastest([row for row in rows if row.cells["metric"] == "device_time" and row.work.m >= 128]):
        plan = Plan(on_device=True)
        tilings.rocket_fp16(plan, row.work, (128, 768, 128) if row.work.m == 128 else (256, 512, 128))
        yield row.timing("rocket-userspace", "1 core, device", plan)

    # Probes of one job on the stock kernel: the first row of each is its median, with nothing tuned.
    tasks_in_job = {"submit_round_trip": 1, "time_for_4_tasks": 4, "time_for_64_tasks": 64}
    seen = set()
    for row in rows:
        count, work = tasks_in_job.get(row.cells["metric"]), row.work
        if count and work not in seen:
            seen.add(work)
            plan = Plan("rocket", int(row.cells["clock_mhz"]))
            output_bytes = 2 if work.dtype == "fp16" else 4
            plan.add(0, work.dtype, product(work.dtype, work.m, work.k, work.n, output_bytes), count)
            plan.submit()
            yield row.timing("rocket-userspace", f"rocket, 600 MHz, {count} task{'s' * (count > 1)}", plan)


def engine_timings() -> Iterator[Timing]:
    """From llm_generated_docs/ in happyme531/open_rknpu2_lm_infer, which runs on rknpu2_matmul_open."""
    def timing(work: Product, setup: str, choice: OpenChoice, milliseconds: float, page: str) -> Timing:
        plan = Plan(on_device=setup.startswith("device"))
        tilings.matmul_open(plan, work, choice)
        return Timing("rknpu2_matmul_open", work, f"3 cores, {setup}", page, 1000 * milliseconds, plan)

    page = "QWEN3_W4A8_UTILIZATION"
    for k, n, on_device, whole in (2560, 19456, 2.615, 7.2), (4096, 2560, 0.82, 1.561), (9728, 2560, 1.841, 3.132):
        yield timing(Product("w4a8", 128, k, n), "device", OpenChoice(), on_device, page)
        yield timing(Product("w4a8", 128, k, n), "call", OpenChoice(), whole, page)
    wide = Product("w4a8", 128, 2560, 19456)
    for rows, milliseconds in (64, 3.107), (32, 4.411), (16, 7.73):
        yield timing(wide, f"device, {rows} rows", OpenChoice(most_rows=2 * rows), milliseconds, page)
    for count, milliseconds in (2, 2.598), (3, 2.668), (4, 2.744):
        yield timing(wide, f"device, {count} column tasks", OpenChoice(column_tasks=count), milliseconds, page)

    layers = 24
    for n, times in (3072, (33.64, 48.43, 128.41)), (1024, (15.35, 19.29, 52.62)), (4096, (42.98, 63.57, 148.59)):
        for m, milliseconds in zip((256, 384, 1024), times):
            yield timing(Product("fp16", m, 1024, n), "call, GELU" if n == 4096 else "call",
                         OpenChoice(fused_gelu=n == 4096), milliseconds / layers, "NPU_FFN_GELU_RESEARCH")


def ork_driver_timings() -> Iterator[Timing]:
    """From oRKLLM/ork-driver."""
    plan, work = Plan(), Product("int8", 8, 3584, 1216)
    tilings.vendor(plan, work)
    yield Timing("ork-driver", work, "1 core, submit", "tools/re/README.md", 609, plan)
    for m, n, milliseconds in (128, 2048, 4.05), (128, 6144, 11.9), (256, 2048, 8.21):
        plan, work = Plan(), Product("int4", m, 2048, n)
        tilings.ork_driver(plan, work, 2048)
        yield Timing("ork-driver", work, "3 cores, call", "OPS_REGISTRY.md", 1000 * milliseconds, plan)


def load(shared: Path) -> list[Timing]:
    rows = list(read_rows(shared))
    return [*vendor_timings(rows), *open_timings(rows), *rocket_timings(rows), *engine_timings(),
            *ork_driver_timings()]
