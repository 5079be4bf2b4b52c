"""Prices the open stacks' tilings of a product or a SwiGLU block, by the compiler's cost model.

    benchmarks/peers.py int8 128 2048 2048
    benchmarks/peers.py fp16 512 2048 6144 --swiglu

All are priced on the rknpu driver with three cores, from a dense input to a dense result, so that only the tilings
differ. A stack that can choose is given its cheapest choice.
"""

import argparse
import csv
import warnings
from pathlib import Path
from typing import Callable, Sequence

import tilings
from plans import BITS, ROOT, Plan, Price, Task, price, shares
from tilings import OpenChoice, Product

WORKERS = 3
Row = dict[str, str]
Tiling = Callable[[Plan, Product], None]


def rocket_row(shared: Path, workload: str, dtype: str) -> Row | None:
    """What rocket-userspace's planner was seen to submit, with resident weights and three workers."""
    path = shared / "hardware" / "peers" / "rocket-userspace-plans.csv"
    if not path.exists():
        warnings.warn(f"{path} is missing, so rocket-userspace is left out")
        return None
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            if (row["workload"], row["dtype"], row["workers"]) == (workload, dtype, str(WORKERS)) \
                    and row["cpu_pack_weight_bytes_per_call"] == "0":
                return row
    return None


def add_rocket_product(plan: Plan, row: Row) -> None:
    """The record gives tiles and byte totals. Each total is spread over the tiles by their share of it."""
    tiles = []
    for entry in row["tiles_MxKxN:count"].split():
        shape, count = entry.split(":")
        m, k, n = map(int, shape.split("x"))
        tiles += [(m, k, n)] * int(count)
    features = int(row["npu_read_feature_bytes"]) / sum(m * k for m, k, _ in tiles)
    weights = int(row["npu_read_weight_bytes"]) / sum(k * n for _, k, n in tiles)
    operands, written = (int(row[key]) / sum(m * n for m, _, n in tiles)
                         for key in ("npu_read_ew_bytes", "npu_write_bytes"))
    ioctls = shares(int(row["submit_ioctls"]), int(row["max_jobs_per_fd"]))
    for turn, count_in_turn in enumerate(ioctls):
        for index, (m, k, n) in enumerate(tiles[turn::len(ioctls)]):
            plan.add(index % WORKERS, row["dtype"], Task(m * k * n, round(features * m * k), round(weights * k * n),
                                                         round(operands * m * n), round(written * m * n)))
        plan.submit(ioctls=count_in_turn)


def add_rocket_gating(plan: Plan, block: Row, products: Sequence[Row]) -> None:
    """Whatever the block submits beyond its products: element-wise tasks, each alone in its submit."""
    def rest(key: str) -> int:
        return int(block[key]) - sum(int(row[key]) for row in products)

    count = rest("tasks")
    for index in range(count):
        plan.add(0, "fp16", Task(operand_bytes=rest("npu_read_bytes") // count,
                                 written_bytes=rest("npu_write_bytes") // count,
                                 loads_table=index < int(block["lut_tasks"])))
        plan.submit()


def rocket_plan(shared: Path, workload: str, works: Sequence[Product]) -> Plan | None:
    dtype = works[0].dtype
    whole = rocket_row(shared, workload, dtype)
    rows = [row for work in works if (row := rocket_row(shared, f"{work.m}x{work.k}x{work.n}", dtype))]
    if not whole or len(rows) < len(works):
        return None
    plan = Plan()
    packed, unpacked = int(whole["cpu_pack_bytes"]), int(whole["cpu_unpack_bytes"])
    plan.host([("rows", packed * works[0].element_bytes * 8 // BITS[dtype]), ("cube", packed)])
    plan.sync(packed)
    for row in rows:
        add_rocket_product(plan, row)
    add_rocket_gating(plan, whole, rows)
    plan.sync(unpacked)
    results = sum(work.m * work.n for work in works) * (2 if dtype == "fp16" else 4)
    plan.host([("cube", unpacked), ("rows", results)])
    return plan


def choices(dtype: str) -> dict[str, list[Tiling]]:
    def open_with(most_k: int, layout: str) -> Tiling:
        return lambda plan, work: tilings.matmul_open(plan, work, OpenChoice(most_k, layout))

    def ork_with(most_k: int) -> Tiling:
        return lambda plan, work: tilings.ork_driver(plan, work, most_k)

    layouts = ["panel", "rows"] if dtype == "fp16" else ["panel"]
    ork_slices = {"fp16": [512, 1024, 2048], "int8": [1024, 2048, 4096], "int4": [1024, 2048]}
    return {
        "rknpu2_matmul_open": [open_with(most_k, layout) for most_k in (512, 1024, 2048) for layout in layouts],
        "ork-driver": [ork_with(most_k) for most_k in ork_slices.get(dtype, [])],
    }


def cheapest(works: Sequence[Product], options: Sequence[Tiling], build: Path) -> Price:
    """Chooses for each product by itself, then prices them in a row."""
    whole = Plan()
    for work in works:
        plans = [Plan() for _ in options]
        for plan, tiling in zip(plans, options):
            tiling(plan, work)
        times = [each.modelled_us for each in price(plans, build, copies=True)]
        options[times.index(min(times))](whole, work)
    return price([whole], build, copies=True)[0]


def price_peers(works: Sequence[Product], rocket: Plan | None, build: Path) -> dict[str, Price]:
    prices = {"rocket-userspace": price([rocket], build, copies=True)[0]} if rocket else {}
    return prices | {name: cheapest(works, options, build)
                     for name, options in choices(works[0].dtype).items() if options}


def matmul(dtype: str, m: int, k: int, n: int, build: Path = ROOT / "build",
           shared: Path = ROOT.parent / "shared") -> dict[str, Price]:
    """Each stack's price for fp16, int8, int4 or w4a8. One that lacks the type, or a recorded plan, is left out."""
    works = [Product(dtype, m, k, n)]
    return price_peers(works, rocket_plan(shared, f"{m}x{k}x{n}", works), build)


def swiglu(dtype: str, m: int, width: int, hidden: int, build: Path = ROOT / "build",
           shared: Path = ROOT.parent / "shared") -> dict[str, Price]:
    """The same for down(silu(gate(x)) * up(x)). Gate and up are one product for the stacks tiled by rule."""
    up, down = Product(dtype, m, width, hidden), Product(dtype, m, hidden, width, packed=True)
    rocket = rocket_plan(shared, f"swiglu-M{m}-H{width}-I{hidden}", [up, up, down])
    return price_peers([Product(dtype, m, width, 2 * hidden, gated=True), down], rocket, build)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dtype", choices=["fp16", "int8", "int4", "w4a8"])
    for size in "mkn":
        parser.add_argument(size, type=int)
    parser.add_argument("--swiglu", action="store_true", help="k is the block's width and n its hidden width")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    given = parser.parse_args()
    prices = (swiglu if given.swiglu else matmul)(given.dtype, given.m, given.k, given.n, given.build, given.shared)
    print(f"{'':20}{'submits':>8}{'NPU MB':>9}{'host MB':>9}{'roofline ms':>13}{'modelled ms':>13}")
    for name, each in prices.items():
        print(f"{name:20}{each.submits:8}{each.npu_bytes / 1e6:9.1f}{each.host_bytes / 1e6:9.1f}"
              f"{each.roofline_us / 1e3:13.3f}{each.modelled_us / 1e3:13.3f}")


if __name__ == "__main__":
    main()
