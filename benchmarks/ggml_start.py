"""Times how long llama.cpp takes to start with the ggml backend, for a model and for one with ten times its layers.

It needs the build and the libraries of ./bootstrap llama-cpp. The device is the simulator.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path += [str(ROOT / "tests" / "e2e"), str(ROOT / "tests" / "e2e" / "llama_cpp")]

WIDTH, FEED = 1024, 2816


def main() -> None:
    from gguf_models import write_random
    from llama_programs import Llama, link_client

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=4, help="of the smaller model")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--programs", type=Path, default=ROOT / "build" / "llama.cpp" / "bin")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        llama = Llama(given.build.resolve(), given.programs.resolve(), Path(folder))
        client = link_client(llama.build, llama.programs, "llama_client", llama.folder)
        print(f"{'layers':>6} {'start':>8} {'seconds':>8} {'compiled':>9} {'resident MiB':>13}")
        for layers in [given.layers, 10 * given.layers]:
            model = write_random(llama.folder / "model.gguf", layers=layers, width=WIDTH, feed=FEED)
            for start in ["first", "second"]:
                seconds = []
                for _ in range(given.repeats):
                    if start == "first":
                        shutil.rmtree(llama.cache, ignore_errors=True)
                    began = time.perf_counter()
                    totals = llama.run(client, model).totals
                    seconds.append(time.perf_counter() - began)
                print(f"{layers:6} {start:>8} {statistics.median(seconds):8.2f} {totals['compiled']:9} "
                      f"{totals['resident_mib']:13}", flush=True)


if __name__ == "__main__":
    main()
