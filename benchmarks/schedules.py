"""Prints how good the compiler's schedules are: counts from the emitted words, and modelled times.

    benchmarks/schedules.py              the table of products, beside other stacks' tilings
    benchmarks/schedules.py --sweep      also how often another stack's tiling is modelled faster, over many shapes
    benchmarks/schedules.py --models DIR also tokens a second, as benchmarks/tokens.py gives them

Nothing here is measured on a board.
"""

import argparse
import itertools
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peers
import tokens
from plans import ROOT, Price

Json = dict[str, Any]
TYPES = {"fp16": "f16", "int8": "i8"}


@dataclass(frozen=True)
class Work:
    """A row of the table, with the most that it may take."""

    program: str
    dtype: str
    m: int
    k: int
    n: int
    submits: int = 0
    megabytes: float = 0
    roofline_ms: float = 0

    def __str__(self) -> str:
        return f"{self.program} {self.dtype} {self.m} x {self.k} x {self.n}"


TABLE = [
    Work("swiglu", "fp16", 512, 2048, 6144, 3, 369, 15.5),
    Work("matmul", "fp16", 512, 2048, 6144, 1, 102, 4.6),
    Work("matmul", "int8", 128, 2048, 2048, 1, 6.5, 0.29),
    Work("matmul", "int8", 512, 2048, 6144, 1, 67, 2.6),
    Work("matmul", "int8", 1, 2048, 2048, 1, 4.3, 0.20),
    Work("matmul", "fp16", 4096, 256, 256, 1, 4.8, 0.23),
]


def report(build: Path, source: Path, *flags: str) -> Json:
    done = subprocess.run([str(build / "bin" / "orkc"), str(source), "--report=json", *flags], stdout=subprocess.PIPE,
                          check=True)
    facts: Json = json.loads(done.stdout)
    return facts


def schedule_of(work: Work, build: Path) -> Json:
    kind = TYPES[work.dtype]
    values = {"M": work.m, "D": work.k, "F": work.n, "W": kind} if work.program == "swiglu" else \
        {"M": work.m, "K": work.k, "N": work.n, "A": kind, "W": kind}
    flags = [f"-D{name}={value}" for name, value in values.items()]
    schedule: Json = report(build, ROOT / "examples" / f"{work.program}.ork", *flags)["schedules"][0]
    return schedule


def price_of(schedule: Json) -> Price:
    totals = schedule["totals"]
    return Price(totals["submits"], totals["tasks"], totals["npu_bytes_read"] + totals["npu_bytes_written"],
                 totals["host_bytes"], totals["modelled_us"], totals["modelled_npu_us"], totals["modelled_host_us"],
                 totals["roofline_us"])


def peer_prices(work: Work, build: Path, shared: Path) -> dict[str, Price]:
    price = peers.swiglu if work.program == "swiglu" else peers.matmul
    return price(work.dtype, work.m, work.k, work.n, build, shared)


def print_table(build: Path, shared: Path) -> None:
    print(f"{'':34}{'submits':>8}{'NPU MB':>9}{'roofline ms':>13}{'modelled ms':>13}")
    for work in TABLE:
        print(f"{work}\n  {'goal':32}{work.submits:8}{work.megabytes:9.2f}{work.roofline_ms:13.3f}")
        for name, each in {"orkc": price_of(schedule_of(work, build)), **peer_prices(work, build, shared)}.items():
            print(f"  {name:32}{each.submits:8}{each.npu_bytes / 1e6:9.2f}{each.roofline_us / 1e3:13.3f}"
                  f"{each.modelled_us / 1e3:13.3f}")


def slowdown(work: Work, build: Path, shared: Path) -> float:
    """Our modelled time over the best other stack's."""
    best = min(each.modelled_us for each in peer_prices(work, build, shared).values())
    return price_of(schedule_of(work, build)).modelled_us / best


def print_sweep(build: Path, shared: Path) -> None:
    rows, kernels = [1, 4, 16, 32, 64, 128, 256, 512, 1024], [256, 1024, 2048, 4096, 8192]
    print(f"\n{'Against the best other tiling':32}{'shapes':>8}{'median':>8}{'over 1% slower':>16}{'worst':>7}")
    for dtype, depths in itertools.product(TYPES, ([256, 768, 1024, 2048], [3072, 4096, 6144])):
        works = [Work("matmul", dtype, *shape) for shape in itertools.product(rows, depths, kernels)]
        ratios = sorted(slowdown(work, build, shared) for work in works)
        print(f"  {f'{dtype}, K from {depths[0]} to {depths[-1]}':30}{len(ratios):8}{ratios[len(ratios) // 2]:8.2f}"
              f"{sum(ratio > 1.01 for ratio in ratios):16}{ratios[-1]:7.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sweep", action="store_true")
    parser.add_argument("--models", type=Path)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    given = parser.parse_args()
    print_table(given.build, given.shared)
    if given.sweep:
        print_sweep(given.build, given.shared)
    if given.models:
        tokens.print_models(given.build, given.models, list(tokens.MODELS))


if __name__ == "__main__":
    main()
