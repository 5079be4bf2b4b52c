"""Writers of weight files, plain enough to write broken ones too."""

import io
import json
import struct
import zipfile

import numpy as np

GGUF_TEXT, GGUF_LIST = 8, 9


def safetensors(header, values=b""):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + values


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def npy_with_header(text, values=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text.encode() + values


def archive(members, method=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as file:
        for name, contents in members.items():
            file.writestr(zipfile.ZipInfo(name), contents, method)
    return stream.getvalue()


def gguf_text(text):
    return struct.pack("<Q", len(text.encode())) + text.encode()


def gguf_value(value):
    """Bytes are taken as a type and a value that are encoded already."""
    if isinstance(value, str):
        return struct.pack("<I", GGUF_TEXT) + gguf_text(value)
    if isinstance(value, bytes):
        return value
    return struct.pack("<If", 6, value) if isinstance(value, float) else struct.pack("<II", 4, value)


def gguf(keys, tensors=(), values=b""):
    """Each tensor is (name, shape, type number, offset)."""
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(keys))
    header += b"".join(gguf_text(key) + gguf_value(value) for key, value in keys.items())
    for name, shape, kind, offset in tensors:
        header += gguf_text(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape[::-1], kind, offset)
    return header + bytes(-len(header) % 32) + values
