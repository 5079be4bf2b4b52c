"""Runs programs of llama.cpp, and clients of its libraries, with and without the backend."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
from vnpu import preloads, vnpu_env

DEVICES = ["sim", "rknpu", "rocket"]


class Run(NamedTuple):
    stdout: bytes
    log: str

    @property
    def floats(self):
        return np.frombuffer(self.stdout, np.float32)

    @property
    def totals(self):
        """The counts that the backend logged last."""
        line = re.findall(r"ork: so far: (.*)", self.log)[-1]
        return {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", line)}

    @property
    def messages(self):
        """The backend's warnings and errors, but for the one that announces a compile."""
        return re.findall(r"\bork: (?!so far|compiling the model)(.*)", self.log)


def link_client(build, programs, name, folder):
    """The client has to lie beside llama.cpp's backends, or be started in their folder."""
    program = folder / name
    subprocess.run(["cc", "-o", program, build / "lib" / f"lib{name}.a", f"-L{programs}", f"-Wl,-rpath,{programs}",
                    "-lllama", "-lggml", "-lggml-base", "-pthread", *sanitizer_flags(build)], check=True)
    return program


def sanitizer_flags(build):
    return ["-fsanitize=address,undefined"] if "asan" in preloads(str(build / "lib" / "libggml-ork.so")) else []


class Llama:
    """Keeps the backend's cache in `folder`."""

    def __init__(self, build, programs, folder):
        self.build, self.programs, self.folder = build, programs, folder
        self.cache = folder / "cache"

    def environment(self, device, **settings):
        """`device` is one of DEVICES, or "cpu" to leave the backend out. A setting's name lacks GGML_ORK_."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GGML_")}
        if device == "cpu":
            return environment
        kernel = {"ORK_VNPU_FAULT": settings.pop("fault", ""), "ORK_VNPU_CHIP": settings.pop("chip", "rk3588")}
        environment |= {"GGML_BACKEND_PATH": str(self.build / "lib" / "libggml-ork.so"),
                        "XDG_CACHE_HOME": str(self.cache)}
        environment |= {"GGML_ORK_DEVICE": "sim"} if device == "sim" else vnpu_env(self, device, **kernel)
        return environment | {f"GGML_ORK_{name}": str(value) for name, value in settings.items()}

    def run(self, program, *arguments, device="sim", **settings):
        done = subprocess.run([str(self.programs / program), *map(str, arguments)], cwd=self.programs,
                              env=self.environment(device, **settings), capture_output=True, timeout=3600)
        run = Run(done.stdout, done.stderr.decode(errors="replace"))
        assert done.returncode == 0, f"{Path(program).name} gave {done.returncode}:\n{run.log[-1500:]}"
        return run
