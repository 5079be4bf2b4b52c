"""Prints the modelled tokens a second of models with Qwen3's shapes, in prefill and in decode.

    python3 benchmarks/tokens.py FOLDER [--model Qwen3-4B] [--row "i4 rocket"]...

A row is a weight type, a driver, and any further flags for orkc.

It keeps 12 GB of random weights in FOLDER. Nothing here is measured on a board.
"""

import argparse
import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import large_model
from plans import ROOT

CONTEXT = 4096


class Model(NamedTuple):
    settings: dict[str, Any]
    prompts: tuple[int, int]
    positions: tuple[int, int]
    rows: list[str]


MODELS = {
    "Qwen3-1.7B": Model(large_model.config(), (128, 512), (128, 3800),
                        [f"{kind} rknpu" for kind in ["f16", "i8", "i4", "i4g128", "i4g32"]]),
    "Qwen3-4B": Model({**large_model.config(36), "hidden_size": 2560, "intermediate_size": 9728,
                       "num_attention_heads": 32}, (512, 4096), (512, 3800),
                      ["i8 rknpu", "i4 rknpu", "i8 rocket", "i4 rocket"]),
}


def summary_of(build: Path, folder: Path, row: str, position: int) -> dict[str, Any]:
    kind, driver, *flags = row.split()
    command = [str(build / "bin" / "orkc"), str(folder), f"-DW={kind}", f"-DCONTEXT={CONTEXT}", f"--driver={driver}",
               f"--position={position}", "--report=json", *flags]
    summary: dict[str, Any] = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["summary"]
    return summary


def print_row(build: Path, folder: Path, model: Model, row: str) -> None:
    summary = summary_of(build, folder, row, model.positions[-1])
    prefill = {each["tokens"]: each for each in summary["prefill"]}
    decode = {each["position"]: each for each in summary["decode"]}
    cells = [f"{prefill[tokens]['tokens_per_second']:.0f} ({prefill[tokens]['npu_busy_share']:.0%})"
             for tokens in model.prompts]
    cells += [f"{decode[position]['tokens_per_second']:.2f} ({decode[position]['read_ratio']:.3f})"
              for position in model.positions]
    print(f"  {row:16}" + "".join(f"{cell:>18}" for cell in cells), flush=True)


def print_models(build: Path, folder: Path, names: Sequence[str], rows: Sequence[str] = ()) -> None:
    print("\nModelled tokens a second. In brackets: the NPU's busy share, and bytes read over weights and cache.")
    for name in names:
        model = MODELS[name]
        large_model.write_model(folder / name, model.settings)
        titles = [f"prefill of {tokens}" for tokens in model.prompts] + [f"decode at {at}" for at in model.positions]
        print(f"\n{name:18}" + "".join(f"{title:>18}" for title in titles))
        for row in rows or model.rows:
            print_row(build, folder / name, model, row)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", action="append", choices=MODELS, help="by default, all")
    parser.add_argument("--row", action="append", default=[], help="in place of the usual rows")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    given = parser.parse_args()
    print_models(given.build, given.folder, given.model or list(MODELS), given.row)


if __name__ == "__main__":
    main()
