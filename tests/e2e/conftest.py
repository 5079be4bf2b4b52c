"""Fixtures for the tests that drive the built commands."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]


def pytest_addoption(parser):
    parser.addoption("--build", default=str(ROOT / "build"))
    parser.addoption("--shared", default=str(ROOT.parent / "shared"))
    parser.addoption("--sweep-step", type=int, default=1, help="take only every Nth shape of the long sweeps")


class Tools:
    """The built commands, run in a test's own folder."""

    def __init__(self, build, folder):
        self.build = build
        self.folder = folder
        self.root = ROOT
        self.chip = "rk3588"

    def run(self, command, *arguments, status=0, env=None):
        if self.chip != "rk3588":
            env = {"ORK_VNPU_CHIP": self.chip, **(env or {})}
            words = [str(argument) for argument in arguments]
            has_target = any(word.startswith("--target") for word in words)
            if command == "orkc" and not has_target and not words[0].endswith(".bin"):
                arguments += (f"--target={self.chip}",)
        done = subprocess.run(
            [str(self.build / "bin" / command), *map(str, arguments)],
            cwd=self.folder,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=600,
        )
        report = f"{command} gave {done.returncode}:\n{done.stdout[-2000:]}{done.stderr}"
        assert status is None or done.returncode == status, report
        assert "Sanitizer" not in done.stderr and "runtime error:" not in done.stderr, done.stderr
        return done

    def write(self, text, name="model.ork"):
        (self.folder / name).write_text(text)
        return self.folder / name

    def target(self, settings, name="target.yaml"):
        """The flags for the test's chip with these settings changed."""
        return ["--target", self.write(f"format: 1\nname: {self.chip}\n{settings}\n", name)]

    def compile(self, source, *flags, blob="model.bin"):
        self.run("orkc", source, "-o", blob, *flags)
        return self.folder / blob

    def infer(self, blob, inputs, outputs, device="sim", flags=(), env=None):
        """Runs a blob on NumPy inputs, and returns the named outputs in that order."""
        arguments = [blob, "--device", device, *flags]
        for name, value in inputs.items():
            np.save(self.folder / f"in.{name}.npy", value)
            arguments += ["--input", f"{name}=in.{name}.npy"]
        for name in outputs:
            arguments += ["--output", f"{name}=out.{name}.npy"]
        self.run("ork-run", *arguments, env=env)
        return [np.load(self.folder / f"out.{name}.npy") for name in outputs]


@pytest.fixture(scope="session")
def build(request):
    return Path(request.config.getoption("--build")).resolve()


@pytest.fixture
def tools(build, tmp_path):
    return Tools(build, tmp_path)


@pytest.fixture(params=["rk3588", "rk3576"])
def chip(request, tools):
    """Runs the test for each chip. `tools` then compiles for that chip, and the virtual kernel presents it."""
    tools.chip = request.param
    return request.param


@pytest.fixture(params=[("rk3588", "stream"), ("rk3588", "batch"), ("rk3576", "stream")], ids="-".join)
def mode(request, tools):
    """As `chip`, for each --mode that each chip has."""
    tools.chip, name = request.param
    return name


@pytest.fixture
def sweep_step(request):
    return request.config.getoption("--sweep-step")


@pytest.fixture
def shared(request):
    path = Path(request.config.getoption("--shared")).resolve()
    if not (path / "traces").is_dir():
        if os.environ.get("CI"):
            pytest.fail(f"{path} is missing")
        pytest.skip(f"{path} is missing")
    return path


def pytest_terminal_summary(terminalreporter):
    """Prints the figures that tests have kept with record_property."""
    reports = terminalreporter.getreports("passed") + terminalreporter.getreports("failed")
    figures = [text for report in reports for _, text in report.user_properties]
    if figures:
        terminalreporter.section("figures, from the simulator")
        terminalreporter.line("\n".join(figures))
