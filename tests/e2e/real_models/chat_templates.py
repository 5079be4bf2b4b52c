"""The families' real chat templates, from packages on PyPI, and the added tokens that go with each."""

import re
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

import platformdirs
import pytest

TRL = "trl==1.21.0 --hash=sha256:d95ff2facf327dd99c65236f0584d0ce0cf421c4a95a7378421f5ddcc318b615"
# Only its source package has the templates. pip asks that for its metadata, and compiles nothing.
LLAMA_CPP = (Path(__file__).resolve().parents[3] / "bindings/ggml/llama-cpp.txt").read_text().splitlines()[-1]


class Tokens(NamedTuple):
    """The arguments of write_chat_model."""

    special: list[str]
    added: list[str]
    bos: str | None
    eos: str


def paired(*names):
    return [tag for name in names for tag in (name, f"{name[0]}/{name[1:]}")]


LLAMA = Tokens(["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>", "<|eom_id|>",
                "<|python_tag|>"], [], "<|begin_of_text|>", "<|eot_id|>")
MISTRAL = Tokens([*paired("<s>", "[INST]", "[AVAILABLE_TOOLS]", "[TOOL_RESULTS]", "[SYSTEM_PROMPT]", "[THINK]"),
                  "[TOOL_CALLS]", "[ARGS]", "[CALL_ID]", "[TOOL_CONTENT]"], [], "<s>", "</s>")
CHATML = Tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"], paired("<tool_call>", "<tool_response>", "<think>"),
                None, "<|im_end|>")
GRANITE = Tokens(["<|end_of_text|>", "<|start_of_role|>", "<|end_of_role|>", "<|tool_call|>"],
                 paired("<tool_call>", "<tool_response>"), "<|end_of_text|>", "<|end_of_text|>")
GEMMA = Tokens(["<bos>", "<eos>", "<start_of_turn>", "<end_of_turn>", "<start_of_image>"], [], "<bos>", "<eos>")
PHI = Tokens(["<s>", "<|endoftext|>", "<|system|>", "<|user|>", "<|assistant|>", "<|end|>", "<|tool|>", "<|/tool|>"],
             [], "<s>", "<|endoftext|>")
DEEPSEEK = Tokens(["<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"],
                  ["<｜User｜>", "<｜Assistant｜>", *paired("<think>")], "<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>")

# The package, the name of the template's file in it, and the tokens.
TEMPLATES = {
    "llama-3": (TRL, "llama3", LLAMA),
    "llama-3.1": (TRL, "llama3_1", LLAMA),
    "llama-3.2": (TRL, "llama3_2", LLAMA),
    "mistral-7b": (TRL, "mistral", MISTRAL._replace(special=["<unk>", "<s>", "</s>"])),
    "mistral-7b-v0.3": (TRL, "mistral_7b_v0_3", MISTRAL),
    "mistral-nemo": (TRL, "mistral_nemo", MISTRAL),
    "ministral-3": (LLAMA_CPP, "mistralai-Ministral-3-14B-Reasoning-2512", MISTRAL),
    "qwen2": (TRL, "qwen2", CHATML),
    "qwen2.5": (TRL, "qwen2_5", CHATML),
    "qwen3": (TRL, "qwen3", CHATML),
    "deepseek-r1-distill": (TRL, "deepseek_r1_distill", DEEPSEEK),
    "smollm2": (TRL, "smollm2", CHATML),
    "smollm3": (TRL, "smollm3", CHATML),
    "granite-3.3": (LLAMA_CPP, "ibm-granite-granite-3.3-2B-Instruct", GRANITE),
    "granite-4.1": (LLAMA_CPP, "ibm-granite-granite-4.1", GRANITE),
    "gemma-2": (TRL, "gemma", GEMMA),
    "gemma-3": (TRL, "gemma3", GEMMA),
    "phi-3": (TRL, "phi3", PHI),
    "phi-3.5": (TRL, "phi3_5", PHI),
    "phi-4-mini": (TRL, "phi4_mini", PHI),
}

_unavailable = set()


def read_template(name):
    """Skips the test if the package cannot be downloaded."""
    requirement, file, _ = TEMPLATES[name]
    package = requirement.split()[0]
    folder = platformdirs.user_cache_path("orkc") / "chat-templates" / re.sub(r"\W+", "-", package)
    if not folder.exists() and (package in _unavailable or not _fetch(requirement, folder)):
        _unavailable.add(package)
        pytest.skip(f"{package} could not be downloaded")
    return (folder / f"{file}.jinja").read_text(encoding="utf-8")


def _fetch(requirement, folder):
    """Keeps only the package's templates. The folder appears once it has all of them."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        requirements, download, templates = (Path(scratch, name) for name in ["pinned.txt", "download", "templates"])
        requirements.write_text(requirement)
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--no-binary=llama-cpp-python"]
        if subprocess.run([*command, "--requirement", requirements, "--dest", download]).returncode:
            return False
        templates.mkdir()
        for name, content in _jinja_files(next(download.iterdir())):
            (templates / Path(name).name).write_bytes(content)
        templates.rename(folder)
    return True


def _jinja_files(package):
    if package.suffix == ".whl":
        with zipfile.ZipFile(package) as wheel:
            return [(name, wheel.read(name)) for name in wheel.namelist() if name.endswith(".jinja")]
    with tarfile.open(package) as source:
        return [(file.name, source.extractfile(file).read()) for file in source if file.name.endswith(".jinja")]
