"""Each file tests/passes/PASS/RULE.txt shows one rule of one pass.

It holds an optional first line "flags: ..." for orkc, a source, a line "---", and the exact text that
`orkc --dump-after PASS` gives. To write that text into every file, or into those named, and then review it:

    python3 tests/e2e/test_passes.py BUILD [FILE]...
    git diff tests/passes
"""

import difflib
import shlex
import sys
import tempfile
from pathlib import Path

import pytest

from conftest import ROOT, Tools

CASES = sorted((ROOT / "tests" / "passes").glob("*/*.txt"))
SEPARATOR = "---\n"


def split(case):
    """What is given, and what is expected."""
    given, _, expected = case.read_text().partition("\n" + SEPARATOR)
    return given.rstrip("\n") + "\n", expected


def dump(tools, case):
    source, flags = split(case)[0], []
    if source.startswith("flags:"):
        first, source = source.split("\n", 1)
        flags = shlex.split(first)[1:]
    tools.write(source, "case.ork")
    return tools.run("orkc", "case.ork", "--dump-after", case.parent.name, *flags).stdout


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}/{case.stem}")
def test_a_pass_gives_its_text(tools, case):
    expected, actual = split(case)[1], dump(tools, case)
    if actual != expected:
        lines = difflib.unified_diff(expected.splitlines(True), actual.splitlines(True), str(case), "orkc")
        pytest.fail("".join(lines), pytrace=False)


def test_every_pass_has_a_case(tools):
    source = tools.write("input x : f16[1]\noutput y = x\n")
    lines = tools.run("orkc", source, "--dump-after", "all").stdout.splitlines()
    passes = {line.removeprefix("# after ") for line in lines if line.startswith("# after ")}
    assert passes == {case.parent.name for case in CASES}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        commands = Tools(Path(sys.argv[1]).resolve(), Path(folder))
        for path in [Path(name).resolve() for name in sys.argv[2:]] or CASES:
            path.write_text(split(path)[0] + SEPARATOR + dump(commands, path))
