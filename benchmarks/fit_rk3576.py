"""Shows the cost model's error against the RK3576's published timings; with --fit, finds its fitted constants again.

rk3576_timings.py says which timings are fitted and which are held out.
"""

import math
from pathlib import Path
from typing import Sequence

import rk3576_timings
from board_timings import Timing
from fit_cost import Vector, minimise, parse_arguments, ratios, residuals, rounded, summary

CHIP = "rk3576"
UNCHAINED_TASK_US = 26.3  # Published. What is not the task's own part of it is the driver's.
# Each fitted constant's first value, and its bounds.
FITTED = {
    "mac_efficiency": (0.5, 0.1, 1.0),
    "unhidden_share": (0.3, 0.01, 1.0),
    "write_bytes_per_cycle": (10.0, 1.0, 16.0),
    "dram_gbps": (14.0, 5.0, 16.9),
    "row_penalty": (8.0, 0.1, 100.0),
    "task_us": (5.0, 1.0, 26.0),
    "rknpu.submit_us": (60.0, 20.0, 170.0),
}


def constants_at(logs: Vector) -> dict[str, float]:
    constants = {name: math.exp(value) for name, value in zip(FITTED, logs)}
    return constants | {"rocket.launch_us": UNCHAINED_TASK_US - constants["task_us"]}


def fit(timings: Sequence[Timing], build: Path) -> dict[str, float]:
    return rounded(constants_at(minimise(lambda logs: residuals(timings, constants_at(logs), build, CHIP), FITTED)))


def row(timing: Timing, ratio: float) -> str:
    milliseconds = timing.measured_us / 1000
    return (f"| {timing.work} | {timing.stack}, {timing.setup} | {milliseconds:.2f} | {ratio * milliseconds:.2f} "
            f"| {round(100 * (ratio - 1)):+}% |")


def tables(shared: Path, build: Path, target: str = CHIP) -> list[str]:
    """Those of docs/cost-model.md: the summary, and then each part's timings. The vendor's are only summed up."""
    totals = ["| Part | Timings | Median error | Mean error | Within 25% | Worst |", "|---|---|---|---|---|---|"]
    parts = []
    for name, timings in ("Fitted", rk3576_timings.fitted(shared)), ("Held out", rk3576_timings.held_out(shared)):
        pairs = list(zip(timings, ratios(timings, build, target)))
        own = [(timing, ratio) for timing, ratio in pairs if not timing.source]
        totals.append(summary(f"{name}, listed below", [ratio for _, ratio in own]))
        totals.append(summary(f"{name}, the vendor's table", [ratio for timing, ratio in pairs if timing.source]))
        parts.append([f"| {name} | Timed | Published ms | Modelled ms | Error |", "|---|---|--:|--:|--:|",
                      *(row(timing, ratio) for timing, ratio in own)])
    return ["\n".join(lines) for lines in (totals, *parts)]


def main() -> None:
    given = parse_arguments(__doc__, CHIP)
    fitted = rk3576_timings.fitted(given.shared)
    if given.fit:
        for name, value in fit(fitted, given.build).items():
            print(f"{name}: {value:g}")
        return
    print("\n\n".join(tables(given.shared, given.build, given.target)))
    listed = [timing for timing in fitted + rk3576_timings.held_out(given.shared) if timing.source]
    print("\n| The vendor's table | Timed | Published ms | Modelled ms | Error |\n|---|---|--:|--:|--:|")
    print("\n".join(map(row, listed, ratios(listed, given.build, given.target))))


if __name__ == "__main__":
    main()
