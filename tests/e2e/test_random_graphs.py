"""Seeded random programs, compiled and run on the simulator, against NumPy.

For a longer search, give a range of seeds: python3 tests/e2e/test_random_graphs.py BUILD CHIP FIRST LAST [FLAG]...
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from conftest import Tools
from graph_generator import generate

SEEDS = 150
PIPELINED_SEEDS = 60


def fault(tools, program, outputs, flags):
    """What goes wrong with the part of the program that the outputs need, or None."""
    values = program.needed_by(outputs)
    source = program.source(values, outputs)
    np.savez(tools.folder / "weights.npz", **program.weights(values))
    try:
        blob = tools.compile(tools.write(source), *flags)
        for run, dims in enumerate(program.runs):
            results = tools.infer(blob, program.inputs(values, run), [value.name for value in outputs])
            for value, result in zip(outputs, results):
                disagreement = value.disagreement(run, result)
                assert not disagreement, f"at {dims}, {value.name} {disagreement}"
    except AssertionError as error:
        return f"{' '.join(flags)}\n{source}{error}"
    return None


def smallest_fault(tools, seed, more_flags=()):
    program, outputs, flags = generate(seed)
    if tools.chip == "rk3576":
        # It has two cores and no batch mode.
        flags = [{"3": "2", "batch": "stream"}.get(flag, flag) for flag in flags]
    flags += more_flags
    whole = fault(tools, program, outputs, flags)
    if not whole:
        return None
    alone = (fault(tools, program, [value], flags) for value in program.values if value.role == "computed")
    return f"seed {seed}: {next(filter(None, alone), whole)}"


@pytest.mark.parametrize("first", range(0, SEEDS, 10))
def test_a_random_graph_agrees_with_numpy(tools, chip, first):
    faults = list(filter(None, (smallest_fault(tools, seed) for seed in range(first, first + 10))))
    assert not faults, "\n\n".join(faults)


@pytest.mark.parametrize("first", range(0, PIPELINED_SEEDS, 10))
def test_a_random_graph_in_pieces_agrees_with_numpy(tools, chip, first):
    faults = list(filter(None, (smallest_fault(tools, seed, ["--pipeline=on"]) for seed in range(first, first + 10))))
    assert not faults, "\n\n".join(faults)


def test_the_tolerance_would_catch_misplaced_elements():
    caught = []
    for seed in range(40):
        for value in generate(seed)[1]:
            exact = value.arrays[0][0]
            if exact.size >= 16 and exact.std() > 0:
                assert value.disagreement(0, exact) is None
                caught.append(value.disagreement(0, np.roll(exact, 1)) is not None)
    assert np.mean(caught) > 0.9


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        commands = Tools(Path(sys.argv[1]).resolve(), Path(folder))
        commands.chip = sys.argv[2]
        found = 0
        seeds = range(int(sys.argv[3]), int(sys.argv[4]))
        for report in filter(None, (smallest_fault(commands, seed, sys.argv[5:]) for seed in seeds)):
            print(report, end="\n\n", flush=True)
            found += 1
    sys.exit(1 if found else 0)
