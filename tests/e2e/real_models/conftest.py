"""Fixtures for the checks on real models, which ./bootstrap models runs."""

import subprocess
import sys
import zipfile
from pathlib import Path

import huggingface_hub
import pytest
import sentencepiece

ROOT = Path(__file__).resolve().parents[3]
sys.path += [str(ROOT / "tests" / "fixtures" / "models"), str(ROOT / "tests" / "e2e" / "python"),
             str(ROOT / "benchmarks")]

DECODERS = {"smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct", "gpt2": "openai-community/gpt2"}


def pytest_addoption(parser):
    parser.addoption("--llama-cpp", metavar="FOLDER", help="where llama.cpp's programs are, if not on PATH")


@pytest.fixture(scope="session")
def download():
    """Gives a model's folder in the cache of Hugging Face's library, or skips if it cannot be had."""
    def folder_of(name, files=("*.json", "*.safetensors", "*.txt")):
        try:
            return Path(huggingface_hub.snapshot_download(name, allow_patterns=list(files)))
        except OSError as error:
            pytest.skip(f"{name} could not be downloaded: {error}")
    return folder_of


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Reads a file of a package on PyPI. Meta and Mistral publish their vocabularies there."""
    def read(package, member):
        folder = tmp_path_factory.getbasetemp() / package
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", package]
        if not folder.exists() and subprocess.run([*command, "--dest", folder]).returncode:
            pytest.skip(f"{package} could not be downloaded")
        return zipfile.ZipFile(next(folder.glob("*.whl"))).read(member)
    return read


@pytest.fixture(scope="session")
def mistral(wheel):
    proto = wheel("mistral-common==1.13.1", "mistral_common/data/tokenizer.model.v1")
    return sentencepiece.SentencePieceProcessor(model_proto=proto)


@pytest.fixture(scope="module", params=DECODERS)
def decoder(request):
    return request.param


@pytest.fixture(scope="module")
def decoder_folder(download, decoder):
    return download(DECODERS[decoder])


@pytest.fixture
def figure(request, record_property):
    """Keeps a measured figure for the summary."""
    is_decoder = "decoder" in request.fixturenames
    subject = request.getfixturevalue("decoder") if is_decoder else request.path.stem.removeprefix("test_")
    return lambda text: record_property("figure", f"{subject}: {text}")
