"""The manual's programs compile and run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from onnx_writer import model, node
from vnpu import preloads

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/**/*.md")])
FENCED = re.compile(r"^ *```(\S*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def blocks(tag):
    """Each fenced block with that tag, named by its page and line."""
    found = []
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        for block in FENCED.finditer(text):
            if block[1] == tag:
                line = text.count("\n", 0, block.start()) + 1
                found.append(pytest.param(block[2], id=f"{page.name}:{line}"))
    assert found, f"the manual has no block tagged {tag}"
    return found


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ +(.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\(([^)\s]+)[^)]*\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if re.match(r"[a-z]+:", link):
            continue
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        # The manual's folder is installed alone, and the README is at the top of all else.
        is_outside = not target.resolve().is_relative_to(page.parent.resolve())
        if is_outside or not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("text", blocks("ork"))
def test_ork_block_compiles_and_verifies(tools, text):
    tools.compile(tools.write(text), "--verify")


@pytest.mark.parametrize("text", blocks("c"))
def test_c_block_builds_on_the_public_interface_and_runs(tools, text):
    # Through the shared libraries, which export nothing else. What those need in turn depends on the build.
    done = subprocess.run(
        ["cc", "-std=c11", "-Wall", "-Wextra", "-Werror", "-I", ROOT / "runtime" / "include",
         "-I", ROOT / "compiler" / "include", tools.write(text, "main.c"),
         "-L", tools.build / "lib", "-lork-compiler", "-lork-text", "-lork-sim", "-lork", "-lm",
         "-Wl,--allow-shlib-undefined", "-o", tools.folder / "main"],
        capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    tools.compile(ROOT / "examples" / "ffn.ork", blob="ffn.bin")
    if "<ork/text.h>" in text:
        tools.compile(ROOT / "tests/fixtures/models/qwen3.gguf", "-DLOGITS=4")
    folder = tools.build / "lib"
    libraries = {"LD_LIBRARY_PATH": str(folder), "LD_PRELOAD": preloads(str(folder / "libork.so"))}
    assert tools.run(tools.folder / "main", env=libraries).stderr == ""


@pytest.mark.parametrize("text", [block for block in blocks("yaml") if block.id.startswith("target.md")])
def test_target_block_is_accepted(tools, text):
    tools.compile(ROOT / "examples" / "ffn.ork", "--target", tools.write(text, "target.yaml"))


@pytest.mark.parametrize("text", blocks("dump"))
def test_dump_block_shows_what_orkc_prints(tools, text):
    [source] = [block.values[0] for block in blocks("ork") if block.id.startswith("architecture.md")]
    tools.write(source, "layer.ork")
    printed = iter(tools.run("orkc", "layer.ork", "--cores", "2", "--dump-after", "all", "--dump").stdout.splitlines())
    # Each line starts one that is printed, and they come in order.
    for line in text.splitlines():
        assert any(whole.startswith(line) for whole in printed), line


def test_the_library_page_lists_each_operation():
    table = (ROOT / "ir/graph/ops.h").read_text(encoding="utf-8")
    operations = set(re.findall(r'^ +X\(\w+, +"(\w+)"', table, re.MULTILINE)) - {"input", "weight", "state"}
    first_cells = re.findall(r"^\| (.*?) \|", prose(ROOT / "docs/compiler.md").split("| `op` |")[1], re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", " ".join(first_cells))) == operations


@pytest.mark.parametrize("page", ["README.md", "commands.md"])
def test_commands_run_as_written(tools, page):
    shutil.copy(ROOT / "examples" / "ffn.ork", tools.folder)
    shutil.copy(ROOT / "tests/fixtures/models/qwen3.gguf", tools.folder / "model.gguf")
    image = {"image": (np.float32, ["batch", 3, "height", "width"])}
    (tools.folder / "model.onnx").write_bytes(model([node("Relu", "image", "y")], image))
    samples = np.random.default_rng(0).random((4, 1, 3, 8, 8), np.float32)
    np.savez(tools.folder / "samples.npz", image=samples)
    network = model([node("Conv", ["image", "w"], "y")], {"image": (np.float32, [1, 3, 8, 8])},
                    constants={"w": samples[:, 0, :, :3, :3].copy()})
    (tools.folder / "network.onnx").write_bytes(network)
    tools.write(blocks("ork")[0].values[0], "block.ork")
    tools.write("The boat came in before the storm. " * 8, "article.txt")
    np.save(tools.folder / "x.npy", np.ones((4, 64), np.float16))
    script = "".join(block.values[0] for block in blocks("sh")
                     if block.id.startswith(page) and re.match("orkc|ork-", block.values[0]))
    path = f"{tools.build / 'bin'}:{os.environ['PATH']}"
    tools.run("/bin/sh", "-ec", script, env={"PATH": path})
    assert (tools.folder / "model.bin").exists() and np.isfinite(np.load(tools.folder / "y.npy")).all()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    assert broken_links(page) == []


def test_a_broken_link_is_noticed(tools):
    tools.write("# The `-D` flag\n", "other.md")
    page = tools.write("[a](other.md#the--d-flag) [b](other.md#flag) ![c](gone.svg) [d](#none) `f[0](x)` [e](..)",
                       "page.md")
    assert broken_links(page) == ["other.md#flag", "gone.svg", "#none", ".."]


def test_the_index_lists_every_page():
    listed = set(re.findall(r"\]\(([\w-]+\.md)\)", prose(ROOT / "docs/index.md")))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")} - {"index.md"}


@pytest.mark.parametrize("text", [block for block in blocks("ork") if block.values[0].startswith("# block.ork")])
def test_the_picture_is_the_plot_of_its_program(tools, text):
    tools.run("orkc", tools.write(text, "block.ork"), "--plot", "plot.svg")
    is_current = (tools.folder / "plot.svg").read_bytes() == (ROOT / "docs/plot.svg").read_bytes()
    assert is_current, f"copy {tools.folder / 'plot.svg'} to docs/"


def test_the_recipe_for_an_operation_shows_all_that_abs_has():
    shown = [block.values[0].strip() for block in blocks("text") if block.id.startswith("adding-an-operation.md")]
    folders = ["base", "ir", "frontend", "passes", "backend", "compiler", "runtime"]
    # The ONNX importer uses operations, as a source does, and defines none.
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.[ch]") if file.parent.name != "onnx"]
    found = [line.strip(" \\") for file in files for line in file.read_text(encoding="utf-8").splitlines()
             if re.search(r"\b(OP_|ROW_|ARITHMETIC_)?ABS\b", line)]
    assert len(shown) == 3 and sorted(found) == sorted(shown)
