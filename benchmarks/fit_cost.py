"""Shows the cost model's error against published board timings; with --fit, finds its fitted constants again.

Half of the timings are held out. They play no part in the fit.
"""

import argparse
import math
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Sequence

import board_timings
from board_timings import Timing
from plans import ROOT, price

# Each fitted constant's first value, and the bounds that the hardware sets on it.
FITTED = {
    "mac_efficiency": (0.9, 0.88, 1.0),  # Whole submits have been timed at 88% of the peak.
    "unhidden_share": (0.2, 0.01, 1.0),
    "read_gbps": (11.0, 4.0, 16.0),
    "write_gbps": (11.0, 4.0, 16.0),
    "dram_gbps": (26.0, 10.0, 33.8),
    "host.rows_gbps": (6.0, 1.0, 13.4),
}
# No timing tells the host's layouts apart, so their rates keep these guessed ratios to that of rows.
HOST_LAYOUT_RATIOS = {"host.panel_gbps": 0.75, "host.cube_gbps": 0.6}
FIRST_STEP, LAST_STEP = 0.2, 0.002
NOISE = 0.2  # About how far repeats of one timing differ.


def split(timings: Sequence[Timing]) -> tuple[list[Timing], list[Timing]]:
    """Gives (fitted, held out). Each family in turn joins the half that has fewer timings; a tie holds it out."""
    families = defaultdict(list)
    for timing in timings:
        families[timing.family].append(timing)
    fitted: list[Timing] = []
    held_out: list[Timing] = []
    for family in families.values():
        (fitted if len(fitted) < len(held_out) else held_out).extend(family)
    return fitted, held_out


def ratios(timings: Sequence[Timing], build: Path, target: str = "rk3588") -> list[float]:
    """Modelled time over measured time."""
    prices = price([timing.plan for timing in timings], build, target)
    return [each.modelled_us / timing.measured_us for timing, each in zip(timings, prices)]


def with_host_layouts(constants: dict[str, float]) -> dict[str, float]:
    return constants | {name: ratio * constants["host.rows_gbps"] for name, ratio in HOST_LAYOUT_RATIOS.items()}


def loss(timings: Sequence[Timing], constants: dict[str, float], build: Path) -> float:
    """Cauchy's loss on the log ratios, which a few wild timings cannot drag far."""
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        file.write("format: 1\n")
        file.writelines(f"costs.{name}: {value!r}\n" for name, value in with_host_layouts(constants).items())
        file.flush()
        return statistics.fmean(math.log1p((math.log(ratio) / NOISE) ** 2)
                                for ratio in ratios(timings, build, file.name))


def fit(timings: Sequence[Timing], build: Path) -> dict[str, float]:
    """A compass search: take the best step of one constant, and halve the step when none helps."""
    constants = {name: first for name, (first, _, _) in FITTED.items()}
    least, step = loss(timings, constants, build), FIRST_STEP
    while step > LAST_STEP:
        trials = [constants | {name: min(max(constants[name] * factor, low), high)}
                  for name, (_, low, high) in FITTED.items() for factor in (1 + step, 1 / (1 + step))]
        losses = [loss(timings, trial, build) for trial in trials]
        if min(losses) < least:
            least = min(losses)
            constants = trials[losses.index(least)]
        else:
            step /= 2
    return {name: float(f"{value:.3g}") for name, value in with_host_layouts(constants).items()}


def summary(name: str, values: Sequence[float]) -> str:
    """A row of the table in docs/cost-model.md."""
    errors = sorted(abs(ratio - 1) for ratio in values)
    return (f"| {name} | {len(errors)} | {statistics.median(errors):.1%} | {statistics.fmean(errors):.1%} "
            f"| {sum(error <= 0.25 for error in errors)} | {errors[-1]:.0%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true", help="print the constants that fit best, and nothing else")
    parser.add_argument("--target", default="rk3588")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    given = parser.parse_args()
    if not (given.shared / "hardware" / "board-timings.csv").exists():
        parser.error(f"{given.shared} has no hardware/board-timings.csv; name the folder that does with --shared")
    fitted, held_out = split(board_timings.load(given.shared))
    if given.fit:
        for name, value in fit(fitted, given.build).items():
            print(f"{name}: {value:g}")
        return

    rows = []
    for name, timings in ("Fitted", fitted), ("Held out", held_out):
        values = ratios(timings, given.build, given.target)
        print(f"{name:72}{'board us':>10}{'modelled':>10}{'error':>7}  source")
        for timing, ratio in zip(timings, values):
            work = f"{timing.work.dtype} {timing.work.m}x{timing.work.k}x{timing.work.n}"
            print(f"  {timing.stack:19}{work:21}{timing.setup:32.32}{timing.measured_us:8.0f}"
                  f"{ratio * timing.measured_us:10.0f}{ratio - 1:+7.0%}  {timing.source}")
        rows.append(summary(name, values))
    print("\n| Half | Timings | Median error | Mean error | Within 25% | Worst |\n|---|---|---|---|---|---|")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
