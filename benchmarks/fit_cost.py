"""Shows the cost model's error against published board timings; with --fit, finds its fitted constants again.

Half of the timings are held out. They play no part in the fit.
"""

import argparse
import math
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Callable, Sequence

import numpy as np
import numpy.typing as npt

import board_timings
from board_timings import Timing
from plans import OPERATION_NS, ROOT, price

# Each fitted constant's first value, and the bounds that the hardware sets on it.
FITTED = {
    "mac_efficiency": (0.9, 0.88, 1.0),  # Whole submits have been timed at 88% of the peak.
    "unhidden_share": (0.2, 0.01, 1.0),
    "read_gbps": (11.0, 4.0, 16.0),
    "write_gbps": (6.0, 1.0, 16.0),
    "feature_gbps": (8.0, 5.2, 16.0),  # A task with 197 KB of rows has been timed at 38 us more than its MACs.
    "dram_gbps": (26.0, 10.0, 33.8),
    "dram_write_factor": (1.5, 1.0, 4.0),
    "host.rows_gbps": (12.0, 1.0, 33.8),
    "host.panel_gbps": (8.0, 1.0, 33.8),
    "operation_ns": (0.15, 0.05, 1.0),  # See plans.py. Two pipes of four lanes at 2.4 GHz can do no better.
}
# The fitted half cannot tell the host's two tiled layouts apart, so cubes keep this guessed share of the panels' rate.
CUBE_SHARE = 0.8
NOISE = 0.2  # About how far repeats of one timing differ.
PROBE = 0.01  # The change in a constant's logarithm over which slopes are taken.
DAMPINGS = (0.1, 1, 10, 100, 1000)
LEAST_GAIN = 1e-5

Vector = npt.NDArray[np.float64]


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


def ratios(timings: Sequence[Timing], build: Path, target: str = "rk3588",
           operation_ns: float = OPERATION_NS) -> list[float]:
    """Modelled time over measured time."""
    prices = price([timing.plan for timing in timings], build, target, operation_ns)
    return [timing.modelled_us(each) / timing.measured_us for timing, each in zip(timings, prices)]


def constants_at(logs: Vector) -> dict[str, float]:
    constants = {name: math.exp(value) for name, value in zip(FITTED, logs)}
    return constants | {"host.cube_gbps": CUBE_SHARE * constants["host.panel_gbps"]}


def residuals(timings: Sequence[Timing], constants: dict[str, float], build: Path, chip: str = "rk3588") -> Vector:
    """The log ratios, in units of the noise, with these constants."""
    operation_ns = constants.get("operation_ns", OPERATION_NS)
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        file.write(f"format: 1\nname: {chip}\n")
        file.writelines(f"costs.{name}: {value:.9g}\n" for name, value in constants.items() if name != "operation_ns")
        file.flush()
        return np.array([math.log(ratio) / NOISE for ratio in ratios(timings, build, file.name, operation_ns)])


def loss(values: Vector) -> float:
    """Cauchy's, which a few wild timings cannot drag far."""
    return float(np.mean(np.log1p(values ** 2)))


def minimise(residuals_at: Callable[[Vector], Vector], ranges: dict[str, tuple[float, float, float]]) -> Vector:
    """Levenberg and Marquardt's method, on the logarithms of the constants."""
    logs: Vector
    logs, lowest, highest = np.log(np.array(list(ranges.values()))).T
    values = residuals_at(logs)
    while True:
        probes = np.where(logs + PROBE > highest, -PROBE, PROBE)
        slopes = np.array([(residuals_at(logs + change) - values) / probe
                           for probe, change in zip(probes, np.diag(probes))])
        weighted = slopes / (1 + values ** 2)
        gradient = weighted @ values
        is_free = ~((logs <= lowest) & (gradient > 0) | (logs >= highest) & (gradient < 0))
        curvature = weighted @ slopes.T * np.outer(is_free, is_free)
        for damping in DAMPINGS:
            step = np.linalg.solve(curvature + damping * np.eye(len(logs)), gradient * is_free)
            trial = np.clip(logs - step, lowest, highest)
            trial_values = residuals_at(trial)
            if loss(trial_values) < loss(values) - LEAST_GAIN:
                logs, values = trial, trial_values
                break
        else:
            return logs


def rounded(constants: dict[str, float]) -> dict[str, float]:
    return {name: float(f"{value:.3g}") for name, value in constants.items()}


def fit(timings: Sequence[Timing], build: Path) -> dict[str, float]:
    return rounded(constants_at(minimise(lambda logs: residuals(timings, constants_at(logs), build), FITTED)))


def summary(name: str, values: Sequence[float]) -> str:
    """A row of the table in docs/cost-model.md."""
    errors = sorted(abs(ratio - 1) for ratio in values)
    return (f"| {name} | {len(errors)} | {statistics.median(errors):.1%} | {statistics.fmean(errors):.1%} "
            f"| {sum(error <= 0.25 for error in errors)} | {errors[-1]:.0%} |")


def block_row(timing: Timing, ratio: float) -> str:
    """A row of the page's other table."""
    milliseconds = timing.measured_us / 1000
    return f"| {timing.work}, {timing.setup} | {milliseconds:.2f} | {ratio * milliseconds:.2f} | {ratio - 1:+.0%} |"


def parse_arguments(description: str, chip: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--fit", action="store_true", help="print the constants that fit best, and nothing else")
    parser.add_argument("--target", default=chip)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    given = parser.parse_args()
    if not (given.shared / "hardware" / "board-timings.csv").exists():
        parser.error(f"{given.shared} has no hardware/board-timings.csv; name the folder that does with --shared")
    return given


def main() -> None:
    given = parse_arguments(__doc__, "rk3588")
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
            print(f"  {timing.stack:19}{timing.work!s:21.21}{timing.setup:32.32}{timing.measured_us:8.0f}"
                  f"{ratio * timing.measured_us:10.0f}{ratio - 1:+7.0%}  {timing.source}")
        rows.append(summary(name, values))
    print("\n| Half | Timings | Median error | Mean error | Within 25% | Worst |\n|---|---|---|---|---|---|")
    print("\n".join(rows))
    blocks = list(board_timings.whole_blocks())
    print("\n| The engine's | Measured ms | Modelled ms | Error |\n|---|--:|--:|--:|")
    print("\n".join(map(block_row, blocks, ratios(blocks, given.build, given.target))))


if __name__ == "__main__":
    main()
