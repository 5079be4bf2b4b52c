"""Prints how the commands' time grows when a job is ten times as large.

    python3 benchmarks/scaling.py [--build build]

Each figure is the least CPU time of three runs.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

from large_model import children_cpu_seconds
from plans import ROOT

RUNS = 3

# Each source with its smaller N.
SOURCES = {
    "products": (1000, """input x : f16[8, 96]
for i in 0..N {
  weight w : f16[32, 96] = random(i)
  output "y{i}" = linear(x, w)
}"""),
    "outputs": (5000, """input x : f32[256]
for i in 0..N {
  output "y{i}" = x * i
}"""),
    "layers": (1000, """input x : f16[8, 64]
h = x
for i in 0..N {
  weight w : f16[64, 64] = random(i)
  h = x + linear(h, w) / 2
}
output y = h"""),
    "i8 layers": (100, """input x : f32[8, 96]
h = x
for i in 0..N {
  weight up : i8[160, 96] = random(2 * i)
  weight down : i8[96, 160] = random(2 * i + 1)
  h = h + linear(silu(linear(rmsnorm(h), up)), down)
}
output y = h"""),
    "folds": (100, """input x : f16[1, 256]
weight w : f16[256, 256] = random(1)
for i in 0..N {
  w = l2norm(w)
}
output y = linear(x, w)"""),
    "batches": (4, """dim B <= N
dim T <= 256
input x : f16[B, T, 512]
output y = attention(x, x, x, head = 64)"""),
}
PROMPT_WORDS = 2000


def cpu_seconds(*command: str | Path) -> float:
    times = []
    for _ in range(RUNS):
        start = children_cpu_seconds()
        subprocess.run(command, capture_output=True, check=True)
        times.append(children_cpu_seconds() - start)
    return min(times)


def print_row(name: str, small: float, large: float) -> None:
    print(f"{name:32}{small:9.3f}{large:9.3f}{large / small:8.1f}")


def time_source(programs: Path, text: str, size: int, scratch: Path) -> dict[str, float]:
    source, blob = scratch / "model.ork", scratch / "model.bin"
    source.write_text(f"const N = {size}\n{text}\n")
    return {"compile": cpu_seconds(programs / "orkc", source, "-o", blob),
            "verify": cpu_seconds(programs / "orkc", source, "--verify"),
            "run": cpu_seconds(programs / "ork-run", blob, "--device=sim")}


def time_prompt(programs: Path, words: int) -> float:
    vocabulary = ROOT / "tests" / "fixtures" / "models" / "sentencepiece.gguf"
    return cpu_seconds(programs / "ork-generate", "--tokenize", "--vocab", vocabulary, "--prompt", "there " * words)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    programs = parser.parse_args().build / "bin"
    print(f"{'':32}{'N, s':>9}{'10 N, s':>9}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as scratch:
        for name, (size, text) in SOURCES.items():
            small, large = (time_source(programs, text, each, Path(scratch)) for each in (size, 10 * size))
            for action in small:
                print_row(f"{size} {name}, {action}", small[action], large[action])
    print_row(f"{PROMPT_WORDS} words, tokenize", time_prompt(programs, PROMPT_WORDS),
              time_prompt(programs, 10 * PROMPT_WORDS))


if __name__ == "__main__":
    main()
