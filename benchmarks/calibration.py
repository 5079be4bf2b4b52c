"""Prints the time and memory that --calibrate takes.

    python3 benchmarks/calibration.py MODEL TEXT     a real model
    python3 benchmarks/calibration.py --layers 1     random weights and ids, at the width of Qwen3-1.7B
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from large_model import config, measure, write_model

SAMPLES, TOKENS = 128, 128


def random_job(folder: Path, layers: int) -> list[str | Path]:
    settings = config(layers)
    write_model(folder / "model", settings)
    ids = np.random.default_rng(0).integers(settings["vocab_size"], size=(SAMPLES, TOKENS))
    np.savez(folder / "samples.npz", ids=ids, pos=np.zeros((SAMPLES, 1), np.int32))
    return [folder / "model", f"-DCONTEXT={TOKENS}", "--calibrate", folder / "samples.npz"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, nargs="?")
    parser.add_argument("text", type=Path, nargs="?")
    parser.add_argument("--layers", type=int, default=1)
    parser.add_argument("--bits", default="5")
    parser.add_argument("--build", type=Path, default=Path("build"))
    arguments = parser.parse_args()
    if arguments.model and not arguments.text:
        parser.error("a model needs a text")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        job = [arguments.model, "--calibrate", arguments.text]
        if not arguments.model:
            job = random_job(folder, arguments.layers)
        print(measure(arguments.build / "bin/orkc", *job, "--bits", arguments.bits, "-o", folder / "model.bin"))


if __name__ == "__main__":
    main()
