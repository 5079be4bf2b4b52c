"""Prints the modelled tokens a second of a model with Llama-3.2-1B's shapes on the RK3576.

    python3 benchmarks/rk3576_tokens.py FOLDER [--layers N] [--row N]...

It keeps 2.5 GB of random weights in FOLDER. Nothing here is measured on a board.
"""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

import large_model
from plans import ROOT

LAYERS = 16
PROMPT = 128
SLOW_CLOCK: dict[str, Any] = {"clock_mhz": 594}
POSTED_SERIES = {**SLOW_CLOCK, "rocket": {"submit_us": 170, "follows_chains": False}}
ALL_I4 = "-DW=i4 -DW_OUT=i4"


class Row(NamedTuple):
    title: str
    costs: dict[str, Any]
    flags: str


ROWS = [Row("594 MHz, rocket-userspace's series", SLOW_CLOCK, f"{ALL_I4} --cores=2"),
        Row("594 MHz, the posted series", POSTED_SERIES, f"{ALL_I4} --cores=2"),
        Row("594 MHz, rknpu", SLOW_CLOCK, f"{ALL_I4} --cores=2 --driver=rknpu"),
        Row("594 MHz, rocket-userspace's series", SLOW_CLOCK, "-DW=i4 --cores=2"),
        Row("786 MHz, rocket-userspace's series", {}, ALL_I4),
        Row("786 MHz, rocket-userspace's series", {}, "-DW=i8")]


def config(layers: int) -> dict[str, Any]:
    return {**large_model.config(layers), "architectures": ["LlamaForCausalLM"], "model_type": "llama",
            "intermediate_size": 8192, "num_attention_heads": 32, "head_dim": 64, "vocab_size": 128256,
            "bos_token_id": 128000, "eos_token_id": 128001}


def print_row(build: Path, model: Path, row: Row) -> None:
    target = model.parent / "target.yaml"
    target.write_text(json.dumps({"format": 1, "name": "rk3576", "costs": row.costs}))
    command = [str(build / "bin" / "orkc"), str(model), f"--target={target}", "--report=json", *row.flags.split()]
    summary = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["summary"]
    prefill = next(each for each in summary["prefill"] if each["tokens"] == PROMPT)
    decode = next(each for each in summary["decode"] if each["position"] == PROMPT)
    print(f"{row.title:36}{row.flags:46}{prefill['tokens_per_second']:8.0f}{decode['tokens_per_second']:8.2f}",
          flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--layers", type=int, default=LAYERS)
    parser.add_argument("--row", type=int, action="append", help="only this row, counted from 0")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    given = parser.parse_args()
    model = given.folder / f"Llama-3.2-1B-{given.layers}"
    large_model.write_model(model, config(given.layers))
    print(f"{f'Modelled tokens a second, for a prompt of {PROMPT} and just after it':82}{'prefill':>8}{'decode':>8}")
    for index in given.row or range(len(ROWS)):
        print_row(given.build, model, ROWS[index])


if __name__ == "__main__":
    main()
