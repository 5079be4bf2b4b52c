"""What a user is told about a weight file that cannot be used, and unusual files that can."""

import json
import os
import pickle
import struct
import zipfile

import numpy as np
import pytest
from weight_files import GGUF_LIST, archive, gguf, npy, npy_with_header, safetensors

SOURCE = 'weights "{}"\ninput x : f32[2, 32]\nweight w : f32[2, 32] = "layer.w"\noutput y = x + w\n'
W = np.arange(64, dtype="<f4").reshape(2, 32)
VALUES = W.tobytes()


def tensor(**changes):
    return {"dtype": "F32", "shape": [2, 32], "data_offsets": [0, 256], **changes}


def index(shard):
    return json.dumps({"weight_map": {"layer.w": shard}}).encode()


def flipped(contents, place):
    return contents[:place] + bytes([contents[place] ^ 0x55]) + contents[place + 1:]


SAFETENSORS = safetensors({"layer.w": tensor()}, VALUES)
GGUF = gguf({"general.name": "test"}, [("layer.w", (2, 32), 0, 0)], VALUES)
STORED = archive({"layer.w.npy": npy(W)})
DEFLATED = archive({"layer.w.npy": npy(W)}, zipfile.ZIP_DEFLATED)
DIRECTORY = DEFLATED.index(b"PK\1\2")

REFUSED = {
    "empty": (b"", "is empty"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
    "html": (b"\n<!DOCTYPE html><html>Sign in</html>", "HTML page"),
    "pickle": (pickle.dumps({"layer.w": [1.0]}), "pickle"),
    "torch archive": (archive({"model/data.pkl": b"\x80\2."}), "pickle"),
    "pickled shards": (index("pytorch_model-00001-of-00002.bin"), "pickle"),
    "object array": (npy(np.array([{}, []], dtype=object)), "pickle"),
    "text": (b"nothing that is known", "not a safetensors, GGUF, .npy or .npz file"),
    "other json": (b'{"hidden_size": 64}', "no weight_map"),
    "misspelt": (safetensors({"layer.v": tensor()}, VALUES), "did you mean 'layer.v'"),
    "missing": (safetensors({"\x1b[2Jembedding": tensor()}, VALUES), "it has '?[2Jembedding'"),
    "fp8": (safetensors({"layer.w": tensor(dtype="F8_E8M0")}, VALUES), "'layer.w' has the unsupported type F8_E8M0"),
    "complex": (npy(W.astype("<c8")), "unsupported type '<c8'"),
    "record": (npy(np.zeros(2, [("shape", "f4")])), "unsupported type"),
    "iq2": (gguf({}, [("layer.w", (2, 256), 16, 0)]), "unsupported type IQ2_XXS"),
    "new gguf type": (gguf({}, [("layer.w", (2, 32), 999, 0)]), "unsupported type number 999"),
    "part of a block": (gguf({}, [("layer.w", (2, 32), 12, 0)]), "do not fill Q4_K blocks"),
    "bad json": (struct.pack("<Q", 4) + b"{,,}", "JSON is not valid"),
    "wrong size": (safetensors({"layer.w": tensor(data_offsets=[0, 128])}, VALUES), "128 bytes, but"),
    "negative axis": (safetensors({"layer.w": tensor(shape=[-2, -32])}, VALUES), "lacks a valid"),
    "far offset": (safetensors({"layer.w": tensor(data_offsets=[2**62, 2**62 + 256])}, VALUES), "truncated"),
    "overflow": (safetensors({"layer.w": tensor(shape=[2**32, 2**32])}, VALUES), "limit of 2^48 values"),
    "rank": (npy(np.zeros((1,) * 7)), "limit of 6 axes"),
    "huge header": (struct.pack("<Q", 2**31) + b"{}", "limit of 16 MiB"),
    "huge npy header": (b"\x93NUMPY\2\0\xff\xff\xff\xff{}", "limit of 1 MiB"),
    "bad npy header": (npy_with_header("{'descr': '<f4', 'shape': (2, x)}"), "lacks a valid"),
    "npy version": (b"\x93NUMPY\7\0" + bytes(9), "unsupported .npy version 7"),
    "missing shard": (index("gone.safetensors"), "gone.safetensors': No such file"),
    "shard above": (index("a/../../other.safetensors"), "outside its folder"),
    "absolute shard": (index("/other.safetensors"), "outside its folder"),
    "index as shard": (index("file"), "as a shard"),
    "many keys": (b"GGUF" + struct.pack("<IQQ", 3, 0, 2**60), "limit of 65536 keys"),
    "many tensors": (b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0), "limit of 262144 tensors"),
    "long list": (gguf({"a": struct.pack("<IIQ", GGUF_LIST, 10, 2**61)}), "truncated"),
    "deep list": (gguf({"a": struct.pack("<I", GGUF_LIST) + struct.pack("<IQ", GGUF_LIST, 1) * 99}), "8 levels"),
    "alignment": (gguf({"general.alignment": 0}), "not a power of two"),
    "wrapping offset": (gguf({}, [("layer.w", (2, 32), 0, 2**64 - 32)], VALUES), "truncated"),
    "twice": (gguf({}, [("layer.w", (2, 32), 0, 0)] * 2, VALUES), "twice"),
    "split": (gguf({"split.count": 3}), "split GGUF"),
    "gguf version": (b"GGUF" + struct.pack("<IQQ", 1, 0, 0), "GGUF version 1"),
    "big-endian gguf": (b"GGUF" + struct.pack(">IQQ", 3, 0, 0), "big-endian"),
    "checksum": (flipped(STORED, 200), "fails its checksum"),
    "bad stream": (DEFLATED[:41] + b"\xff" + DEFLATED[42:], "cannot be decompressed"),
    "bomb": (flipped(DEFLATED, DIRECTORY + 27), "impossible size"),
    "bzip2": (archive({"layer.w.npy": npy(W)}, zipfile.ZIP_BZIP2), "unsupported ZIP method 12"),
}


def refusal(tools, name="file"):
    return tools.run("orkc", tools.write(SOURCE.format(name)), "-o", "model.bin", status=1).stderr


def expect_w(tools, name="file"):
    (y,) = tools.infer(tools.compile(tools.write(SOURCE.format(name))), {"x": np.zeros_like(W)}, ["y"])
    assert np.array_equal(y, W)


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_file_is_named_as_what_it_is(tools, case):
    contents, words = REFUSED[case]
    (tools.folder / "file").write_bytes(contents)
    message = refusal(tools)
    assert words in message and "model.ork:" in message
    assert not (tools.folder / "model.bin").exists()


@pytest.mark.parametrize("whole", [SAFETENSORS, GGUF, npy(W), STORED, DEFLATED], ids=range(5))
def test_a_file_is_read_by_content_and_any_part_of_it_is_truncated(tools, whole):
    (tools.folder / "file").write_bytes(whole)
    expect_w(tools)
    for size in [3, 9, 30, 70, len(whole) // 2, len(whole) - 1]:
        (tools.folder / "file").write_bytes(whole[:size])
        assert "truncated" in refusal(tools), size


def test_what_is_no_file_is_refused_at_once(tools):
    assert "No such file" in refusal(tools)
    (tools.folder / "folder").mkdir()
    assert "folder with no model.safetensors" in refusal(tools, "folder")
    os.mkfifo(tools.folder / "pipe")
    assert "is empty" in refusal(tools, "pipe")


def test_a_tensor_that_is_not_asked_for_may_have_any_type(tools):
    (tools.folder / "file").write_bytes(safetensors({"layer.w": tensor(), "other": tensor(dtype="F4")}, VALUES))
    expect_w(tools)


@pytest.mark.parametrize("first_byte", [b"{", b"<", b"\x80"])
def test_a_header_length_that_looks_like_another_format(tools, first_byte):
    length = 0x200 + first_byte[0]
    header = json.dumps({"layer.w": tensor()}).encode().ljust(length)
    (tools.folder / "file").write_bytes(struct.pack("<Q", length) + header + VALUES)
    expect_w(tools)


def test_a_zip64_directory(tools, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    contents = archive({"first.npy": npy(-W), "layer.w.npy": npy(W)}, zipfile.ZIP_DEFLATED)
    assert b"PK\6\6" in contents
    (tools.folder / "file").write_bytes(contents)
    expect_w(tools)


@pytest.mark.parametrize("value, fits", [(2**31 - 1, True), (2**31, False), (-2**31, True), (-2**31 - 1, False)])
def test_an_int64_just_outside_int32_is_refused(tools, value, fits):
    np.save(tools.folder / "w.npy", np.array([value]))
    source = tools.write('weights "w.npy"\nweight w : i32[1] = "w"\noutput y = w\n')
    if fits:
        assert tools.infer(tools.compile(source), {}, ["y"])[0] == value
    else:
        assert f"holds {value} at index 0" in tools.run("orkc", source, status=1).stderr


MATRIX = np.random.default_rng(0).standard_normal((64, 32)).astype("<f4")


def matrix_file(kind, values):
    raw = values.tobytes()
    if kind == "npy":
        return npy(values)
    if kind == "gguf":
        return gguf({}, [("layer.w", values.shape, 0, 0)], raw)
    return safetensors({"layer.w": tensor(shape=values.shape, data_offsets=[0, len(raw)])}, raw)


def messages_for(tools, contents, shape, name="file"):
    (tools.folder / "file").write_bytes(contents)
    (tools.folder / "index").write_bytes(index("file"))
    return tools.run("orkc", tools.write(SOURCE.format(name).replace("[2, 32]", str(list(shape))))).stderr


@pytest.mark.parametrize("zeros, share", [(1000, "part"), (4 * MATRIX[0].nbytes, "part"), (MATRIX.nbytes, "all")])
@pytest.mark.parametrize("kind, name", [("safetensors", "file"), ("safetensors", "index"), ("gguf", "file"),
                                        ("npy", "file")])
def test_an_unfinished_download_gets_a_warning(tools, kind, name, zeros, share):
    message = messages_for(tools, matrix_file(kind, MATRIX)[:-zeros] + bytes(zeros), MATRIX.shape, name)
    assert f"file' are all zeros, and {share} of tensor" in message and "unfinished download" in message


@pytest.mark.parametrize("values", [np.zeros(512, "<f4"), np.vstack([*[MATRIX] * 4, np.zeros((4, 32), "<f4")])],
                         ids=["a bias", "rows that pad a table"])
def test_a_sound_file_may_end_in_zeros(tools, values):
    assert messages_for(tools, matrix_file("safetensors", values), values.shape) == ""
