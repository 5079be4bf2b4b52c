"""Prints each weight type's size, accuracy and modelled speed for real models, beside llama.cpp's types.

    benchmarks/accuracy.py                                     every row, for SmolLM2 and GPT-2
    benchmarks/accuracy.py openai-community/gpt2 --rows i8 Q8_0
    benchmarks/accuracy.py --rows --flags="-DW=i8g128" --windows 4     a quick look at other flags

It needs the libraries that ./bootstrap models installs. Blobs run on the simulator, and nothing on a board.
"""

import argparse
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple, Sequence

import huggingface_hub
from llama_scores import SMALL_BATCH, LlamaCpp
from scoring import CHUNK, SCORED, SCORING_FLAGS, WINDOW, WINDOWS, Accuracy, Reference, windows_of

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "orkc" / "accuracy"
MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]
# Each has a type, and how many tokens llama.cpp takes at once.
LLAMA_ROWS = {"F32": ("F32", WINDOW), "Q8_0": ("Q8_0", WINDOW), "Q8_0-decoding": ("Q8_0", SMALL_BATCH),
              "Q4_0": ("Q4_0", WINDOW)}
# A last --calibrate gets the calibration text.
ORKC_ROWS = {"f16": "-DW=f16", "i8": "-DW=i8", "bits5": "--bits 5 --calibrate", "i4-calibrated": "-DW=i4 --calibrate",
             "i4": "-DW=i4", "i4g128": "-DW=i4g128", "i4g32": "-DW=i4g32"}
# The position in a text at which speeds are modelled.
POSITION = 128


class Figures(NamedTuple):
    accuracy: Accuracy
    size: int | None = None
    # Modelled tokens a second, for a whole chunk and for one token.
    speeds: tuple[float, float] | None = None


def download(name: str) -> Path:
    """A model's folder. The name is that of a folder, or of a model on Hugging Face."""
    if Path(name).is_dir():
        return Path(name)
    return Path(huggingface_hub.snapshot_download(name, allow_patterns=["*.json", "model*.safetensors", "*.txt"],
                                                  ignore_patterns=["*/*"]))


def texts(cache: Path) -> tuple[Path, Path]:
    paths = cache / "evaluation.txt", cache / "calibration.txt"
    if not all(path.exists() for path in paths):
        import prose  # Slow to import.
        return prose.write_texts(cache)
    return paths


def llama_programs(folder: str | None) -> Path | None:
    """The folder with llama.cpp's programs: the one that is named, or else one on PATH."""
    if folder:
        return Path(folder)
    program = shutil.which("llama-perplexity")
    return Path(program).parent if program else None


class Bench:
    """One model, the texts, and the references that are kept for them."""

    def __init__(self, folder: Path, build: Path, windows: int = WINDOWS, cache: Path = CACHE) -> None:
        self.folder, self.build = folder, build
        self.text, self.calibration = texts(cache)
        self.windows = windows_of(folder, self.text, windows)
        identity = hashlib.sha256(self.text.read_bytes())
        for file in sorted(folder.glob("*.safetensors")):
            identity.update(f"{file.resolve()} {file.stat().st_mtime_ns}".encode())
        self.cache = cache / identity.hexdigest()[:16]
        self.cache.mkdir(exist_ok=True)

    def reference(self) -> Reference:
        return Reference(self.folder, self.windows, self.cache)

    def llama_cpp(self, programs: Path) -> LlamaCpp:
        return LlamaCpp(programs, self.folder, self.text, self.windows, self.cache)

    def measure(self, flags: str) -> Figures:
        words = shlex.split(flags) + ([str(self.calibration)] if flags.endswith("--calibrate") else [])
        with tempfile.TemporaryDirectory() as folder:
            blob = Path(folder) / "model.bin"
            command = [str(self.build / "bin" / "orkc"), str(self.folder), *words, *SCORING_FLAGS, "-o", str(blob),
                       f"--position={POSITION}", "--report=json"]
            report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
            seconds = [schedule["totals"]["modelled_us"] / 1e6 for schedule in report["schedules"]]
            return Figures(self.reference().score_blob(self.build, blob), blob.stat().st_size,
                           (CHUNK / seconds[-1], 1 / seconds[0]))


def print_row(name: str, figures: Figures) -> None:
    accuracy = figures.accuracy
    megabytes = f"{figures.size / 1e6:.0f}" if figures.size else ""
    speeds = f"{figures.speeds[0]:9.0f}{figures.speeds[1]:8.1f}" if figures.speeds else ""
    print(f"{name:32}{megabytes:>6}{accuracy.divergence:11.6f}{accuracy.same_best:8.1%}{accuracy.perplexity:12.3f}"
          f"{speeds}", flush=True)


def print_table(bench: Bench, rows: Sequence[str], programs: Path | None) -> None:
    """A row is "transformers", one of LLAMA_ROWS, or flags for orkc."""
    print(f"{'':32}{'MB':>6}{'KL':>11}{'top-1':>8}{'perplexity':>12}{'prefill':>9}{'decode':>8}")
    for row in rows:
        if row == "transformers":
            print_row("transformers, fp32", Figures(bench.reference().score_itself()))
        elif row not in LLAMA_ROWS:
            print_row(f"orkc {row}", bench.measure(row))
        elif programs:
            llama = bench.llama_cpp(programs)
            kind, batch = LLAMA_ROWS[row]
            print_row(f"llama.cpp {row}", Figures(llama.score(kind, batch), llama.gguf_file(kind).stat().st_size))
        else:
            print(f"llama.cpp {row}: skipped, as llama-perplexity is not on PATH and --llama-cpp is not given")


def main() -> None:
    every_row = ["transformers", *LLAMA_ROWS, *ORKC_ROWS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=MODELS, help="names on Hugging Face, or folders")
    parser.add_argument("--rows", nargs="*", choices=every_row, default=every_row)
    parser.add_argument("--flags", action="append", default=[], help="adds a row for these flags of orkc")
    parser.add_argument("--windows", type=int, default=WINDOWS, help=f"how many windows of {WINDOW} tokens to score")
    parser.add_argument("--llama-cpp", metavar="FOLDER", help="where llama-quantize and llama-perplexity are")
    parser.add_argument("--cache", type=Path, default=CACHE, help="for the texts and references; 2 GB a model")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    given = parser.parse_args()
    rows = [ORKC_ROWS.get(row, row) for row in given.rows] + given.flags
    tokens = given.windows * len(range(WINDOW)[SCORED])
    for name in given.models:
        print(f"\n{name}, over {tokens} tokens; speeds are modelled tokens a second")
        print_table(Bench(download(name), given.build.resolve(), given.windows, given.cache), rows,
                    llama_programs(given.llama_cpp))


if __name__ == "__main__":
    main()
