"""Fixtures for the tests of the Python package. PYTHONPATH must name the build folder's python/."""

import ork
import pytest
from tiny_models import write_chat_model


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """No test reads the user's cache, or reaches the hub."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / "huggingface"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture(scope="session")
def chat_folder(tmp_path_factory):
    return write_chat_model(tmp_path_factory.mktemp("tiny-chat"))


@pytest.fixture(scope="session")
def chat_blob(chat_folder, tmp_path_factory):
    blob = tmp_path_factory.mktemp("blobs") / "tiny-chat.bin"
    ork.compile(chat_folder, blob, {"W": "i8", "CONTEXT": 1024, "CHUNK": 128})
    return blob
