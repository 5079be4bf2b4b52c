"""Fixtures for the checks on real models, which ./bootstrap models runs."""

import sys
from pathlib import Path

import huggingface_hub
import pytest

ROOT = Path(__file__).resolve().parents[3]
sys.path += [str(ROOT / "tests" / "fixtures" / "models"), str(ROOT / "benchmarks")]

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


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("figures, from the simulator")
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        for _, text in report.user_properties:
            terminalreporter.line(text)
