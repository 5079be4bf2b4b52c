"""Small helpers for the tests of what the compiler makes."""

import json
import struct

import numpy as np


def relative_error(got, wanted):
    wanted = np.asarray(wanted, np.float64)
    return np.linalg.norm(got.astype(np.float64) - wanted) / np.linalg.norm(wanted)


def normal(seed, *shape, scale=1.0, dtype=np.float16):
    return (np.random.default_rng(seed).standard_normal(shape) * scale).astype(dtype)


def relu(x):
    return np.maximum(x, 0)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def silu(x):
    return x * 0.5 * (1 + np.tanh(x / 2))


def attention(q, k, v, head, position=None, mask=0, window=np.inf, softcap=0):
    def heads(x, repeat=1):
        return np.repeat(np.moveaxis(x.astype(np.float64).reshape(*x.shape[:-1], -1, head), -2, -3), repeat, -3)
    share = q.shape[-1] // k.shape[-1]
    scores = heads(q) @ np.swapaxes(heads(k, share), -1, -2) / np.sqrt(head)
    if softcap:
        scores = softcap * np.tanh(scores / softcap)
    behind = (position or 0) + np.arange(q.shape[-2])[:, None] - np.arange(k.shape[-2])
    seen = (np.abs(behind) < window) & ((behind >= 0) | (position is None))
    scores = np.where(seen, scores + mask, -np.inf)
    shares = np.exp(scores - scores.max(-1, keepdims=True, initial=-1e300))
    shares /= np.maximum(shares.sum(-1, keepdims=True), 1)
    return np.moveaxis(shares @ heads(v, share), -3, -2).reshape(q.shape)


def slow_host(tools, mac_ns=50):
    """The flags for a target on which the NPU wins as soon as there is a little work."""
    return tools.target(f"costs: {{host: {{mac_ns: {mac_ns}}}}}", "slow.yaml")


def report(tools, source, *flags):
    """Compiles to model.bin, and returns the JSON report."""
    return json.loads(tools.run("orkc", source, "-o", "model.bin", "--report=json", *flags).stdout)


def forms(facts):
    return {entry["form"] for entry in facts["forms"]}


def places(schedule):
    return [layer["place"] for layer in schedule["layers"]]


def with_weights(tools, text, **weights):
    """Writes a source whose named weights are the given arrays."""
    np.savez(tools.folder / "weights.npz", **weights)
    return tools.write('weights "weights.npz"\n' + text)


def read_safetensors(path):
    """A file of float32 tensors, in float64."""
    raw = path.read_bytes()
    size = struct.unpack_from("<Q", raw)[0]
    entries = {name: entry for name, entry in json.loads(raw[8:8 + size]).items() if name != "__metadata__"}
    return {name: np.frombuffer(raw[8 + size:][slice(*entry["data_offsets"])], "<f4").reshape(entry["shape"])
            .astype(np.float64) for name, entry in entries.items()}
