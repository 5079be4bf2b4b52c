"""From a model's name to a blob: downloads it, picks a weight type, compiles it once, and keeps the result."""

import contextlib
import hashlib
import json
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import filelock
import platformdirs

from . import hub
from ._native import StrPath, library_path
from .compiler import Compiler, Progress, is_blob
from .errors import CompileError, Error
from .model import machine_chip

# The rest of the RAM is for the system and the application.
MOST_OF_MEMORY = 0.8
# The coarsest file that the compiler reads has over two bits a weight, so i8 weights are under four times its size.
MOST_GROWTH = 4
DEFAULT_CHIP = "rk3588"

log = logging.getLogger("ork")


def cached_blob(model: StrPath, defines: Mapping[str, object] = {}, *, refresh: bool = False,
                progress: Progress | None = None, target: str | None = None) -> Path:
    """The blob for a hub name, a Hugging Face folder or a GGUF file. The path of a blob is returned as it is.

    A model is compiled again when its files, `defines` or the compiler change, or with `refresh`. A hub name that has
    a blob needs no network, so only `refresh` fetches a newer version. The blob is for the chip `target`, by default
    that of this machine's NPU, or without one the RK3588.
    """
    name = os.fspath(model)
    if is_blob(name):
        if defines:
            raise Error(f"'{name}' is compiled already, so {', '.join(defines)} cannot be changed")
        return Path(name)
    is_local = os.path.exists(name)
    if not is_local and not _is_hub_name(name):
        raise Error(f"there is no file or folder '{name}'; a model on the hub is named OWNER/NAME")

    identity = os.path.realpath(name) if is_local else name
    settings = {key: str(value) for key, value in defines.items()}
    cache = platformdirs.user_cache_path("orkc") / "blobs"
    folder = cache / f"{Path(identity).name[:50]}-{_hash(identity, settings)}"
    files = _describe_files(Compiler(name, defines, is_quiet=True)) if is_local else []
    target = target or machine_chip() or DEFAULT_CHIP
    compiler_hash = hashlib.sha256(library_path("ork-compiler").read_bytes()).hexdigest()
    blob = folder / f"{_hash(files, compiler_hash, target)}.bin"
    if os.path.exists(blob) and not refresh:
        return blob

    source = Path(name) if is_local else hub.download(name, lambda partial: _check_config(partial, defines))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _taking_turns(folder):
            if refresh or not blob.exists():
                _compile(source, blob, defines, progress, target)
    except OSError as error:
        raise Error(f"cannot write to '{cache}': {error.strerror}. Set XDG_CACHE_HOME to use another folder") from None
    return blob


@contextlib.contextmanager
def _taking_turns(folder: Path) -> Iterator[None]:
    """A second process waits for the first one's blob, and does not make its own."""
    lock = filelock.FileLock(folder / "lock")
    try:
        held = lock.acquire(blocking=False)
    except filelock.Timeout:
        log.info("waiting for another process that is compiling this model")
        held = lock.acquire()
    with held:
        yield


def _is_hub_name(name: str) -> bool:
    """A mistyped path such as models/qwen.gguf is not sent to the hub."""
    match = hub.HUB_NAME.fullmatch(name)
    return match is not None and not match[1].endswith((".bin", ".gguf", ".onnx", ".ork"))


def _check_config(folder: Path, defines: Mapping[str, object]) -> None:
    """The compiler reads config.json first, so it refuses an unknown family before it misses the weights."""
    try:
        Compiler(folder, defines, is_quiet=True)
    except CompileError as error:
        if "config.json" in str(error):
            raise


def _hash(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def _describe_files(compiler: Compiler) -> list[tuple[str, int, int]]:
    """The name, size and time of each file of the model. Hashing gigabytes at every start would be too slow."""
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in compiler.files_read()]


def _compile(source: Path, blob: Path, defines: Mapping[str, object], progress: Progress | None, target: str) -> None:
    """Replaces all that earlier compiles left in the blob's folder."""
    for partial in blob.parent.glob("*.partial"):
        partial.unlink()
    if "W" not in defines:
        defines = {**defines, "W": _pick_type(source, defines, target)}
    log.info("compiling with W=%s into %s", defines["W"], blob)
    Compiler(source, defines, progress, target=target).write_blob(blob)
    for outdated in set(blob.parent.glob("*.bin")) - {blob}:
        outdated.unlink()


def _pick_type(source: Path, defines: Mapping[str, object], target: str) -> str:
    compiler = Compiler(source, {**defines, "W": "i8"}, is_quiet=True, target=target)
    # Embedding models are small, and their vectors are often compared with ones that were made elsewhere.
    if "logits" not in compiler.output_names():
        return "f16"
    room = MOST_OF_MEMORY * memory_bytes()
    if MOST_GROWTH * sum(file.stat().st_size for file in compiler.files_read()) <= room:
        return "i8"
    memory = compiler.plan()["memory"]
    needed = memory["npu_bytes"] + memory["host_bytes"]
    if needed <= room:
        return "i8"
    log.warning("with i8 weights this model needs %.1f GB, and this machine has %.1f GB. So it gets i4 weights, which "
                "are less accurate", needed / 1e9, memory_bytes() / 1e9)
    return "i4"


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
