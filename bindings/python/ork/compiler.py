"""Compiling a source or a model with libork-compiler."""

import contextlib
import json
import logging
import os
import queue
import secrets
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from ._native import Handle, StrPath, ffi, from_c, libcompiler, libork, new_struct, to_c
from .arrays import as_integer
from .errors import CompileError, CompileWarning
from .samples import Shapes, write_samples

# It gets the name of a stage, and the fraction of that stage that is done.
Progress = Callable[[str, float], object]

log = logging.getLogger("ork")


def compile(source: StrPath, output: StrPath, defines: Mapping[str, object] = {},
            calibrate: StrPath | Iterable[Any] | None = None, target: StrPath | None = None, *,
            shapes: Mapping[str, Sequence[int]] = {}, pixels: Mapping[str, tuple[ArrayLike, ArrayLike]] = {},
            bits: float | None = None, cores: int | None = None, driver: str | None = None,
            weights: StrPath | None = None, verify: bool = False, progress: Progress | None = None) -> None:
    """Compiles an .ork file, an ONNX model, a GGUF file or a Hugging Face folder into the blob `output`.

    The arguments are those of `orkc`. `calibrate` is a file, or an iterable of texts, arrays or dicts of arrays.
    A failure raises CompileError, and leaves any old output as it was.
    """
    if cores is not None and as_integer("cores", cores) < 1:
        raise CompileError(f"cores is {cores}, but must be at least 1")
    with tempfile.TemporaryDirectory(prefix="ork-") as scratch:
        samples = Path(scratch, "samples")
        if calibrate is None or isinstance(calibrate, (str, os.PathLike)):
            calibration_file, iterable = calibrate, None
        else:
            calibration_file, iterable = samples, calibrate
        compiler = Compiler(
            source, defines, progress, calibrate=calibration_file, target=target, bits=bits, cores=cores,
            driver=driver, weights=weights,
            shapes=[f"{name}={_listed(shape, 'x')}" for name, shape in shapes.items()],
            pixels=[f"{name}={_listed(means)}/{_listed(deviations)}" for name, (means, deviations) in pixels.items()])
        if iterable is not None:
            write_samples(iterable, compiler.input_shapes(), samples)
        compiler.write_blob(output, verify)


def is_blob(path: StrPath) -> bool:
    return bool(libcompiler.ork_compiler_is_blob(to_c(path)))


def _listed(values: Any, separator: str = ",") -> str:
    return separator.join(str(int(value) if isinstance(value, bool) else value) for value in np.ravel(values).tolist())


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` only once it is whole and on disk."""
    partial = path.parent / f"{path.name[:50]}.{secrets.token_hex(4)}.partial"
    try:
        if path.exists() and not path.is_file():
            raise CompileError(f"cannot write '{path}': it is not a regular file")
        with partial.open("x+b") as file:
            yield file
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise CompileError(f"cannot write '{path}': {error.strerror}") from None
    finally:
        if os.path.exists(partial):
            partial.unlink()


class Compiler:
    """One ork_compiler that has read its source. `options` are members of ork_compiler_options."""

    def __init__(self, source: StrPath, defines: Mapping[str, object], progress: Progress | None = None, *,
                 is_quiet: bool = False, **options: Any) -> None:
        self._is_quiet = is_quiet
        self._progress = progress
        self._callbacks = _Callbacks()
        strings: list[Any] = []  # They must last until the library has copied them.
        members = {"diagnose": self._callbacks.on_diagnostic, "progress": self._callbacks.on_packing,
                   "calibration_progress": self._callbacks.on_calibration}
        counts = {"defines": "define_count", "shapes": "shape_count", "pixels": "pixels_count"}
        options["defines"] = [f"{name}={_listed(value)}" for name, value in defines.items()]
        for name, value in options.items():
            if name in counts:
                strings.append([to_c(item) for item in value])
                members |= {name: ffi.new("char *[]", strings[-1]), counts[name]: len(value)}
            elif value is not None:
                members[name] = to_c(value) if isinstance(value, (str, os.PathLike)) else value
        created = ffi.new("ork_compiler **")
        status = libcompiler.ork_compiler_create(new_struct("ork_compiler_options", **members), created)
        self._handle = Handle(created[0], libcompiler.ork_compiler_free)
        self._callbacks.compiler = created[0]
        self._pass_on_messages(status)
        if is_blob(source):
            raise CompileError(f"'{os.fspath(source)}' is a compiled blob already")
        self._call(libcompiler.ork_compiler_read_file, to_c(source))

    def input_shapes(self) -> Shapes:
        shapes = {}
        for value in self._items(libcompiler.ork_compiler_input):
            info = new_struct("ork_value_info")
            self._call(libcompiler.ork_compiler_describe, value, info)
            axes = info.shape.axes[0:info.shape.rank]
            shapes[from_c(info.name)] = tuple(None if axis.dim else axis.factor for axis in axes)
        return shapes

    def output_names(self) -> list[str]:
        return [from_c(name) for name in self._items(libcompiler.ork_compiler_output_name)]

    def files_read(self) -> list[Path]:
        names = map(from_c, self._items(libcompiler.ork_compiler_dependency))
        return [Path(name) for name in names if os.path.isfile(name)]

    def plan(self) -> Any:
        """Makes every decision but packs no weights, and returns the JSON report."""
        self._call(libcompiler.ork_compiler_plan)
        pieces: list[bytes] = []
        writer = ffi.callback("ork_writer", lambda _, data, count: pieces.append(ffi.unpack(data, count)))
        self._call(libcompiler.ork_compiler_write_text, libcompiler.ORK_TEXT_REPORT_JSON, writer, ffi.NULL)
        return json.loads(b"".join(pieces))

    def write_blob(self, output: StrPath, verify: bool = False) -> None:
        path = Path(os.path.realpath(output))
        if os.path.exists(path) and any(path.samefile(file) for file in self.files_read()):
            raise CompileError(f"writing '{os.fspath(output)}' would replace a file that this compile reads")
        with _replacing(path) as file:
            self._call(libcompiler.ork_compiler_compile_to_file, file.fileno(), to_c(output))
            if verify:
                self._call(libcompiler.ork_compiler_verify, ffi.NULL)

    def _items(self, item_at: Callable[[Any, int], Any]) -> list[Any]:
        items: list[Any] = []
        with self._handle as compiler:
            while item := item_at(compiler, len(items)):
                items.append(item)
        return items

    def _call(self, function: Callable[..., int], *arguments: Any) -> None:
        """Makes the call on another thread, so that Ctrl-C acts at once, and passes on what the compiler says."""
        statuses: list[int] = []

        def work() -> None:
            try:
                with self._handle as compiler:
                    statuses.append(function(compiler, *arguments))
            finally:
                self._callbacks.reports.put(None)

        try:
            threading.Thread(target=work, daemon=True).start()
            while report := self._callbacks.reports.get():
                if self._progress:
                    self._progress(*report)
        except BaseException:
            self._callbacks.is_abandoned = True
            self._handle.close.atexit = False  # The process need not wait for it to stop.
            raise
        self._pass_on_messages(statuses[0])

    def _pass_on_messages(self, status: int) -> None:
        messages, self._callbacks.messages = self._callbacks.messages, []
        if status != libork.ORK_OK:
            first_error = from_c(libcompiler.ork_compiler_message(self._callbacks.compiler))
            raise CompileError("".join(message.text for message in messages).rstrip() or first_error)
        for message in [] if self._is_quiet else messages:
            if message.severity == libcompiler.ORK_SEVERITY_NOTE:
                log.info("%s", message.text.rstrip())
            else:
                warnings.warn(message.text.rstrip(), CompileWarning)


@dataclass
class _Message:
    severity: int
    text: str  # With the hints that followed it.


class _Callbacks:
    """They only record what they are told, since an exception cannot pass through C."""

    def __init__(self) -> None:
        self.compiler: Any = ffi.NULL
        self.is_abandoned = False
        self.messages: list[_Message] = []
        self.reports: queue.SimpleQueue[tuple[str, float] | None] = queue.SimpleQueue()  # None ends a call.
        self.on_diagnostic = ffi.callback("void(void *, const ork_diagnostic *)", self._diagnose)
        self.on_packing = ffi.callback("void(void *, double)", lambda _, done: self._report("packing weights", done))
        self.on_calibration = ffi.callback("void(void *, double)", lambda _, done: self._report("calibrating", done))

    def _diagnose(self, _: Any, diagnostic: Any) -> None:
        text = ffi.string(diagnostic.text).decode(errors="replace")
        if diagnostic.severity == libcompiler.ORK_SEVERITY_HINT and self.messages:
            self.messages[-1].text += text
        else:
            self.messages.append(_Message(diagnostic.severity, text))

    def _report(self, stage: str, done: float) -> None:
        if self.is_abandoned:
            libcompiler.ork_compiler_cancel(self.compiler)
        self.reports.put((stage, done))
