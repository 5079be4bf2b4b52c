"""The C libraries. cffi reads their own headers, and releases the GIL during each call."""

import os
import re
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cffi

from .errors import BlobError, DeviceError, Error, InputError

StrPath = str | os.PathLike[str]

PACKAGE = Path(__file__).parent
ffi: Any = cffi.FFI()


def library_path(name: str) -> Path:
    return PACKAGE / "lib" / f"lib{name}.so.0"


def _load(name: str, header: str) -> Any:
    # cffi has no preprocessor, but takes a #define of a plain number.
    unwanted = r"^#ifdef __cplusplus\n.*\n#endif$|^#(?!define \w+ \d+$).*$|\bORK_API\b"
    ffi.cdef(re.sub(unwanted, "", (PACKAGE / "include" / header).read_text(encoding="utf-8"), flags=re.MULTILINE))
    try:
        return ffi.dlopen(str(library_path(name)))
    except OSError as error:
        raise ImportError(f"{error}\nork needs these Debian packages: libdrm2 libjansson4 libpcre2-8-0 "
                          "libprotobuf-c1 libutf8proc2 libyaml-0-2 zlib1g") from None


libork = _load("ork", "runtime.h")
libsim = _load("ork-sim", "sim.h")
libtext = _load("ork-text", "text.h")
libcompiler = _load("ork-compiler", "compiler.h")

_EXCEPTIONS: dict[int, type[Exception]] = {
    libork.ORK_ERROR_ARGUMENT: InputError,
    libork.ORK_ERROR_RANGE: InputError,
    libork.ORK_ERROR_IO: BlobError,
    libork.ORK_ERROR_BLOB: BlobError,
    libork.ORK_ERROR_NO_DEVICE: DeviceError,
    libork.ORK_ERROR_PERMISSION: DeviceError,
    libork.ORK_ERROR_TIMEOUT: DeviceError,
    libork.ORK_ERROR_DEVICE: DeviceError,
}


def check(status: int) -> None:
    """Raises the failure of a call of libork, libork-sim or libork-text."""
    if status != libork.ORK_OK:
        raise _EXCEPTIONS.get(status, Error)(from_c(libork.ork_error_message()))


def result_of(kind: str, function: Callable[..., int], *arguments: Any) -> Any:
    """Calls a function that returns a value of this C type through its last argument."""
    result = ffi.new(f"{kind} *")
    check(function(*arguments, result))
    return result[0]


def new_struct(kind: str, **members: Any) -> Any:
    """One of the public structs, which start with their own size."""
    return ffi.new(f"{kind} *", {"size": ffi.sizeof(kind), **members})


def info_of(kind: str, function: Callable[..., int], *arguments: Any) -> Any:
    """Calls a function that fills in such a struct."""
    info = new_struct(kind)
    check(function(*arguments, info))
    return info


def to_c(name: StrPath) -> Any:
    """A path or a name as a C string, which lasts as long as the result."""
    encoded = os.fsencode(name)
    if b"\0" in encoded:
        raise InputError(f"{name!r} holds a zero byte")
    return ffi.new("char[]", encoded)


def from_c(pointer: Any) -> str:
    return os.fsdecode(ffi.string(pointer))


def library_version() -> str:
    return from_c(libork.ork_version())


class Handle:
    """Owns an object of the libraries'. `with handle as pointer` gives one thread at a time the use of it.

    The object is freed by `close`, when the handle is collected, or at exit, and always before its parent.
    """

    def __init__(self, pointer: Any, free: Callable[[Any], object], parent: "Handle | None" = None) -> None:
        self._pointer = pointer
        self._lock = threading.RLock()
        self._process = os.getpid()
        self.close = weakref.finalize(self, self._free, pointer, free, self._lock, self._process, parent)

    @staticmethod
    def _free(pointer: Any, free: Callable[[Any], object], lock: Any, process: int, parent: "Handle | None") -> None:
        """`parent` is an argument so that it stays alive until now."""
        if os.getpid() == process:
            with lock:
                free(pointer)

    def __enter__(self) -> Any:
        # A forked process has none of the library's threads, and would wait for them for ever.
        if os.getpid() != self._process:
            raise Error("the model was loaded before this process was forked; load it again here")
        self._lock.acquire()
        if not self.close.alive:
            self._lock.release()
            raise Error("the model has been closed")
        return self._pointer

    def __exit__(self, *exception: object) -> None:
        self._lock.release()
