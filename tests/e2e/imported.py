"""Helpers for the tests of imported models."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
from weight_files import safetensors

MODELS = Path(__file__).resolve().parents[1] / "fixtures" / "models"
TOLERANCE = 0.03  # The logits spread over about -8 to 8.


def edited(tools, name, without=(), **changes):
    """A copy of a fixture's folder, with other keys in its config.json."""
    folder = Path(shutil.copytree(MODELS / name, tools.folder / "edited", dirs_exist_ok=True))
    config = {**json.loads((folder / "config.json").read_text()), **changes}
    (folder / "config.json").write_text(json.dumps({key: config[key] for key in config if key not in without}))
    return folder


def read_tensors(folder):
    """The fixtures are bf16."""
    contents = (folder / "model.safetensors").read_bytes()
    start = 8 + struct.unpack_from("<Q", contents)[0]
    header = json.loads(contents[8:start])
    header.pop("__metadata__", None)
    values = (np.frombuffer(contents, np.uint16, offset=start).astype(np.uint32) << 16).view(np.float32)
    return {name: values[entry["data_offsets"][0] // 2:entry["data_offsets"][1] // 2].reshape(entry["shape"])
            for name, entry in header.items()}


def write_tensors(folder, tensors):
    header, values = {}, b""
    for name, tensor in tensors.items():
        header[name] = {"dtype": "F32", "shape": tensor.shape,
                        "data_offsets": [len(values), len(values) + 4 * tensor.size]}
        values += np.float32(tensor).tobytes()
    (folder / "model.safetensors").write_bytes(safetensors(header, values))


def emitted(tools, model, *flags):
    return tools.run("orkc", model, "--emit-source", *flags).stdout


def refusal(tools, model, *flags):
    return tools.run("orkc", model, "-o", "model.bin", *flags, status=1).stderr


def in_pieces(tools, blob, ids, pieces):
    """The last output of every run, flat. The cache is kept between the runs."""
    tools.run("../tests/feed_tokens", blob, "fed.f32", ",".join(map(str, pieces)), *ids)
    return np.fromfile(tools.folder / "fed.f32", np.float32)
