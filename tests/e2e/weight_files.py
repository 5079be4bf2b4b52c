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


SAFETENSORS_TYPES = {"F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4", "I8": "i1", "U8": "u1", "U32": "<u4"}


def save_tensors(path, tensors):
    names = {np.dtype(code): name for name, code in SAFETENSORS_TYPES.items()}
    header, values = {}, b""
    for name, array in tensors.items():
        span = [len(values), len(values) + array.nbytes]
        header[name] = {"dtype": names[array.dtype], "shape": array.shape, "data_offsets": span}
        values += array.tobytes()
    path.write_bytes(safetensors(header, values))


def load_tensors(*paths):
    """BF16 becomes float32."""
    tensors = {}
    for path in paths:
        raw = path.read_bytes()
        size, = struct.unpack_from("<Q", raw)
        header = json.loads(raw[8:8 + size])
        header.pop("__metadata__", None)
        for name, entry in header.items():
            values = memoryview(raw)[8 + size:][slice(*entry["data_offsets"])]
            if entry["dtype"] == "BF16":
                array = (np.frombuffer(values, "<u2").astype(np.uint32) << 16).view(np.float32)
            else:
                array = np.frombuffer(values, SAFETENSORS_TYPES[entry["dtype"]])
            tensors[name] = array.reshape(entry["shape"]).copy()
    return tensors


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
