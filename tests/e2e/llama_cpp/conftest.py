"""Fixtures for the checks of libggml-ork.so, which ./bootstrap llama-cpp runs."""

import functools
from pathlib import Path

import pytest
from llama_programs import Llama, link_client


def pytest_addoption(parser):
    parser.addoption("--programs", metavar="FOLDER", help="the bin/ of a llama.cpp built with GGML_BACKEND_DL")
    parser.addoption("--all-ops", action="store_true", help="run all of test-backend-ops, and not a sample")


@pytest.fixture(scope="session")
def programs(request, build):
    folder = request.config.getoption("--programs")
    if not folder or not (build / "lib" / "libggml-ork.so").exists():
        pytest.skip("./bootstrap llama-cpp builds llama.cpp and the backend")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def program(programs):
    """Gives the path of one of llama.cpp's programs, or skips if it has not been built."""
    def path_of(name):
        if not (programs / name).exists():
            pytest.skip(f"{name} has not been built")
        return programs / name
    return path_of


@pytest.fixture(scope="session")
def client(build, programs, tmp_path_factory):
    return functools.cache(lambda name: link_client(build, programs, name, tmp_path_factory.mktemp(name)))


@pytest.fixture
def llama(build, programs, tmp_path):
    return Llama(build, programs, tmp_path)
