"""Prints the tokens that each run gains from a draft on a real model, and the modelled speed-up.

    benchmarks/drafts.py                                    SmolLM2-360M, by look-up and with SmolLM2-135M as the draft
    benchmarks/drafts.py --flags=-DW=i4 --draft-flags=-DW=i4 --prompts edit story

Each text is compared with plain greedy text, and one that differs gives status 1. It needs the libraries that
./bootstrap models installs. The counts come from the simulator and the times from the cost model; none from a board.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from accuracy import POSITION, ROOT, download

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
DRAFT = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROWS = 4
PASSAGE = ("The ferry leaves the harbour at seven each morning and reaches the island before nine. Tickets are sold on "
           "board, and bicycles travel free. In winter the last boat returns at four, so visitors who want to walk to "
           "the lighthouse should start early and carry their own lunch.")
FUNCTION = '''def summarise(values):
    total = sum(values)
    mean = total / len(values)
    spread = max(values) - min(values)
    return {"total": total, "mean": mean, "spread": spread}'''
PROMPTS = {
    "copy": f"Repeat this text exactly.\n\n{PASSAGE}",
    "edit": f"Rename the parameter `values` to `prices` in this function.\n\n```python\n{FUNCTION}\n```",
    "summary": f"{PASSAGE}\n\nSummarise this for a visitor.",
    "question": "Explain why the sky is blue.",
    "story": "Write a story about a fox who finds a key.",
}


class Blob(NamedTuple):
    path: Path
    # The modelled times of a run of one token, and of one that checks a draft.
    single_us: float
    several_us: float


class Counts(NamedTuple):
    runs: int
    drafts: int
    drafted: int
    accepted: int


def compile_blob(build: Path, model: str, flags: str, path: Path) -> Blob:
    command = [str(build / "bin" / "orkc"), str(download(model)), "-DCONTEXT=1024", "-DCHUNK=64", *shlex.split(flags),
               "-o", str(path), f"--position={POSITION}", "--report=json"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    times = {schedule["dims"]["T"]: schedule["totals"]["modelled_us"] for schedule in report["schedules"]}
    return Blob(path, times[1], times[ROWS])


def generate(build: Path, blob: Blob, prompt: str, *options: str) -> subprocess.CompletedProcess[str]:
    turn = f"<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n"
    command = [str(build / "bin" / "ork-generate"), str(blob.path), "--device=sim", "--print-ids", "--prompt", turn]
    done = subprocess.run([*command, *options], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done


def counts_in(note: str) -> Counts:
    found = re.search(r"(\d+) runs, (\d+) with a draft; (\d+) tokens drafted, (\d+) accepted", note)
    if not found:
        sys.exit("the model ended its text at once")
    return Counts(*map(int, found.groups()))


def modelled_speed_up(counts: Counts, blob: Blob, draft: Blob | None) -> float:
    us = (counts.runs - counts.drafts) * blob.single_us + counts.drafts * blob.several_us
    if draft:
        # The draft runs once for each guess. Its first run for a draft may have two tokens to catch up on.
        us += counts.drafts * draft.several_us + (counts.drafted - counts.drafts) * draft.single_us
    return (counts.runs + counts.accepted) * blob.single_us / us


def print_rows(build: Path, blob: Blob, draft: Blob, name: str, tokens: int) -> bool:
    """Gives whether both kinds of draft gave the plain text."""
    plain = generate(build, blob, PROMPTS[name], f"--tokens={tokens}").stdout
    all_equal = True
    for source in [None, draft]:
        option = f"--draft={source.path}" if source else "--draft=lookup"
        done = generate(build, blob, PROMPTS[name], f"--tokens={tokens}", option)
        counts = counts_in(done.stderr)
        is_equal = done.stdout == plain
        all_equal &= is_equal
        print(f"{name:10}{'blob' if source else 'lookup':8}{len(plain.split()):7}{counts.runs:6}{counts.drafted:9}"
              f"{counts.accepted:10}{1 + counts.accepted / counts.runs:14.2f}"
              f"{modelled_speed_up(counts, blob, source):10.2f}  {'equal' if is_equal else 'DIFFERS'}", flush=True)
    return all_equal


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", nargs="?", default=MODEL, help="a ChatML model's folder or name on Hugging Face")
    parser.add_argument("--draft", default=DRAFT, help="the same, for the draft")
    parser.add_argument("--flags", default="-DW=i8")
    parser.add_argument("--draft-flags", default="-DW=i8")
    parser.add_argument("--prompts", nargs="+", choices=PROMPTS, default=list(PROMPTS))
    parser.add_argument("--tokens", type=int, default=64, help="the most that follow each prompt")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    arguments = parser.parse_args()
    build = arguments.build
    with tempfile.TemporaryDirectory() as folder:
        blob = compile_blob(build, arguments.model, f"{arguments.flags} -DLOGITS={ROWS}", Path(folder) / "model.bin")
        draft = compile_blob(build, arguments.draft, arguments.draft_flags, Path(folder) / "draft.bin")
        print(f"Modelled at position {POSITION}: {blob.single_us / 1e3:.1f} ms for 1 row, "
              f"{blob.several_us / 1e3:.1f} ms for {ROWS}, and {draft.single_us / 1e3:.1f} ms for 1 row of the draft")
        print(f"{'prompt':10}{'draft':8}{'tokens':>7}{'runs':>6}{'drafted':>9}{'accepted':>10}{'tokens a run':>14}"
              f"{'speed-up':>10}  text")
        results = [print_rows(build, blob, draft, name, arguments.tokens) for name in arguments.prompts]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
