#!/usr/bin/python3
"""Follows a page of the manual as a reader would, in one shell: follow.py PAGE FOLDER

A block whose first line is a comment such as `# name.py` is saved under that name, and each `sh` block is run. A `text`
block shows the output of the commands before it: its lines that start with `> ` are typed, and the rest must appear.
"""
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

FENCED = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

# A server that the page started must not outlive a failure.
START = "set -euo pipefail\ntrap 'jobs -p | xargs -r kill 2>/dev/null; wait' EXIT\n"


def script_for(page: str, output: Path) -> str:
    blocks: list[tuple[str, str]] = FENCED.findall(page)
    script = START
    for (kind, text), (next_kind, next_text) in zip(blocks, [*blocks[1:], ("", "")]):
        if name := re.match(r"# ([\w.]+)\n", text):
            script += f"printf %s {shlex.quote(text)} >{name[1]}\n"
        elif kind == "sh":
            script += f"printf '\\n$ %s' {shlex.quote(text)}\n"
            script += checked(text, next_text.splitlines(), output) if next_kind == "text" else text
        elif kind != "text":
            sys.exit(f"this block is neither a file nor a command:\n{text}")
    return script


def checked(commands: str, shown: list[str], output: Path) -> str:
    typed = "\n".join(line.removeprefix("> ") for line in shown if line.startswith("> "))
    file = shlex.quote(str(output))
    script = f"{{\n{commands}}} <<<{shlex.quote(typed)} >{file}\ncat {file}\n"
    for line in shown:
        if not line.startswith("> "):
            missing = shlex.quote(f"the page shows a line that was not printed: {line}")
            script += f"grep -qxF -- {shlex.quote(line)} {file} || {{ echo {missing} >&2; exit 1; }}\n"
    return script


def main() -> int:
    page, folder = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        script = script_for(Path(page).read_text(encoding="utf-8"), Path(scratch, "output"))
        return subprocess.run(["bash", "-c", script], cwd=folder, stdin=subprocess.DEVNULL).returncode


if __name__ == "__main__":
    sys.exit(main())
