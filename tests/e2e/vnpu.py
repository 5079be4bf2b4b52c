"""Running programs under the virtual kernel."""

import functools
import re
import subprocess

DRIVERS = ["rknpu", "rocket"]

# The RK3576's kernels that libork accepts: each one's driver, and its words for ORK_VNPU_FAULT.
RK3576_KERNELS = {"rknpu": ("rknpu", ""), "posted": ("rocket", ""), "earlier": ("rocket", "no-param"),
                  "userspace": ("rocket", "userspace=6")}


@functools.lru_cache
def preloads(library):
    """AddressSanitizer's runtime, if the build uses it, must be loaded first."""
    needed = subprocess.run(["ldd", library], capture_output=True, text=True, check=True).stdout
    return " ".join([*re.findall(r"=> (\S*asan\S*)", needed), library])


def vnpu_env(tools, driver, strict=True, **extra):
    """The variables for `Tools.run`. When strict, any broken rule or leak aborts the program.

    `strict` may also be a level of ORK_VNPU_STRICT; `extra` adds variables, such as ORK_VNPU_FAULT="old".
    """
    return {
        "LD_PRELOAD": preloads(str(tools.build / "lib" / "libork-vnpu.so")),
        "ORK_VNPU": driver,
        "ORK_VNPU_STRICT": "2" if strict is True else str(int(strict)),
        **{name: str(value) for name, value in extra.items()},
    }


def vnpu_stats(stderr):
    """The figures that ORK_VNPU_STATS=1 printed."""
    (line,) = re.findall(r"^ork-vnpu: stats: (.*)$", stderr, re.MULTILINE)
    return {name: float(value) for name, value in re.findall(r"(\w+)=(\S+)", line)}
