#!/usr/bin/python3
"""Finds the cycles of each unit of the host's work, and prints them beside those that the cost model has.

    benchmarks/host_cycles.py [--build build-aarch64] [--write | --a72]

host_probes.c has a call for each unit, and says how much of every unit that holds. Their counted cycles are as
many equations as there are units. --write puts the solution in npu/host_cycles.c.
--a72 counts for a Cortex-A72 instead, and ends with the factor by which it is slower at each kind of unit.
"""
import argparse
import re
import statistics

import numpy as np

import instruction_trace
from host_counts import ROOT, add_build_option, cross_build

TABLE = ROOT / "npu/host_cycles.c"


def solve(program: str, cpu: instruction_trace.Cpu) -> dict[str, float]:
    counts, output = instruction_trace.count([program], cpu=cpu)
    names, *amounts = (line.split() for line in output.splitlines())
    cycles = np.linalg.solve(np.array(amounts, float), [count.cycles for count in counts])
    # What one unit adds to another can hide in that one's idle cycles, but it saves none.
    return {name: max(0.0, float(f"{value:.3g}")) for name, value in zip(names, cycles)}


def table_text(cycles: dict[str, float]) -> str:
    rows = "".join(f"    [UNIT_{name}] = {value:g},\n" for name, value in cycles.items())
    return ('/* Written by benchmarks/host_cycles.py --write. */\n#include "npu/host_units.h"\n\n'
            f"const double host_unit_cycles[HOST_UNIT_COUNT] = {{\n{rows}}};\n")


def print_factors(cycles: dict[str, float], held: dict[str, str]) -> None:
    """The median is taken because a unit that is only a small part of its probe is noisy."""
    kinds = dict(re.findall(r"X\((\w+), ([A-Z]+)\)", (ROOT / "npu/host_units.h").read_text()))
    print()
    for kind in dict.fromkeys(kinds.values()):
        factors = [value / float(held[name]) for name, value in cycles.items()
                   if kinds[name] == kind and float(held[name])]
        low, middle, high = statistics.quantiles(factors, method="inclusive")
        print(f"{kind.lower()}_factor: {middle:.2g}  # of {len(factors)} units; half are from {low:.2g} to {high:.2g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_build_option(parser)
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--write", action="store_true")
    action.add_argument("--a72", action="store_true")
    arguments = parser.parse_args()
    cpu = instruction_trace.CORTEX_A72 if arguments.a72 else instruction_trace.CORTEX_A76
    cycles = solve(cross_build(arguments.build, "host_probes"), cpu)
    held = dict(re.findall(r"\[UNIT_(\w+)\] = ([^,]+),", TABLE.read_text()))
    print(f"{'unit':24}{'counted':>9}{'model':>9}")
    for name, value in cycles.items():
        print(f"{name.lower():24}{value:9g}{held.get(name, '-'):>9}")
    if arguments.a72:
        print_factors(cycles, held)
    if arguments.write:
        TABLE.write_text(table_text(cycles))


if __name__ == "__main__":
    main()
