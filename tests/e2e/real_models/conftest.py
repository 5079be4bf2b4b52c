"""Fixtures for the checks on real models, which ./bootstrap models runs."""

import sys
from pathlib import Path

import huggingface_hub
import pytest

sys.path.append(str(Path(__file__).resolve().parents[2] / "fixtures" / "models"))


@pytest.fixture(scope="session")
def download():
    """Gives a model's folder in the cache of Hugging Face's library, or skips if it cannot be had."""
    def folder_of(name, files=("*.json", "*.safetensors", "*.txt")):
        try:
            return Path(huggingface_hub.snapshot_download(name, allow_patterns=list(files)))
        except OSError as error:
            pytest.skip(f"{name} could not be downloaded: {error}")
    return folder_of


@pytest.fixture
def figure(request, record_property):
    """Keeps a measured figure for the summary."""
    return lambda text: record_property("figure", f"{request.path.stem.removeprefix('test_')}: {text}")


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("figures, from the simulator")
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        for _, text in report.user_properties:
            terminalreporter.line(text)
