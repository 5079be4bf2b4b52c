"""Counts an AArch64 program's instructions under qemu-user, and their cycles with llvm-mca.

qemu logs each block of code that it runs. The program calls count_mark() before and after what is to be counted.
That part of the log is cut into windows of a few hundred instructions, in the order in which they ran, and llvm-mca
schedules one of each kind on its model of the Neoverse N1, whose pipeline is the Cortex-A76's. llvm-mca takes
every load to hit the first-level cache and every branch to be predicted.
"""
import collections
import dataclasses
import pathlib
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence

QEMU, LLVM_MC, LLVM_MCA = "qemu-aarch64", "llvm-mc-19", "llvm-mca-19"
MARK = "count_mark"
WINDOW = 400  # Instructions: three times what the core holds in flight.
REPEATS = 3  # Of a window in llvm-mca, so that filling the pipeline adds only about 1%.
PARTS = 10  # Windows are of one kind if each block has the same share of both, to so many parts.

Window = tuple[int, ...]  # The addresses of blocks.
Kind = frozenset[tuple[int, int]]


@dataclasses.dataclass(frozen=True)
class Cpu:
    name: str  # As qemu has it.
    model: str  # llvm-mca's.
    decode_width: int  # The core's limit in instructions a cycle, which llvm-mca does not model.


CORTEX_A76 = Cpu("cortex-a76", "neoverse-n1", 4)
CORTEX_A72 = Cpu("cortex-a72", "cortex-a72", 3)


@dataclasses.dataclass
class Block:
    function: str
    words: list[int]


@dataclasses.dataclass
class Count:
    instructions: int
    cycles: float
    by_function: collections.Counter[str]  # Instructions.


def missing_tools() -> list[str]:
    return [tool for tool in (QEMU, LLVM_MC, LLVM_MCA) if not shutil.which(tool)]


def read_log(lines: Iterable[str]) -> tuple[dict[int, Block], list[list[int]]]:
    """The blocks by address, and the addresses that ran between each pair of marks."""
    blocks: dict[int, Block] = {}
    addresses: dict[str, int] = {}
    runs: list[list[int]] = []
    counting = False
    block = Block("", [])
    for line in lines:
        if line in addresses:
            if counting:
                runs[-1].append(addresses[line])
        elif line.startswith("Trace") and line.endswith(f" {MARK}\n"):
            counting = not counting
            if counting:
                runs.append([])
        elif line.startswith("Trace"):
            addresses[line] = int(line.split("/")[1], 16)
            if counting:
                runs[-1].append(addresses[line])
        elif line.startswith("IN:"):
            block = Block(line[3:].strip() or "(a library)", [])
        elif line.startswith("0x"):
            address, word = line.split()[:2]
            if not block.words:
                blocks[int(address.rstrip(":"), 16)] = block
            block.words.append(int(word, 16))
    return blocks, runs


def trace(command: Sequence[str], cpu: Cpu) -> tuple[dict[int, Block], list[list[int]], str]:
    """What read_log gives for a program of one thread, and what it printed."""
    with tempfile.TemporaryDirectory() as folder:
        log = pathlib.Path(folder, "log")
        options = ["-cpu", cpu.name, "-E", "LD_BIND_NOW=1", "-d", "in_asm,exec,nochain", "-D", str(log)]
        output = subprocess.run([QEMU, *options, *command], check=True, stdout=subprocess.PIPE, text=True).stdout
        with log.open() as lines:
            return *read_log(lines), output


def disassemble(words: list[int]) -> dict[int, str]:
    """Calls become jumps, since llvm-mca would guess at the callee, which is in the trace."""
    source = "".join(" ".join(map(hex, word.to_bytes(4, "little"))) + "\n" for word in words)
    command = [LLVM_MC, "--disassemble", "-triple=aarch64", "-mcpu=neoverse-n1"]
    output = subprocess.run(command, input=source, check=True, stdout=subprocess.PIPE, text=True).stdout
    lines = [line.strip() for line in output.splitlines() if not line.strip().startswith((".", "//"))]
    return {word: re.sub(r"^bl(r?)\b", r"b\1", line) for word, line in zip(words, lines, strict=True)}


def cut(run: list[int], sizes: dict[int, int]) -> collections.Counter[Window]:
    """A window ends where a loop does if it can, so that the same windows come again."""
    windows: collections.Counter[Window] = collections.Counter()
    start = size = 0
    for index, address in enumerate(run):
        if size >= WINDOW and (address <= run[index - 1] or size >= 2 * WINDOW):
            windows[tuple(run[start:index])] += 1
            start, size = index, 0
        size += sizes[address]
    windows[tuple(run[start:])] += 1
    return windows


def kind_of(window: Window, sizes: dict[int, int]) -> Kind:
    size = sum(sizes[address] for address in window)
    shares = {address: round(PARTS * times * sizes[address] / size)
              for address, times in collections.Counter(window).items()}
    if 2 * sum(shares.values()) < PARTS:  # No loop marks it out.
        return frozenset(collections.Counter(window).items())
    return frozenset((address, share) for address, share in shares.items() if share)


def schedule(windows: list[Window], blocks: dict[int, Block], cpu: Cpu) -> dict[Window, float]:
    """The cycles an instruction of each window."""
    code = [[word for address in window for word in blocks[address].words] for window in windows]
    text = disassemble(sorted({word for words in code for word in words}))
    source = "".join("# LLVM-MCA-BEGIN\n" + "\n".join(text[word] for word in words) + "\n# LLVM-MCA-END\n"
                     for words in code)
    command = [LLVM_MCA, "-mtriple=aarch64", f"-mcpu={cpu.model}", f"-iterations={REPEATS}", "-all-views=false",
               "-summary-view"]
    result = subprocess.run(command, input=source, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{LLVM_MCA} failed: {result.stderr[-2000:]}")
    totals = re.findall(r"^Total Cycles: +(\d+)", result.stdout, re.MULTILINE)
    return {window: max(int(total) / REPEATS / len(words), 1 / cpu.decode_width)
            for window, words, total in zip(windows, code, totals, strict=True)}


def find_cycles(runs: list[list[int]], blocks: dict[int, Block], cpu: Cpu) -> list[float]:
    sizes = {address: len(block.words) for address, block in blocks.items()}
    windows = [cut(run, sizes) for run in runs]
    commonest: dict[Kind, Window] = {}
    stand_ins = {window: commonest.setdefault(kind_of(window, sizes), window)
                 for window, _ in sum(windows, collections.Counter[Window]()).most_common()}
    rates = schedule(list(commonest.values()), blocks, cpu)
    return [sum(times * rates[stand_ins[window]] * sum(sizes[address] for address in window)
                for window, times in some.items()) for some in windows]


def count(command: Sequence[str], with_cycles: bool = True, cpu: Cpu = CORTEX_A76) -> tuple[list[Count], str]:
    """One count for each pair of marks, and what the program printed."""
    blocks, runs, output = trace(command, cpu)
    counts = []
    for run, cycles in zip(runs, find_cycles(runs, blocks, cpu) if with_cycles else [0.0] * len(runs)):
        by_function: collections.Counter[str] = collections.Counter()
        for address, times in collections.Counter(run).items():
            by_function[blocks[address].function] += times * len(blocks[address].words)
        counts.append(Count(by_function.total(), cycles, by_function))
    return counts, output
