#!/usr/bin/python3
"""Counts the AArch64 instructions and the Cortex-A76 cycles of the steps in host_kernels.c, beside their goals.

    benchmarks/host_counts.py [--build build-aarch64] [--profile] [--no-cycles] [--check] [STEP...]

It cross-builds host_kernels first. instruction_trace.py has the method.
"""
import argparse
import dataclasses
import pathlib
import subprocess
import sys

import instruction_trace

ROOT = pathlib.Path(__file__).resolve().parent.parent
ROWS = 16  # A row takes the same instructions in a longer step.
WIDTH, HIDDEN, HEAD = 2048, 6144, 128


@dataclasses.dataclass
class Step:
    request: str  # For host_kernels --once.
    name: str
    units: int  # Elements, or for an attention MACs.
    goal: float | None = None  # The most instructions an element, or the fewest MACs an instruction.
    in_macs: bool = False

    def rate(self, amount: float) -> float:
        return self.units / amount if self.in_macs else amount / self.units

    def meets_goal(self, instructions: int) -> bool:
        if self.goal is None:
            return True
        return self.rate(instructions) >= self.goal if self.in_macs else self.rate(instructions) <= self.goal


def attention_macs(rows: int, keys: int, heads: int) -> int:
    """Only those of keys that a query sees."""
    return 2 * HEAD * heads * sum(range(keys - rows + 1, keys + 1))


STEPS = [
    Step(f"norm:{ROWS}", "rmsnorm, quantise", ROWS * WIDTH, 4),
    Step(f"gate:{ROWS}", "dequantise two, SiLU, gate, quantise", ROWS * HIDDEN, 12),
    Step(f"rope:{ROWS}", "dequantise, norm each head, RoPE", ROWS * WIDTH, 7),
    Step(f"int4:{ROWS}", "sum groups of int4 partials, for each group", ROWS * WIDTH * 16, 2.5),
    Step("prefill:128", "attention, 128 rows from position 0", attention_macs(128, 128, 2), 2.8, in_macs=True),
    Step("prefill:512", "attention, 128 rows up to position 512", attention_macs(128, 512, 2), 2.8, in_macs=True),
    Step("decode:512", "attention, 1 row at position 512", attention_macs(1, 512, 4), in_macs=True),
    Step("decode:4096", "attention, 1 row at position 4096", attention_macs(1, 4096, 4), in_macs=True),
]


def add_build_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--build", type=pathlib.Path, default=ROOT / "build-aarch64", help="the cross build's folder")


def cross_build(build: pathlib.Path, program: str, may_skip: bool = False) -> str:
    """Builds that benchmark alone, and gives its path. Ends the script if this machine could not count it."""
    missing = ", ".join(instruction_trace.missing_tools())
    if missing and may_skip:
        print(f"SKIPPED: {pathlib.Path(sys.argv[0]).name} needs {missing}")
        sys.exit(0)
    if missing:
        sys.exit(f"Counting needs {missing}, from Debian's qemu-user and llvm-19")
    if not (build / "CMakeCache.txt").exists():
        subprocess.run(["cmake", "-S", ROOT, "-B", build, "-G", "Ninja", "--toolchain", ROOT / "cmake/aarch64.cmake"],
                       check=True, stdout=subprocess.DEVNULL)
    result = subprocess.run(["cmake", "--build", build, "--target", program], capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stdout + result.stderr)
    return str(build / "benchmarks" / program)


def describe(step: Step, count: instruction_trace.Count) -> str:
    instructions, cycles = ("MACs an instruction", "MACs a cycle") if step.in_macs else ("instructions", "cycles")
    goal = f"goal {step.goal}{'' if step.meets_goal(count.instructions) else ', missed'}" if step.goal else ""
    timing = f"{step.rate(count.cycles):6.2f} {cycles}" if count.cycles else ""
    return f"{step.name:44} {step.rate(count.instructions):6.2f} {instructions:20} {goal:17} {timing}".rstrip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_build_option(parser)
    parser.add_argument("--check", action="store_true", help="fail if a goal is missed")
    parser.add_argument("--profile", action="store_true", help="give each function's share of the instructions")
    parser.add_argument("--no-cycles", action="store_true", help="leave llvm-mca out, which is quicker")
    parser.add_argument("steps", nargs="*", metavar="STEP", help="norm, gate, rope, int4, prefill or decode")
    arguments = parser.parse_args()
    steps = [step for step in STEPS if not arguments.steps or step.request.split(":")[0] in arguments.steps]
    if not steps:
        parser.error("no such step")
    program = cross_build(arguments.build, "host_kernels", may_skip=arguments.check)
    command = [program, "--once", *(step.request for step in steps)]
    counts, _ = instruction_trace.count(command, not arguments.no_cycles)
    for step, count in zip(steps, counts, strict=True):
        print(describe(step, count))
        for function, instructions in count.by_function.most_common(8 if arguments.profile else 0):
            print(f"    {function:40} {instructions / count.instructions:6.1%}")
    if arguments.check and not all(step.meets_goal(count.instructions) for step, count in zip(steps, counts)):
        sys.exit("A step has missed its goal.")


if __name__ == "__main__":
    main()
