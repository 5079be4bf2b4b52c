#!/usr/bin/python3
"""Checks that the sources keep the structure that docs/architecture.md describes.

    structure.py [ROOT]                 the includes, the chips' names and the struct tags
    structure.py [ROOT] --build FOLDER  the external symbols of the chips' objects

Each problem is one line, and any problem gives status 1. Tests and benchmarks are not checked.
"""
import argparse
import json
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

# A folder may include itself, and the folders of the rows above its own.
LAYERS = [["base"], ["npu"], ["runtime"], ["ir"], ["frontend", "passes"], ["backend"], ["compiler"], ["lab"], ["tools"]]
LEVELS = {folder: level for level, row in enumerate(LAYERS) for folder in row}
PRODUCT = [*LEVELS, "examples"]
SUFFIXES = {".c", ".h", ".l", ".y", ".in"}

# The files that map a chip's name to its interface. Only they may name a chip's code from outside its folders.
REGISTRIES = {"backend/chips.c", "lab/selftest/chips.c", "lab/trace/chips.c", "lab/vnpu/chips.c", "npu/chips.c",
              "npu/isa.c", "npu/simulator.c"}

# What the files of some folders must not include, even through another header, and why.
UNREACHABLE = [
    (r"(npu|runtime)/", r"base/(pool|diag)\.h", "the runtime has no pool and no diagnostics"),
    (r"backend/", r"npu/\w+/sim/", "the simulator must share no layout code with the back end that it checks"),
    (r"tools/orkc[./]|compiler/command/", r"(ir|passes|backend|frontend|compiler(?!/command/))/",
     "orkc is a client of <ork/compiler.h>"),
]

INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(["<])([^">\n]+)[">]', re.MULTILINE)
COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL)
TAG_DEFINITION = re.compile(r"\b(?:struct|union|enum)\s+(?:__attribute__\s*\(\(.*?\)\)\s*)?(\w+)\s*\{")
TABLE_ROW = re.compile(r"^\s*X\((\w+), (\w+), (\w+)", re.MULTILINE)


@dataclass(frozen=True)
class Include:
    line: int
    path: str


@dataclass(frozen=True)
class Source:
    path: str
    text: str
    includes: list[Include]  # Of the project's own files, but not the public <ork/...> headers.


def top_folder(path: str) -> str:
    return PurePosixPath(path).parts[0]


def is_within(path: str, chip: str) -> bool:
    return chip in PurePosixPath(path).parts[:-1]


def line_of(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.start()) + 1


def read_source(root: Path, file: Path) -> Source:
    text = file.read_text(encoding="utf-8")
    includes = [Include(line_of(match), match[2]) for match in INCLUDE.finditer(text)
                if match[1] == '"' or top_folder(match[2]) in PRODUCT]
    return Source(file.relative_to(root).as_posix(), text, includes)


def read_sources(root: Path) -> dict[str, Source]:
    files = [file for folder in PRODUCT for file in sorted((root / folder).rglob("*")) if file.suffix in SUFFIXES]
    return {source.path: source for source in (read_source(root, file) for file in files)}


def read_chips(root: Path) -> dict[str, set[str]]:
    """Each chip, with the names of its registers and fields."""
    chips: dict[str, set[str]] = {}
    for table in sorted(root.glob("npu/*/register_table.h")):
        names = set()
        for block, register, third in TABLE_ROW.findall(table.read_text(encoding="utf-8")):
            names |= {f"REG_{block}_{register}", f"{block}_{register}"}
            if not third[0].isdigit():  # A register's row has its offset here, and a field's row its name.
                names.add(f"{block}_{third}")
        if not names:
            sys.exit(f"{table}: no register was found in it")
        chips[table.parent.name] = names
    if not chips:
        sys.exit(f"{root}: no npu/*/register_table.h was found")
    return chips


def wrong_direction(source: str, included: str) -> str | None:
    own = top_folder(source)
    other = top_folder(included)
    if ".." in PurePosixPath(included).parts:
        return "write the path from the root"
    if other == own or "/" not in included:  # A bare name is in the same folder.
        return None
    if own == "examples":
        return "an example uses only the public headers"
    if other not in LEVELS or LEVELS[other] >= LEVELS[own]:
        return f"{own}/ does not build on {other}/"
    return None


def check_directions(sources: dict[str, Source]) -> Iterator[str]:
    for source in sources.values():
        for include in source.includes:
            reason = wrong_direction(source.path, include.path)
            if reason:
                yield f"{source.path}:{include.line}: includes {include.path}, but {reason}"


def reached_from(header: str, sources: dict[str, Source]) -> set[str]:
    reached = set()
    waiting = [header]
    while waiting:
        path = waiting.pop()
        if path not in reached and path in sources:
            waiting += [include.path for include in sources[path].includes]
        reached.add(path)
    return reached


def check_reach(sources: dict[str, Source]) -> Iterator[str]:
    for folders, forbidden, reason in UNREACHABLE:
        for source in sources.values():
            if not re.match(folders, source.path):
                continue
            for include in source.includes:
                found = sorted(path for path in reached_from(include.path, sources) if re.match(forbidden, path))
                if found:
                    yield f"{source.path}:{include.line}: reaches {found[0]}, but {reason}"


def check_chip(chip: str, chips: dict[str, set[str]], sources: dict[str, Source]) -> Iterator[str]:
    """Gives the first name in each file, so that one misplaced file does not bury the other problems."""
    for source in sources.values():
        if is_within(source.path, chip):
            continue
        # Two chips may each have a register of the same name.
        names = chips[chip].difference(*(chips[own] for own in chips if is_within(source.path, own)))
        is_registry = source.path in REGISTRIES
        for include in source.includes:
            if is_within(include.path, chip) and not is_registry:
                yield f"{source.path}:{include.line}: includes {include.path} from outside the {chip} folders"
        for word in re.finditer(r"\w+", source.text):
            has_prefix = word[0].lower().startswith(f"{chip}_")
            if word[0] in names or (has_prefix and not is_registry):
                yield f"{source.path}:{line_of(word)}: names {word[0]} outside the {chip} folders"
                break


def check_tags(sources: dict[str, Source]) -> Iterator[str]:
    first: dict[str, str] = {}
    for source in sources.values():
        code = COMMENT_OR_LITERAL.sub(lambda match: " " + "\n" * match[0].count("\n"), source.text)
        for definition in TAG_DEFINITION.finditer(code):
            tag = definition[1]
            place = f"{source.path}:{line_of(definition)}"
            if tag in first:
                yield f"{place}: the tag {tag} is also defined at {first[tag]}"
            first.setdefault(tag, place)


def check_sources(root: Path) -> Iterator[str]:
    sources = read_sources(root)
    yield from check_directions(sources)
    yield from check_reach(sources)
    chips = read_chips(root)
    for chip in chips:
        yield from check_chip(chip, chips, sources)
    yield from check_tags(sources)


def compiled_files(root: Path, build: Path) -> Iterator[tuple[str, Path]]:
    """Each source of the product, generated ones too, with its object."""
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        file = Path(entry["file"]).resolve()
        base = build if file.is_relative_to(build) else root
        source = file.relative_to(base).as_posix()
        words = shlex.split(entry["command"])
        if top_folder(source) in PRODUCT:
            yield source, Path(entry["directory"], words[words.index("-o") + 1])


def external_symbols(object_file: Path) -> list[str]:
    command = ["nm", "--extern-only", "--defined-only", "--portability", str(object_file)]
    listing = subprocess.check_output(command, text=True)
    names = [line.split()[0] for line in listing.splitlines()]
    return [name for name in names if not name.startswith("__")]  # Those are the compiler's and the sanitizers'.


def check_symbols(root: Path, build: Path) -> Iterator[str]:
    for chip in read_chips(root):
        files = [(source, output) for source, output in compiled_files(root, build) if is_within(source, chip)]
        if not files:
            yield f"{build}: nothing is compiled from the {chip} folders"
        for source, object_file in files:
            for symbol in external_symbols(object_file):
                if not symbol.startswith(f"{chip}_"):
                    yield f"{source}: {symbol} is external, so it must start with {chip}_"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).resolve().parent.parent)
    parser.add_argument("--build", type=Path)
    arguments = parser.parse_args()
    root = arguments.root.resolve()
    problems = list(check_symbols(root, arguments.build.resolve()) if arguments.build else check_sources(root))
    for problem in problems:
        print(problem)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
